"""FAST-LTS: many starts on a few rows, a few starts on all rows, then a close local search."""

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.estimators.least_squares import RANK_TOLERANCE, triangular_factor
from leaksim.estimators.trimmed_exact import best_subset, is_small
from leaksim.estimators.trimmed_steps import concentrate, exact_fits

_STARTS = 500
_GROUPS = 5
_GROUP_ROWS = 300
_FINALISTS = 10
_GROWTH = 8  # of the sample, from one stage to the next
_TO_THE_END = 500  # steps


def find_kept_rows(
    rows: Floats,
    response: Floats,
    weights: Floats | None,
    fit_intercept: bool,
    keep: int,
    rng: np.random.Generator,
) -> tuple[Flags, bool]:
    """The `keep` rows with the least squared error, and whether they are proved the best."""
    if keep == len(rows):
        return np.ones(keep, dtype=bool), True
    search = _Search(rows, response, weights, fit_intercept, keep, rng)
    kept = search.closest_rows(search.run())
    if is_small(len(rows), keep):
        return best_subset(search.columns, kept)
    return kept, False


class _Search:
    """Works on regressors that are orthonormal over the bulk of the rows, for accuracy."""

    def __init__(
        self,
        rows: Floats,
        response: Floats,
        weights: Floats | None,
        fit_intercept: bool,
        keep: int,
        rng: np.random.Generator,
    ) -> None:
        self.keep, self.rng, self.row_count = keep, rng, len(rows)
        columns = np.ones((rows.shape[1] + fit_intercept + 1, len(rows)))
        columns[fit_intercept:-1], columns[-1] = rows.T, response
        sample = self._sample(201)
        if fit_intercept:
            columns[1:] -= np.sort(columns[1:, sample])[:, len(sample) // 2, None]
        if weights is not None:
            columns *= np.sqrt(weights)
        # On/off regressors and the like: their rows can be trimmed all together by mistake.
        is_sparse = np.mean(columns[:-1, sample] == 0, axis=1) > 0.5
        self.sparse_columns = columns[:-1][is_sparse]
        bulk = _pull_in_far_rows(columns[:-1], sample)
        triangle = triangular_factor(bulk.T) / np.sqrt(len(rows))
        lengths = np.linalg.norm(triangle, axis=0)
        lengths[lengths == 0] = 1.0
        _, singular, right = np.linalg.svd(triangle / lengths)
        self.size = max(1, np.count_nonzero(singular > RANK_TOLERANCE))
        whiten = right[: self.size] / lengths / np.maximum(singular[: self.size, None], 1e-100)
        self.sparse_directions = (whiten @ triangle.T @ triangle).T[is_sparse]
        self.columns = np.empty((self.size + 1, len(rows)))
        np.matmul(whiten, columns[:-1], out=self.columns[:-1])
        self.columns[-1] = columns[-1]
        self._bulk, self._whiten = bulk, whiten

    def run(self) -> Floats:
        coefs, objectives = self._search_samples()
        coefs, objectives = concentrate(self.columns, self.keep, coefs, 1)
        return concentrate(self.columns, self.keep, coefs[:3], _TO_THE_END)[0][0]

    def closest_rows(self, coef: Floats) -> Flags:
        kept = np.zeros(self.row_count, dtype=bool)
        distances = np.abs(self._residuals(coef))
        kept[np.argpartition(distances, self.keep - 1)[: self.keep]] = True
        return kept

    def _residuals(self, coef: Floats) -> Floats:
        return np.append(-coef, 1.0) @ self.columns

    def _sample(self, count: int) -> Integers:
        if count >= self.row_count:
            return np.arange(self.row_count)
        return np.sort(self.rng.choice(self.row_count, count, replace=False, shuffle=False))

    def _search_samples(self) -> tuple[Floats, Floats]:
        draws = self.rng.integers(self.row_count, size=(_STARTS, self.size))
        leverage = np.cumsum(np.sum((self._whiten @ self._bulk) ** 2, axis=0))
        reserve = np.searchsorted(leverage, self.rng.random(30 * self.size) * leverage[-1])
        starts = exact_fits(self.columns, draws, reserve)
        sample = self._sample(1500)
        keep = len(sample) * self.keep // self.row_count
        coefs, objectives = concentrate(self.columns[:, sample], keep, starts, 2)
        return coefs[:10], objectives[:10]


def _pull_in_far_rows(regressors: Floats, sample: Integers) -> Floats:
    """Shorten the rows that lie far out. This keeps the rank, and hides gross errors from it."""
    reach = np.ones(regressors.shape[1])
    for column in regressors:
        sizes = np.abs(column[sample] if column[sample].any() else column)
        if sizes.any():
            np.maximum(reach, np.abs(column) / (3 * np.median(sizes[sizes > 0])), out=reach)
    return regressors / reach
