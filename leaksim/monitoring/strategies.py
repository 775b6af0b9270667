"""Forgetting strategies by name, from a file, or from code."""

import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from leaksim.estimators import forgetting
from leaksim.estimators.forgetting import Forgetting
from leaksim.model.bundled import STRATEGIES
from leaksim.model.errors import InputError
from leaksim.model.schema import suggestion
from leaksim.model.strategy import StrategySettings
from leaksim.model.units import HOUR_S
from leaksim.model.yaml_files import load_model

STRATEGY_NAMES = (
    "none",
    "homogeneous",
    "non-homogeneous",
    "random-walk",
    "directional",
    "variable-rate",
    "adaptive",
)


@dataclass(frozen=True)
class Strategy:
    name: str
    settings: StrategySettings
    custom: Forgetting | None = None

    @property
    def is_adaptive(self) -> bool:
        return self.settings.forgetting == "adaptive"

    def forgetting(self, flow_m3h: float) -> Forgetting:
        """The estimator's strategy, with rates per hour, for a site of this mean flow."""
        settings = self.settings
        if settings.memory:
            alphas = np.exp(-HOUR_S / np.array(settings.memory.each_s())).clip(1e-300)
            if settings.shortest_memory_s:
                fastest = max(np.exp(-HOUR_S / settings.shortest_memory_s), 1e-300)
                return forgetting.VariableRate(alphas[0], fastest)
            if settings.forgetting == "directional":
                return forgetting.Directional(alphas[0])
            return forgetting.Exponential(alphas)
        per_h = (settings.per_s or HOUR_S) / HOUR_S
        if settings.matrix:
            return forgetting.Matrix(settings.matrix, per_h)
        if settings.drift:
            drifts = np.repeat([settings.drift.factor, settings.drift.loss * flow_m3h], 2)
            return forgetting.RandomWalk(drifts**2 / per_h)
        return self.custom or Forgetting()


StrategySource = Strategy | Forgetting | Callable[..., Any] | Mapping[str, Any] | str | PathLike


def load_strategy(source: StrategySource) -> Strategy:
    """From a preset's name, a YAML or Python file, a mapping, a `Forgetting` or a function."""
    if isinstance(source, Strategy):
        return source
    if isinstance(source, Forgetting) or callable(source):
        return _from_code(getattr(source, "__name__", type(source).__name__), source)
    if isinstance(source, Mapping):
        return _from_settings("custom", source)
    presets = sorted(path.stem for path in STRATEGIES.glob("*.yaml"))
    name, path = str(source).strip().lower(), Path(source)
    if name in presets:
        return _preset(name)
    if not path.is_file():
        raise InputError(f"{source} is neither a strategy nor a file. {suggestion(name, presets)}")
    if path.suffix == ".py":
        return _from_code(path.stem, _forget_function(path))
    return _from_settings(path.stem, path)


@cache
def _preset(name: str) -> Strategy:
    return _from_settings(name, STRATEGIES / f"{name}.yaml")


def _from_settings(name: str, source: Mapping[str, Any] | Path) -> Strategy:
    settings = load_model(StrategySettings, source)
    return Strategy(settings.name or name, settings)


def _from_code(name: str, rule: Forgetting | Callable[..., Any]) -> Strategy:
    return Strategy(name, _preset("none").settings, forgetting.as_strategy(rule))


def _forget_function(path: Path) -> Forgetting | Callable[..., Any]:
    spec = importlib.util.spec_from_file_location(f"leaksim_strategy_{path.stem}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path} failed to load: {error!r}.") from error
    if not hasattr(module, "forget"):
        raise InputError(
            f"{path} has no 'forget'. Define forget(covariance, regressor, trend, elapsed)."
        )
    return module.forget
