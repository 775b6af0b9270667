"""How often a channel is logged, and so how long a silence makes a gap."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leaksim.estimators.arrays import Flags, Floats
from leaksim.logs.tracks.memory import Remembering, continued, running
from leaksim.model.units import HOUR_S

WINDOW = 16
ON_TIME_STEPS = 1.5
BRIDGED_STEPS = 4.5
LONGEST_BRIDGE_S = 6 * HOUR_S
ASSUMED_STEP_S = HOUR_S
"""Until there is an interval to go by."""


class Pace(NamedTuple):
    """What each sample's past says of the interval that follows it."""

    step_s: Floats
    regular: Flags
    near_s: Floats
    """In a longer interval, a sample was missed."""
    far_s: Floats
    """A longer interval is a gap."""
    scattered: Flags
    """Whether uneven intervals and long silences are this channel's habit, not its faults."""


class Cadence(Remembering):
    def __init__(self, max_gap_s: float | None = None) -> None:
        self.max_gap_s = max_gap_s
        self.recent_s = np.full(WINDOW, np.nan)
        self.samples, self.oddities = np.zeros(1), np.zeros(1)

    def update(self, time_s: Floats) -> Pace:
        intervals_s = np.diff(continued(self.recent_s, time_s))
        step_s = intervals_s[WINDOW - 1 :].copy()
        regular = np.ones(len(time_s), dtype=bool)
        far_s = BRIDGED_STEPS * step_s

        # Most logs tick evenly, which spares the sorting.
        changed = intervals_s[1:] != intervals_s[:-1]
        uneven = np.flatnonzero(sliding_window_view(changed, len(time_s)).any(axis=0))
        if len(uneven):
            windows = sliding_window_view(intervals_s.astype(np.float32), WINDOW)[uneven]
            step_s[uneven], regular[uneven], far_s[uneven] = _judge(windows)

        near_s = ON_TIME_STEPS * step_s
        if self.max_gap_s:
            far_s = np.full(len(time_s), self.max_gap_s)
        else:
            far_s = np.maximum(np.minimum(far_s, LONGEST_BRIDGE_S), near_s)
        np.minimum(near_s, far_s, out=near_s)
        np.copyto(near_s, far_s, where=~regular)
        odd = ~regular | (intervals_s[WINDOW - 1 :] > BRIDGED_STEPS * step_s)
        return Pace(step_s, regular, near_s, far_s, self._habitual(odd))

    def _habitual(self, odd: Flags) -> Flags:
        seen = self.samples[0]
        self.samples += len(odd)
        if self.oddities[0] < 5 + seen / 25 and not odd.any():
            return odd
        return running(np.add, self.oddities, odd) >= 5 + (seen + np.arange(len(odd))) / 25


def _judge(windows_s: np.ndarray) -> tuple[np.ndarray, Flags, np.ndarray]:
    """Step, regularity and gap limit from rows of recent intervals, NaN-padded on the left."""
    latest_s, before_s = windows_s[:, -1].copy(), windows_s[:, -2].copy()
    windows_s.sort(axis=1)
    short_s, step_s, long_s = (windows_s[:, rank].copy() for rank in (2, 7, 11))
    third_longest_s = windows_s[:, -3]
    young = np.flatnonzero(np.isnan(windows_s[:, -1]))
    known = np.isfinite(windows_s[young]).sum(axis=1)
    for quantile_s, share in ((short_s, 1 / 7), (step_s, 1 / 2), (long_s, 3 / 4)):
        quantile_s[young] = windows_s[young, ((known - 1) * share).astype(int)]

    # Missed samples lengthen intervals but never shorten them, so look at the shorter half.
    regular = ~(step_s > 1.2 * short_s)
    slowed = regular & (latest_s > step_s) & (np.abs(latest_s - before_s) <= 0.02 * latest_s)
    # Two equal intervals may be two missed samples; a much slower beat is a new step.
    step_s = np.where(slowed & (latest_s > 2.5 * step_s), latest_s, step_s)
    scattered_s = np.maximum(8 * long_s, np.minimum(60 * step_s, HOUR_S / 4))
    # Where samples are often missed, longer runs of misses are no outage either.
    usual_s = np.minimum(np.fmax(step_s, third_longest_s), 3 * step_s)
    far_s = np.where(regular, BRIDGED_STEPS * usual_s, scattered_s)
    far_s = np.nan_to_num(far_s, nan=BRIDGED_STEPS * ASSUMED_STEP_S)
    return np.nan_to_num(step_s, nan=ASSUMED_STEP_S), regular, far_s
