"""The one way inner loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_Function = TypeVar("_Function", bound=Callable[..., object])

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning, except that
# math.isfinite is folded to True: use math.isnan, or compare with math.inf.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}
_STEP_OPTIONS: dict[str, Any] = {
    **_OPTIONS,
    "no_cpython_wrapper": True,
    "forceinline": True,
    "_nrt": False,
}


class _QuickCache(FunctionCache):
    """Numba's cache, but a hit does not load the compiler, which takes a sixth of a short run.

    This leans on numba's internals, hence the upper bound on its version in ``pyproject.toml``.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def compiled(function: _Function) -> _Function:
    """Compile a loop that Python calls, and cache it on disk."""
    dispatcher: Any = numba.njit(function, **_OPTIONS)
    # With neither the package nor the user's cache folder writable, each process compiles anew.
    with suppress(RuntimeError):
        dispatcher._cache = _QuickCache(function)
    return dispatcher


def compiled_step(function: _Function) -> _Function:
    """Compile a step that only other compiled code calls. It must not allocate.

    Without Python wrappers and reference counts it compiles sooner and inlines into its caller.
    """
    step: Any = numba.njit(function, **_STEP_OPTIONS)
    return step
