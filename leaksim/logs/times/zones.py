"""Local time to UTC, through the hour that spring skips and the one that autumn doubles."""

from bisect import bisect
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.model.units import HOUR_S, WEEK_S

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BLOCK = 16_384
_STEP_BACK_S = 20 * 60.0
"""Tags written a little out of order go back less than this; the clock goes back more."""


def localize(time_s: Floats, zoned: Flags, timezone: str) -> tuple[Integers, Floats]:
    """Turn the stamps that are not `zoned` from local time into UTC, in place.

    Returns the rows in a skipped or a doubled hour, which are given its first pass, and how much
    later the second pass is: negative in the skipped hour.
    """
    starts = np.arange(0, len(time_s), _BLOCK)
    ends_s = np.array([np.fmin.reduceat(time_s, starts), np.fmax.reduceat(time_s, starts)])
    edges_s, offsets_s, folds_s = _spells(timezone, np.nanmin(ends_s), np.nanmax(ends_s))
    odd_rows, fold_s = [np.empty(0, np.int64)], [np.empty(0)]
    for start, first, last in zip(starts, *np.searchsorted(edges_s, ends_s, "right"), strict=True):
        rows = slice(start, start + _BLOCK)
        block_s = time_s[rows]
        if first == last and not (folds_s[first] or zoned[rows].any()):
            block_s -= offsets_s[first]
            continue
        spell = np.searchsorted(edges_s, block_s, side="right")
        block_s -= np.where(zoned[rows], 0, offsets_s[spell])
        odd = np.flatnonzero((folds_s[spell] != 0) & ~zoned[rows])
        odd_rows.append(odd + start)
        fold_s.append(folds_s[spell[odd]])
    return np.concatenate(odd_rows), np.concatenate(fold_s)


def _spells(timezone: str, start_s: float, end_s: float) -> tuple[Floats, Floats, Floats]:
    """Local times at which odd hours begin and end; the offset and fold of each spell between."""
    zone = ZoneInfo(timezone)

    def offset_s(time_s: int) -> float:
        offset = (_EPOCH + timedelta(seconds=time_s)).astimezone(zone).utcoffset()
        return offset.total_seconds() if offset else 0.0

    def change_in(week: range, new_s: float) -> int:
        return week[bisect(week, False, key=lambda time_s: offset_s(time_s) == new_s)]

    week_s = int(WEEK_S)
    weeks_s = range(int(start_s) - week_s, int(end_s) + week_s, week_s)
    edges_s, offsets_s, folds_s = [], [offset_s(weeks_s[0])], [0.0]
    for begin_s in weeks_s:
        old_s, new_s = offsets_s[-1], offset_s(begin_s + week_s)
        if new_s != old_s:
            change_s = change_in(range(begin_s, begin_s + week_s + 1), new_s)
            edges_s += sorted([change_s + old_s, change_s + new_s])
            offsets_s += [old_s, new_s]
            folds_s += [old_s - new_s, 0.0]
    return np.array(edges_s), np.array(offsets_s), np.array(folds_s)


def pass_of_doubled(time_s: Floats, doubled: Integers) -> Floats:
    """For the `doubled` rows, from the file's order: 0 in the first pass, 1 in the second.

    It is -1 where the clock is not seen to go back, and NaN where the rows are in no order.
    """
    rising = rising_share(time_s)
    if 0.3 < rising < 0.7:
        return np.full(len(doubled), np.nan)
    if rising <= 0.3:
        return _passes(time_s[::-1], len(time_s) - 1 - doubled[::-1])[::-1]
    return _passes(time_s, doubled)


def rising_share(time_s: Floats) -> float:
    """1 if the oldest rows come first, 0 if the newest do. A few rows count as oldest first."""
    lag = min(64, len(time_s) // 8 + 1)
    stride = len(time_s) // 10_000 + 1
    moves_s = time_s[lag::stride] - time_s[:-lag:stride]
    ups, downs = np.count_nonzero(moves_s > 0), np.count_nonzero(moves_s < 0)
    return ups / (ups + downs) if downs > 3 else 1.0


def _passes(time_s: Floats, doubled: Integers) -> Floats:
    apart = np.abs(np.diff(time_s[doubled])) > 3 * HOUR_S
    for at in np.flatnonzero(np.diff(doubled) > 1):
        # A marker row with no time does not end the run.
        apart[at] |= not np.isnan(time_s[doubled[at] + 1 : doubled[at + 1]][:100]).all()
    passes = []
    for block in np.split(doubled, np.flatnonzero(apart) + 1):
        went_back = np.cumsum(np.diff(time_s[block], prepend=-np.inf) < -_STEP_BACK_S)
        if went_back[-1] == 1:
            passes.append(went_back.astype(float))
        else:
            passes.append(np.full(len(block), np.nan if went_back[-1] else -1.0))
    return np.concatenate(passes)


def pass_by_repeats(time_s: Floats, after_s: float, log_after_s: float) -> Floats:
    """For one channel's doubled stamps, oldest first, where the clock is not seen to go back.

    So it is in an hourly log, or one sorted by local time: a stamp's second reading is the later
    pass. In a growing file, so is a stamp that the channel or the log has been past already.
    """
    _, stamp, counts = np.unique(time_s, return_inverse=True, return_counts=True)
    rank = np.empty(len(time_s))
    rank[np.argsort(stamp, kind="stable")] = np.arange(len(time_s))
    rank -= (np.cumsum(counts) - counts)[stamp]
    paired = (2 * rank >= counts[stamp]) & (2 * np.count_nonzero(counts > 1) > len(counts))
    been_past = (time_s <= after_s) | (time_s < log_after_s - _STEP_BACK_S)
    return (paired | been_past).astype(float)
