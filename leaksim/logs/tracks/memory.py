"""What lets a stage carry on where the last batch of samples ended."""

from typing import Any

import numpy as np

from leaksim.estimators.arrays import Floats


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


def continued(tail: Floats, new: Floats) -> Floats:
    """`new` with the remembered `tail` before it. `tail` becomes the end of the result."""
    joined = np.concatenate([tail, new])
    tail[:] = joined[len(new) :]
    return joined


def running(combine: np.ufunc, so_far: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The running sum or maximum at each of `new`, starting from and updating `so_far`."""
    if combine is np.add and new.dtype == bool and not new.any():
        return np.full(len(new), so_far[0])
    totals = combine.accumulate(np.concatenate([so_far, new]))
    so_far[:] = totals[-1]
    return totals[1:]
