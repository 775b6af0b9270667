"""The optional libraries."""

from importlib import import_module
from types import ModuleType

from leaksim.model.errors import InputError


def import_extra(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}: pip install 'leaksim[live]'.") from None
