"""A running counter as mean flows, through wraps, resets and false zeros."""

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.logs.tracks.memory import Remembering, continued, running
from leaksim.model.units import HOUR_S

# Registers are binary, perhaps with a scaled last digit, or decimal.
_USUAL_WRAPS = np.unique(
    [2.0**bits / 10**digits for bits in (15, 16, 24, 31, 32) for digits in range(4)]
    + [10.0**digits for digits in range(2, 13)]
)
_HEADROOM = 3.0
"""A step is plausible up to this multiple of the highest flow so far."""


class Counter(Remembering):
    def __init__(self, unit_m3: float, wraps_at: float | None) -> None:
        self.unit_m3 = unit_m3
        self.wraps_at = wraps_at
        self.last_stamp_s = np.full(1, np.nan)
        self.highest_count = np.zeros(1)
        self.left_zero_s = np.full(1, np.nan)
        """The stamp of the first count above zero, which follows a true zero or a false one."""
        self.good_s = np.full(1, np.nan)
        self.good_counts = np.full(2, np.nan)
        self.last_rate = np.full(1, np.nan)
        self.peak_rate = np.zeros(1)
        self.last_fell, self.last_zero = np.zeros(1, bool), np.zeros(1, bool)
        self.mended = np.zeros(3, dtype=np.int64)
        """False zeros, wraps and resets so far."""

    def update(self, time_s: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """The mean flow [m³/h] since the last good count, and how far back that count lies.

        The second is a multiple of the interval since the last stamp: 1 as a rule, 0 at a bad
        count, and more at the good count that follows it.
        """
        # A true reset loses only the zeros themselves: the next count is still below the old one.
        started = running(np.fmax, self.highest_count, counts) > 0
        if np.isnan(self.left_zero_s[0]) and started.any():
            self.left_zero_s[:] = time_s[started.argmax()]
        false_zero = (counts == 0) & started
        good = np.isfinite(counts) & ~false_zero
        since_stamp_s = np.diff(continued(self.last_stamp_s, time_s))
        since_good_s = np.diff(continued(self.good_s, time_s[good]))
        flow_m3h, reach = np.zeros(len(counts)), np.zeros(len(counts))
        was_idle = self.last_rate == 0
        advance = self._advance(counts[good], since_good_s)
        flow_m3h[good] = advance * self.unit_m3 / (since_good_s / HOUR_S)
        reach[good] = since_good_s / since_stamp_s[good]

        # A counter that was reset while idle stays at zero until water flows again.
        after_zero = continued(self.last_zero, false_zero)[:-1]
        if after_zero.any():
            is_idle = np.append(was_idle, advance == 0)[np.cumsum(good) - good]
            restarted = good & np.isnan(flow_m3h)
            fresh = after_zero & is_idle & (false_zero | restarted)
            flow_m3h[fresh] = counts[fresh] * self.unit_m3 / (since_stamp_s[fresh] / HOUR_S)
            reach[fresh], false_zero[fresh] = 1.0, False
        self.mended[0] += false_zero.sum()
        return flow_m3h, reach

    def _advance(self, new: Floats, interval_s: Floats) -> Floats:
        """Counts gained in each interval; NaN over a reset."""
        counts = continued(self.good_counts, new)
        earlier, old = counts[:-2], counts[1:-1]
        advance = new - old
        rates = continued(self.last_rate, advance / interval_s)
        peak_rate = running(np.fmax, self.peak_rate, np.minimum(rates[1:], rates[:-1]))
        room = _HEADROOM * peak_rate * interval_s

        # Counting down slowly is reverse flow; coming down from a spike gives its volume back.
        fell = (advance < -_HEADROOM * peak_rate * np.minimum(interval_s, HOUR_S)) | (
            new < -advance
        )
        fell &= (advance < 0) & ~((new >= earlier) & (rates[:-1] > _HEADROOM * peak_rate))
        falls = np.flatnonzero(fell)
        advance[falls] = self._wrapped(old[falls], new[falls], room[falls])
        reset = fell & np.isnan(advance)
        after_reset = continued(self.last_fell, reset)[:-1]
        advance[after_reset & (new >= earlier) & (advance > room)] = np.nan  # it was only a dip
        self.mended[1:] += len(falls) - reset.sum(), reset.sum()
        return advance

    def _wrapped(self, old: Floats, new: Floats, room: Floats) -> Floats:
        """The advance if the counter rolled over; NaN where that would be implausibly much."""
        wraps = np.array([self.wraps_at]) if self.wraps_at else _USUAL_WRAPS
        wrap = wraps[np.minimum(np.searchsorted(wraps, old), len(wraps) - 1)]
        advance = wrap - old + new
        room = np.where(room > 0, room, wrap / 20)
        # Over a long gap it may have gone round any number of times, or been reset.
        certain = room < (_HEADROOM * wrap if self.wraps_at else wrap)
        return np.where((old <= wrap) & (advance <= room) & certain, advance, np.nan)
