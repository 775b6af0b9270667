"""One channel's samples as values and volumes at the rows of the common clock."""

from typing import NamedTuple

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.model.units import HOUR_S


class Marks(NamedTuple):
    """Samples, with what was known at each of the interval that follows it."""

    time_s: Floats
    values: Floats
    sound: Floats
    """1, or 0 for a bad reading. Its value is then a stand-in that only the totals may use."""
    step_s: Floats
    near_s: Floats
    """A longer interval is a silence: the value is held or unknown, not interpolated."""
    far_s: Floats
    hold_s: Floats
    ramp_s: Floats
    """A held value moves to the next over the last row before it, if that row is no longer."""


class Resampled(NamedTuple):
    values: Floats
    volume_m3: Floats
    unplaced_m3: Floats
    """Amounts of water, in time order, that fell in rows whose volume is unknown."""
    held_rows: int


class Pieces:
    """Time cut at every row and every sample, so that a piece lies in one interval of each.

    `marks` must begin at or before the first edge and end after the last. `outage` flags rows
    in which the whole log was silent, so that no value can be held through them.
    """

    def __init__(self, marks: Marks, edges_s: Floats, outage: Flags) -> None:
        self.edges_s = edges_s
        self.row: Integers | slice = slice(None)
        self.last: Integers | slice = slice(None)
        """Each row's last piece."""
        left: Integers | slice = slice(0, len(edges_s) - 1)
        right: Integers | slice = slice(1, len(edges_s))
        cuts_s = edges_s
        if not np.array_equal(marks.time_s[: len(edges_s)], edges_s):
            inside_s = marks.time_s[1 : np.searchsorted(marks.time_s, edges_s[-1])]
            cuts_s, edges_so_far, samples_so_far = merge(edges_s, inside_s)
            left = samples_so_far[:-1]
            right = left + 1
            if len(cuts_s) > len(edges_s):
                self.row = edges_so_far[:-1] - 1
                self.last = np.flatnonzero(np.diff(edges_so_far))

        self.start_s, self.end_s = cuts_s[:-1], cuts_s[1:]
        self.before = Marks(*(column[left] for column in marks))
        next_s = marks.time_s[right]
        self.next_value, self.next_sound = marks.values[right], marks.sound[right] > 0
        self.length_s = self.end_s - self.start_s
        self.interval_s = next_s - self.before.time_s
        self.closes = self.end_s == next_s
        self.whole = self.closes & (self.start_s == self.before.time_s)
        self.bridgeable = self.interval_s <= self.before.far_s
        self.silent = ~(self.interval_s <= self.before.near_s)
        self.holding = self.silent & (self.before.hold_s > 0)
        self.held = self.holding & (self.end_s - self.before.time_s <= self.before.hold_s)
        self.held &= ~outage[self.row]

    def spot_values(self, *, interpolate: bool) -> Resampled:
        """For spot readings: a straight line between samples, integrated by the trapezoid."""
        first, sound = self.before.values, (self.before.sound > 0) & self.next_sound
        slope = (self.next_value - first) / self.interval_s
        at_start = np.where(self.silent, first, first + slope * (self.start_s - self.before.time_s))
        at_end = np.where(self.silent, first, first + slope * (self.end_s - self.before.time_s))
        jumps = self.holding & ~(self.next_sound & (self.length_s <= self.before.ramp_s))
        at_end = np.where(self.closes & ~jumps, self.next_value, at_end)
        known = self.held | (sound & (~self.silent | (self.whole & self.bridgeable)))
        amount_m3 = (at_start + at_end) / 2 * (self.length_s / HOUR_S)
        missed = self.silent & ~known
        if missed.any():
            across_m3 = (first + self.next_value) / 2 * (self.interval_s / HOUR_S)
            countable = self.closes & self.bridgeable & ~self.holding
            amount_m3[missed] = np.where(countable, across_m3, np.nan)[missed]

        values = np.where(known if interpolate else self.held, at_end, np.nan)
        values = np.where(self.closes, self._sampled(), values)[self.last]
        return self._by_row(values, amount_m3, known)

    def mean_values(self, *, counter: bool) -> Resampled:
        """For flows that are means over the interval before each sample."""
        rate, known = self.next_value, self.next_sound & ~self.silent
        amount_m3 = rate * (self.length_s / HOUR_S)
        if self.silent.any():
            across_m3 = rate * (self.interval_s / HOUR_S)
            if counter:
                # A count that did not change is no flow; the next brings all that has passed.
                silent_m3 = np.where(self.closes, across_m3, 0.0)
                known = known | (self.next_sound & self.whole & self.bridgeable)
                later = np.where(self.whole, rate, silent_m3 / (self.length_s / HOUR_S))
            else:
                later = np.where(self.closes, rate, self.before.values)
                last_step_m3 = rate * (self.before.step_s / HOUR_S)
                silent_m3 = np.where(self.bridgeable & ~self.holding, across_m3, last_step_m3)
                silent_m3 = np.where(self.closes, silent_m3, 0.0)
                silent_m3 = np.where(self.held, later * (self.length_s / HOUR_S), silent_m3)
            known = known | (self.held & (self.next_sound | ~self.closes))
            amount_m3 = np.where(self.silent, silent_m3, amount_m3)
            rate = np.where(self.silent, later, rate)

        rows = self._by_row(rate[self.last], amount_m3, known)
        row_s = np.diff(self.edges_s)
        # A row of one piece keeps the logged number to the last digit.
        one_piece = self.length_s[self.last] == row_s
        values = np.where(one_piece, rows.values, rows.volume_m3 / (row_s / HOUR_S))
        logged = np.nan if counter else np.where(self.closes, self._sampled(), np.nan)[self.last]
        return rows._replace(values=np.where(np.isnan(rows.volume_m3), logged, values))

    def _sampled(self) -> Floats:
        return np.where(self.next_sound, self.next_value, np.nan)

    def _by_row(self, values: Floats, amount_m3: Floats, known: Flags) -> Resampled:
        volume_m3 = np.where(known, amount_m3, np.nan)
        if not isinstance(self.row, slice):
            volume_m3 = np.bincount(self.row, volume_m3).astype(float)
        unplaced_m3 = amount_m3[np.isnan(volume_m3)[self.row] & np.isfinite(amount_m3)]
        overdue = self.end_s - self.before.time_s >= self.before.step_s
        held_rows = int(np.count_nonzero((self.held & overdue & ~self.closes)[self.last]))
        return Resampled(values, volume_m3, unplaced_m3, held_rows)


def merge(first_s: Floats, second_s: Floats) -> tuple[Floats, Integers, Integers]:
    """Two rising series of stamps as one, and how many of each there are up to every stamp."""
    joined_s = np.concatenate([first_s, second_s])
    order = np.argsort(joined_s, kind="stable")  # which merges two sorted runs in linear time
    joined_s = joined_s[order]
    distinct = np.ones(len(joined_s), dtype=bool)
    np.greater(joined_s[1:], joined_s[:-1], out=distinct[:-1])
    at = np.flatnonzero(distinct)
    # The last of equal stamps is the second series', if it has one, and its index counts those.
    source = order[at]
    seconds = np.where(source < len(first_s), at - source, source - len(first_s) + 1)
    return joined_s[at], at + 1 - seconds, seconds
