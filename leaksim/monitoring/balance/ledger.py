"""The changes found so far, which of them have been raised, and the events that they make."""

import math
from dataclasses import asdict, dataclass, field, replace

from leaksim.model.channels import Role
from leaksim.model.events import Z_95, Estimate, Event
from leaksim.model.site import Site
from leaksim.model.units import HOUR_S
from leaksim.monitoring.balance.changes import Change, Moment
from leaksim.monitoring.balance.equations import Noise
from leaksim.monitoring.balance.stories import FADED_SHARE, Story, brought_to, tell
from leaksim.monitoring.sensor_checks import SHORTEST_FAULT_S
from leaksim.monitoring.watch import State

# Where no water is missing, a meter is blamed only at these log odds and after this many rows.
_BLAME_LOG_ODDS, _BLAME_ROWS = 3.0, 16
# In a fast log, one more minute of rows costs little and rules out most waves.
_CONFIRMING_S = 60.0
_CLEAR_Z_SQUARED, _CLEAR_JUMP_Z_SQUARED = 20.0, 60.0
# The sizes of this many of the latest changes are kept open to new data.
_OPEN_CHANGES = 6


@dataclass
class Ledger:
    changes: list[Change] = field(default_factory=list)
    """Those that the history can still reach, in the order found."""
    filed_stories: list[Story] = field(default_factory=list)
    """What the filed changes add up to."""
    filed_second_thoughts: list[Change] = field(default_factory=list)

    def stories(self, changes: list[Change], now: Moment) -> list[Story]:
        return brought_to(tell(self.filed_stories, (one for one in changes if not one.filed)), now)

    def raise_clear(self, now: Moment, least_m3: float, noise: Noise) -> None:
        """Raise the faults that have become clear, and note when a raised one is explained away."""
        stories = self.stories(self.changes, now)
        ramps = [story for story in stories if story.growing and story.ended_s is None]
        for story in stories:
            # While something ramps, a new change may be no more than the ramp's end.
            unclear = (
                any(ramp is not story for ramp in ramps) and story.first.lead < _BLAME_LOG_ODDS
            )
            if (
                story.first.raised_s is None
                and not unclear
                and _deserves_alarm(story, least_m3, noise)
            ):
                story.first.raised_s = now.time_s
        told = {id(story.first) for story in stories}
        for change in self.changes:
            if change.raised_s is not None and not change.filed:
                change.withdrawn_s = (
                    None if id(change) in told else change.withdrawn_s or now.time_s
                )

    def due_for_filing(self, before_row: int) -> list[Change]:
        """Changes that are out of reach, or have many others after them."""
        due: list[Change] = []
        unfiled = sorted((one for one in self.changes if not one.filed), key=lambda one: one.row)
        for index, change in enumerate(unfiled):
            if not (index < len(unfiled) - _OPEN_CHANGES or change.row < before_row):
                break
            due.append(change)
        return due

    def file(self, changes: list[Change], oldest_row: int) -> None:
        """Fold changes into the stories for good, so that no work grows with the site's age."""
        self.filed_stories = tell(self.filed_stories, changes)
        for change in changes:
            change.filed, change.review_row = True, None
            if change.withdrawn_s is not None:
                self.filed_second_thoughts.append(change)
        self.changes = [one for one in self.changes if not one.filed or one.row >= oldest_row]

    def events(
        self, changes: list[Change], now: Moment, factors: dict[str, Estimate], site: Site
    ) -> list[Event]:
        """One event for each change that was ever raised. `factors` are the present ones."""
        stories = self.stories(changes, now)
        told = {id(story.first) for story in stories}
        dropped = [one for one in changes if not one.filed and id(one) not in told]
        return [
            _leak(story) if story.is_leak else _meter(story, stories[index:], factors, site)
            for index, story in enumerate(stories)
            if story.first.raised_s is not None
        ] + [
            _second_thought(change, now, site)
            for change in self.filed_second_thoughts + dropped
            if change.raised_s is not None
        ]

    def state(self) -> State:
        return {
            name: {str(index): item for index, item in enumerate(items)}
            for name, items in asdict(self).items()
        }

    @classmethod
    def restored(cls, state: State) -> "Ledger":
        saved = {
            name: [items[key] for key in sorted(items, key=int)] for name, items in state.items()
        }
        stories = [
            Story(**one | {"first": _change(one["first"]), "reached": Moment(**one["reached"])})
            for one in saved.get("filed_stories", ())
        ]
        changes, second_thoughts = (
            [_change(one) for one in saved.get(name, ())]
            for name in ("changes", "filed_second_thoughts")
        )
        return cls(changes, stories, second_thoughts)


