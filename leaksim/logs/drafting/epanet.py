"""A tank's geometry from an EPANET model."""

import warnings
from os import PathLike
from typing import Any

from leaksim.model.errors import InputError


def epanet_tanks(path: str | PathLike) -> dict[str, dict[str, Any]]:
    """Each tank by its id, as the settings of a site file."""
    try:
        from wntr.network import WaterNetworkModel
    except ImportError:
        raise InputError("To read an .inp file, run: pip install 'leaksim[epanet]'") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            model = WaterNetworkModel(str(path))
    except Exception as error:  # wntr passes on whatever a bad line happens to raise
        raise InputError(f"Cannot read {path} as an EPANET model: {error}") from None
    return {name: _settings(tank) for name, tank in model.tanks()}


def _settings(tank: Any) -> dict[str, Any]:
    """wntr has converted every length to metres."""
    height = {"height": f"{tank.max_level:.6g} m"}
    if tank.vol_curve is None:
        return {"diameter": f"{tank.diameter:.6g} m"} | height
    table = [[f"{level:.6g} m", f"{volume:.6g} m3"] for level, volume in tank.vol_curve.points]
    return {"table": table} | height
