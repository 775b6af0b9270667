"""Rows whose volume is wrong, found by their lasting mark on the cumulative balance.

The screen sees three readings either side. This test weighs every reading under the fitted noise.
"""

import numpy as np

from leaksim.analysis.noise import Covariance
from leaksim.analysis.sequences import covered, robust_sd, windows
from leaksim.estimators.arrays import Floats, Integers

_LIMIT_SDS = 4.2
_REACH = 10
_PASSES = 5
_SPELL_REACHES = (5, 15)


def find_impulses(residual_m3: Floats, bands: Floats) -> Floats:
    """The size of the error in each link between single readings; zero where there is none.

    With w = C⁻¹r, a link's own error is estimated as wᵢ / (C⁻¹)ᵢᵢ. The worst of each neighbourhood
    is freed and the rest are tested again.
    """
    bands, sizes_m3 = bands.copy(), np.zeros(len(residual_m3))
    for _ in range(_PASSES):
        covariance = Covariance(bands)
        precision, w = covariance.inverse_diagonal(), covariance.solve(residual_m3)
        scores = np.abs(w) / np.sqrt(precision)
        suspects = np.flatnonzero(scores > _LIMIT_SDS * max(robust_sd(scores), 1))
        worst = suspects[scores[suspects] >= windows(scores, _REACH)[suspects].max(axis=1)]
        worst = worst[scores[worst] > _spell_scores(covariance, w, worst)]
        if len(worst) == 0:
            break
        sizes_m3[worst] = w[worst] / precision[worst]
        bands[0, worst] += 100 * sizes_m3[worst] ** 2
    return sizes_m3


def _spell_scores(covariance: Covariance, w: Floats, links: Integers) -> Floats:
    """The score of an even flow over the links around each, which a burst would make."""
    scores = np.zeros(len(links))
    for reach in _SPELL_REACHES:
        spells = np.column_stack([links - reach, links + reach + 1]).clip(0, len(w))
        pulls = covariance.solve(covered(spells, len(w)).astype(float))
        totals, energies = (np.diff(np.append(0, np.cumsum(x))[spells])[:, 0] for x in (w, pulls))
        scores = np.maximum(scores, np.abs(totals) / np.sqrt(energies))
    return scores
