"""Which changes are leaks, which are their repairs, and what each leak has lost."""

import math
from dataclasses import asdict, dataclass, field
from itertools import combinations, pairwise
from typing import Self

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.events import Estimate, Event
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import GROWTH, LEVEL, Bins
from leaksim.monitoring.watch import State

_SAME_STEP_S = 12 * HOUR_S
_SAME_GROWTH_S = 28 * DAY_S
_REBOUND_S = 3 * DAY_S
_UNDECIDED_S = 4 * DAY_S
_CONFIRMED_Z, _REAL_Z = 4.0, 2.0
_SPURT_H = 72
_GONE_SHARE = 0.3
_FITTING_SHARE, _NIGHTS_TO_DISPROVE = 0.7, 4
_MOST_CANDIDATES = 12
_TWO_REPAIRS = 3.0
"""Minus the log of the odds that two leaks were repaired at once."""


@dataclass(eq=False)
class Leak:
    raised_s: float
    changes: list[Change]
    ended_s: float | None = None
    withdrawn: bool = False

    @property
    def onset_s(self) -> float:
        return min(change.onset_s for change in self.changes)

    @property
    def fleeting(self) -> bool:
        """Whether it came to nothing, or was over within days."""
        return self.withdrawn or (self.ended_s or math.inf) - self.onset_s < _REBOUND_S

    @property
    def growing(self) -> bool:
        return any(change.state == GROWTH for change in self.changes)

    def flow_m3h(self, time_s: Floats | float) -> tuple[Floats, Floats]:
        """The flow and its variance."""
        effects = [(change, change.effect(time_s)) for change in self.changes]
        zero = np.zeros(np.shape(time_s))
        return (
            sum((change.size * effect for change, effect in effects), zero),
            sum(((change.sd * effect) ** 2 for change, effect in effects), zero),
        )

    def event(self, now_s: float) -> Event:
        last_s = now_s if self.ended_s is None else self.ended_s
        flow_m3h, variance = self.flow_m3h(last_s)
        volume_m3 = max(sum(change.volume_m3(last_s) for change in self.changes), 0.0)
        return Event(
            kind="leak",
            where="downstream",
            onset_s=self.onset_s,
            raised_s=self.raised_s,
            ended_s=self.ended_s and max(self.ended_s, self.raised_s),
            flow_m3h=Estimate.normal(float(flow_m3h), math.sqrt(variance)),
            volume_m3=0.0 if self.withdrawn else volume_m3,
            growing=self.growing,
            withdrawn=self.withdrawn,
        )


