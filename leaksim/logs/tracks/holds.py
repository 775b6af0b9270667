"""Whether a channel's silence means "unchanged" or "unknown".

A tag logged on change never repeats a value. But neither does a periodic one with many digits,
so a value is held only where a periodic logger would have repeated itself by now.
"""

from typing import NamedTuple

import numpy as np

from leaksim.estimators.arrays import Flags, Floats
from leaksim.logs.tracks.cadence import ON_TIME_STEPS, Pace
from leaksim.logs.tracks.memory import Remembering, continued, running
from leaksim.model.channels import Channel, Role
from leaksim.model.units import DAY_S, WEEK_S

_LONGEST_PUMP_HOLD_S = WEEK_S
_SAMPLES_A_CYCLE = 5
"""At most, of a pump that is logged only when it switches: off, starting, on, stopping."""
_SAME = 1e-6
_SURE_REPEATS = 50
"""After this many, if they are 1% of its samples, a channel is periodic for good."""


class Holding(NamedTuple):
    """What each sample's past says of the silence that may follow it."""

    hold_s: Floats
    at_once: Flags | bool
    """Whether the value holds however soon the next comes, and not only once that is overdue."""
    switches: Flags | bool = False
    """Whether the tag is plainly written at each change, and keeps no beat."""


class HoldEvidence(Remembering):
    def __init__(self, role: Role, channel: Channel) -> None:
        self.role = role
        self.channel = channel
        self.longest_s = channel.max_gap_s or DAY_S
        self.last_stamp_s = np.full(1, np.nan)
        self.last_step_s = np.full(1, np.nan)
        self.last_value = np.full(1, np.nan)
        self.last_changes = np.full(2, np.nan)
        self.samples, self.repeats, self.ties = np.zeros(1), np.zeros(1), np.zeros(1)
        self.stills, self.moves = np.zeros(1), np.zeros(1)
        self.stops, self.off_beats = np.zeros(1), np.zeros(1)
        self.surely_periodic = np.zeros(1, bool)

    def update(self, time_s: Floats, values: Floats, pace: Pace) -> Holding:
        channel = self.channel
        if channel.logged == "on-change":
            at_once = channel.reading in ("instant", "mean")
            return Holding(np.full(len(values), channel.max_gap_s or np.inf), at_once, True)
        if channel.logged or self.surely_periodic[0]:
            return Holding(np.zeros(len(values)), False)

        interval_s = np.diff(continued(self.last_stamp_s, time_s))
        steps = interval_s / continued(self.last_step_s, pace.step_s)[:-1]
        silent = steps > ON_TIME_STEPS
        before = continued(self.last_value, values)[:-1]
        is_counter = channel.reading == "total"
        changes = np.abs(values * interval_s if is_counter else values - before)
        changes = continued(self.last_changes, changes)
        # A repeat after a silence is a heartbeat, which historians add to on-change tags.
        repeats = running(np.add, self.repeats, (changes[2:] == 0) & ~silent)
        seen = self.samples + np.arange(len(values))
        self.samples += len(values)

        if is_counter or self.role == "level":
            holds = self._stood_still(changes, silent, repeats)
            if not is_counter:
                holds &= self._rounded(changes, repeats, seen)
            holding = Holding(
                np.where(holds, self.longest_s, 0.0), ~pace.regular & (not is_counter)
            )
        else:
            rounded = self._rounded(changes, repeats, seen)
            holding = self._of_flow(values == 0, steps, rounded, repeats, seen, pace)

        if repeats[-1] >= _SURE_REPEATS:
            sure = (repeats >= _SURE_REPEATS) & (100 * repeats >= seen)
            self.surely_periodic[:] = sure.any()
            holding.hold_s[np.logical_or.accumulate(sure)] = 0.0
        return holding

    def _of_flow(
        self,
        stopped: Flags,
        steps: Floats,
        rounded: Flags,
        repeats: Floats,
        seen: Floats,
        pace: Pace,
    ) -> Holding:
        may_stop = (repeats == 0) & (self.role in ("inflow", "export"))
        stops = running(np.add, self.stops, stopped)
        on_off = may_stop & (seen <= _SAMPLES_A_CYCLE * stops)
        # A deadband leaves the stamps scattered; a historian's restart may repeat a value.
        sparse = on_off | (pace.scattered & (200 * repeats <= seen))
        hold_s = (rounded | ((repeats == 0) & ~pace.regular)) * pace.far_s
        hold_s[sparse | (stopped & rounded)] = self.longest_s
        hold_s[on_off | (stopped & may_stop)] = self.channel.max_gap_s or _LONGEST_PUMP_HOLD_S

        if self.channel.is_spot(self.role):
            at_once = sparse | ~pace.regular
        else:  # A mean speaks for the interval before it, unless the evidence is strong.
            at_once = (on_off & (stops > 0)) | (rounded & ~pace.regular)
            at_once &= self.channel.reading == "mean"
        off_beat = (seen > 1) & ((steps > 1.2) | (steps < 1 / 1.2))
        has_no_beat = running(np.add, self.off_beats, off_beat) > 0
        return Holding(hold_s, at_once, on_off & has_no_beat & ((stops > 1) | (seen == 2)))

    def _rounded(self, changes: Floats, repeats: Floats, seen: Floats) -> Flags:
        """Equal changes in a row show values so coarse that a periodic log would have repeats."""
        tied = np.abs(changes[2:] - changes[1:-1]) < _SAME * changes[2:]
        return running(np.add, self.ties, tied) >= 12 + 10 * repeats + seen / 1000

    def _stood_still(self, changes: Floats, silent: Flags, repeats: Floats) -> Flags:
        """Levels and counters move on while a logger is out, but not while a tag is unchanged."""
        ordinary = 1.25 * np.maximum(changes[1:-1], changes[:-2])
        stills = running(np.add, self.stills, silent & (changes[2:] <= ordinary))
        moves = running(np.add, self.moves, silent & (changes[2:] > ordinary))
        # A noisy level may come back by chance; a counter cannot.
        return stills >= (2 if self.role == "level" else 1) + 3 * repeats + moves
