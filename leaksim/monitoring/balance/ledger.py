"""Gather changes into events: a repair ends a leak, and a bend belongs to its ramp."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.channels import Role
from leaksim.model.events import Z_95, Estimate, Event
from leaksim.model.site import Site
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.balance.changes import STATE_OF, Change
from leaksim.monitoring.balance.equations import LOSS_HIGH, LOSS_LOW, RATE, STATES
from leaksim.monitoring.sensor_checks import SHORTEST_FAULT_S

# What a repair may leave, as a share of the fault, and still have ended it.
_LEFT_AFTER_REPAIR = 0.3
# A leak of the same size that returns this soon is an intermittent one.
_RETURNS_WITHIN_S = 3 * DAY_S
# A meter is blamed only at these log odds over the next explanation, unless water is missing.
_BLAME_LOG_ODDS = 3.0
_BLAME_ROWS = 16
_CLEAR_Z_SQUARED = 20.0
_CLEAR_JUMP_Z_SQUARED = 60.0


@dataclass(frozen=True)
class Moment:
    time_s: float
    totals_h: tuple[float, float]
    """The site's hours in all, and at high pressure."""


@dataclass
class Story:
    """The changes that make up one fault, with its size as a broken line through time."""

    first: Change
    weights: Floats
    """Takes a jump in the state to this fault's size: a mean flow, or a change of factor."""
    time_s: float
    size: float = 0.0
    rate_per_h: float = 0.0
    covariance: Floats = field(default_factory=lambda: np.zeros((2, 2)))
    area_h: float = 0.0
    active_h: float = 0.0
    peak: float = 0.0
    steepest_per_h: float = 0.0
    ended_s: float | None = None
    size_at_end: tuple[float, float] = (0.0, 0.0)

    def at(self, time_s: float) -> tuple[float, float]:
        """The size at a later time, and its standard deviation."""
        ahead = np.array([1, (time_s - self.time_s) / HOUR_S])
        variance = max(float(ahead @ self.covariance @ ahead), 0)
        return self.size + self.rate_per_h * ahead[1], math.sqrt(variance)

    def move_to(self, time_s: float) -> None:
        if self.ended_s is None:
            hours, (size, _) = (time_s - self.time_s) / HOUR_S, self.at(time_s)
            self.area_h += hours * (self.size + size) / 2
            self.active_h += hours
            self.size, self.peak = size, max(self.peak, abs(size))
            carry = np.array([[1, hours], [0, 1]])
            self.covariance = carry @ self.covariance @ carry.T
        self.time_s = time_s

    def take(self, change: Change) -> None:
        self.move_to(change.onset_s)
        (step, rate_per_h), covariance = self.measure(change)
        self.size += step
        self.rate_per_h += rate_per_h
        if change.ramp and self.steepest_per_h:
            # The two slopes' errors cancel after a bend: only the new line's are left.
            self.covariance[1] = self.covariance[:, 1] = 0
            covariance /= 2
        self.covariance += covariance
        self.peak = max(self.peak, abs(self.size))
        self.steepest_per_h = max(self.steepest_per_h, abs(self.rate_per_h))

    def measure(self, change: Change) -> tuple[Floats, Floats]:
        """The step and the rate that a change adds to this fault, and their covariance."""
        both = np.array([self.weights, np.roll(self.weights, RATE)])
        return both @ change.jump, both @ change.jump_covariance @ both.T

    def end(self, time_s: float) -> None:
        self.move_to(time_s)
        self.ended_s, self.size_at_end = time_s, self.at(time_s)

    def resume(self, change: Change) -> None:
        self.move_to(change.onset_s)
        self.ended_s, self.size, self.rate_per_h = None, 0.0, 0.0
        self.covariance[:] = 0
        self.take(change)

    @property
    def final_size(self) -> tuple[float, float]:
        return self.size_at_end if self.size_at_end[1] else self.at(self.time_s)

    @property
    def growing(self) -> bool:
        return bool(abs(self.rate_per_h) > 0.3 * self.steepest_per_h > 0)


def tell(changes: Iterable[Change], now: Moment) -> list[Story]:
    """The faults that these changes add up to. A change that was raised always starts its own."""
    stories: list[Story] = []
    for change in sorted(changes, key=lambda change: change.row):
        if change.target in ("storage", "nothing"):
            continue
        story = Story(change, _weights(change, now), change.onset_s)
        story.take(change)
        related = [other for other in stories if other.first.target == change.target]
        rises = story.size + story.rate_per_h > 0
        follows = change.raised_s is None or (change.target == "loss" and not rises)
        if not (follows and _follow_up(change, story, related)) and (
            rises or change.target != "loss"
        ):
            stories.append(story)
    for story in stories:
        story.move_to(now.time_s)
        _end_if_faded(story)
    return stories


def deserves_alarm(story: Story, least_m3: float, flow_m3h: float) -> bool:
    """Whether a change that has not been raised is clear enough now."""
    change = story.first
    set_off_the_test = change.review_row == change.found_row + 1
    moved_m3 = abs(story.area_h) * (1 if change.target == "loss" else flow_m3h)
    if round(story.active_h * HOUR_S) < SHORTEST_FAULT_S or not (
        set_off_the_test or (change.z_squared > _CLEAR_Z_SQUARED and moved_m3 > least_m3)
    ):
        return False
    water_is_missing = (story.size + story.rate_per_h > 0) != (change.target == "inflow")
    if water_is_missing:
        return True
    # Nothing is being lost, so there is time to rule out a meter that has stuck.
    return change.lead >= _BLAME_LOG_ODDS and (change.review_row or 0) - change.row > _BLAME_ROWS


