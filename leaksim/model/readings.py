"""Sensor readings on one clock, as the monitor and the analysis take them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.channels import METER_ROLES, Role
from leaksim.model.tank import Tank


@dataclass(frozen=True)
class Series:
    """One sensor. NaN means unknown: nothing is filled in."""

    role: Role
    column: str
    values: Floats
    """Flow [m³/h], level [m] or pressure [m]. A counter gives its mean flow over the interval."""
    volume_m3: Floats
    """Metered volume in the interval that ends at each stamp. NaN for level and pressure."""
    instant: bool = True
    """Whether values are spot readings, which miss what happens between stamps."""


@dataclass(frozen=True)
class Rejection:
    """Rows of a log that were not used, for one reason."""

    reason: str
    count: int
    examples: tuple[str, ...] = ()
    """Places such as ``export.csv:17``."""


@dataclass(frozen=True)
class Provenance:
    """Where readings came from. Rows read are rows used plus all rejections."""

    rows_read: int = 0
    rows_used: int = 0
    rejections: tuple[Rejection, ...] = ()
    sha256: dict[str, str] = field(default_factory=dict)
    """Hash of each input, by file name."""
    remarks: tuple[str, ...] = ()
    """Sentences on what the reader decided or mended, such as a counter that wrapped."""
    bridged_m3: dict[str, float] = field(default_factory=dict)
    """By role: metered water that belongs to no row, as over a counter's gap."""


@dataclass(frozen=True)
class Readings:
    time_s: Floats
    """Seconds since 1970 UTC, strictly rising. Steps may be uneven."""
    series: tuple[Series, ...]
    """In the order of `Channels.each`."""
    provenance: Provenance = field(default_factory=Provenance)

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: slice) -> "Readings":
        series = tuple(
            replace(one, values=one.values[rows], volume_m3=one.volume_m3[rows])
            for one in self.series
        )
        return Readings(self.time_s[rows], series, replace(self.provenance, bridged_m3={}))

    def of(self, role: Role) -> list[Series]:
        return [one for one in self.series if one.role == role]

    def flow_m3h(self, role: Role) -> Floats:
        """The role's meters added up: zero if it has none, NaN where any is unknown."""
        return sum((one.values for one in self.of(role)), np.zeros(len(self)))

    def volume_m3(self, role: Role) -> Floats:
        """As `flow_m3h`, for the volume in each interval."""
        return sum((one.volume_m3 for one in self.of(role)), np.zeros(len(self)))

    def storage_m3(self, tanks: Sequence[Tank]) -> Floats:
        """Water in all tank cells: zero if there are none, NaN where any level is unknown."""
        cells = zip(tanks, self.of("level"), strict=True)
        return sum((tank.volume_m3(level.values) for tank, level in cells), np.zeros(len(self)))

    def total_volumes_m3(self, tanks: Sequence[Tank]) -> dict[str, float]:
        """Volumes as metered, and the storage change from the first level to the last."""
        totals: dict[str, float] = {
            role: float(sum(np.nansum(one.volume_m3) for one in self.of(role)))
            + self.provenance.bridged_m3.get(role, 0.0)
            for role in METER_ROLES
        }
        stored_m3 = self.storage_m3(tanks)
        stored_m3 = stored_m3[np.isfinite(stored_m3)]
        totals["storage_change"] = float(stored_m3[-1] - stored_m3[0]) if len(stored_m3) else 0.0
        return totals


def join_readings(parts: Sequence[Readings]) -> Readings:
    """Consecutive stretches of one site's readings as one, with the last part's provenance."""
    series = tuple(
        replace(
            pieces[0],
            values=np.concatenate([piece.values for piece in pieces]),
            volume_m3=np.concatenate([piece.volume_m3 for piece in pieces]),
        )
        for pieces in zip(*(part.series for part in parts), strict=True)
    )
    return Readings(np.concatenate([part.time_s for part in parts]), series, parts[-1].provenance)
