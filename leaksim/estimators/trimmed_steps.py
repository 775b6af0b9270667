"""The compiled loops of the search for least trimmed squares.

Data come as `columns`: one row of the array for each regressor, and the response last.
"""

import numpy as np

from leaksim.estimators.arrays import Floats, Integers
from leaksim.estimators.cholesky import factorise, solve
from leaksim.estimators.compiled import compiled, compiled_step

_INDEPENDENT = 1e-10  # least share of a row's squared length that must be new to a subset


def exact_fits(columns: Floats, draws: Integers, reserve: Integers) -> Floats:
    """For each row of `draws`, the plane through the data rows that it names.

    A row that depends on those before it, as is common with on/off regressors, is replaced by the
    next independent one in `reserve`.
    """
    size = len(columns) - 1
    coefs = np.zeros((len(draws), size))
    _exact_fits(columns, draws, reserve, coefs, np.empty((size, size)))
    return coefs


@compiled
def _exact_fits(
    columns: Floats, draws: Integers, reserve: Integers, coefs: Floats, basis: Floats
) -> None:
    size, turn = len(basis), 0
    for start in range(len(draws)):
        rank = 0
        for attempt in range(size + len(reserve)):
            if attempt < size:
                row = draws[start, attempt]
            else:
                turn = turn + 1 if turn + 1 < len(reserve) else 0
                row = reserve[turn]
            length, residual = 0.0, columns[size, row]
            for j in range(size):
                basis[rank, j] = columns[j, row]
                length += columns[j, row] * columns[j, row]
                residual -= columns[j, row] * coefs[start, j]
            for earlier in range(rank):
                shared = _dot(basis, rank, basis, earlier)
                for j in range(size):
                    basis[rank, j] -= shared * basis[earlier, j]
            new = _dot(basis, rank, basis, rank)
            if new > _INDEPENDENT * length:
                for j in range(size):
                    coefs[start, j] += residual / new * basis[rank, j]
                    basis[rank, j] /= np.sqrt(new)
                rank += 1
                if rank == size:
                    break


def concentrate(
    columns: Floats, keep: int, starts: Floats, max_steps: int, settled: Floats | None = None
) -> tuple[Floats, Floats]:
    """Improve each start by refitting to its `keep` closest rows, until those stay the same.

    `settled` holds the cross-products of further rows that are always kept. Returns the
    coefficients and their objectives, best first.
    """
    size, row_count = len(columns) - 1, columns.shape[1]
    coefs, objectives = np.array(starts, order="C"), np.empty(len(starts))
    _concentrate(
        np.ascontiguousarray(columns),
        np.zeros((size + 1, size + 1)) if settled is None else settled,
        int(keep),
        max_steps,
        coefs,
        objectives,
        np.zeros((4, row_count)),
        np.empty(row_count),
        np.empty((size, size)),
        np.empty((size, size)),
        np.empty(size),
    )
    order = np.argsort(objectives, kind="stable")
    return coefs[order], objectives[order]


# Rows of the work array.
_RESIDUAL, _KEPT, _CHANGE, _MASKED = range(4)


@compiled
def _concentrate(
    columns: Floats,
    settled: Floats,
    keep: int,
    max_steps: int,
    coefs: Floats,
    objectives: Floats,
    work: Floats,
    squares: Floats,
    gram: Floats,
    factor: Floats,
    move: Floats,
) -> None:
    size, row_count = len(move), len(squares)
    for start in range(len(coefs)):
        previous, peak = np.inf, 0.0
        for step in range(max_steps + 1):
            _find_residuals(columns, coefs, start, work, squares)
            objective, changes = _keep_closest(work, squares, keep)
            objective += settled[size, size]
            for j in range(size):
                move[j] = settled[size, j]
                for k in range(size):
                    move[j] -= settled[j, k] * coefs[start, k]
                objective -= (settled[size, j] + move[j]) * coefs[start, j]
            objectives[start] = objective
            if step == max_steps or (step > 0 and changes == 0) or not objective < previous:
                break
            previous = objective
            trace = 0.0
            if step > 0 and changes * 12 < row_count:
                trace = _update_gram(columns, work, gram)
            if trace <= 1e-3 * peak:  # also where far rows have left, taking the digits with them
                _build_gram(columns, work, gram)
                peak = 0.0
            trace = 0.0
            for j in range(size):
                trace += gram[j, j]
                move[j] += _dot(columns, j, work, np.int64(_RESIDUAL))
                for k in range(j + 1):
                    factor[j, k] = gram[j, k] + settled[j, k]
            peak = trace if trace > peak else peak
            for j in range(size):  # a direction that the kept rows do not see stays as it is
                factor[j, j] += 1e-11 * (factor[j, j] + keep)
            factorise(factor, size)
            solve(factor, size, move)
            for j in range(size):
                coefs[start, j] += move[j]


