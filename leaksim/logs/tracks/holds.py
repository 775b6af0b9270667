"""Whether a channel's silence means "unchanged" or "unknown".

A tag logged on change never repeats a value. But neither does a periodic one with many digits,
so a value is held only where a periodic logger would have repeated itself by now.
"""

import numpy as np

from leaksim.estimators.arrays import Flags, Floats
from leaksim.logs.tracks.cadence import ON_TIME_STEPS, Pace
from leaksim.logs.tracks.memory import Remembering, continued, running
from leaksim.model.channels import Channel, Role
from leaksim.model.units import DAY_S

LONGEST_GUESSED_HOLD_S = DAY_S
_SAME = 1e-6
_SURE_REPEATS = 50
"""After this many, if they are 1% of its samples, a channel is periodic for good."""


class HoldEvidence(Remembering):
    def __init__(self, role: Role, channel: Channel) -> None:
        self.role = role
        self.channel = channel
        self.last_stamp_s = np.full(1, np.nan)
        self.last_step_s = np.full(1, np.nan)
        self.last_value = np.full(1, np.nan)
        self.last_changes = np.full(2, np.nan)
        self.samples, self.repeats, self.ties = np.zeros(1), np.zeros(1), np.zeros(1)
        self.stills, self.moves = np.zeros(1), np.zeros(1)
        self.only_switched, self.surely_periodic = np.ones(1, bool), np.zeros(1, bool)

    def update(self, time_s: Floats, values: Floats, pace: Pace) -> tuple[Floats, Flags]:
        """How long each value may be held [s], and whether a silence after it is no surprise."""
        logged = self.channel.logged
        if logged or self.surely_periodic[0]:
            limit_s = self.channel.max_gap_s or np.inf
            hold_s = np.full(len(values), limit_s if logged == "on-change" else 0.0)
            return hold_s, hold_s > 0

        interval_s = np.diff(continued(self.last_stamp_s, time_s))
        silent = interval_s > ON_TIME_STEPS * continued(self.last_step_s, pace.step_s)[:-1]
        before = continued(self.last_value, values)[:-1]
        is_counter = self.channel.reading == "total"
        changes = np.abs(values * interval_s if is_counter else values - before)
        changes = continued(self.last_changes, changes)
        # A repeat after a silence is a heartbeat, which historians add to on-change tags.
        repeats = running(np.add, self.repeats, (changes[2:] == 0) & ~silent)
        seen = self.samples + np.arange(len(values))
        self.samples += len(values)
        longest_s = self.channel.max_gap_s or LONGEST_GUESSED_HOLD_S

        if is_counter or self.role == "level":
            holds = self._stood_still(changes, silent, repeats)
            if not is_counter:
                holds &= self._rounded(changes, repeats, seen)
            hold_s, expected = np.where(holds, longest_s, 0.0), ~pace.regular
        else:
            rounded = self._rounded(changes, repeats, seen)
            may_stop = (repeats == 0) & (self.role in ("inflow", "export"))
            switched = ((values == 0) != (before == 0)) | np.isnan(interval_s)
            on_off = may_stop & running(np.logical_and, self.only_switched, switched)
            # A deadband leaves the stamps scattered; a historian's restart may repeat a value.
            sparse = on_off | (pace.scattered & (200 * repeats <= seen))
            hold_s = (rounded | ((repeats == 0) & ~pace.regular)) * pace.far_s
            hold_s[sparse | ((values == 0) & (may_stop | rounded))] = longest_s
            expected = sparse | ~pace.regular

        if repeats[-1] >= _SURE_REPEATS:
            sure = (repeats >= _SURE_REPEATS) & (100 * repeats >= seen)
            self.surely_periodic[:] = sure.any()
            hold_s[np.logical_or.accumulate(sure)] = 0.0
        return hold_s, expected

    def _rounded(self, changes: Floats, repeats: Floats, seen: Floats) -> Flags:
        """Equal changes in a row show values so coarse that a periodic log would have repeats."""
        tied = np.abs(changes[2:] - changes[1:-1]) < _SAME * changes[2:]
        return running(np.add, self.ties, tied) >= 12 + 10 * repeats + seen / 1000

    def _stood_still(self, changes: Floats, silent: Flags, repeats: Floats) -> Flags:
        """Levels and counters move on while a logger is out, but not while a tag is unchanged."""
        ordinary = 1.25 * np.maximum(changes[1:-1], changes[:-2])
        stills = running(np.add, self.stills, silent & (changes[2:] <= ordinary))
        moves = running(np.add, self.moves, silent & (changes[2:] > ordinary))
        return stills >= 2 + 3 * repeats + moves
