"""Compiled steps that solve small symmetric systems in place.

The factor L of A = LLᵀ fills the lower triangle of the first `size` rows.
"""

import math

from leaksim.estimators.arrays import Floats
from leaksim.estimators.compiled import compiled_step

_SMALLEST_PIVOT = 1e-13  # as a share of its diagonal entry


@compiled_step
def factorise(matrix: Floats, size: int) -> None:
    """Overwrite A with L. Vanishing pivots are raised, so a singular A still gives a descent."""
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = rest / matrix[j, j]
            else:
                floor = _SMALLEST_PIVOT * matrix[i, i] + 1e-200
                matrix[i, i] = math.sqrt(rest if rest > floor else floor)


@compiled_step
def solve(factor: Floats, size: int, vector: Floats) -> None:
    """Overwrite b with A⁻¹b."""
    for i in range(size):
        rest = vector[i]
        for k in range(i):
            rest -= factor[i, k] * vector[k]
        vector[i] = rest / factor[i, i]
    for back in range(size):
        i = size - 1 - back
        value = vector[i] / factor[i, i]
        vector[i] = value
        for k in range(i):
            vector[k] -= factor[i, k] * value


@compiled_step
def drop_unknown(factor: Floats, size: int, dropped: int) -> None:
    """Replace one row and column of A by the identity's, with rotations that keep L a factor."""
    for k in range(dropped):
        factor[dropped, k] = 0.0
    factor[dropped, dropped] = 1.0
    for j in range(dropped + 1, size):
        length = math.sqrt(factor[j, j] * factor[j, j] + factor[j, dropped] * factor[j, dropped])
        cosine, sine = factor[j, j] / length, factor[j, dropped] / length
        for i in range(j, size):
            kept, spilled = factor[i, j], factor[i, dropped]
            factor[i, j] = cosine * kept + sine * spilled
            factor[i, dropped] = cosine * spilled - sine * kept
        factor[j, dropped] = 0.0
