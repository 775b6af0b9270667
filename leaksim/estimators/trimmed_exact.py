"""The exact least trimmed squares of a small problem, by branch and bound.

A row added to a subset never lowers its sum of squares. So rows are decided one at a time, and a
partial subset is abandoned once it fits worse than the best whole one known.
"""

import math

import numpy as np

from leaksim.estimators.arrays import Flags, Floats

_MOST_ROWS = 200
_MOST_SUBSETS = 10**9
_MOST_NUMBERS = 4_000_000  # held for the open branches


def is_small(row_count: int, keep: int) -> bool:
    return row_count <= _MOST_ROWS and math.comb(row_count, keep) <= _MOST_SUBSETS


def best_subset(columns: Floats, known: Flags) -> tuple[Flags, bool]:
    """The best subset as large as `known`, and True; or `known` and False if branches abound."""
    size, row_count = columns.shape
    keep = np.count_nonzero(known)
    residuals = _residuals(columns, known)
    bound = np.sum(residuals[known] ** 2)
    data = np.vstack([columns[:-1], residuals])
    # Each open branch has its rows, and the R of their QR, whose last entry is √(sum of squares).
    subsets, triangles = np.zeros((1, row_count), dtype=bool), np.zeros((size, size, 1))
    counts = np.zeros(1, dtype=np.int64)
    for decided, row in enumerate(np.argsort(-np.abs(residuals))):  # worst first prunes soonest
        grown = _with_row(triangles, data[:, row])
        takes = (counts < keep) & (grown[-1, -1] ** 2 < bound * (1 - 1e-10))
        skips = decided - counts < row_count - keep
        triangles = np.concatenate([grown[..., takes], triangles[..., skips]], axis=2)
        counts = np.concatenate([counts[takes] + 1, counts[skips]])
        subsets = np.concatenate([subsets[takes], subsets[skips]])
        subsets[: np.count_nonzero(takes), row] = True
        if len(counts) == 0:
            return known, True
        if triangles.size > _MOST_NUMBERS:
            return known, False
    best = subsets[triangles[-1, -1].argmin()]
    return (best, True) if np.sum(_residuals(columns, best)[best] ** 2) < bound else (known, False)


def _residuals(columns: Floats, subset: Flags) -> Floats:
    coef = np.linalg.lstsq(columns[:-1, subset].T, columns[-1, subset], rcond=1e-12)[0]
    return columns[-1] - coef @ columns[:-1]


def _with_row(triangles: Floats, row: Floats) -> Floats:
    """Rotate one more row into every R."""
    grown = triangles.copy()
    rest = np.repeat(row[:, None], triangles.shape[2], axis=1)
    rounding = 1e-11 * np.abs(row[:-1]).max()
    for j in range(len(row) - 1):
        length = np.sqrt(grown[j, j] ** 2 + rest[j] ** 2)
        is_empty = length <= rounding  # rounding must not pass for a new direction
        length[is_empty] = np.inf
        cosine, sine = grown[j, j] / length + is_empty, rest[j] / length
        grown[j, j:], rest[j:] = (
            cosine * grown[j, j:] + sine * rest[j:],
            cosine * rest[j:] - sine * grown[j, j:],
        )
    grown[-1, -1] = np.hypot(grown[-1, -1], rest[-1])
    return grown
