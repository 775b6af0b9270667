"""Which changes are leaks, which are their repairs, and what each leak has lost."""

import math
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Self

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.events import Estimate, Event
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import GROWTH, LEVEL
from leaksim.monitoring.watch import State

SAME_STEP_S = 12 * HOUR_S
_SAME_GROWTH_S = 21 * DAY_S
_REBOUND_S = 3 * DAY_S
_UNDECIDED_S = 4 * DAY_S
_CONFIRMED_Z, _REAL_Z = 4.0, 2.0
_GONE_SHARE = 0.3
_MOST_CANDIDATES = 12


@dataclass(eq=False)
class Leak:
    raised_s: float
    changes: list[Change]
    ended_s: float | None = None
    withdrawn: bool = False

    @property
    def onset_s(self) -> float:
        return min(change.onset_s for change in self.changes)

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
            ended_s=self.ended_s,
            flow_m3h=Estimate.normal(float(flow_m3h), math.sqrt(variance)),
            volume_m3=0.0 if self.withdrawn else volume_m3,
            growing=any(change.state == GROWTH for change in self.changes),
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

    def lasting_changes(self) -> list[Change]:
        """The changes, less the steps that were undone within a day: those are the zone's habit."""
        changes = self.changes()
        steps = [change for change in changes if change.state == LEVEL]
        undone = {
            step
            for pair in combinations(steps, 2)
            if pair[0].size * pair[1].size < 0 and abs(pair[0].onset_s - pair[1].onset_s) < DAY_S
            for step in pair
        }
        return [change for change in changes if change not in undone]

    def open_leaks(self) -> list[Leak]:
        return [leak for leak in self.leaks if leak.ended_s is None]

    def latest_growth(self) -> Change | None:
        rates = (change for change in self.changes() if change.state == GROWTH)
        return max(rates, key=lambda change: change.onset_s, default=None)

    def growing_leak(self) -> Leak | None:
        latest = self.latest_growth()
        if latest is None or not latest.prior_sd:
            return None
        return next((leak for leak in self.open_leaks() if latest in leak.changes), None)

    def flow_m3h(self, time_s: Floats) -> tuple[Floats, Floats]:
        """All open leaks' flow, and its standard deviation."""
        total = np.zeros((2, len(time_s)))
        for leak in self.open_leaks():
            total += leak.flow_m3h(time_s)
        return total[0], np.sqrt(total[1])

    def add_step(self, step: Change, *, doubtful: bool = False) -> None:
        if step.state != LEVEL or step.size < 0:
            self.others.append(step)
        elif leak := self._leak_near(step.onset_s):
            leak.changes.append(step)
        elif doubtful or self._dip_before(step):
            self.doubtful.append(step)
        else:
            self.leaks.append(Leak(step.seen_s, [step]))

    def add_growth(self, rate: Change) -> None:
        """A new rate, from a change in the rate whose `size` is the difference."""
        latest, leak = self.latest_growth(), self.growing_leak()
        if latest:
            latest.until_s = rate.onset_s
        if leak and (rate.size < 0 or rate.seen_s - leak.raised_s < _SAME_GROWTH_S):
            leak.changes.append(rate)
        elif near := self._leak_near(rate.onset_s):
            near.changes.append(rate)
        else:
            self.leaks.append(Leak(rate.seen_s, [rate]))

    def judge(self, now_s: float) -> None:
        """Raise, end and withdraw leaks by the changes' latest sizes."""
        for rise in list(self.doubtful):
            dip_m3h = self._dip_before(rise)
            if rise.size - dip_m3h > max(_CONFIRMED_Z * rise.sd, dip_m3h / 2):
                self.doubtful.remove(rise)
                if leak := self._leak_near(rise.onset_s):
                    leak.changes.append(rise)
                else:
                    self.leaks.append(Leak(now_s, [rise]))
            elif now_s - rise.seen_s > _UNDECIDED_S:
                self.doubtful.remove(rise)
                self.others.append(rise)
        for fall in self._falls():
            if now_s - fall.seen_s <= _UNDECIDED_S:
                self._match_repair(fall)
        for leak in self.open_leaks():
            flow_m3h, variance = leak.flow_m3h(now_s)
            if now_s - leak.raised_s >= DAY_S and flow_m3h < _REAL_Z * math.sqrt(variance):
                leak.ended_s, leak.withdrawn = now_s, True
        self._stop_finished_growth()

    def end_faded(self, time_s: Floats, wander_m3h: Floats) -> None:
        """End leaks that the level has since lost again, by its wander and by unclaimed steps."""
        repairs_s = {leak.ended_s for leak in self.leaks}
        path_m3h = wander_m3h.copy()
        for step in self.others + self.doubtful:
            if step.state == LEVEL and step.onset_s not in repairs_s:
                path_m3h += step.size * step.effect(time_s)
        for leak in reversed(self.open_leaks()):
            first = int(time_s.searchsorted(leak.onset_s, side="right"))
            if first == len(time_s) or time_s[-1] - leak.raised_s < _REBOUND_S:
                continue
            flow_m3h = leak.flow_m3h(time_s[first:])[0]
            left_m3h = flow_m3h + path_m3h[first:] - path_m3h[first]
            running = np.flatnonzero(left_m3h >= _GONE_SHARE * flow_m3h)
            if len(running) and time_s[-1] - time_s[first + running[-1]] > _REBOUND_S:
                leak.ended_s = max(float(time_s[first + running[-1]]), leak.raised_s)
        self._stop_finished_growth()

    def forget_before(self, time_s: float) -> None:
        self.others = [change for change in self.others if change.onset_s >= time_s]
        final = [leak for leak in self.leaks if leak.ended_s is not None and leak.ended_s < time_s]
        self.past += final
        self.leaks = [leak for leak in self.leaks if leak not in final]

    def _falls(self) -> list[Change]:
        return [change for change in self.others if change.state == LEVEL and change.size < 0]

    def _leak_near(self, onset_s: float) -> Leak | None:
        near = (leak for leak in self.open_leaks() if abs(leak.onset_s - onset_s) <= SAME_STEP_S)
        return next(near, None)

    def _dip_before(self, rise: Change) -> float:
        """How far the level had just fallen, other than by a repair."""
        repairs_s = {leak.ended_s for leak in self.leaks}
        return -sum(
            fall.size
            for fall in self._falls()
            if 0 < rise.onset_s - fall.onset_s <= _REBOUND_S and fall.onset_s not in repairs_s
        )

    def _match_repair(self, fall: Change) -> None:
        """End the leak, or the two, whose flow is nearest to the fall."""
        for leak in self.leaks:
            if leak.ended_s == fall.onset_s:
                leak.ended_s = None
        running = [leak for leak in self.open_leaks() if leak.onset_s < fall.onset_s]
        flows = {
            leak: float(leak.flow_m3h(fall.onset_s)[0]) for leak in running[-_MOST_CANDIDATES:]
        }

        def mismatch(leaks: tuple[Leak, ...]) -> float:
            ratio = max(sum(flows[leak] for leak in leaks), 1e-12) / -fall.size
            return max(math.log(ratio), -math.log(ratio) / 2) + 0.2 * (len(leaks) - 1)

        best = min([*combinations(flows, 1), *combinations(flows, 2)], key=mismatch, default=())
        if best and mismatch(best) < 0.55:
            for leak in best:
                leak.ended_s = fall.onset_s

    def _stop_finished_growth(self) -> None:
        latest = self.latest_growth()
        if latest is None or not latest.prior_sd:
            return
        leak = next(leak for leak in self.leaks if latest in leak.changes)
        if leak.ended_s is not None and leak.ended_s > latest.onset_s and not leak.withdrawn:
            latest.until_s = leak.ended_s
            self.others.append(Change(GROWTH, leak.ended_s, 0.0, 0.0))
        elif leak.ended_s is not None or (
            len(leak.changes) > 1 and latest.size < _REAL_Z * latest.sd
        ):
            latest.size = latest.sd = latest.prior_sd = 0.0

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