def events(
    changes: list[Change], now: Moment, factors: dict[str, Estimate], site: Site
) -> list[Event]:
    """One event for each change that was ever raised. `factors` are the meters' present ones."""
    stories = tell(changes, now)
    told = {
        id(story.first): _leak(story)
        if story.first.target == "loss"
        else _meter(story, stories[index:], factors[story.first.target], site)
        for index, story in enumerate(stories)
    }
    return [
        told.get(id(change)) or _second_thought(change, site)
        for change in changes
        if change.raised_s is not None
    ]


def _weights(change: Change, now: Moment) -> Floats:
    weights = np.zeros(STATES)
    if change.target == "loss":
        hours, high_h = np.subtract(now.totals_h, change.onset_totals_h)
        share = high_h / hours if hours > 0 else 0.5
        weights[[LOSS_HIGH, LOSS_LOW]] = share, 1 - share
    else:
        weights[STATE_OF[change.target]] = 1
    return weights


def _follow_up(change: Change, alone: Story, related: list[Story]) -> bool:
    """Attach a change to the earlier fault that it continues, if there is one."""
    running = [story for story in related if story.ended_s is None]
    if change.ramp:
        ramps = [story for story in running if story.steepest_per_h]
        owner = ramps or (running if change.target == "loss" and alone.rate_per_h < 0 else [])
        if owner:
            owner[-1].take(change)
        return bool(owner)
    opposed = [story for story in running if story.at(change.onset_s)[0] * alone.size < 0]
    if opposed:
        return _mend(change, opposed)
    for story in related:
        size, sd = story.size_at_end
        recent = story.ended_s is not None and change.onset_s - story.ended_s < _RETURNS_WITHIN_S
        allowed = max(_LEFT_AFTER_REPAIR * size, 2 * math.hypot(sd, alone.at(change.onset_s)[1]))
        if recent and change.target == "loss" and abs(alone.size - size) < allowed:
            story.resume(change)
            return True
    return False


def _mend(change: Change, stories: list[Story]) -> bool:
    """End the fault, or all of them, that a step undoes; else shrink the nearest leak."""

    def left(group: list[Story]) -> float:
        sizes = sum(story.at(change.onset_s)[0] for story in group)
        return sizes + group[0].measure(change)[0][0]

    group = min([*([story] for story in stories), stories], key=lambda group: abs(left(group)))
    size, sd = group[0].at(change.onset_s)
    noise = 2 * math.sqrt(sd**2 + max(group[0].measure(change)[1][0, 0], 0))
    overshoots = change.target == "loss" and left(group) < 0
    if overshoots or abs(left(group)) < max(_LEFT_AFTER_REPAIR * abs(size), noise):
        for story in group:
            story.end(change.onset_s)
    elif change.target == "loss":
        group[0].take(change)
    else:
        return False
    return True


def _end_if_faded(story: Story) -> None:
    """End a leak that has ramped back down to nothing."""
    if story.ended_s is None and story.first.target == "loss" and story.size < 0.1 * story.peak:
        overshoot_h = story.size / story.rate_per_h if story.size < 0 > story.rate_per_h else 0
        story.ended_s = max(story.time_s - overshoot_h * HOUR_S, story.first.raised_s or 0)


def _leak(story: Story) -> Event:
    size, sd = story.final_size
    if not story.steepest_per_h and story.active_h:
        size = story.area_h / story.active_h
    elif size < 0.1 * story.peak:
        size = story.peak
    return Event(
        kind="leak",
        where="between_meters",
        onset_s=story.first.onset_s,
        raised_s=story.first.raised_s,
        ended_s=story.ended_s,
        flow_m3h=Estimate.normal(size, sd),
        volume_m3=max(float(story.area_h), 0.0),
        growing=story.growing,
    )


def _meter(story: Story, from_then_on: list[Story], present: Estimate, site: Site) -> Event:
    """The fault's factor is the present one, less the faults that still stand, plus its own."""
    role: Role = "inflow" if story.first.target == "inflow" else "supply"
    standing = [one for one in from_then_on if one.first.target == role and one.ended_s is None]
    size, sd = story.final_size
    shift = size - sum(one.size for one in standing)
    present_sd = (present.high - present.low) / (2 * Z_95)
    return Event(
        kind="meter",
        channel=role,
        column=site.columns(role),
        onset_s=story.first.onset_s,
        raised_s=story.first.raised_s,
        ended_s=story.ended_s,
        factor=Estimate.normal(present.value + shift, math.hypot(present_sd, sd * bool(shift))),
        growing=story.growing,
    )


def _second_thought(change: Change, site: Site) -> Event:
    """An alarm that turned out to be a jump in the level, or nothing."""
    times = {"onset_s": change.onset_s, "raised_s": change.raised_s, "ended_s": change.withdrawn_s}
    if change.target == "storage" and change.z_squared > _CLEAR_JUMP_Z_SQUARED and site.tanks:
        column = site.channels.level[0].column
        return Event(kind="sensor", channel="level", column=column, fault="jump", **times)
    return Event(
        kind="leak",
        where="between_meters",
        flow_m3h=Estimate(0.0, 0.0, 0.0),
        volume_m3=0.0,
        withdrawn=True,
        **times,
    )
