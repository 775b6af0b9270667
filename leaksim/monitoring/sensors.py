"""Decide which readings to distrust, and raise sensor and overflow events."""

from copy import deepcopy
from dataclasses import asdict, dataclass

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.model.channels import METER_ROLES
from leaksim.model.events import Event
from leaksim.model.readings import Readings
from leaksim.model.site import Site
from leaksim.model.units import DAY_S
from leaksim.monitoring import sensor_checks as checks
from leaksim.monitoring.episodes import Episodes
from leaksim.monitoring.tank_checks import TANK_MEMORY, check_tank
from leaksim.monitoring.watch import State

_SWITCH_SHARE = 0.3
_LEAP_CHANGES = 5.0
# What is kept of the last row.
_TIME_S, _INFLOW_M3H, _SPOILING = range(3)


@dataclass(frozen=True)
class Screening:
    suspect: Flags
    """(series, rows): readings in doubt when they arrived."""
    spoiled_rows: Integers
    """(rows,): how many rows before each one have just turned out to be unusable too."""
    spiked: Flags
    """(series, rows): the reading came back from a spike, or leapt while the sensor is spiking."""


def was_switched(flow_m3h: Floats) -> Flags:
    """Between which neighbouring readings the flow changed as a pump or a valve changes it."""
    larger_m3h = np.maximum(np.abs(flow_m3h[1:]), np.abs(flow_m3h[:-1]))
    return np.abs(np.diff(flow_m3h)) > _SWITCH_SHARE * larger_m3h


