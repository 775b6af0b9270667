"""Tank geometry: the balance's only absolute reference."""

import math
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from leaksim.estimators.arrays import Floats
from leaksim.model.schema import Area, KeyedError, Length, Section, Volume


class Tank(Section):
    """One tank or cell, by its area, its diameter or a table of level and volume."""

    area_m2: Area | None = Field(None, alias="area", gt=0)
    diameter_m: Length | None = Field(None, alias="diameter", gt=0)
    table: tuple[tuple[Length, Volume], ...] | None = Field(None, min_length=2)
    height_m: Length | None = Field(None, alias="height", gt=0, description="Level of overflow.")
    confirmed: bool = Field(True, description="False while the size is only implied by the meters.")

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if sum(size is not None for size in (self.area_m2, self.diameter_m, self.table)) != 1:
            raise ValueError("give exactly one of area, diameter and table")
        for row, (lower, upper) in enumerate(pairwise(self.table or ()), start=1):
            if upper[0] <= lower[0] or upper[1] <= lower[1]:
                raise KeyedError(("table", row), "level and volume must both rise from row to row")
        return self

    def curve(self) -> tuple[Floats, Floats]:
        """Levels [m] and volumes [m³] at the corners of the level-volume line."""
        if self.table:
            levels_m, volumes_m3 = np.array(self.table).T.copy()
            return levels_m, volumes_m3
        area_m2 = self.area_m2 or math.pi * (self.diameter_m or 0) ** 2 / 4
        return np.array([0.0, 1.0]), np.array([0.0, area_m2])

    def volume_m3(self, level_m: ArrayLike) -> Floats:
        """Stored volume; a table's end segments continue beyond it. NaN stays NaN."""
        return _along_line(level_m, *self.curve())

    def surface_m2(self, level_m: ArrayLike) -> Floats:
        """The area of the water's surface."""
        levels_m, volumes_m3 = self.curve()
        return (np.diff(volumes_m3) / np.diff(levels_m))[np.searchsorted(levels_m[1:-1], level_m)]

    def level_m(self, volume_m3: ArrayLike) -> Floats:
        """The inverse of `volume_m3`."""
        return _along_line(volume_m3, *self.curve()[::-1])


def _along_line(x: ArrayLike, corners_x: Floats, corners_y: Floats) -> Floats:
    x = np.asarray(x, dtype=float)
    segment = np.searchsorted(corners_x[1:-1], x)
    slopes = np.diff(corners_y) / np.diff(corners_x)
    return corners_y[segment] + slopes[segment] * (x - corners_x[segment])