@dataclass
class Ledger:
    leaks: list[Leak] = field(default_factory=list)
    past: list[Leak] = field(default_factory=list)
    """Leaks that ended before the history begins, and so are final."""
    others: list[Change] = field(default_factory=list)
    """Falls, changes of scale, and rises that are no leak."""
    doubtful: list[Change] = field(default_factory=list)
    """Rises that a dip before them, or the meter, may yet explain."""

    def changes(self) -> list[Change]:
        return [c for leak in self.leaks for c in leak.changes] + self.others + self.doubtful

    def open_leaks(self) -> list[Leak]:
        return [leak for leak in self.leaks if leak.ended_s is None]

    def brief_excursions(self) -> int:
        """How many steps were undone within a day."""
        steps = sorted((c.onset_s, c.prior_mean) for c in self.changes() if c.state == LEVEL)
        return sum(b[0] - a[0] < DAY_S and a[1] * b[1] < 0 for a, b in pairwise(steps))

    def current_growth(self) -> Change | None:
        """The rate of growth in force. One with no prior spread is fixed at zero."""
        rates = (change for change in self.changes() if change.state == GROWTH)
        return next((rate for rate in rates if rate.until_s is None), None)

    def growing_leak(self) -> Leak | None:
        rate = self.current_growth()
        if rate is None or not rate.prior_sd:
            return None
        return next((leak for leak in self.open_leaks() if rate in leak.changes), None)

    def flow_m3h(self, time_s: Floats) -> tuple[Floats, Floats]:
        """All open leaks' flow, and its standard deviation."""
        total = np.zeros((2, len(time_s)))
        for leak in self.open_leaks():
            total += leak.flow_m3h(time_s)
        return total[0], np.sqrt(total[1])

    def add_step(self, step: Change, *, doubtful: bool = False) -> None:
        if step.state != LEVEL or step.size < 0:
            self.others.append(step)
        elif doubtful or self._dip_m3h(step, step.onset_s):
            self.doubtful.append(step)
        else:
            self._raise(step, step.seen_s)

    def add_spurt(self, step: Change, small_m3h: float) -> bool:
        """Give a step to the growing leak if it is small, or only a few days of its growth."""
        leak, rate = self.growing_leak(), self.current_growth()
        if leak is None or rate is None or step.onset_s < leak.onset_s:
            return False
        if abs(step.size) >= max(small_m3h, rate.size * _SPURT_H):
            return False
        leak.changes.append(step)
        return True

    def add_growth(self, rate: Change, small_m3h: float) -> None:
        """A new rate, whose `size` is so far its difference from the one before.

        It belongs to a leak raised in the last weeks if that is growing, or is still small.
        """
        latest, growing = self.current_growth(), self.growing_leak()
        if latest:
            latest.until_s = rate.onset_s
        owners = [
            leak
            for leak in self.open_leaks()
            if rate.seen_s - leak.raised_s < _SAME_GROWTH_S
            and (leak is growing or leak.flow_m3h(rate.seen_s)[0] < small_m3h)
        ]
        if growing and rate.size < 0:
            growing.changes.append(rate)
        elif owners:
            owners[-1].changes.append(rate)
        else:
            self._raise(rate, rate.seen_s)

    def replace_start(self, leak: Leak, start: Change) -> None:
        """Give the newest leak another first change."""
        held, leak.changes[0] = leak.changes[0], start
        for rate in self.changes():
            if rate.state == GROWTH and rate is not start and rate.until_s in (None, held.onset_s):
                rate.until_s = start.onset_s if start.state == GROWTH else None

    def confirm(self, now_s: float, proof_s: float) -> None:
        """Raise the doubtful rises that have lasted `proof_s`, and more than undo any dip."""
        for rise in list(self.doubtful):
            dip_m3h = self._dip_m3h(rise, now_s)
            proven = rise.size - dip_m3h > max(_CONFIRMED_Z * rise.sd, dip_m3h / 3)
            if proven and now_s - rise.onset_s >= proof_s:
                self._raise(rise, now_s)
            elif now_s - rise.seen_s > _UNDECIDED_S:
                self.others.append(rise)
            else:
                continue
            self.doubtful.remove(rise)

    def judge(self, now_s: float, hours: Bins, wander_m3h: Floats) -> None:
        """End and withdraw leaks by the changes' latest sizes and the level's wander."""
        for fall in self._falls():
            if fall.size < 0 and now_s - fall.seen_s <= _UNDECIDED_S:
                self._match_repair(fall)
        for leak in self.open_leaks():
            flow_m3h, variance = leak.flow_m3h(now_s)
            least_m3h = max(math.sqrt(variance), _GONE_SHARE * leak.changes[0].prior_mean)
            if now_s - leak.raised_s >= DAY_S and flow_m3h < least_m3h:
                leak.ended_s, leak.withdrawn = now_s, True
        self._end_faded(hours, wander_m3h)
        self._stop_finished_growth(now_s, hours.end_s[0])

    def _raise(self, rise: Change, now_s: float) -> None:
        if leak := self._leak_near(rise.onset_s):
            leak.changes.append(rise)
        else:
            self.leaks.append(Leak(now_s, [rise]))

    def _end_faded(self, hours: Bins, wander_m3h: Floats) -> None:
        """End leaks that the level has since lost again, by its wander and by unclaimed steps."""
        time_s, path_m3h = hours.end_s, wander_m3h.copy()
        for step in self.others + self.doubtful:
            if step.state == LEVEL:
                repaired = (leak for leak in self.leaks if leak.ended_s == step.onset_s)
                claimed_m3h = sum(leak.flow_m3h(step.onset_s)[0] for leak in repaired)
                path_m3h += (step.size + claimed_m3h) * step.effect(time_s)
        for leak in self.open_leaks():
            first = int(time_s.searchsorted(leak.raised_s))
            if time_s[-1] - leak.raised_s < _REBOUND_S:
                continue
            flow_m3h = leak.flow_m3h(time_s[first:])[0]
            left_m3h = flow_m3h + path_m3h[first:] - path_m3h[first]
            running = np.flatnonzero(left_m3h >= _GONE_SHARE * flow_m3h)
            if len(running) and time_s[-1] - time_s[first + running[-1]] > _REBOUND_S:
                leak.ended_s = float(time_s[first + running[-1]])
            # No leak is larger than all the water that flows.
            short = np.flatnonzero(hours.flow_m3h[first:] < _FITTING_SHARE * flow_m3h)
            nights = np.unique(time_s[first + short] // DAY_S)
            if leak.ended_s is None and len(nights) >= _NIGHTS_TO_DISPROVE:
                leak.ended_s = float(time_s[first + short[0]])

    def forget_before(self, time_s: float) -> None:
        self.others = [change for change in self.others if change.onset_s >= time_s]
        final = [leak for leak in self.leaks if leak.ended_s is not None and leak.ended_s < time_s]
        self.past += final
        self.leaks = [leak for leak in self.leaks if leak not in final]

    def _falls(self) -> list[Change]:
        return [change for change in self.others if change.state == LEVEL and change.prior_mean < 0]

    def _leak_near(self, onset_s: float) -> Leak | None:
        near = (leak for leak in self.open_leaks() if abs(leak.onset_s - onset_s) <= _SAME_STEP_S)
        return next(near, None)

    def _dip_m3h(self, rise: Change, until_s: float) -> float:
        """How far other steps have lowered the level since days before the rise.

        A repair counts for a day: if the flow is back by then, it was no repair.
        """
        repairs_s = {leak.ended_s for leak in self.leaks}
        net_m3h = sum(
            min(step.size, step.prior_mean)
            for step in self.others + self.doubtful
            if step.state == LEVEL and step is not rise and step.onset_s < until_s
            if rise.onset_s - step.onset_s <= (DAY_S if step.onset_s in repairs_s else _REBOUND_S)
        )
        return max(-net_m3h, 0.0)

    def _match_repair(self, fall: Change) -> None:
        """End the leak, or the two, whose flow is nearest to the fall."""
        for leak in self.leaks:
            if leak.ended_s == fall.onset_s:
                leak.ended_s = None
        if any(
            rise.onset_s < fall.onset_s + DAY_S and 0.5 < rise.size / -fall.size < 2
            for rise in self.doubtful
        ):
            return
        running = [leak for leak in self.open_leaks() if leak.onset_s < fall.onset_s]
        running = running[-_MOST_CANDIDATES:]
        groups = [*combinations(running, 1), *combinations(running, 2)]
        best = min(groups, key=lambda leaks: _mismatch(fall, leaks), default=())
        if best and math.isfinite(_mismatch(fall, best)):
            for leak in best:
                leak.ended_s = fall.onset_s

    def _stop_finished_growth(self, now_s: float, earliest_s: float) -> None:
        rate = self.current_growth()
        if rate is None or not rate.prior_sd:
            return
        leak = next(leak for leak in self.leaks if rate in leak.changes)
        levelled = len(leak.changes) > 1 and rate.size < _REAL_Z * rate.sd
        if leak.ended_s is None and not levelled:
            return
        stop_s = rate.onset_s if leak.ended_s is None or leak.withdrawn else leak.ended_s
        if earliest_s < stop_s <= rate.onset_s:
            rate.size = rate.sd = rate.prior_sd = 0.0
        else:
            rate.until_s = stop_s if stop_s > earliest_s else now_s - HOUR_S
            self.others.append(Change(GROWTH, rate.until_s, 0.0, 0.0))

    def state(self) -> State:
        return asdict(self)

    @classmethod
    def restored(cls, state: State) -> Self:
        def changes(saved: list[State]) -> list[Change]:
            return [Change(**change) for change in saved]

        def leaks(saved: list[State]) -> list[Leak]:
            return [Leak(**leak | {"changes": changes(leak["changes"])}) for leak in saved]

        return cls(
            leaks(state["leaks"]),
            leaks(state["past"]),
            changes(state["others"]),
            changes(state["doubtful"]),
        )


def _mismatch(fall: Change, leaks: tuple[Leak, ...]) -> float:
    """Minus the log-likelihood that the fall is these leaks' repair; infinite if out of reach."""
    flows = [leak.flow_m3h(fall.onset_s) for leak in leaks]
    flow_m3h, variance = np.sum(flows, axis=0)
    if not 0.33 < flow_m3h / -fall.size < 1.75:
        return math.inf
    # Pressure moves every leak's flow a little, and a growing leak's may hold its neighbours'.
    slack = 0.3 if any(leak.growing for leak in leaks) else 0.03
    sd = math.sqrt(slack**2 + variance / flow_m3h**2 + (fall.sd / fall.size) ** 2)
    error = math.log(flow_m3h / -fall.size) / sd
    return 4 * math.log1p(error**2 / 7) + math.log(sd) + _TWO_REPAIRS * (len(leaks) - 1)
