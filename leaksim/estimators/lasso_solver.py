"""The elastic net along a sequence of penalties, with FISTA on a working set of columns."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leaksim.estimators.arrays import Floats, Integers
from leaksim.estimators.base import ConvergenceWarning
from leaksim.estimators.fista import Fista, duality_gap
from leaksim.estimators.moments import Moments, moments_of

_ALL_AT_ONCE = 128  # with no more columns than this, a working set saves nothing
_FEWEST_ADDED = 16


class GramLoss:
    """Half the mean squared error, ½ θᵀGθ − bᵀθ + ½ c, with G stored."""

    def __init__(self, moments: Moments, fit_intercept: bool) -> None:
        self.centre, products = moments.about(fit_intercept)
        products = products / moments.weight
        self._gram, self.target = products[:-1, :-1], products[-1, :-1]
        self.constant = max(float(products[-1, -1]), 0.0)
        self.diagonal = np.diag(self._gram)

    def block(self, columns: Integers) -> Floats:
        return self._gram[np.ix_(columns, columns)]

    def times(self, columns: Integers, values: Floats) -> Floats:
        return values @ self._gram[columns]


class WideLoss:
    """The same loss where G would be too large, with its parts computed as they are needed."""

    def __init__(
        self, rows: Floats, response: Floats, weights: Floats | None, fit_intercept: bool
    ) -> None:
        shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
        columns = np.vstack([rows.T, response])
        self.centre = columns @ shares * bool(fit_intercept)
        columns -= self.centre[:, None]
        columns *= np.sqrt(shares)
        self._columns, self.target = columns[:-1], columns[:-1] @ columns[-1]
        self.constant = float(columns[-1] @ columns[-1])
        self.diagonal = np.einsum("ij,ij->i", self._columns, self._columns)

    def block(self, columns: Integers) -> Floats:
        chosen = self._columns[columns]
        return chosen @ chosen.T

    def times(self, columns: Integers, values: Floats) -> Floats:
        return self._columns @ (values @ self._columns[columns])


Loss = GramLoss | WideLoss


def is_wide(rows: Floats) -> bool:
    """Whether forming G costs more than it saves."""
    return rows.shape[1] > max(_ALL_AT_ONCE, min(len(rows), 1000))


def loss_of(rows: Floats, response: Floats, weights: Floats | None, fit_intercept: bool) -> Loss:
    if is_wide(rows):
        return WideLoss(rows, response, weights, fit_intercept)
    return GramLoss(moments_of(rows, response, weights), fit_intercept)


class Path(NamedTuple):
    """One entry, or row, for each penalty."""

    coefs: Floats
    intercepts: Floats
    gaps: Floats
    steps: Integers


@dataclass(frozen=True)
class PathSolver:
    """Minimises loss + alpha·l1_ratio·‖θ‖₁ + ½ alpha (1 − l1_ratio) θᵀΣ⁻¹θ."""

    l1_ratio: float
    precision: Floats | None  # Σ⁻¹; None is the identity
    positive: bool
    tol: float
    max_iter: int

    def solve(self, loss: Loss, alphas: Floats) -> Path:
        """Solve for each alpha in turn, starting from the solution before."""
        size = len(loss.target)
        coefs, gaps = np.zeros((len(alphas), size)), np.zeros(len(alphas))
        steps = np.zeros(len(alphas), np.int64)
        coef, tolerance = np.zeros(size), self.tol * loss.constant
        whole = None
        for index, alpha in enumerate(alphas):
            l1, l2 = alpha * self.l1_ratio, alpha * (1 - self.l1_ratio)
            if size > _ALL_AT_ONCE:
                solution = self._solve_by_working_sets(loss, coef, l1, l2, tolerance)
            else:
                if whole is None or l2 > 0:
                    whole = self._restricted(loss, np.arange(size), l2)
                solution = whole.solve(coef, l1, tolerance, self.max_iter)
            coef, gaps[index], steps[index] = solution
            coefs[index] = coef
        if not (gaps <= tolerance).all():
            warnings.warn(
                f"The fit did not converge in max_iter={self.max_iter} steps: the duality gap is "
                f"{gaps.max():.3g} at alpha={alphas[gaps.argmax()]:.3g}, and the tolerance "
                f"{tolerance:.3g}. Raise max_iter, tol or alpha.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return Path(coefs, loss.centre[-1] - coefs @ loss.centre[:-1], np.maximum(gaps, 0), steps)

    def _restricted(self, loss: Loss, columns: Integers, l2: float) -> Fista:
        precision = (
            np.eye(len(columns))
            if self.precision is None
            else self.precision[np.ix_(columns, columns)]
        )
        gram = loss.block(columns) + l2 * precision
        return Fista(gram, loss.target[columns], loss.constant, self.positive)

    def _solve_by_working_sets(
        self, loss: Loss, start: Floats, l1: float, l2: float, tolerance: float
    ) -> tuple[Floats, float, int]:
        """Solve on the support and the columns that pull hardest, until no other column pulls."""
        coef, steps = start.copy(), 0
        ridge = 1.0 if self.precision is None else np.diag(self.precision)
        scale = np.sqrt(np.maximum(loss.diagonal + l2 * ridge, 0.0))
        scale[scale == 0] = 1.0
        target, penalties = loss.target / scale, l1 / scale
        while True:
            support = np.flatnonzero(coef)
            slope = loss.target - loss.times(support, coef[support])
            slope -= l2 * (coef if self.precision is None else self.precision @ coef)
            slope /= scale
            gap = duality_gap(coef * scale, slope, target, penalties, loss.constant, self.positive)
            if gap <= tolerance or steps >= self.max_iter:
                return coef, gap, steps
            pull = (slope if self.positive else np.abs(slope)) - penalties
            pull[support] = np.inf
            count = min(len(coef), len(support) + max(_FEWEST_ADDED, len(support) // 2))
            columns = np.sort(np.argpartition(-pull, count - 1)[:count])
            coef[columns], _, taken = self._restricted(loss, columns, l2).solve(
                coef[columns], l1, tolerance / 2, self.max_iter - steps
            )
            steps += max(taken, 1)
