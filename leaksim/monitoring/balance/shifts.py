"""Events for the fixed strategies: their own estimates, against how those usually wander."""

import math

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.estimators.compiled import compiled
from leaksim.model.channels import Role
from leaksim.model.events import Estimate, Event
from leaksim.model.site import Site
from leaksim.model.units import HOUR_S, YEAR_S
from leaksim.monitoring.alarm_limits import gaussian_limit, with_learned_noise
from leaksim.monitoring.balance.intervals import Intervals
from leaksim.monitoring.watch import State

_MEMORY_ROWS, _FEWEST_ROWS = 4096, 600
# A smoothed estimate takes about this many rows to give an independent value.
_INDEPENDENT_ROWS = 100

# The memory holds three values for each of c1 − 1, c2 − 1 and the mean loss, then single ones.
# An event's record is a copy of it.
_USUAL, _SHIFT, _EXCESS_M3 = 0, 3, 6
_ROWS, _VARIANCE, _PEAK, _HOURS, _ONSET_S, _RAISED_S, _LAST_S = range(9, 16)
_MEMORY = 16


class ShiftWatch:
    """Raises one event at a time, named after the estimate that moved the balance most."""

    def __init__(self, site: Site, alarms_per_year: float, threshold: float) -> None:
        self._site, self._alarms_per_year, self._threshold = site, alarms_per_year, threshold
        self._memory = np.zeros(_MEMORY)
        self._ended = np.zeros((0, _MEMORY))

    def update(self, means: Floats, intervals: Intervals, first_row: int, step_h: float) -> Floats:
        """Take estimates of the four unknowns; return each row's score."""
        hours = np.maximum(intervals["total_h"], 1e-12)
        share = intervals["total_high_h"] / hours
        watched = np.array(
            [means[:, 0], means[:, 1], share * means[:, 2] + (1 - share) * means[:, 3]]
        )
        worth_m3h = np.array(
            [
                -intervals["total_inflow_m3"] / hours,
                intervals["total_supply_m3"] / hours,
                np.ones_like(hours),
            ]
        )
        horizons = YEAR_S / HOUR_S / (step_h * _INDEPENDENT_ROWS)
        known_rows = np.minimum(first_row + np.arange(len(means)), 2 * _MEMORY_ROWS)
        limits = with_learned_noise(
            gaussian_limit(horizons, self._alarms_per_year), known_rows / _INDEPENDENT_ROWS
        )
        clock = np.array([intervals["time_s"], intervals["step_h"]])
        scores, ended = np.zeros(len(means)), np.empty((len(means), _MEMORY))
        count = _watch(
            watched, worth_m3h, clock, limits, self._threshold, self._memory, scores, ended
        )
        if count:
            self._ended = np.vstack([self._ended, ended[:count]])
        return scores

    def events(self) -> list[Event]:
        events = [self._event(record, float(record[_LAST_S])) for record in self._ended]
        return events + ([self._event(self._memory, None)] if self._memory[_RAISED_S] else [])

    def state(self) -> State:
        return {"memory": self._memory.copy(), "ended": self._ended.copy()}

    def restore(self, state: State) -> None:
        self._memory, self._ended = np.array(state["memory"]), np.array(state["ended"])

    def _event(self, record: Floats, ended_s: float | None) -> Event:
        onset_s, raised_s = float(record[_ONSET_S]), float(record[_RAISED_S])
        excess_m3, hours = record[_EXCESS_M3 : _EXCESS_M3 + 3], record[_HOURS]
        flow_m3h, sd_m3h = excess_m3.sum() / hours, math.sqrt(record[_VARIANCE])
        culprit = int(np.argmax(excess_m3 * np.sign(flow_m3h)))
        if culprit == 2:
            return Event(
                kind="leak",
                where="between_meters",
                onset_s=onset_s,
                raised_s=raised_s,
                ended_s=ended_s,
                flow_m3h=Estimate.normal(flow_m3h, sd_m3h),
                volume_m3=float(flow_m3h * (record[_LAST_S] - onset_s) / HOUR_S),
            )
        role: Role = "supply" if culprit else "inflow"
        # Such a strategy often blames a meter for a leak, so the interval holds the old factor.
        shift = record[_SHIFT + culprit]
        return Event(
            kind="meter",
            channel=role,
            column=self._site.columns(role),
            onset_s=onset_s,
            raised_s=raised_s,
            ended_s=ended_s,
            factor=Estimate.normal(1 + record[_USUAL + culprit] + shift, abs(shift)),
        )


@compiled
def _watch(
    watched: Floats,
    worth_m3h: Floats,
    clock: Floats,
    limits: Floats,
    threshold: float,
    memory: Floats,
    scores: Floats,
    ended: Floats,
) -> int:
    """Score the estimates' excess over their usual values, in terms of water gone missing.

    What is usual is not updated during an event. Returns how many events ended.
    """
    m, count = memory, 0
    for t in range(len(scores)):
        excess = as_loss = 0.0
        for i in range(3):
            as_loss = (watched[i, t] - m[_USUAL + i]) * worth_m3h[i, t]
            excess += as_loss
        # A loss that falls is no alarm, but a meter may err either way.
        counts = excess > 0 or as_loss > excess / 2
        if counts and m[_ROWS] >= _FEWEST_ROWS and m[_VARIANCE] > 0:
            scores[t] = excess * excess / (m[_VARIANCE] * limits[t])
        m[_LAST_S] = clock[0, t]
        if m[_RAISED_S] == 0 and scores[t] > threshold:
            m[_RAISED_S] = clock[0, t]
        if m[_RAISED_S] == 0:
            if excess * excess <= m[_VARIANCE] or not counts:
                m[_ONSET_S] = clock[0, t]
            m[_ROWS] += 1
            weight = max(min(4 / m[_ROWS], 1.0), 1 / _MEMORY_ROWS)
            m[_VARIANCE] += weight * (excess * excess - m[_VARIANCE])
            for i in range(3):
                m[_USUAL + i] += weight * (watched[i, t] - m[_USUAL + i])
            continue
        m[_HOURS] += clock[1, t]
        for i in range(3):
            m[_SHIFT + i] = watched[i, t] - m[_USUAL + i]
            m[_EXCESS_M3 + i] += m[_SHIFT + i] * clock[1, t] * worth_m3h[i, t]
        m[_PEAK] = max(m[_PEAK], scores[t])
        if scores[t] < m[_PEAK] / 16:
            for i in range(_MEMORY):
                ended[count, i] = m[i]
            count += 1
            for i in range(_SHIFT, _ROWS):
                m[i] = 0
            m[_PEAK] = m[_HOURS] = m[_RAISED_S] = 0
            m[_ONSET_S] = clock[0, t]
    return count
