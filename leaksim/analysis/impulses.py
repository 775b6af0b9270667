"""Rows whose volume is wrong, found by their lasting mark on the cumulative balance.

The screen sees three readings either side. This test weighs every reading under the fitted noise.
"""

import numpy as np

from leaksim.analysis.covariance import Covariance
from leaksim.analysis.sequences import covered, robust_sd, windows
from leaksim.estimators.arrays import Floats, Integers

_LIMIT_SDS = 4.2
_REACH = 10
_PASSES = 5
LONGEST_RUN = 6
"""Anything longer may be a burst."""
_RUN_PENALTY = 4.0
_SPELL_REACHES = (5, 15)


def find_impulses(residual_m3: Floats, bands: Floats, least_m3: float = 0.0) -> Floats:
    """The size of the error in each link between single readings; zero where there is none.

    With w = C⁻¹r, the error in a run of links is estimated as 1ᵀw / 1ᵀC⁻¹1. The worst run of each
    neighbourhood is freed and the rest are tested again. Runs under `least_m3` are left alone.
    """
    bands, sizes_m3 = bands.copy(), np.zeros(len(residual_m3))
    for _ in range(_PASSES):
        covariance = Covariance(bands)
        w = covariance.solve(residual_m3)
        scores, lengths, errors_m3 = _worst_runs(covariance, w)
        limit = _LIMIT_SDS * max(robust_sd(scores), 1)
        suspects = np.flatnonzero((scores > limit) & (np.abs(errors_m3) * lengths >= least_m3))
        worst = suspects[scores[suspects] >= windows(scores, _REACH)[suspects].max(axis=1)]
        worst = worst[scores[worst] > _spell_scores(covariance, w, worst - lengths[worst] // 2)]
        if len(worst) == 0:
            break
        for back in range(LONGEST_RUN):
            ends = worst[(lengths[worst] > back) & (worst >= back)]
            sizes_m3[ends - back] = errors_m3[ends]
            bands[0, ends - back] += 100 * errors_m3[ends] ** 2
    return sizes_m3


def _worst_runs(covariance: Covariance, w: Floats) -> tuple[Floats, Integers, Floats]:
    """The score, the length and the error a link of the worst run that ends at each link."""
    best, errors_m3, totals = np.zeros((3, len(w)))
    lengths = np.ones(len(w), int)
    for length, precision in enumerate(covariance.run_precisions(LONGEST_RUN), start=1):
        totals = np.append(0, totals[:-1]) + w
        # A single bad reading is likelier than a run of them.
        gains = totals**2 / precision - _RUN_PENALTY * (length > 1)
        better = np.flatnonzero(gains > best)
        best[better], lengths[better] = gains[better], length
        errors_m3[better] = totals[better] / precision[better]
    return np.sqrt(best), lengths, errors_m3


def _spell_scores(covariance: Covariance, w: Floats, links: Integers) -> Floats:
    """The score of an even flow over the links around each, which a burst would make."""
    scores = np.zeros(len(links))
    for reach in _SPELL_REACHES:
        spells = np.column_stack([links - reach, links + reach + 1]).clip(0, len(w))
        pulls = covariance.solve(covered(spells, len(w)).astype(float))
        totals, energies = (np.diff(np.append(0, np.cumsum(x))[spells])[:, 0] for x in (w, pulls))
        scores = np.maximum(scores, np.abs(totals) / np.sqrt(energies))
    return scores
