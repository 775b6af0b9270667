"""One leak: the changes that make it up, its flow and volume, and the signs that it is over."""

import math
from dataclasses import dataclass

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.events import Estimate, Event
from leaksim.model.units import DAY_S
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import GROWTH, Bins

BRIEF_S = 3 * DAY_S
"""Weather and works move the flow for up to this long."""
_GONE_SHARE = 0.3
_FITTING_SHARE, _NIGHTS_TO_DISPROVE = 0.7, 4
# Minus the log of the odds that two leaks were repaired at once.
_TWO_REPAIRS = 3.0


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
        return self.withdrawn or (self.ended_s or math.inf) - self.onset_s < BRIEF_S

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
            withdrawn=self.withdrawn or (self.ended_s is not None and float(flow_m3h) <= 0),
        )

    def faded_s(self, hours: Bins, others_m3h: Floats) -> float | None:
        """When it went without a repair, if it has. `others_m3h` is how else the level moved."""
        first = int(hours.end_s.searchsorted(self.raised_s))
        time_s, flow_m3h = hours.end_s[first:], self.flow_m3h(hours.end_s[first:])[0]
        if hours.end_s[-1] - self.raised_s < BRIEF_S:
            return None
        left_m3h = flow_m3h + others_m3h[first:] - others_m3h[first]
        running_s = time_s[left_m3h >= _GONE_SHARE * flow_m3h]
        if len(running_s) and time_s[-1] - running_s[-1] > BRIEF_S:
            return float(running_s[-1])
        # No leak is larger than all the water that flows.
        short_s = time_s[hours.flow_m3h[first:] < _FITTING_SHARE * flow_m3h]
        return (
            float(short_s[0]) if len(np.unique(short_s // DAY_S)) >= _NIGHTS_TO_DISPROVE else None
        )

    def is_disproved(self, now_s: float) -> bool:
        """Whether, a day or more on, little or nothing is left of its first estimate."""
        flow_m3h, variance = self.flow_m3h(now_s)
        least_m3h = max(math.sqrt(variance), _GONE_SHARE * self.changes[0].prior_mean)
        return bool(now_s - self.raised_s >= DAY_S and flow_m3h < least_m3h)


def repair_mismatch(fall: Change, leaks: tuple[Leak, ...]) -> float:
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
