"""Readings to the terms of the balance, one record for each interval."""

import math

import numpy as np
from numpy.typing import NDArray

from leaksim.estimators.arrays import Floats
from leaksim.estimators.compiled import compiled
from leaksim.model.channels import METER_ROLES
from leaksim.model.readings import Readings
from leaksim.model.schema import epoch_s
from leaksim.model.site import Site
from leaksim.model.units import HOUR_S
from leaksim.monitoring.sensors import SWITCH_SHARE, Screening
from leaksim.monitoring.watch import State

_COMPILED_FIELDS = (
    "high_share",  # u, the share of the interval at high pressure
    "steady_inflow_m3",  # the flows with their noise held out, as instruments for the factors
    "steady_supply_m3",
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
        ("switch_m6", float),  # variance from pumps and valves that switched between readings
        ("change_m6", float),  # squared size of the other changes in flow
        ("spike_m6", float),
        ("agitation", float),  # how many times its usual variance the level has just now
        ("spoiled_rows", np.int32),
        ("unmetered", bool),
        ("outlier", bool),
        ("swapped", bool, 2),
    ]
)
Intervals = NDArray[np.void]

# A flow must move by this share before it says anything about its meter's factor. Smaller moves
# are mostly noise, or come with a change in head that moves the losses too.
_STEADY_BAND = 0.12
_RUNNING_SHARE = 0.05
# With a pressure channel the two loss states hold at the first pressure and this much above it.
_PRESSURE_SPAN = 0.2
# Steady noise rarely runs at this many times its variance for several rows.
_AGITATED = 3.0

(
    _HELD,
    _HIGHEST_HELD,
    _DEPARTED,
    _WAS_RUNNING,
    _WAS_STEADY,
    _HELD_SUPPLY,
    _FIRST_PRESSURE,
    _LAST_SHARE,
    _HIGH_H,
    _HIGH_SUM,
    _LOW_H,
    _LOW_SUM,
    _TOTAL_INFLOW,
    _TOTAL_SUPPLY,
) = range(14)


class IntervalMaker:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._memory, self._agitation = np.zeros(14), np.zeros(5)
        meters = sum(role in METER_ROLES for role, _ in site.channels.each())
        # The last stamp, then each meter's last flow.
        self._last = np.full(1 + meters, np.nan)

    def update(self, readings: Readings, screening: Screening) -> Intervals:
        made = np.zeros(len(readings), INTERVAL)
        made["time_s"] = readings.time_s
        step_h = np.nan_to_num(np.diff(readings.time_s, prepend=self._last[0]) / HOUR_S)
        self._last[0] = readings.time_s[-1]
        made["step_h"] = step_h

        balanced = [series.role != "pressure" for series in readings.series]
        doubted = screening.suspect[balanced].any(axis=0)
        volumes_m3 = np.array([readings.volume_m3(role) for role in METER_ROLES])
        unmetered = doubted | np.isnan(volumes_m3).any(axis=0) | (step_h == 0)
        unmetered |= self._apply_calendar(made)
        volumes_m3[:, unmetered] = 0
        made["inflow_m3"], made["supply_m3"], made["export_m3"] = volumes_m3
        made["unmetered"], made["spoiled_rows"] = unmetered, screening.spoiled_rows
        made["stored_m3"] = np.where(doubted, np.nan, readings.storage_m3(self._site.tanks))
        made["area_m2"] = self._area_m2(readings)
        made["switch_m6"], made["change_m6"], made["spike_m6"] = self._changes_m6(
            readings, screening, step_h
        )
        inflow_m3h = readings.flow_m3h("inflow")
        outflow_m3h = readings.flow_m3h("supply") + readings.flow_m3h("export")
        flows_m3h = np.column_stack([inflow_m3h, -outflow_m3h])
        made["flows_m3h"] = np.where(np.isnan(flows_m3h), 0, flows_m3h)
        made["stored_m3"][np.isnan(inflow_m3h + outflow_m3h)] = np.nan
        net_m3 = np.where(unmetered, np.nan, volumes_m3[0] - volumes_m3[1] - volumes_m3[2])
        agitation = np.ones(len(made))
        _agitate(made["stored_m3"].copy(), net_m3, self._agitation, agitation)
        made["agitation"] = agitation

        pressure = readings.of("pressure")
        compiled_fields = np.empty((len(_COMPILED_FIELDS), len(made)))
        _hold_steady(
            np.where(unmetered, 0, step_h),
            volumes_m3,
            inflow_m3h,
            np.where(screening.suspect[-1], np.nan, pressure[0].values) if pressure else step_h[:0],
            any(series.instant for series in readings.of("inflow")),
            not self._site.tanks,
            self._memory,
            compiled_fields,
        )
        for name, values in zip(_COMPILED_FIELDS, compiled_fields, strict=True):
            made[name] = values
        return made

    def state(self) -> State:
        arrays = {"memory": self._memory, "agitation": self._agitation, "last": self._last}
        return {name: array.copy() for name, array in arrays.items()}

    def restore(self, state: State) -> None:
        self._memory, self._agitation, self._last = (
            np.array(state[name]) for name in ("memory", "agitation", "last")
        )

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

    def _changes_m6(self, readings: Readings, screening: Screening, step_h: Floats) -> Floats:
        switch_m6, change_m6, spike_m6 = variances = np.zeros((3, len(readings)))
        for index, series in enumerate(readings.series[: len(self._last) - 1]):
            flow_m3h = np.append(self._last[1 + index], series.values)
            self._last[1 + index] = flow_m3h[-1]
            change_m3h = np.nan_to_num(np.abs(np.diff(flow_m3h)))
            larger_m3h = np.maximum(np.abs(flow_m3h[1:]), np.abs(flow_m3h[:-1]))
            squared_m6 = (change_m3h * step_h) ** 2
            switched = change_m3h > SWITCH_SHARE * larger_m3h
            # A switch at an unknown moment between spot readings has a twelfth of this variance.
            switch_m6 += squared_m6 * switched * (1 / 12 if series.instant else 1e-3)
            change_m6 += squared_m6 * ~switched
            spike_m6 += squared_m6 * 4 * screening.spiked[index]
        return variances


