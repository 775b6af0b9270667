"""Readings to the terms of the balance, one record for each interval."""

import numpy as np
from numpy.typing import NDArray

from leaksim.estimators.arrays import Floats
from leaksim.model.channels import METER_ROLES
from leaksim.model.readings import Readings
from leaksim.model.schema import epoch_s
from leaksim.model.site import Site
from leaksim.model.units import HOUR_S
from leaksim.monitoring.balance.instruments import MEMORY, agitate, hold_steady, total_up
from leaksim.monitoring.sensors import Screening, was_switched
from leaksim.monitoring.watch import State

_COMPILED_FIELDS = (
    "high_share",  # u, the share of the interval at high pressure
    "steady_inflow_m3",  # the flows with their noise held out, as instruments for the factors
    "steady_supply_m3",
    "follows_supply",
    "share_when_high",  # the value of u at which each loss is reported
    "share_when_low",
    "total_h",  # running totals over usable intervals
    "total_high_h",
    "total_inflow_m3",
    "total_supply_m3",
)
INTERVAL = np.dtype(
    [(name, float) for name in _COMPILED_FIELDS]
    + [
        ("time_s", float),
        ("step_h", float),
        ("stored_m3", float),  # NaN where the level is missing or was set aside
        ("area_m2", float),
        ("inflow_m3", float),
        ("supply_m3", float),
        ("export_m3", float),
        ("flows_m3h", float, 2),  # into the tank at the stamp, from the inlet and from the outlets
        # What each learned variance multiplies: that of the level, then of the inflow, the outflow,
        # any flow, a change in flow, and a pump or valve that switched between readings.
        ("noise_terms", float, 6),
        ("leap_m3", float),  # how far the flows moved since the row before
        ("spike_m6", float),
        ("slack_m3", float),  # what the instruments leave out, and an error in c1 would scale
        ("spoiled_rows", np.int32),
        ("unmetered", bool),
        ("outlier", bool),
        ("swapped", np.uint8, 2),
    ],
    align=True,
)
Intervals = NDArray[np.void]

# No interval moves enough water to change the level by this much.
_IMPOSSIBLE_RISE_M = 200.0
# What is kept of the last row; there is a flow for each meter.
_TIME_S, _SPIKE_M6, _FLOWS_M3H = range(3)


