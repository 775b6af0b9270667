"""The largest logs that are read. All lie well above real use."""

from leaksim.model.errors import InputError

MAX_BYTES = 2_000_000_000
"""Of one file, after decompression."""
MAX_UNPACKING = 100
"""How many times a large gzip file may grow. Logs grow about ten times."""
MAX_WORKBOOK_CELLS = 50_000_000
MAX_ROWS = 100_000_000
MAX_CELLS = 500_000_000
MAX_COLUMNS = 5_000
MAX_LINE_BYTES = 1_000_000
MAX_HEADER_LINES = 200
MAX_YEARS = 50


def check_limit(name: str, found: float, limit: int, what: str) -> None:
    if found > limit:
        raise InputError(f"{name} is over the limit of {limit:,} {what}. Export less at a time.")