@compiled
def _hold_steady(
    step_h: Floats,
    volumes_m3: Floats,
    inflow_m3h: Floats,
    pressure_m: Floats,
    instant: bool,
    lag_supply: bool,
    memory: Floats,
    out: Floats,
) -> None:
    """Fill `_COMPILED_FIELDS`. Without a tank nothing smooths the balance, so the supply's
    instrument lags a row to keep this row's noise out of it."""
    m = memory
    for t in range(len(step_h)):
        hours = step_h[t]
        supply = volumes_m3[1, t] / hours if hours > 0 else m[_HELD_SUPPLY]
        earlier_supply = m[_HELD_SUPPLY] if lag_supply and m[_HELD_SUPPLY] != 0 else math.nan
        if abs(supply - m[_HELD_SUPPLY]) > _STEADY_BAND * abs(m[_HELD_SUPPLY]):
            m[_HELD_SUPPLY] = supply
        out[2, t] = hours * (m[_HELD_SUPPLY] if math.isnan(earlier_supply) else earlier_supply)

        flow, running, steady = inflow_m3h[t], 0.0, 0.0
        trickle = _RUNNING_SHARE * max(m[_HIGHEST_HELD], abs(supply))
        departed = 0.0
        if flow > trickle:
            if abs(flow - m[_HELD]) > _STEADY_BAND * m[_HELD]:
                departed = 1.0 if flow > m[_HELD] else -1.0
            # One odd reading may be a spike, or a pump that ran for part of the interval.
            if departed * m[_DEPARTED] > 0 or m[_HELD] == 0:
                m[_HIGHEST_HELD] = max(m[_HIGHEST_HELD], min(flow, m[_HELD]))
                m[_HELD], departed = flow, 0.0
            running = flow / m[_HELD] if departed < 0 and not instant else 1.0
            steady = running * m[_HELD]
        elif flow < -trickle:
            steady = flow
        share = (running + m[_WAS_RUNNING]) / 2 if instant else running
        out[1, t] = hours * ((steady + m[_WAS_STEADY]) / 2 if instant else steady)
        m[_DEPARTED], m[_WAS_RUNNING], m[_WAS_STEADY] = departed, running, steady

        high = share
        if len(pressure_m):
            share = m[_LAST_SHARE]
            if pressure_m[t] > 0:
                if m[_FIRST_PRESSURE] == 0:
                    m[_FIRST_PRESSURE] = pressure_m[t]
                m[_LAST_SHARE] = (pressure_m[t] / m[_FIRST_PRESSURE] - 1) / _PRESSURE_SPAN
                share = (share + m[_LAST_SHARE]) / 2
            middle = (m[_HIGH_SUM] / (m[_HIGH_H] + 1e-9) + m[_LOW_SUM] / (m[_LOW_H] + 1e-9)) / 2
            high = 1.0 if share > middle else 0.0
            m[_HIGH_SUM] += high * share * hours
            m[_LOW_SUM] += (1 - high) * share * hours
        else:
            m[_HIGH_SUM] += share * hours
        m[_HIGH_H] += high * hours
        m[_LOW_H] += (1 - high) * hours
        m[_TOTAL_INFLOW] += volumes_m3[0, t]
        m[_TOTAL_SUPPLY] += volumes_m3[1, t]

        out[0, t] = share
        out[3, t] = m[_HIGH_SUM] / m[_HIGH_H] if m[_HIGH_H] > 0 else 1.0
        out[4, t] = m[_LOW_SUM] / m[_LOW_H] if m[_LOW_H] > 0 else 0.0
        out[5, t], out[6, t] = m[_HIGH_H] + m[_LOW_H], m[_HIGH_SUM] + m[_LOW_SUM]
        out[7, t], out[8, t] = m[_TOTAL_INFLOW], m[_TOTAL_SUPPLY]


@compiled
def _agitate(stored_m3: Floats, net_m3: Floats, memory: Floats, agitation: Floats) -> None:
    """Follow the level's scatter over the last few rows, as when filling stirs up waves.

    It is measured on the change in the balance's error from row to row, which a leak leaves alone.
    """
    stored, error, recent, usual, rows = memory[0], memory[1], memory[2], memory[3], memory[4]
    for t in range(len(stored_m3)):
        if recent > _AGITATED * usual > 0:
            agitation[t] = recent / usual
        last_error, error, stored = error, stored_m3[t] - stored - net_m3[t], stored_m3[t]
        squared = (error - last_error) ** 2
        if not math.isnan(squared):
            rows += 1
            settled = rows > 16 and usual > 0
            recent += ((min(squared, 4 * max(recent, usual)) if settled else squared) - recent) / 8
            usual += ((min(squared, 5 * usual) if settled else squared) - usual) / min(rows, 2000)
    memory[0], memory[1], memory[2], memory[3], memory[4] = stored, error, recent, usual, rows
