"""Gather changes into faults: a repair ends a leak, and a bend belongs to its ramp."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.balance.changes import STATE_OF, Change, Moment
from leaksim.monitoring.balance.equations import LOSS_HIGH, LOSS_LOW, RATE

# What a repair may leave, as a share of the fault, and still have ended it.
_LEFT_AFTER_REPAIR = 0.3
# A leak of about the same size that returns this soon is an intermittent one.
_RETURNS_WITHIN_S = 3 * DAY_S
FADED_SHARE = 0.1


@dataclass
class Story:
    """One fault, whose size is a broken line through time: a flow, or a change of factor."""

    first: Change
    reached: Moment
    line: Floats = field(default_factory=lambda: np.zeros(4))
    """The size at high and at low pressure, then their rates per hour."""
    covariance: Floats = field(default_factory=lambda: np.zeros((4, 4)))
    area_h: float = 0.0
    active_h: float = 0.0
    high_h: float = 0.0
    peak: float = 0.0
    steepest_per_h: float = 0.0
    ended_s: float | None = None

    @property
    def is_leak(self) -> bool:
        return self.first.target == "loss"

    @property
    def size(self) -> float:
        return float(self._weights @ self.line[:2])

    @property
    def sd(self) -> float:
        return math.sqrt(max(float(self._weights @ self.covariance[:2, :2] @ self._weights), 0))

    @property
    def rate_per_h(self) -> float:
        return float(self._weights @ self.line[2:])

    @property
    def growing(self) -> bool:
        return abs(self.rate_per_h) > 0.3 * self.steepest_per_h > 0

    @property
    def _weights(self) -> Floats:
        share = self.high_h / self.active_h if self.active_h > 0 else 0.5
        return np.array([share, 1 - share])

    def move_to(self, moment: Moment) -> None:
        hours = (moment.time_s - self.reached.time_s) / HOUR_S
        if self.ended_s is None and hours > 0:
            metered_h = moment.total_h - self.reached.total_h
            share = (moment.high_h - self.reached.high_h) / metered_h if metered_h > 0 else 0.5
            carry = np.eye(4) + hours * np.eye(4, k=2)
            middle = self.line[:2] + self.line[2:] * hours / 2
            self.area_h += hours * float(share * middle[0] + (1 - share) * middle[1])
            self.active_h, self.high_h = self.active_h + hours, self.high_h + share * hours
            self.line, self.covariance = carry @ self.line, carry @ self.covariance @ carry.T
            self.peak = max(self.peak, abs(self.size))
        self.reached = moment

    def take(self, change: Change) -> None:
        self.move_to(change.onset)
        line, covariance = _line_of(change)
        if change.ramp and self.steepest_per_h:
            # The two slopes' errors cancel after a bend: only the new line's are left.
            self.covariance = self.covariance * np.outer([1, 1, 0, 0], [1, 1, 0, 0])
            covariance = covariance / 2
        self.line, self.covariance = self.line + line, self.covariance + covariance
        self.peak = max(self.peak, abs(self.size))
        self.steepest_per_h = max(self.steepest_per_h, abs(self.rate_per_h))

    def resume(self, change: Change) -> None:
        self.move_to(change.onset)
        self.ended_s, self.line, self.covariance = None, np.zeros(4), np.zeros((4, 4))
        self.take(change)

    def step_of(self, change: Change) -> tuple[float, float]:
        """The step that a change would add to this fault, and the spread of their sum."""
        line, covariance = _line_of(change)
        variance = float(self._weights @ covariance[:2, :2] @ self._weights)
        return float(self._weights @ line[:2]), math.sqrt(max(variance, 0) + self.sd**2)


def tell(earlier: Iterable[Story], changes: Iterable[Change]) -> list[Story]:
    """Continue copies of `earlier` with these changes. One that was raised starts its own story."""
    stories = [replace(story) for story in earlier]
    for change in sorted(changes, key=lambda change: change.row):
        if change.target in ("storage", "nothing"):
            continue
        story = Story(change, change.onset)
        story.take(change)
        falls = story.is_leak and story.size + story.rate_per_h <= 0
        related = [other for other in stories if other.first.target == change.target]
        followed = (falls or change.raised_s is None) and _follow_up(change, falls, related)
        if not (followed or falls):
            stories.append(story)
    return stories


def brought_to(stories: list[Story], now: Moment) -> list[Story]:
    """The same stories at `now`, where a leak that has ramped back down to nothing has ended."""
    for story in stories:
        if story.ended_s is None:
            story.move_to(now)
            size, rate_per_h = story.size, story.rate_per_h
            if story.is_leak and size < FADED_SHARE * story.peak:
                overshoot_h = size / rate_per_h if size < 0 > rate_per_h else 0
                story.ended_s = max(now.time_s - overshoot_h * HOUR_S, story.first.onset.time_s)
    return stories


def _line_of(change: Change) -> tuple[Floats, Floats]:
    pair = [LOSS_HIGH, LOSS_LOW] if change.target == "loss" else [STATE_OF[change.target]] * 2
    states = np.array([*pair, pair[0] + RATE, pair[1] + RATE])
    return change.jump[states], change.jump_covariance[states[:, None], states]


def _follow_up(change: Change, falls: bool, related: list[Story]) -> bool:
    """Attach a change to the earlier fault that it continues, if there is one."""
    running = [story for story in related if story.ended_s is None]
    for story in running:
        story.move_to(change.onset)
    opposed = [story for story in running if story.size * story.step_of(change)[0] < 0]
    if not change.ramp and opposed and _end_undone(change, opposed):
        return True
    # A ramp's end is first seen as a small step, and a leak may be mended in part.
    owners = [
        story
        for story in running
        if falls or (story.steepest_per_h and abs(story.step_of(change)[0]) < abs(story.size) / 2)
    ]
    if owners:
        min(owners, key=lambda story: (not story.growing, abs(story.size))).take(change)
        return True
    for story in reversed(related):
        step, sd = story.step_of(change)
        recent = (
            story.ended_s is not None and change.onset.time_s - story.ended_s < _RETURNS_WITHIN_S
        )
        if (
            recent
            and story.is_leak
            and step > 0
            and abs(step - story.size) < story.size / 2 + 2 * sd
        ):
            story.resume(change)
            return True
    return False


def _end_undone(change: Change, stories: list[Story]) -> bool:
    """End the fault, or all of them, that this step undoes."""

    def left(group: list[Story]) -> float:
        return sum(story.size for story in group) + group[0].step_of(change)[0]

    group = min([*([story] for story in stories), stories], key=lambda group: abs(left(group)))
    allowed = max(_LEFT_AFTER_REPAIR * abs(group[0].size), 2 * group[0].step_of(change)[1])
    undone = abs(left(group)) < allowed or (group[0].is_leak and left(group) < 0)
    for story in group if undone else ():
        story.ended_s = max(change.onset.time_s, story.first.onset.time_s)
    return undone
