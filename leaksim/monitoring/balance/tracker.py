"""Adaptive forgetting: filter and test each row, and stop to think only when there is cause.

Every stop falls on a row that the data alone decide, so how the log is split changes nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from leaksim.estimators.state_space import VOUCHING_Z, ChangeTest, Trace
from leaksim.model.events import Estimate, Event
from leaksim.model.site import Site
from leaksim.model.strategy import Spreads
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.balance import sensitivity
from leaksim.monitoring.balance.changes import HIGH_TO_LOW
from leaksim.monitoring.balance.equations import (
    FACTOR_FLOORS,
    INFLOW,
    SKEWS,
    SUPPLY,
    Noise,
    prior_covariance,
)
from leaksim.monitoring.balance.history import CHECKPOINT_ROWS, KEPT_ROWS, History
from leaksim.monitoring.balance.intervals import Intervals
from leaksim.monitoring.balance.ledger import Ledger
from leaksim.monitoring.balance.noise import first_guess, improved
from leaksim.monitoring.balance.review import Review
from leaksim.monitoring.watch import State

_LEARNING_ROWS = 8192
_FEWEST_ROWS_TO_ALARM = 24
_OUTLIER_Z = 4.5
_NO_ONSETS = np.zeros(0, dtype=np.int64)
# Alarms that crowd in mean that the noise has changed, or that the model does not fit.
_CROWD_ALARMS, _CROWD_MEMORY_ROWS = 4.0, 200.0
# A leak is shown nine times in ten when it is this many standard deviations past the limit.
_SURE_Z = 1.28


@dataclass
class _Agenda:
    learn_row: int = 2
    quiet_until_row: int = 0
    alarm_row: int = 0
    crowding: float = 0.0


class Tracker:
    def __init__(
        self, site: Site, prior: Spreads, alarms_per_year: float, threshold: float
    ) -> None:
        self._site, self._prior = site, prior
        self._alarms_per_year, self._threshold = alarms_per_year, threshold
        self.history = History()
        self.noise = first_guess(self.history[0:0])
        self._ledger = Ledger()
        self._agenda = _Agenda()
        self._limits = np.ones((3, self.history.bank.lanes.shape[1]))
        self.history.set_prior(0, prior_covariance(site, prior, 1.0), self.noise.step_h)
        self.history.replay(0, self.noise, [])

    def update(self, intervals: Intervals) -> Iterator[tuple[int, Trace]]:
        """Filter the next intervals; yield each stretch's first row and trace as it is done."""
        history = self.history
        history.append(intervals)
        spoiling_rows = history.now + np.flatnonzero(intervals["spoiled_rows"])
        while history.now < history.end:
            start = history.now
            self._set_aside_spoiled()
            trace = self._filter(self._next_stop(spoiling_rows[spoiling_rows > start][:1]))
            yield start, trace
            self._think(alarmed=trace.scores[-1] > self._threshold)

    def events(self) -> list[Event]:
        history, changes = self.history, self._ledger.changes
        if not history.now:
            return []
        sized = self._review().measured([one for one in changes if one.target != "storage"])
        mean, covariance, _ = self.history.belief
        factors = {
            role: Estimate.normal(
                1 + mean[index], math.hypot(covariance[index, index] ** 0.5, floor)
            )
            for role, index, floor in zip(
                ("inflow", "supply"), (INFLOW, SUPPLY), FACTOR_FLOORS, strict=True
            )
        }
        return self._ledger.events(
            [sized.get(id(one), one) for one in changes],
            history.moment(history.now),
            factors,
            self._site,
        )

    def smallest_daily_leak_m3h(self) -> float | None:
        """For a log of under two days, the leak that half of the log would show."""
        history, noise = self.history, self.noise
        age = min(round(DAY_S / HOUR_S / noise.step_h), (history.now - history.oldest) // 2)
        if noise.rows < _FEWEST_ROWS_TO_ALARM or age < 1:
            return None
        onset = history.now - age
        hindsight, _ = history.hindsight(onset, noise, [], np.array([onset]))
        leak = sensitivity.SIGNATURES[0]
        information = leak @ hindsight.informations[0] @ leak
        by_level = self._limits.reshape(3, sensitivity.LEVELS, -1)[:, :, 0]
        limit, _, blur = (np.interp(age, sensitivity.AGES_ROWS, part) for part in by_level)
        now = history.moment(history.now)
        mean_flow = 1 + (HIGH_TO_LOW - 1) * now.high_h / now.total_h
        if information <= 0:
            return None
        return float(mean_flow * (math.sqrt(limit) + _SURE_Z) * math.sqrt(1 / information + blur))

    def state(self) -> State:
        return {
            "history": self.history.state(),
            "noise": asdict(self.noise),
            "ledger": self._ledger.state(),
            "agenda": asdict(self._agenda),
            "limits": self._limits.copy(),
        }

    def restore(self, state: State) -> None:
        self.history.restore(state["history"])
        self.noise, self._agenda = Noise(**state["noise"]), _Agenda(**state["agenda"])
        self._ledger = Ledger.restored(state["ledger"])
        self._limits = np.array(state["limits"])

    def _review(self) -> Review:
        return Review(self.history, self.noise, self._ledger, self._limits, bool(self._site.tanks))

    def _stuck_m3(self) -> float:
        area_m2 = self.history[self.history.now - 1 : self.history.now]["area_m2"][0]
        return sensitivity.stuck_m3(self.noise, area_m2, self._ledger.changes)

    def _next_stop(self, spoiling_rows: np.ndarray) -> int:
        now = self.history.now
        return min(
            self.history.end,
            (now // CHECKPOINT_ROWS + 1) * CHECKPOINT_ROWS,
            self._agenda.learn_row,
            *spoiling_rows.tolist(),
            *(change.review_row for change in self._ledger.changes if change.review_row),
        )

    def _set_aside_spoiled(self) -> None:
        """Drop the rows that led up to a freeze or an overflow, which has just become clear."""
        history = self.history
        if count := int(history[history.now : history.now + 1]["spoiled_rows"][0]):
            first = max(history.now - count, history.oldest)
            spoiled = history[first : history.now]
            spoiled["unmetered"], spoiled["stored_m3"] = True, np.nan
            history.replay(first, self.noise, self._ledger.changes)

    def _filter(self, stop: int) -> Trace:
        history, start = self.history, self.history.now
        ready = self.noise.rows >= _FEWEST_ROWS_TO_ALARM
        armed = (np.arange(start, stop) >= self._agenda.quiet_until_row) & ready
        test = ChangeTest(sensitivity.SIGNATURES, self._limits, armed, self._threshold)
        trace = history.advance(stop, self.noise, test, _OUTLIER_Z if ready else math.inf)
        gated = (trace.precisions == 0) & np.isfinite(trace.innovations)
        history[start : history.now]["outlier"] = gated
        return trace

    def _think(self, *, alarmed: bool) -> None:
        history, agenda = self.history, self._agenda
        now = history.now
        due = [change for change in self._ledger.changes if change.review_row == now]
        if alarmed:
            self._answer_alarm()
        for change in due:
            self._review().revisit(change)
        if alarmed or due:
            self._raise(min(change.row for change in due or self._ledger.changes[-1:]))
        learns = now >= agenda.learn_row
        if learns:
            self._learn(_LEARNING_ROWS)
            # Half as much again as has been learned from, but soon while a sensor is yet to start.
            known = (
                now
                if self.noise.rows > _LEARNING_ROWS // 2
                else max(self.noise.rows, min(now, 512))
            )
            agenda.learn_row = now + min(max(known // 2, 1), 2 * _LEARNING_ROWS)
        if alarmed or due or learns or now % (2 * CHECKPOINT_ROWS) == 0:
            self._limits = sensitivity.limits(
                self.noise, history.bank.history, self._alarms_per_year, self._stuck_m3()
            )
        if alarmed or now % CHECKPOINT_ROWS == 0:
            # File a change while its rows are still at hand to size it.
            filing = self._ledger.due_for_filing(now - KEPT_ROWS + 2 * CHECKPOINT_ROWS)
            self._review().resize(filing)
            self._ledger.file(filing, history.oldest)

    def _answer_alarm(self) -> None:
        history, agenda = self.history, self._agenda
        now = history.now
        # An outlier that the next reading bore out was the start of the change.
        if abs(history.belief.recent[0]) > VOUCHING_Z:
            history[now - 2 : now]["outlier"] = False
        agenda.crowding *= math.exp((agenda.alarm_row - now) / _CROWD_MEMORY_ROWS)
        agenda.crowding, agenda.alarm_row = agenda.crowding + 1, now
        if agenda.crowding > _CROWD_ALARMS:
            agenda.quiet_until_row = now + int(4 ** (agenda.crowding - _CROWD_ALARMS + 1))
            self._learn(CHECKPOINT_ROWS // 4)
        self._review().explain_alarm()
        history.replay(now - 2, self.noise, self._ledger.changes)

    def _raise(self, since_row: int) -> None:
        now = self.history.now
        self._review().resize(
            [
                one
                for one in self._ledger.changes
                if one.row >= since_row - CHECKPOINT_ROWS // 2 or one.reviewed_row == now
            ]
        )
        least_m3 = _OUTLIER_Z * self._stuck_m3()
        self._ledger.raise_clear(self.history.moment(now), least_m3, self.noise)

    def _learn(self, span_rows: int) -> None:
        history = self.history
        start = history.checkpoint_before(history.now - span_rows)
        guess = first_guess(history[start : history.now])
        # Early on, the whole past is worth filtering again with each better noise and prior.
        young = start == 0 or self.noise.rows < _FEWEST_ROWS_TO_ALARM
        if young:
            prior = prior_covariance(self._site, self._prior, guess.flow_m3h)
            history.set_prior(start, prior, guess.step_h)
        noise = guess
        if self.noise.rows >= _FEWEST_ROWS_TO_ALARM:
            noise = replace(guess, variances=self.noise.variances)
        for _ in range(8 if history.now - start < 2000 else 2 if young else 1):
            hindsight, intervals = history.hindsight(start, noise, self._ledger.changes, _NO_ONSETS)
            noise, settled = improved(noise, guess, intervals, hindsight)
            if settled:
                break
        if noise.rows >= min(self.noise.rows, 4 * _FEWEST_ROWS_TO_ALARM):
            self.noise = noise
        if young:
            history.replay(start, self.noise, self._ledger.changes)
        self.noise = replace(self.noise, skews_h=tuple(history.belief.mean[SKEWS].tolist()))
