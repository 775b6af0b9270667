"""The balance watch: estimates and events by the chosen strategy."""

import math

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.events import Estimate, Event, Note
from leaksim.model.readings import Readings
from leaksim.model.site import Site
from leaksim.monitoring.balance import readout
from leaksim.monitoring.balance.equations import UNKNOWNS, prior_covariance
from leaksim.monitoring.balance.fixed import FixedFilter
from leaksim.monitoring.balance.intervals import IntervalMaker, Intervals
from leaksim.monitoring.balance.shifts import ShiftWatch
from leaksim.monitoring.balance.tracker import Tracker
from leaksim.monitoring.sensors import Screening
from leaksim.monitoring.strategies import Strategy
from leaksim.monitoring.watch import State

_Beliefs = tuple[Floats, Floats]
_Part = IntervalMaker | Tracker | FixedFilter | ShiftWatch


class BalanceWatch:
    """The adaptive tracker always runs, since it alone can tell noise from change.

    A fixed strategy borrows its noise. It also borrows its intervals, where they are wider: the
    covariance of a filter that forgets by a rule is not the covariance of its errors.
    """

    def __init__(
        self, site: Site, strategy: Strategy, alarms_per_year: float, threshold: float
    ) -> None:
        self._site, self._prior = site, strategy.settings.prior
        self._intervals = IntervalMaker(site)
        self._tracker = Tracker(
            site, self._prior, alarms_per_year, threshold if strategy.is_adaptive else 1.0
        )
        self._fixed = None if strategy.is_adaptive else FixedFilter(site, strategy)
        self._shifts = ShiftWatch(site, alarms_per_year, threshold)

    def update(self, readings: Readings, screening: Screening) -> dict[str, Floats]:
        tracker, intervals = self._tracker, self._intervals.update(readings, screening)
        first, count = tracker.history.now, len(readings)
        scores = np.empty(count)
        tracked, fixed = (_by_column(count) for _ in range(2))
        for start, trace in tracker.update(intervals):
            rows = slice(start - first, tracker.history.now - first)
            tracked[0][rows] = trace.means[:, UNKNOWNS]
            tracked[1][rows] = self._widened(trace.covariances)
            scores[rows] = trace.scores
            if self._fixed:
                fixed[0][rows], fixed[1][rows] = self._fixed.update(
                    tracker.history, start, tracker.noise
                )
                scores[rows] = self._shifts.update(
                    fixed[0][rows], intervals[rows], start, tracker.noise.step_h
                )
        columns = {"score": scores}
        for name, (value, low, high) in self._bands(tracked, fixed, intervals).items():
            columns |= {name: value, f"{name}_low": low, f"{name}_high": high}
        return columns

    def events(self) -> list[Event]:
        return self._shifts.events() if self._fixed else self._tracker.events()

    def estimates(self) -> dict[str, Estimate]:
        history = self._tracker.history
        if not history.now:
            return {}
        tracked = (
            history.belief.mean[None, UNKNOWNS],
            self._widened(history.belief.covariance[None]),
        )
        belief = (self._fixed or history).belief
        fixed = belief.mean[None, UNKNOWNS], belief.covariance[None, UNKNOWNS, UNKNOWNS]
        bands = self._bands(tracked, fixed, history[history.now - 1 : history.now])
        return {name: Estimate(*band[:, 0].tolist()) for name, band in bands.items()}

    def notes(self) -> list[Note]:
        history = self._tracker.history
        if not history.now:
            return []
        return readout.identifiability_notes(
            history.belief.covariance[UNKNOWNS, UNKNOWNS],
            prior_covariance(self._site, self._prior, math.inf),
            history[history.now - 1 : history.now][0],
            self._site,
        )

    def smallest_daily_leak_m3h(self) -> float | None:
        return self._tracker.smallest_daily_leak_m3h()

    def state(self) -> State:
        return {name: part.state() for name, part in self._parts().items()}

    def restore(self, state: State) -> None:
        for name, part in self._parts().items():
            part.restore(state[name])

    def _parts(self) -> dict[str, _Part]:
        parts: dict[str, _Part] = {"intervals": self._intervals, "tracker": self._tracker}
        if self._fixed:
            parts |= {"fixed": self._fixed, "shifts": self._shifts}
        return parts

    def _widened(self, covariances: Floats) -> Floats:
        return readout.unknowns_covariance(covariances, self._tracker.noise, self._site)

    def _bands(self, tracked: _Beliefs, fixed: _Beliefs, intervals: Intervals) -> readout.Bands:
        bands = readout.read_bands(*tracked, intervals, self._site)
        if self._fixed:
            return readout.spanning(readout.read_bands(*fixed, intervals, self._site), bands)
        physical = readout.within_physics(*tracked)
        return readout.bounded(
            bands, readout.read_bands(physical, tracked[1], intervals, self._site)
        )


def _by_column(count: int) -> _Beliefs:
    """Room for each row's means and covariances, laid out as the readout runs through them."""
    return np.empty((count, 4), order="F"), np.empty((count, 4, 4), order="F")
