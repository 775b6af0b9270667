"""Drop readings that no pipe or tank could give. Mere spikes are left for the monitor to report."""

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.logs.tracks.memory import Remembering, continued, running

RATIO = 200.0
_DOUBTED_RATIO = 10.0
FLOOR = 1000.0
"""No flow [m³/h], level or pressure [m] below this is a glitch, whatever came before it."""
LONGEST_RUN = 3
"""A value that lasts for more samples is real."""


def plainly_sane(values: Floats) -> bool:
    """Whether a whole log has no NaN, and nothing that the filter would even suspect."""
    limit = max(FLOOR, RATIO * np.abs(values[: LONGEST_RUN + 1]).min())
    return bool(-limit <= values.min() and values.max() <= limit)


class GlitchFilter(Remembering):
    """A glitch is `RATIO` times anything sustained. A suspect waits to see if it lasts."""

    def __init__(self) -> None:
        self.waiting = np.empty((3, 0))
        self.waiting_peaks = np.empty(0)
        self.recent_sizes = np.zeros(LONGEST_RUN)
        self.peak = np.zeros(1)
        self.doubted_s = np.full(1, np.nan)
        """A stamp whose value, if large, needs the next ones to bear it out."""
        self.dropped = np.zeros(1, dtype=np.int64)

    def update(self, samples: Floats, *, final: bool) -> Floats:
        """The samples that can be judged by now, with NaN for glitches.

        `samples` has three rows: time, value, and one that is only carried along.
        """
        sizes = continued(self.recent_sizes, np.abs(samples[1]))
        count = samples.shape[1]
        sustained = sizes[:count]
        for lag in range(1, LONGEST_RUN + 1):
            sustained = np.minimum(sustained, sizes[lag : lag + count])
        peaks = np.concatenate([self.waiting_peaks, running(np.fmax, self.peak, sustained)])
        samples = np.concatenate([self.waiting, samples], axis=1)

        ready = len(peaks)
        sizes = np.abs(samples[1])
        suspects = np.flatnonzero((sizes > FLOOR) & (sizes > RATIO * peaks))
        if len(suspects):
            later = suspects + LONGEST_RUN
            later_peaks = peaks[np.minimum(later, ready - 1)]
            doubted = samples[0, suspects] == self.doubted_s
            absurd = sizes[suspects] > np.where(doubted, _DOUBTED_RATIO, RATIO) * later_peaks
            if not final:
                ready = suspects[absurd & (later >= ready)].min(initial=ready)
            glitches = suspects[absurd & (doubted | (later_peaks > 0)) & (suspects < ready)]
            samples[1, glitches] = np.nan
            self.dropped += len(glitches)
        self.waiting, self.waiting_peaks = samples[:, ready:].copy(), peaks[ready:].copy()
        return samples[:, :ready]
