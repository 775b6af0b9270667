"""The noise of the links between blocks, learned from the log itself."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs, dtbtrs

from leaksim.analysis.sequences import robust_sd
from leaksim.estimators.arrays import Floats

_CLIP_SDS = 4.0
_ROUNDS = 15
_FEWEST_WINDOWS = 24
_LONGEST_WINDOW_DAYS = 2
"""Longer windows would take a busy log's true changes for noise."""


class Covariance:
    """A tridiagonal covariance C = L D Lᵀ, from its diagonal and the band beside it."""

    def __init__(self, bands: Floats) -> None:
        self._d, self._l, _ = dpttrf(bands[0], bands[1, :-1])
        self._lower = _unit_bidiagonal(self._l)
        self._sd = np.sqrt(self._d)

    def whiten(self, lines: Floats, links: slice = slice(None)) -> Floats:
        """Each line times (L √D)⁻¹, which makes its noise independent, with variance 1.

        Lines may cover only some `links`, if they are zero before them.
        """
        solved, _ = dtbtrs(self._lower[:, links], np.atleast_2d(lines).T, uplo="L", diag="U")
        return (solved.T / self._sd[links]).reshape(lines.shape)

    def colour(self, white: Floats) -> Floats:
        """The inverse of `whiten`."""
        line = white * self._sd
        line[1:] += self._l * line[:-1]
        return line

    def solve(self, line: Floats) -> Floats:
        return dpttrs(self._d, self._l, line)[0]

    def inverse_diagonal(self) -> Floats:
        squares = _unit_bidiagonal(-(self._l**2))
        return dtbtrs(squares, 1 / self._d[:, None], uplo="L", trans="T", diag="U")[0][:, 0]

    def run_precisions(self, longest: int) -> Iterator[Floats]:
        """1ᵀC⁻¹1 over the run of one, two, … links that ends at each link."""
        diagonal = self.inverse_diagonal()
        precision, reach = diagonal, np.zeros(len(diagonal))
        for _ in range(longest):
            yield precision
            # Above the diagonal, each row of the inverse is −l times the next.
            reach = np.append(0, -self._l * (1 + reach[:-1]))
            precision = np.append(0, precision[:-1]) + diagonal * (1 + 2 * reach)

    def traces(self, parts: Floats) -> Floats:
        """tr(C⁻¹ P) for each tridiagonal P. It needs only the same bands of the inverse."""
        diagonal = self.inverse_diagonal()
        return parts[:, 0] @ diagonal - 2 * parts[:, 1, :-1] @ (self._l * diagonal[1:])


def _unit_bidiagonal(below: Floats) -> Floats:
    return np.asfortranarray([np.ones(len(below) + 1), np.append(below, 0.0)])


def fit_variances(
    residual_m3: Floats, parts: Floats, known: Floats, start: Floats, regressors: Floats
) -> Floats:
    """The sizes s in C = known + Σ sₖ Pₖ by restricted likelihood, with wild residuals clipped.

    At the maximum, wᵀPₖw with w = C⁻¹r equals its expectation: tr(C⁻¹Pₖ), less the part that the
    fit to the `regressors` took. Each round scales sₖ by the ratio of the two.
    """
    sizes = start.copy()
    for _ in range(_ROUNDS):
        covariance = Covariance(known + np.tensordot(sizes, parts, 1))
        white = np.clip(covariance.whiten(residual_m3), -_CLIP_SDS, _CLIP_SDS)
        w, pulls = covariance.solve(covariance.colour(white)), covariance.solve(regressors.T)
        taken = pulls @ np.linalg.pinv(regressors @ pulls, hermitian=True)
        seen = _quadratic(parts, w[:, None], w[:, None])
        expected = covariance.traces(parts) - _quadratic(parts, taken, pulls)
        sizes *= np.divide(seen, expected, out=np.ones(len(sizes)), where=expected > 1e-9 * seen)
    return sizes


def _quadratic(parts: Floats, left: Floats, right: Floats) -> Floats:
    """tr(leftᵀ P right) for each tridiagonal P, where left rightᵀ is symmetric."""
    diagonal, beside = (
        np.einsum("ij,ij->i", left, right),
        np.einsum("ij,ij->i", left[:-1], right[1:]),
    )
    return parts[:, 0] @ diagonal + 2 * parts[:, 1, :-1] @ beside


def excess_variances(
    white_residual: Floats, white_leak: Floats, hours: Floats
) -> tuple[float, float]:
    """How much more the apparent loss wanders than the noise model allows: over days, and at worst.

    Neighbouring windows are compared by their median difference, which a few true changes do
    not move. Each horizon's figure is lowered by its own sampling error.
    """
    elapsed_days = np.cumsum(hours) / 24
    window_days = 2.0 ** np.ceil(np.log2(2 * elapsed_days[-1] / len(hours)))
    lasting = worst = 1.0
    while window_days <= min(elapsed_days[-1] / _FEWEST_WINDOWS, _LONGEST_WINDOW_DAYS):
        window = np.unique(elapsed_days // window_days, return_inverse=True)[1]
        scores, weights = (
            np.bincount(window, white_leak * x) for x in (white_residual, white_leak)
        )
        contrasts = np.diff(scores / weights) / np.sqrt(1 / weights[:-1] + 1 / weights[1:])
        excess = max(robust_sd(contrasts) ** 2 / (1 + 4 / np.sqrt(len(contrasts))), 1.0)
        # What repeats daily cancels in windows of whole days, and cannot mimic a lasting change.
        lasting = max(lasting, excess) if window_days > 1 else excess
        worst, window_days = max(worst, excess), 2 * window_days
    return lasting, worst
