"""Which changes are leaks, which are their repairs, and which are neither."""

import math
from dataclasses import asdict, dataclass, field, replace
from itertools import combinations, pairwise
from typing import Self

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import GROWTH, LEVEL, Bins
from leaksim.monitoring.district.leak import BRIEF_S, Leak, repair_mismatch
from leaksim.monitoring.watch import State

_SAME_STEP_S = 12 * HOUR_S
_SAME_GROWTH_S = 28 * DAY_S
_UNDECIDED_S = 4 * DAY_S
_CONFIRMED_Z, _REAL_Z = 4.0, 2.0
_SPURT_H = 72
_MOST_CANDIDATES = 12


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
            if leak.is_disproved(now_s):
                leak.ended_s, leak.withdrawn = now_s, True
        others_m3h = wander_m3h + self._unclaimed_m3h(hours.end_s)
        for leak in self.open_leaks():
            leak.ended_s = leak.faded_s(hours, others_m3h)
        self._stop_finished_growth(now_s, hours)

    def _raise(self, rise: Change, now_s: float) -> None:
        if leak := self._leak_near(rise.onset_s):
            leak.changes.append(rise)
        else:
            self.leaks.append(Leak(now_s, [rise]))

    def _unclaimed_m3h(self, time_s: Floats) -> Floats:
        """What the steps that are neither a leak nor its repair have added to the level."""
        total_m3h = np.zeros(len(time_s))
        for step in self.others + self.doubtful:
            if step.state == LEVEL:
                repaired = (leak for leak in self.leaks if leak.ended_s == step.onset_s)
                claimed_m3h = sum(leak.flow_m3h(step.onset_s)[0] for leak in repaired)
                total_m3h += (step.size + claimed_m3h) * step.effect(time_s)
        return total_m3h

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

        A repair counts for a day: if the flow is back by then, it was no repair. So does the first
        estimate of a fall, since the recovery has shrunk the later ones.
        """
        repairs_s, net_m3h = {leak.ended_s for leak in self.leaks}, 0.0
        for step in self.others + self.doubtful:
            if step.state != LEVEL or step is rise or step.onset_s >= until_s:
                continue
            if rise.onset_s - step.onset_s <= DAY_S:
                net_m3h += min(step.size, step.prior_mean)
            elif rise.onset_s - step.onset_s <= BRIEF_S and step.onset_s not in repairs_s:
                net_m3h += step.size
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
        best = min(groups, key=lambda leaks: repair_mismatch(fall, leaks), default=())
        if best and math.isfinite(repair_mismatch(fall, best)):
            for leak in best:
                leak.ended_s = fall.onset_s

    def _stop_finished_growth(self, now_s: float, hours: Bins) -> None:
        """Growth stops with its leak, when it levels off, and where the log breaks off."""
        rate, earliest_s = self.current_growth(), hours.end_s[0]
        if rate is None or not rate.prior_sd:
            return
        leak = next(leak for leak in self.leaks if rate in leak.changes)
        breaks_s = hours.end_s[:-1][np.diff(hours.end_s) > BRIEF_S]
        if leak.withdrawn or (len(leak.changes) > 1 and rate.size < _REAL_Z * rate.sd):
            stop_s = rate.onset_s
        elif leak.ended_s is not None:
            stop_s = leak.ended_s
        elif len(breaks_s) and breaks_s[-1] > rate.onset_s:
            stop_s = float(breaks_s[-1])
        else:
            return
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
            return [replace(Leak(**leak), changes=changes(leak["changes"])) for leak in saved]

        return cls(
            leaks(state["leaks"]),
            leaks(state["past"]),
            changes(state["others"]),
            changes(state["doubtful"]),
        )
