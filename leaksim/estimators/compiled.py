"""The one way inner loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., object])

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning, except that
# math.isfinite is folded to True: use math.isnan, or compare with math.inf.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}


def compiled(function: _Function) -> _Function:
    """Compile a loop that Python calls, and cache it on disk."""
    dispatcher = numba.njit(error_model="numpy", fastmath=_FAST_MATH, no_cfunc_wrapper=True)(
        function
    )
    # With neither the package nor the user's cache folder writable, each process compiles anew.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(_Function, dispatcher)


def compiled_step(function: _Function) -> _Function:
    """Compile a step that only other compiled code calls. It must not allocate.

    Without Python wrappers and reference counts it compiles sooner and inlines into its caller.
    """
    return cast(
        _Function,
        numba.njit(
            error_model="numpy",
            fastmath=_FAST_MATH,
            no_cpython_wrapper=True,
            no_cfunc_wrapper=True,
            forceinline=True,
            _nrt=False,
        )(function),
    )
