"""The lasso on a dictionary of steps and ramps, solved directly along its whole path.

Neighbouring steps are nearly the same column, on which gradient methods crawl. The solution is
piecewise linear in the penalty, so it is followed from knot to knot instead.
"""

import numpy as np

from leaksim.analysis.design import STEP_PENALTY, Change, kind_of
from leaksim.analysis.findings import LassoPath, PathTerm
from leaksim.analysis.regression import Regression
from leaksim.estimators.arrays import Floats

_ONSETS = 40
_MOST_KNOTS = 80


def homotopy(
    gram: Floats, products: Floats, least_penalty: float, most_knots: int
) -> tuple[Floats, Floats]:
    """The knots λ, and the minimisers of ½ bᵀGb − bᵀp + λ‖b‖₁ at them."""
    coef, penalty = np.zeros(len(products)), float(np.abs(products).max())
    active = [int(np.abs(products).argmax())]
    penalties, path = [penalty], [coef.copy()]
    while penalty > least_penalty and len(penalties) < most_knots:
        pull = products - gram @ coef
        direction = np.linalg.lstsq(gram[np.ix_(active, active)], np.sign(pull[active]))[0]
        slope = gram[:, active] @ direction
        with np.errstate(divide="ignore", invalid="ignore"):
            falls = np.array([(penalty - pull) / (1 - slope), (penalty + pull) / (1 + slope)])
            falls[:, active] = -coef[active] / direction
        falls = np.where(falls > 1e-9 * penalty, falls, np.inf).min(axis=0)
        first = int(falls.argmin())
        fall = min(falls[first], penalty - least_penalty)
        coef[active] += fall * direction
        penalty = penalty - fall if fall == falls[first] else least_penalty
        if first not in active:
            active.append(first)
        elif fall == falls[first]:
            active.remove(first)
            coef[first] = 0
        penalties.append(penalty)
        path.append(coef.copy())
    return np.array(penalties), np.array(path)


def lasso_changes(regression: Regression) -> tuple[list[Change], LassoPath]:
    """The steps and ramps that the lasso keeps at the level of the noise, and its path.

    The four unknowns go unpenalised, and columns are scaled to unit length after they are removed.
    """
    design, base = regression.design, regression.fit()
    rows, last = design.blocks.rows, len(design.ledger)
    onsets = np.unique(rows[np.linspace(0, len(rows), _ONSETS + 2)[1:-1].astype(int)]).tolist()
    places = [(row, row) for row in onsets] + [(row, last) for row in onsets]
    atoms = [Change(start, end, target) for target in design.targets for start, end in places]
    parts = (regression.candidates(kind_of(target), np.array(places)) for target in design.targets)
    lines, products = (np.concatenate(part) for part in zip(*parts, strict=True))
    cross = lines @ base.lines.T
    gram = lines @ lines.T - cross @ base.covariance @ cross.T
    lengths = np.sqrt(np.maximum(np.diag(gram), 1e-12))
    penalties, path = homotopy(
        gram / np.outer(lengths, lengths),
        (products - cross @ base.coef) / lengths,
        np.sqrt(STEP_PENALTY),
        _MOST_KNOTS,
    )
    entered = sorted(np.flatnonzero(path.any(axis=0)), key=lambda i: (path[:, i] != 0).argmax())
    terms = [
        PathTerm(
            atoms[i].target,
            "ramp" if atoms[i].is_ramp else "step",
            float(design.ledger.time_s[atoms[i].start - 1]),
            path[:, i] / lengths[i] * design.effects_m3h[atoms[i].target],
        )
        for i in entered
    ]
    return [atoms[i] for i in np.flatnonzero(path[-1])], LassoPath(penalties, terms)
