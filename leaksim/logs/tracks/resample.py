"""One channel's samples as values and volumes at the rows of the common clock."""

from typing import NamedTuple

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.logs.tracks.cadence import ON_TIME_STEPS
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
    """A held value moves to the next over the last row before it, if that row is no longer.

    Zero for a switch, which jumps at its stamp.
    """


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
        self.before = Marks(*(_at(column, left) for column in marks))
        next_s, self.next_value = _at(marks.time_s, right), _at(marks.values, right)
        self.next_sound = _at(marks.sound, right) > 0
        self.length_s = self.end_s - self.start_s
        self.interval_s = next_s - self.before.time_s
        self.closes = self.end_s == next_s
        self.whole = self.closes & (self.start_s == self.before.time_s)
        self.bridgeable = self.interval_s <= self.before.far_s
        self.silent = ~(self.interval_s <= self.before.near_s)
        self.holding = self.silent & (self.before.hold_s > 0)
        self.age_s = self.end_s - self.before.time_s
        self.held = self.holding & (self.age_s <= self.before.hold_s) & ~outage[self.row]
        self.held_briefly = self.holding & (self.age_s <= self.before.far_s)
        """Where the held value counts in the totals, even if the whole log was silent."""

    def spot_values(self, *, interpolate: bool, metered: bool) -> Resampled:
        """For spot readings: a straight line between samples, integrated by the trapezoid."""
        first, sound = self.before.values, (self.before.sound > 0) & self.next_sound
        at_start, at_end = first.copy(), first.copy()
        cut = np.flatnonzero(~(self.silent | self.whole))
        slope = (self.next_value[cut] - first[cut]) / self.interval_s[cut]
        at_start[cut] += slope * (self.start_s[cut] - self.before.time_s[cut])
        at_end[cut] += slope * self.age_s[cut]
        jumps = self.holding & ~(self.next_sound & (self.length_s <= self.before.ramp_s))
        np.copyto(at_end, self.next_value, where=self.closes & ~jumps)
        known = self.held | (sound & (~self.silent | (self.whole & self.bridgeable)))
        values = np.where(known if interpolate else self.held, at_end, np.nan)
        np.copyto(values, self._sampled(), where=self.closes)
        if not metered:
            nothing = np.full(len(self.edges_s) - 1, np.nan)
            return Resampled(values[self.last], nothing, nothing[:0], self._held_rows())

        amount_m3 = (at_start + at_end) / 2 * (self.length_s / HOUR_S)
        at, early_h = self._changed_early()
        amount_m3[at] += (at_end[at] - at_start[at]) / 2 * early_h
        at = np.flatnonzero(self.silent & ~known & ~self.held_briefly)
        across_m3 = (first[at] + self.next_value[at]) / 2 * (self.interval_s[at] / HOUR_S)
        countable = self.closes[at] & self.bridgeable[at] & ~self.holding[at]
        amount_m3[at] = np.where(countable, across_m3, np.nan)
        return self._by_row(values[self.last], amount_m3, known)

    def mean_values(self, *, counter: bool) -> Resampled:
        """For flows that are means over the interval before each sample."""
        rate, known = self.next_value, self.next_sound & ~self.silent
        amount_m3 = rate * (self.length_s / HOUR_S)
        if self.silent.any():
            later, silent_m3 = self._silent_counts() if counter else self._silent_means()
            known = known | (self.held & (self.next_sound | ~self.closes))
            if counter:
                known |= self.next_sound & self.whole & self.bridgeable
            amount_m3 = np.where(self.silent, silent_m3, amount_m3)
            rate = np.where(self.silent, later, rate)

        rows = self._by_row(rate[self.last], amount_m3, known)
        row_s = np.diff(self.edges_s)
        # A row of one piece keeps the logged number to the last digit.
        one_piece = self.length_s[self.last] == row_s
        values = np.where(one_piece, rows.values, rows.volume_m3 / (row_s / HOUR_S))
        logged = np.nan if counter else np.where(self.closes, self._sampled(), np.nan)[self.last]
        return rows._replace(values=np.where(np.isnan(rows.volume_m3), logged, values))

    def _silent_counts(self) -> tuple[Floats, Floats]:
        """Flows and amounts: an unchanged count is no flow, and the next brings all that passed."""
        amount_m3 = np.where(self.closes, self.next_value * (self.interval_s / HOUR_S), 0.0)
        flow_m3h = np.where(self.whole, self.next_value, amount_m3 / (self.length_s / HOUR_S))
        return flow_m3h, amount_m3

    def _silent_means(self) -> tuple[Floats, Floats]:
        """Flows and amounts: the last mean lasts until the step that the next one speaks for."""
        old, new, step_s = self.before.values, self.next_value, self.before.step_s
        jumps = self.holding & (self.before.ramp_s == 0)
        flow_m3h = np.where(self.closes & ~jumps, new, old)
        held_m3 = flow_m3h * (self.length_s / HOUR_S)
        at, early_h = self._changed_early()
        held_m3[at] += (new[at] - old[at]) * early_h
        countable = self.bridgeable & ~self.holding & np.isfinite(old)
        missed_m3 = np.where(countable, old * (self.interval_s - step_s) / HOUR_S, 0.0)
        closing_m3 = np.where(self.closes, missed_m3 + new * (step_s / HOUR_S), 0.0)
        return flow_m3h, np.where(self.held | self.held_briefly, held_m3, closing_m3)

    def _changed_early(self) -> tuple[Integers, Floats]:
        """The pieces that end a hold, and how long [h] before each began the value had changed.

        A tag with a beat changed within its last beat, wherever the last row happens to fall.
        """
        at = np.flatnonzero(self.held & self.closes & self.next_sound & (self.before.near_s > 0))
        at = at[self.before.ramp_s[at] > 0]
        row = at if isinstance(self.row, slice) else self.row[at]
        step_s, row_s = self.before.step_s[at], self.edges_s[row + 1] - self.edges_s[row]
        early_s = np.where(step_s <= ON_TIME_STEPS * row_s, step_s - self.length_s[at], 0.0)
        return at, early_s / HOUR_S

    def _sampled(self) -> Floats:
        return np.where(self.next_sound, self.next_value, np.nan)

    def _by_row(self, values: Floats, amount_m3: Floats, known: Flags) -> Resampled:
        volume_m3 = np.where(known, amount_m3, np.nan)
        if not isinstance(self.row, slice):
            volume_m3 = np.bincount(self.row, volume_m3).astype(float)
        unplaced_m3 = amount_m3[np.isnan(volume_m3)[self.row] & np.isfinite(amount_m3)]
        return Resampled(values, volume_m3, unplaced_m3, self._held_rows())

    def _held_rows(self) -> int:
        overdue = self.age_s >= self.before.step_s
        return int(np.count_nonzero((self.held & overdue & ~self.closes)[self.last]))


def _at(column: Floats, index: Integers | slice) -> Floats:
    """As `column[index]`, without the checks of bounds that take half of its time."""
    return column[index] if isinstance(index, slice) else column.take(index, mode="clip")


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
