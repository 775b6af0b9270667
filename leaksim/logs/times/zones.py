"""Local time to UTC, through the hour that spring skips and the one that autumn doubles."""

from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from leaksim.estimators.arrays import Floats, Integers
from leaksim.model.units import DAY_S, HOUR_S

_EPOCH = datetime(1970, 1, 1)
_STEP_BACK_S = 20 * 60.0
"""Tags written a little out of order go back less than this; the clock goes back more."""


class Offsets(NamedTuple):
    first_s: Floats
    """The zone's offset at each local time; the earlier one in the doubled hour."""
    fold_s: Floats
    """Positive in the doubled hour: how much later its second pass is. Negative in the skipped."""


def offsets_at(wall_s: Floats, timezone: str) -> Offsets:
    """The zone is asked once a day, and once a minute only on days when the clocks change."""
    zone = ZoneInfo(timezone)

    def ask(moments_s: Floats, fold: int) -> Floats:
        moments = ((_EPOCH + timedelta(seconds=one)).replace(fold=fold) for one in moments_s)
        return np.array([(zone.utcoffset(one) or timedelta()).total_seconds() for one in moments])

    day = np.floor(wall_s / DAY_S).astype(np.int64)
    first_day = day.min()
    day -= first_day
    present = np.flatnonzero(np.bincount(day))
    starts_s = (present + first_day) * DAY_S
    by_day_s, changes = np.zeros(present[-1] + 1), np.zeros(present[-1] + 1, dtype=bool)
    by_day_s[present] = ask(starts_s, 0)
    changes[present] = by_day_s[present] != ask(starts_s + DAY_S - 1, 1)

    first_s, fold_s = by_day_s[day], np.zeros(len(day))
    rows = np.flatnonzero(changes[day])
    minutes_s, minute = np.unique(wall_s[rows] // 60 * 60, return_inverse=True)
    first_s[rows] = ask(minutes_s, 0)[minute]
    fold_s[rows] = first_s[rows] - ask(minutes_s, 1)[minute]
    return Offsets(first_s, fold_s)


def pass_of_doubled(wall_s: Floats, doubled: Integers) -> Floats:
    """For the `doubled` rows, from the file's order: 0 in the first pass, 1 in the second.

    It is -1 where the clock is not seen to go back, and NaN where the rows are in no order.
    """
    rising = rising_share(wall_s)
    if 0.3 < rising < 0.7:
        return np.full(len(doubled), np.nan)
    if rising <= 0.3:
        return _passes(wall_s[::-1], len(wall_s) - 1 - doubled[::-1])[::-1]
    return _passes(wall_s, doubled)


def rising_share(time_s: Floats) -> float:
    """1 if the oldest rows come first, 0 if the newest do. A few rows count as oldest first."""
    lag = min(64, len(time_s) // 8 + 1)
    moves_s = time_s[lag:] - time_s[:-lag]
    ups, downs = np.count_nonzero(moves_s > 0), np.count_nonzero(moves_s < 0)
    return ups / (ups + downs) if downs > 3 else 1.0


def _passes(wall_s: Floats, doubled: Integers) -> Floats:
    apart = (np.diff(doubled) > 1) | (np.abs(np.diff(wall_s[doubled])) > 3 * HOUR_S)
    passes = []
    for block in np.split(doubled, np.flatnonzero(apart) + 1):
        went_back = np.cumsum(np.diff(wall_s[block], prepend=-np.inf) < -_STEP_BACK_S)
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
