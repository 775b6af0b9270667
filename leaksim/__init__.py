"""Simulate water networks and monitor them for leaks and meter faults."""

from typing import TYPE_CHECKING, Any

from leaksim.model.errors import InputError

if TYPE_CHECKING:
    from leaksim.api import (
        analyze,
        compare,
        detectability,
        fleet,
        init,
        monitor,
        run,
        scenarios,
        schema,
        simulate,
    )

__version__ = "0.1.0"

__all__ = [
    "InputError",
    "analyze",
    "compare",
    "detectability",
    "fleet",
    "init",
    "monitor",
    "run",
    "scenarios",
    "schema",
    "simulate",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'leaksim' has no attribute {name!r}")
    from leaksim import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