class SensorScreen:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._channels = list(site.channels.each())
        self._checks_tank = bool(site.tanks and site.channels.supply)
        self._memories = np.zeros((len(self._channels), checks.SENSOR_MEMORY))
        self._tank_memory = np.zeros(TANK_MEMORY)
        self._episodes = [Episodes() for _ in self._channels]
        self._spike_s = np.full(len(self._channels), -np.inf)
        self._last = np.array([np.nan, np.nan, 0])

    def update(self, readings: Readings) -> Screening:
        time_s = np.array(readings.time_s, dtype=float)
        findings = np.zeros((len(self._channels), checks.FINDINGS, len(readings)))
        for series, memory, found in zip(readings.series, self._memories, findings, strict=True):
            # Pumps stop and tanks run empty, but a whole zone never stops drawing water.
            may_rest = series.role != "supply" and bool(self._site.tanks or series.role != "inflow")
            # The flows tell a still tank from a stuck sensor better than its own repeats do.
            most_repeats = 0.25 if series.role == "level" and self._checks_tank else 1.0
            # The level can vouch for a mean flow, but not for a spot reading.
            excuses = may_rest and (series.instant or not self._checks_tank)
            values = np.array(series.values, dtype=float)
            checks.check_sensor(time_s, values, may_rest, excuses, most_repeats, memory, found)
        spilled_m3 = self._check_tank(readings, time_s, findings) if self._checks_tank else None
        suspect = findings[:, checks.VERDICT] > checks.SOUND
        self._mark_gaps(readings, findings)

        for (role, _), episodes, found in zip(
            self._channels, self._episodes, findings, strict=True
        ):
            episodes.add(time_s, found, spilled_m3 if role == "level" else None)
        spoiled = findings[:, checks.SPOILED_ROWS].max(axis=0).astype(np.int64)
        spoiling = np.append(self._last[_SPOILING] > 0, spoiled > 0)
        self._last[[_TIME_S, _SPOILING]] = time_s[-1], spoiling[-1]
        return Screening(suspect, spoiled * ~spoiling[:-1], self._spiked(time_s, findings))

    def events(self) -> list[Event]:
        return [
            event
            for (role, channel), episodes in zip(self._channels, self._episodes, strict=True)
            for event in episodes.events(role, channel.column, self._last[_TIME_S])
        ]

    def state(self) -> State:
        return {
            "memories": self._memories.copy(),
            "tank_memory": self._tank_memory.copy(),
            "spike_s": self._spike_s.copy(),
            "last": self._last.copy(),
            "episodes": [asdict(episodes) for episodes in self._episodes],
        }

    def restore(self, state: State) -> None:
        self._memories, self._tank_memory, self._spike_s, self._last = (
            np.array(state[name]) for name in ("memories", "tank_memory", "spike_s", "last")
        )
        self._episodes = [Episodes(**saved) for saved in deepcopy(state["episodes"])]

    def _spiked(self, time_s: Floats, findings: Floats) -> Flags:
        spike_s = np.where(findings[:, checks.SPIKE] > 0, time_s, self._spike_s[:, None])
        spike_s = np.maximum.accumulate(spike_s, axis=1)
        self._spike_s = spike_s[:, -1].copy()
        leapt = (findings[:, checks.CHANGE] > _LEAP_CHANGES) & (time_s - spike_s < DAY_S)
        return leapt | (findings[:, checks.EXCURSION] != 0)

    def _check_tank(self, readings: Readings, time_s: Floats, findings: Floats) -> Floats:
        """Add what the balance says of the level and the inflow; return the volumes spilled."""
        tanks = self._site.tanks
        first_level = [role for role, _ in self._channels].index("level")
        meters = findings[:first_level]
        inflow_m3h = np.append(self._last[_INFLOW_M3H], readings.flow_m3h("inflow"))
        self._last[_INFLOW_M3H] = inflow_m3h[-1]
        inflow_m3 = readings.volume_m3("inflow")
        inflow_m3[meters[:, checks.VERDICT].any(axis=0)] = np.nan
        # The balance knows a level spike better than the level's own changes do.
        findings[first_level : first_level + len(tanks), checks.SPIKE] = 0
        spilled_m3, spike_log_odds = np.zeros(len(readings)), np.zeros(len(readings))
        signs = np.array(
            [1.0 if role == "inflow" else -1.0 for role, _ in self._channels[:first_level]]
        )
        check_tank(
            time_s,
            readings.storage_m3(tanks),
            inflow_m3,
            readings.volume_m3("supply") + readings.volume_m3("export"),
            was_switched(inflow_m3h),
            (signs[:, None] * meters[:, checks.EXCURSION]).sum(axis=0),
            float(sum(tank.volume_m3(tank.height_m or np.nan) for tank in tanks)),
            self._tank_memory,
            findings[first_level],
            findings[0],
            spilled_m3,
            spike_log_odds,
        )
        # If the level followed, the flow was real. In doubt a pump is believed and a supply is not.
        meters[:, checks.SPIKE] *= spike_log_odds > np.where(signs > 0, 2.0, -1.0)[:, None]
        # A flow that leaps out and back gives the same pair of errors as a spike in the level.
        findings[first_level, checks.SPIKE] *= (meters[:, checks.CHANGE] <= _LEAP_CHANGES).all(
            axis=0
        )
        return spilled_m3

    def _mark_gaps(self, readings: Readings, findings: Floats) -> None:
        """When every sensor is missing, that is one gap, filed under the first."""
        stamps_s = np.append(self._last[_TIME_S], readings.time_s)
        unmetered = np.all(
            [np.isnan(one.volume_m3) for one in readings.series if one.role in METER_ROLES], axis=0
        )
        skipped = unmetered & (np.diff(stamps_s) >= checks.SHORTEST_SILENCE_S)
        skipped &= np.isfinite([one.values for one in readings.series]).any(axis=0)
        skipped &= findings[0, checks.VERDICT] == checks.SOUND
        findings[0, checks.VERDICT, skipped] = checks.GAP
        findings[0, checks.SINCE_S, skipped] = stamps_s[:-1][skipped]
        all_silent = (findings[:, checks.VERDICT] == checks.SILENT).all(axis=0)
        findings[1:, checks.VERDICT, all_silent] = checks.SOUND
