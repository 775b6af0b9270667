"""What lets a stage carry on where the last batch of samples ended."""

from typing import Any

import numpy as np


class Remembering:
    """A stage whose whole state is its array attributes and those of the stages inside it."""

    def state(self) -> dict[str, Any]:
        return {
            name: part.state() if isinstance(part, Remembering) else part.copy()
            for name, part in vars(self).items()
            if isinstance(part, Remembering | np.ndarray)
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            part = getattr(self, name)
            if isinstance(part, Remembering):
                part.restore(saved)
            else:
                setattr(self, name, np.array(saved, dtype=part.dtype))


def continued(tail: np.ndarray, new: np.ndarray) -> np.ndarray:
    """`new` with the remembered `tail` before it. `tail` becomes the end of the result."""
    joined = np.concatenate([tail, new])
    tail[:] = joined[len(new) :]
    return joined


def running(combine: np.ufunc, so_far: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The running sum or maximum at each of `new`, starting from and updating `so_far`."""
    # Accumulating is slow, and as a rule few flags are set and no maximum is new.
    if combine is np.add and new.dtype == bool and 8 * np.count_nonzero(new) <= len(new):
        at = np.flatnonzero(new)
        counts = so_far + np.arange(len(at) + 1)
        so_far[:] = counts[-1]
        return counts.repeat(np.append(at, len(new)) - np.append(0, at))
    if combine is np.fmax and not (new > so_far).any():
        return np.full(len(new), so_far[0])
    totals = combine.accumulate(np.concatenate([so_far, new]))
    so_far[:] = totals[-1]
    return totals[1:]