def _change(saved: State) -> Change:
    return replace(Change(**saved), onset=Moment(**saved["onset"]))


def _deserves_alarm(story: Story, least_m3: float, noise: Noise) -> bool:
    change = story.first
    if change.filed or round(story.active_h * HOUR_S) < SHORTEST_FAULT_S:
        return False
    if round((change.reviewed_row - change.found_row + 1) * noise.step_h * HOUR_S) < _CONFIRMING_S:
        return False
    moved_m3 = abs(story.area_h) * (1 if story.is_leak else noise.flow_m3h)
    just_set_off_the_test = change.reviewed_row == change.found_row
    if not (just_set_off_the_test or (change.z_squared > _CLEAR_Z_SQUARED and moved_m3 > least_m3)):
        return False
    water_is_missing = (story.area_h > 0) != (change.target == "inflow")
    lasted = change.reviewed_row - change.row >= _BLAME_ROWS
    return water_is_missing or (change.lead >= _BLAME_LOG_ODDS and lasted)


def _leak(story: Story) -> Event:
    size = story.size
    if not story.steepest_per_h and story.active_h:
        size = story.area_h / story.active_h
    elif size < FADED_SHARE * story.peak:
        size = story.peak
    return Event(
        kind="leak",
        where="between_meters",
        onset_s=story.first.onset.time_s,
        raised_s=story.first.raised_s,
        ended_s=story.ended_s,
        flow_m3h=Estimate.normal(size, story.sd),
        volume_m3=max(story.area_h, 0.0),
        growing=story.growing,
    )


def _meter(
    story: Story, from_then_on: list[Story], factors: dict[str, Estimate], site: Site
) -> Event:
    """The fault's factor is the present one, less the faults that still stand, plus its own."""
    role: Role = "inflow" if story.first.target == "inflow" else "supply"
    standing = [one for one in from_then_on if one.first.target == role and one.ended_s is None]
    present, shift = factors[role], story.size - sum(one.size for one in standing)
    sd = math.hypot((present.high - present.low) / (2 * Z_95), story.sd * bool(shift))
    return Event(
        kind="meter",
        channel=role,
        column=site.columns(role),
        onset_s=story.first.onset.time_s,
        raised_s=story.first.raised_s,
        ended_s=story.ended_s,
        factor=Estimate.normal(present.value + shift, sd),
        growing=story.growing,
    )


def _second_thought(change: Change, now: Moment, site: Site) -> Event:
    """An alarm that turned out to be a jump in the level, or nothing."""
    withdrawn = Event(
        kind="leak",
        where="between_meters",
        onset_s=change.onset.time_s,
        raised_s=change.raised_s,
        ended_s=change.withdrawn_s or now.time_s,
        flow_m3h=Estimate(0.0, 0.0, 0.0),
        volume_m3=0.0,
        withdrawn=True,
    )
    if change.target != "storage" or change.z_squared < _CLEAR_JUMP_Z_SQUARED or not site.tanks:
        return withdrawn
    return Event(
        kind="sensor",
        channel="level",
        column=site.columns("level"),
        fault="jump",
        onset_s=withdrawn.onset_s,
        raised_s=withdrawn.raised_s,
        ended_s=withdrawn.ended_s,
    )