@compiled_step
def _dot(left: Floats, left_row: int, right: Floats, right_row: int) -> float:
    total = 0.0
    for i in range(left.shape[1]):
        total += left[left_row, i] * right[right_row, i]
    return total


@compiled_step
def _find_residuals(
    columns: Floats, coefs: Floats, start: int, work: Floats, squares: Floats
) -> None:
    size = len(columns) - 1
    for i in range(len(squares)):
        squares[i] = columns[size, i]
    for j in range(size):
        coef = coefs[start, j]
        for i in range(len(squares)):
            squares[i] -= coef * columns[j, i]
    for i in range(len(squares)):
        work[_RESIDUAL, i] = squares[i]
        squares[i] *= squares[i]


@compiled_step
def _keep_closest(work: Floats, squares: Floats, keep: int) -> tuple[float, float]:
    """Mark the closest rows and zero the others' residuals. Returns their sum and the changes."""
    count, rank = len(squares), keep - 1
    while True:  # quickselect, written so that no branch depends on a single value
        limit = squares[count // 2]
        below = above = 0
        for i in range(count):
            below += squares[i] < limit
            above += squares[i] > limit
        if below <= rank < count - above:
            break
        sign = 1.0
        if rank >= below:
            sign, rank = -1.0, rank - (count - above)
        filled = np.uint64(0)
        for i in range(count):
            value = squares[i]
            squares[filled] = value
            filled += np.uint64(sign * value < sign * limit)
        count = np.int64(filled)
    surplus = count - above - rank - 1  # rows tied at the limit that do not fit in
    if surplus > 0:
        for i in range(len(squares)):
            if surplus > 0 and work[_RESIDUAL, i] * work[_RESIDUAL, i] == limit:
                work[_RESIDUAL, i] = np.inf
                surplus -= 1
    total = changes = 0.0
    for i in range(len(squares)):
        residual = work[_RESIDUAL, i]
        kept = 1.0 if residual * residual <= limit else 0.0
        residual = residual if residual * residual <= limit else 0.0
        change = kept - work[_KEPT, i]
        work[_RESIDUAL, i], work[_KEPT, i], work[_CHANGE, i] = residual, kept, change
        total += residual * residual
        changes += change * change
    return total + 0.0 * limit, changes


@compiled_step
def _build_gram(columns: Floats, work: Floats, gram: Floats) -> None:
    for j in range(len(gram)):
        for i in range(work.shape[1]):
            work[_MASKED, i] = work[_KEPT, i] * columns[j, i]
        for k in range(j + 1):
            gram[j, k] = _dot(columns, k, work, np.int64(_MASKED))


@compiled_step
def _update_gram(columns: Floats, work: Floats, gram: Floats) -> float:
    """Add the rows that came in and subtract those that left. Returns the new trace."""
    for i in range(work.shape[1]):
        if work[_CHANGE, i] != 0:
            for j in range(len(gram)):
                value = work[_CHANGE, i] * columns[j, i]
                for k in range(j + 1):
                    gram[j, k] += value * columns[k, i]
    trace = 0.0
    for j in range(len(gram)):
        trace += gram[j, j]
    return trace
