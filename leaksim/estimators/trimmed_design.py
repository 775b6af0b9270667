"""The data of a trimmed fit, in coordinates where the search is accurate."""

from typing import NamedTuple

import numpy as np

from leaksim.estimators.arrays import Floats, Integers
from leaksim.estimators.least_squares import RANK_TOLERANCE, triangular_factor

_FAR = 3  # times a column's median size


class SparseRegressor(NamedTuple):
    """A regressor that is mostly zero."""

    on_rows: Integers
    values: Floats
    direction: Floats  # of its coefficient, in the design's coordinates


class Design:
    """Weighted rows, with regressors that are orthonormal over the bulk of them.

    Attributes
    ----------
    columns
        One row of the array for each independent regressor, and the response last.
    lengths
        Of each data row's regressors: how fast its residual can change with the coefficients.
    reserve
        Random rows that between them cover every direction, however few rows have it.
    plain_starts
        The flat fit at the median, and least squares with the far rows pulled in.
    """

    def __init__(
        self,
        rows: Floats,
        response: Floats,
        weights: Floats | None,
        fit_intercept: bool,
        rng: np.random.Generator,
    ) -> None:
        given = np.ones((fit_intercept + rows.shape[1] + 1, len(rows)))
        given[fit_intercept:-1], given[-1] = rows.T, response
        sample = sample_of(len(rows), 301, rng)
        if fit_intercept:
            given[1:] -= np.sort(given[1:, sample])[:, len(sample) // 2, None]
        if weights is not None:
            given *= np.sqrt(weights)
        shrink = _shrink_of_far_rows(given, sample)
        triangle = triangular_factor((given * shrink).T) / np.sqrt(len(rows))
        whiten, unwhiten = _whitening(triangle[:-1, :-1])

        self.columns = np.empty((len(whiten) + 1, len(rows)))
        regressors = np.matmul(whiten, given[:-1], out=self.columns[:-1])
        self.columns[-1] = given[-1]
        self.lengths = np.sqrt(np.einsum("ij,ij->j", regressors, regressors)) + 1e-100
        leverage = np.cumsum((self.lengths * shrink) ** 2)
        self.reserve = np.searchsorted(leverage, rng.random(30 * len(whiten)) * leverage[-1])
        pulled_in = whiten @ (triangle[:-1, :-1].T @ triangle[:-1, -1])
        self.plain_starts = np.array([np.zeros(len(whiten)), pulled_in])
        self.sparse_regressors = [
            SparseRegressor(np.flatnonzero(column), column[column != 0], direction)
            for column, direction in zip(given[:-1], unwhiten, strict=True)
            if np.mean(column[sample] == 0) > 0.5 and column.any()
        ]


def sample_of(row_count: int, count: int, rng: np.random.Generator) -> Integers:
    """`count` random rows, one from each of that many runs of rows; or all, if there are no more."""
    if count >= row_count:
        return np.arange(row_count)
    edges = np.arange(count + 1) * row_count // count
    return edges[:-1] + (rng.random(count) * np.diff(edges)).astype(np.int64)


def _shrink_of_far_rows(columns: Floats, sample: Integers) -> Floats:
    """A factor for each row that hides gross errors from a QR, and leaves the rank as it is."""
    reach = np.ones(columns.shape[1])
    for column in columns:
        sizes = np.abs(column[sample] if column[sample].any() else column)
        if sizes.any():
            np.maximum(reach, np.abs(column) / (_FAR * np.median(sizes[sizes > 0])), out=reach)
    return 1 / reach


def _whitening(triangle: Floats) -> tuple[Floats, Floats]:
    """The maps from regressors to independent orthonormal ones, and back."""
    lengths = np.linalg.norm(triangle, axis=0)
    lengths[lengths == 0] = 1.0
    _, singular, right = np.linalg.svd(triangle / lengths)
    rank = max(1, np.count_nonzero(singular > RANK_TOLERANCE))
    singular = np.maximum(singular[:rank, None], RANK_TOLERANCE)
    return right[:rank] / lengths / singular, (right[:rank] * lengths * singular).T
