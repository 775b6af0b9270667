"""General estimators that know nothing about water or files.

Each is imported on first use, so that nobody pays for a compiler they do not need.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "ConvergenceWarning": "base",
    "ElasticNet": "lasso",
    "KernelRidge": "kernel_ridge",
    "KernelRidgeCV": "kernel_tuning",
    "Lasso": "lasso",
    "LassoCV": "lasso",
    "LeastSquares": "least_squares",
    "LeastTrimmedSquares": "trimmed_squares",
    "NotFittedError": "base",
    "RankWarning": "base",
    "RecursiveRidge": "recursive_ridge",
    "Ridge": "least_squares",
    "lasso_path": "lasso",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
