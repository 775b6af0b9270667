"""Minimise ½ θᵀGθ − bᵀθ + ½ c + Σ λⱼ|θⱼ| by FISTA with restart, stopped on the duality gap.

FISTA soon finds which coefficients are non-zero, and then crawls if the columns are correlated.
So every few steps the quadratic is solved exactly on the current signs. G has a unit diagonal.
"""

import math

import numpy as np

from leaksim.estimators.arrays import Floats, Integers
from leaksim.estimators.cholesky import drop_unknown, factorise, solve
from leaksim.estimators.compiled import compiled

_FIRST_ROUND_STEPS = 4
_DAMPING = 1e-11  # with dependent columns the move is then long, and ends at the first zero
_ROUNDING = 2e-15


class Fista:
    """A solver for one G and b, to be called with any number of penalties."""

    def __init__(self, gram: Floats, target: Floats, constant: float, positive: bool) -> None:
        size = len(target)
        self._scale = np.sqrt(np.maximum(np.diag(gram), 0.0))
        self._scale[self._scale == 0] = 1.0
        self._gram = np.ascontiguousarray(gram / self._scale / self._scale[:, None])
        self._target = target / self._scale
        self._constant, self._positive = float(constant), bool(positive)
        # Both norms bound the largest eigenvalue.
        curvature = min(np.linalg.norm(self._gram, 1), np.linalg.norm(self._gram))
        self._step = 1 / max(float(curvature), 1.0)
        self._point, self._slope, self._move = np.empty((3, size))
        self._factor, self._support = np.empty((size, size)), np.empty(size, np.int64)

    def solve(
        self, start: Floats, penalty: float, tolerance: float, max_steps: int
    ) -> tuple[Floats, float, int]:
        """The solution, its duality gap, and the steps taken."""
        coef, penalties = start * self._scale, penalty / self._scale
        point, slope = self._point, self._slope
        gram, target, positive = self._gram, self._target, self._positive
        steps, round_steps = 0, _FIRST_ROUND_STEPS
        while True:
            find_slope(gram, target, coef, slope)
            gap = duality_gap(coef, slope, target, penalties, self._constant, positive)
            if gap <= tolerance or steps >= max_steps:
                return coef / self._scale, gap, steps
            count = min(round_steps, max_steps - steps)
            _accelerate(gram, target, penalties, positive, self._step, count, coef, point, slope)
            steps += count
            if count == round_steps:
                find_slope(gram, target, coef, slope)
                _solve_on_signs(
                    gram, penalties, coef, slope, self._move, self._factor, self._support
                )
            round_steps += 1 + round_steps // 4


@compiled
def find_slope(gram: Floats, target: Floats, coef: Floats, slope: Floats) -> None:
    """The downhill slope of the quadratic, b − Gθ."""
    for i in range(len(coef)):
        rest = target[i]
        for j in range(len(coef)):
            rest -= gram[i, j] * coef[j]
        slope[i] = rest


@compiled
def duality_gap(
    coef: Floats, slope: Floats, target: Floats, penalties: Floats, constant: float, positive: bool
) -> float:
    """A bound on the distance to the least objective, from the residual shrunk to be feasible."""
    residual, penalty, along, magnitude = constant, 0.0, 0.0, math.sqrt(constant)
    for j in range(len(coef)):
        residual -= (target[j] + slope[j]) * coef[j]
        penalty += penalties[j] * abs(coef[j])
        along += slope[j] * coef[j]
        magnitude += abs(coef[j])
    shrink = 1.0
    for j in range(len(coef)):
        pull = (slope[j] if positive else abs(slope[j])) - _ROUNDING * magnitude
        if shrink * pull > penalties[j]:
            shrink = penalties[j] / pull
    return 0.5 * (1 - shrink) * (1 - shrink) * residual + penalty - shrink * along


@compiled
def _accelerate(
    gram: Floats,
    target: Floats,
    penalties: Floats,
    positive: bool,
    step: float,
    count: int,
    coef: Floats,
    point: Floats,
    slope: Floats,
) -> None:
    """Take `count` FISTA steps, dropping the momentum whenever it points uphill."""
    for j in range(len(coef)):
        point[j] = coef[j]
    pace = 1.0
    for _ in range(count):
        find_slope(gram, target, point, slope)
        uphill = 0.0
        for j in range(len(coef)):
            moved, threshold = point[j] + step * slope[j], step * penalties[j]
            new = 0.0
            if moved > threshold:
                new = moved - threshold
            elif moved < -threshold and not positive:
                new = moved + threshold
            uphill += (point[j] - new) * (new - coef[j])
            point[j], coef[j] = new - coef[j], new
        if uphill > 0:
            pace = 1.0
        next_pace = 0.5 + math.sqrt(0.25 + pace * pace)
        for j in range(len(coef)):
            point[j] = coef[j] + (pace - 1) / next_pace * point[j]
        pace = next_pace


@compiled
def _solve_on_signs(
    gram: Floats,
    penalties: Floats,
    coef: Floats,
    slope: Floats,
    move: Floats,
    factor: Floats,
    support: Integers,
) -> None:
    """Go to the minimum for the current signs, fixing at zero each coefficient that gets there."""
    size: int = np.int64(0)  # type: ignore[assignment]  # a literal would compile the steps twice
    for j in range(len(coef)):
        if coef[j] != 0:
            support[size] = j
            slope[size] = slope[j] - math.copysign(penalties[j], coef[j])
            for k in range(size + 1):
                factor[size, k] = gram[j, support[k]]
            factor[size, size] += _DAMPING
            size += 1
    factorise(factor, size)
    for _ in range(size):
        for k in range(size):
            move[k] = slope[k]
        solve(factor, size, move)
        share, blocked = 1.0, size
        for k in range(size):
            value = coef[support[k]]
            if value * (value + share * move[k]) < 0:
                share, blocked = -value / move[k], k
        for k in range(size):
            coef[support[k]] += share * move[k]
            slope[k] *= 1 - share
        if blocked == size:
            return
        coef[support[blocked]] = slope[blocked] = 0.0
        drop_unknown(factor, size, blocked)