class IntervalMaker:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._memory = np.zeros((3, MEMORY))
        meters = sum(role in METER_ROLES for role, _ in site.channels.each())
        self._last = np.append([np.nan, 0.0], np.full(meters, np.nan))

    def update(self, readings: Readings, screening: Screening) -> Intervals:
        made = np.zeros(len(readings), INTERVAL)
        step_h = np.nan_to_num(np.diff(readings.time_s, prepend=self._last[_TIME_S]) / HOUR_S)
        made["time_s"], made["step_h"], self._last[_TIME_S] = (
            readings.time_s,
            step_h,
            readings.time_s[-1],
        )

        doubted = screening.suspect[[one.role != "pressure" for one in readings.series]].any(axis=0)
        volumes_m3 = np.array([readings.volume_m3(role) for role in METER_ROLES])
        flows_m3h = np.array([readings.flow_m3h(role) for role in METER_ROLES])
        flows_m3h = np.where(np.isnan(flows_m3h), volumes_m3 / np.maximum(step_h, 1e-12), flows_m3h)
        made["area_m2"] = self._area_m2(readings)
        if self._site.tanks:
            doubted |= np.abs(volumes_m3).max(axis=0) > _IMPOSSIBLE_RISE_M * made["area_m2"]
        unmetered = doubted | np.isnan(volumes_m3).any(axis=0) | (step_h == 0)
        unmetered |= self._apply_calendar(made)
        volumes_m3[:, unmetered] = 0
        made["inflow_m3"], made["supply_m3"], made["export_m3"] = volumes_m3
        made["unmetered"], made["spoiled_rows"] = unmetered, screening.spoiled_rows
        switch_m6, change_m6, made["spike_m6"], made["leap_m3"] = self._changes(
            readings, screening, step_h
        )

        stored_m3, agitation = readings.storage_m3(self._site.tanks), np.ones(len(made))
        # Without the flows at its stamp, a level's skew is unknown.
        stored_m3[doubted | np.isnan(flows_m3h).any(axis=0)] = np.nan
        stored_m3[
            screening.spiked[[one.role == "level" for one in readings.series]].any(axis=0)
        ] = np.nan
        net_m3 = np.where(unmetered, np.nan, volumes_m3[0] - volumes_m3[1] - volumes_m3[2])
        agitate(stored_m3, net_m3, self._memory[2], agitation)
        made["stored_m3"] = stored_m3
        squares_m6 = volumes_m3[0] ** 2, volumes_m3[1] ** 2 + volumes_m3[2] ** 2
        made["noise_terms"] = np.column_stack(
            [made["area_m2"] ** 2 * agitation, *squares_m6, step_h**2, change_m6, switch_m6]
        )

        pressure_m = step_h[:0]
        if pressure := readings.of("pressure"):
            pressure_m = np.where(screening.suspect[-1], np.nan, pressure[0].values)
        instant = any(one.instant for one in readings.of("inflow"))
        self._add_instruments(made, volumes_m3, flows_m3h, pressure_m, instant)
        return made

    def state(self) -> State:
        return {"memory": self._memory.copy(), "last": self._last.copy()}

    def restore(self, state: State) -> None:
        self._memory, self._last = np.array(state["memory"]), np.array(state["last"])

    def _add_instruments(
        self,
        made: Intervals,
        volumes_m3: Floats,
        flows_m3h: Floats,
        pressure_m: Floats,
        instant: bool,
    ) -> None:
        has_tank, fields = bool(self._site.tanks), np.empty((len(_COMPILED_FIELDS), len(made)))
        metered_h = made["step_h"] * ~made["unmetered"]
        hold_steady(
            metered_h, volumes_m3, flows_m3h[0], instant, not has_tank, self._memory[0], fields
        )
        unsteady = np.isnan(fields[1])
        made["unmetered"] |= unsteady
        fields[1, unsteady] = 0
        total_up(metered_h, volumes_m3, pressure_m, self._memory[1], fields[0], fields[4:])
        for name, values in zip(_COMPILED_FIELDS, fields, strict=True):
            made[name] = values

        # A mean's own noise would pull its skew to half a step, and so hide from the test.
        # A spot reading's does too, but there that undoes the trapezoid's smoothing.
        skewed_m3h = fields[1:3] / np.maximum(made["step_h"], 1e-12)
        if instant:
            skewed_m3h = np.array([flows_m3h[0], flows_m3h[1] + flows_m3h[2]])
        # Behind a float valve both flows are a function of the level, so a skew would pass for an
        # error in the tank's scale.
        follows = made["follows_supply"] > 0
        skewed_m3h[np.isnan(skewed_m3h) | (follows & has_tank)] = 0
        made["flows_m3h"] = skewed_m3h.T * [1, -1]
        inflow_m3, supply_m3 = volumes_m3[:2] - fields[1:3]
        made["slack_m3"] = (inflow_m3 - follows * supply_m3) * has_tank

    def _apply_calendar(self, made: Intervals) -> NDArray[np.bool_]:
        """Mark meter swaps; return the intervals that planned work excuses."""
        excused = np.zeros(len(made), dtype=bool)
        for entry in self._site.calendar:
            start_s = epoch_s(entry.start, self._site.timezone)
            end_s = epoch_s(entry.end or entry.start, self._site.timezone)
            during = (made["time_s"] > start_s) & (
                made["time_s"] - made["step_h"] * HOUR_S <= end_s
            )
            excused |= during
            if entry.kind == "meter-swap":
                made["swapped"][during, int(entry.channel == "supply")] = True
        return excused

    def _area_m2(self, readings: Readings) -> Floats | float:
        """What a metre of noise in every level is worth in volume."""
        cells = zip(self._site.tanks, readings.of("level"), strict=True)
        squares = [tank.surface_m2(level.values) ** 2 for tank, level in cells]
        return np.sqrt(sum(squares)) if squares else 1.0

    def _changes(self, readings: Readings, screening: Screening, step_h: Floats) -> Floats:
        """Squared volumes at stake in switches, other changes and spikes; and all changes' size."""
        switch_m6, change_m6, spike_m6, leap_m3 = changes = np.zeros((4, len(readings)))
        for index, series in enumerate(readings.series[: len(self._last) - _FLOWS_M3H]):
            flow_m3h = np.append(self._last[_FLOWS_M3H + index], series.values)
            self._last[_FLOWS_M3H + index] = flow_m3h[-1]
            change_m3h = np.nan_to_num(np.abs(np.diff(flow_m3h)))
            squared_m6 = (change_m3h * step_h) ** 2
            switched = was_switched(flow_m3h)
            # A switch at an unknown moment between spot readings has a twelfth of this variance.
            switch_m6 += squared_m6 * switched * (1 / 12 if series.instant else 1e-3)
            change_m6 += squared_m6 * ~switched
            leap_m3 += change_m3h * step_h
            spike_m6 += squared_m6 * 4 * screening.spiked[index]
        # A second spike may hide behind the first.
        before_m6, self._last[_SPIKE_M6] = (
            np.append(self._last[_SPIKE_M6], spike_m6[:-1]),
            spike_m6[-1],
        )
        spike_m6 += before_m6 / 4
        return changes
