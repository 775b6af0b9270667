"""The command line: arguments, one call, and printing."""

import sys

from leaksim.model.errors import InputError


def main() -> None:
    from leaksim.cli.commands import app

    try:
        app(prog_name="leaksim")
    except InputError as error:
        from leaksim.cli.screen import notice

        notice(f"Error: {error}")
        sys.exit(2)
