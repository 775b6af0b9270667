"""The noise of the links between blocks, learned from the log itself."""

import numpy as np

from leaksim.analysis.covariance import Covariance
from leaksim.analysis.sequences import robust_sd
from leaksim.estimators.arrays import Floats

_CLIP_SDS = 4.0
_ROUNDS = 15
_FEWEST_WINDOWS = 24
_LONGEST_WINDOW_DAYS = 2
"""Longer windows would take a busy log's true changes for noise."""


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
