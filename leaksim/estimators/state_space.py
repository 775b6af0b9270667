"""A Kalman filter for small linear models, with a likelihood-ratio test for sudden changes.

Each row forgets (if asked to), moves the state, and takes one scalar observation. Beside it runs
the test of Willsky and Jones: for candidate onsets spread evenly in log age, and for each
signature (a direction in which the state may have jumped), a *lane* tracks what such a jump would
have done to the innovations. Its score d and information C give the jump's size d/C and z² = d²/C.
"""

import math
from typing import NamedTuple

import numpy as np

from leaksim.estimators import filter_steps as steps
from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.estimators.compiled import compiled, compiled_step
from leaksim.estimators.filter_steps import correct, forget, predict, propagate, regularise

# Level k of the bank holds this many onsets by default, 2ᵏ rows apart.
ONSETS_PER_LEVEL = 3
# A lane's z² counts towards the site's history up to here, so one real change cannot swamp it.
_HISTORY_CLIP = 12.0
_HISTORY_MEMORY = 2000.0
# An innovation this large vouches for an outlier of the same sign that follows it.
VOUCHING_Z = 2.0


class Rows(NamedTuple):
    """The model of T rows with n states. All arrays are C-contiguous."""

    observed: Floats
    """(T,), NaN where there is no observation."""
    design: Floats
    """(T, n), or (1, n) for all rows: observed = design · state + noise."""
    noise: Floats
    """(T,) variance of the observation."""
    links: Integers
    """(L, 2): the transition adds weight · state j to state i, link by link."""
    weights: Floats
    """(T, L), as the covariance and the lanes move."""
    mean_weights: Floats
    """(T, L), as the mean moves. Where they differ, `weights` act as instrumental variables."""
    drive: Floats
    """(T,) known input to state 0."""
    process: Floats
    """(T, m) variance added to each of the first m states after the transition."""


class Belief(NamedTuple):
    mean: Floats
    covariance: Floats
    recent: Floats
    """The last standardised innovation, and their running mean."""

    @classmethod
    def of(cls, mean: Floats, covariance: Floats) -> "Belief":
        return cls(np.array(mean, dtype=float), np.array(covariance, dtype=float), np.zeros(2))

    def copy(self) -> "Belief":
        return Belief(*(part.copy() for part in self))


class Bank(NamedTuple):
    """The test's memory. Lanes are ordered by level, then onset, then signature."""

    lanes: Floats
    """(n + 2, lanes): each lane's state error, then its d, then its C."""
    history: Floats
    """(3, levels, signatures): as lanes left each level, the z² of rises, of falls, and a count."""

    @classmethod
    def empty(
        cls, states: int, levels: int, signatures: int, onsets: int = ONSETS_PER_LEVEL
    ) -> "Bank":
        lanes = np.zeros((states + 2, levels * onsets * signatures))
        return cls(lanes, np.zeros((3, levels, signatures)))

    def copy(self) -> "Bank":
        return Bank(*(part.copy() for part in self))


class ChangeTest(NamedTuple):
    """A lane's score is size² / (limit · (1/C + blur)); a row's is its largest lane's."""

    signatures: Floats
    """(signatures, n)."""
    limits: Floats
    """(3, lanes): the limit for a rise, the limit for a fall, and blur."""
    armed: Flags
    """(T,) rows that are scored."""
    threshold: float
    """Filtering stops after a row that scores more than this."""


class Plans(NamedTuple):
    """Forgetting of the last p states."""

    kind: int
    packed: Floats
    """(plans, PLAN_PARTS, p, p)."""
    of_row: Integers
    regressors: Floats
    """(T, p), for directional forgetting."""


class Trace(NamedTuple):
    """What the filter did at each row."""

    gains: Floats
    innovations: Floats
    """Standardised; NaN where there was no observation."""
    precisions: Floats
    """1 / the innovation's variance; 0 where the observation was missing or gated out."""
    scores: Floats
    means: Floats
    covariances: Floats


def level_ages(levels: int) -> Floats:
    """The typical age in rows of the onsets at each level of a bank."""
    return ONSETS_PER_LEVEL * (1.5 * 2.0 ** np.arange(levels) - 1) + 0.5


def lane_limits(rise: Floats, fall: Floats, blur: Floats) -> Floats:
    """`ChangeTest.limits` from three arrays of shape (levels, signatures)."""
    return np.repeat(np.stack([rise, fall, blur]), ONSETS_PER_LEVEL, axis=1).reshape(3, -1)


def lane_scores(bank: Bank, limits: Floats) -> Floats:
    scores = np.empty(bank.lanes.shape[1])
    _top_score(bank.lanes, limits, scores)
    return scores


def oldest_alarming_age(bank: Bank, limits: Floats) -> int:
    """The age in rows of the oldest onset whose lane scores near the top."""
    scores, levels = lane_scores(bank, limits), bank.history.shape[1]
    lane = np.flatnonzero(scores >= 0.8 * scores.max())[-1]
    return round(level_ages(levels)[lane * levels // len(scores)])


def filter_rows(
    rows: Rows,
    belief: Belief,
    *,
    first_row: int = 0,
    bank: Bank | None = None,
    test: ChangeTest | None = None,
    plans: Plans | None = None,
    gate_z: float = math.inf,
    clip_z: float = math.inf,
    keep_states: bool = False,
) -> Trace:
    """Advance `belief` and `bank` in place, up to the first alarm or the last row.

    `first_row` counts the rows that the bank has seen. An observation more than `gate_z` standard
    deviations out is skipped, unless the one before it leaned the same way. One more than `clip_z`
    out counts as if it were that far.
    """
    count, n = len(rows.observed), len(belief.mean)
    kept = count if keep_states else 0
    shapes = (count, n), count, count, count, (kept, n), (kept, n, n)
    trace = Trace._make(np.empty(shape) for shape in shapes)
    if bank is None or test is None:
        bank, test = _NO_BANK, _NO_TEST
    work = np.empty((2, max(n, bank.lanes.shape[1])))
    done = _filter_rows(rows, belief, bank, test, plans, trace, work, first_row, gate_z, clip_z)
    return trace if done == count else Trace(*(part[:done] for part in trace))


_NO_BANK = Bank.empty(0, 0, 0)
_NO_TEST = ChangeTest(np.empty((0, 0)), np.empty((3, 0)), np.empty(0, dtype=bool), math.inf)


@compiled
def _filter_rows(
    rows: Rows,
    belief: Belief,
    bank: Bank,
    test: ChangeTest,
    plans: Plans | None,
    trace: Trace,
    work: Floats,
    first_row: int,
    gate_z: float,
    clip_z: float,
) -> int:
    x, P, recent = belief
    n = len(x)
    spread, testing = work[0], bank.lanes.shape[1] > 0
    for t in range(len(rows.observed)):
        # With no plans, numba leaves forgetting out, which halves the time to compile.
        if plans is not None:
            plan = plans.packed[plans.of_row[t]]
            p = plan.shape[1]
            share = forget(n, p, P, plans.kind, plan, plans.regressors[t], recent[1], spread)
        propagate(n, x, P, rows.links, rows.weights[t], rows.mean_weights[t])
        x[0] += rows.drive[t]
        for i in range(rows.process.shape[1]):
            P[i, i] += rows.process[t, i]

        design = rows.design[min(t, len(rows.design) - 1)]
        mean, variance = predict(n, n, x, P, design, spread)
        error, precision = rows.observed[t] - mean, 1 / (variance + rows.noise[t])
        z = trace.innovations[t] = error * math.sqrt(precision)
        vouched = z * recent[0] > 0 and abs(recent[0]) > VOUCHING_Z
        if math.isnan(z) or (abs(z) > gate_z and not vouched):
            error = precision = 0.0
        else:
            if abs(z) > clip_z:
                error *= clip_z / abs(z)
            correct(n, x, P, spread, error, precision)
            recent[1] += steps.TREND_WEIGHT * (z - recent[1])
        if not math.isnan(z):
            recent[0] = z
        trace.precisions[t], trace.scores[t] = precision, 0.0
        for i in range(n):
            trace.gains[t, i] = spread[i] * precision

        if plans is not None:
            regularise(n, p, x, P, plan, share, spread)
        if len(trace.means):
            for i in range(n):
                trace.means[t, i] = x[i]
                for j in range(n):
                    trace.covariances[t, i, j] = P[i, j]
        if testing:
            _add_onset(bank.lanes, bank.history, test.signatures, first_row + t)
            _move_lanes(bank.lanes, rows.links, rows.weights[t])
            if precision > 0:
                _observe_lanes(bank.lanes, design, trace.gains[t], error, precision, work[1])
            if test.armed[t]:
                trace.scores[t] = _top_score(bank.lanes, test.limits, work[1])
                if trace.scores[t] > test.threshold:
                    return t + 1
    return len(rows.observed)


@compiled_step
def _add_onset(lanes: Floats, history: Floats, signatures: Floats, row: int) -> None:
    """Start lanes for this row. Every second onset that leaves a level moves up to the next."""
    kinds, n = signatures.shape
    onsets, top = lanes.shape[1] // (history.shape[1] * kinds), 0
    while top + 1 < history.shape[1] and row % (2 << top) == 0:
        top += 1
    for level in range(top, -1, -1):
        slot = (level * onsets + (row >> level) % onsets) * kinds
        below = max(level - 1, 0)
        source = (below * onsets + (row >> below) % onsets) * kinds
        for kind in range(kinds):
            score, information = lanes[n, slot + kind], lanes[n + 1, slot + kind]
            if information > 1e-200:
                fade = 1 - 1 / _HISTORY_MEMORY
                z_squared = min(score * score / information, _HISTORY_CLIP)
                for part in range(3):
                    history[part, level, kind] *= fade
                history[0 if score > 0 else 1, level, kind] += z_squared
                history[2, level, kind] += 1
            for i in range(n + 2):
                fresh = signatures[kind, i] if i < n else 0.0
                lanes[i, slot + kind] = lanes[i, source + kind] if level else fresh


@compiled_step
def _move_lanes(lanes: Floats, links: Integers, weights: Floats) -> None:
    for link in range(len(links)):
        target, source, weight = lanes[links[link, 0]], lanes[links[link, 1]], weights[link]
        for lane in range(len(target) if weight != 0 else 0):
            target[lane] += weight * source[lane]


@compiled_step
def _observe_lanes(
    lanes: Floats, design: Floats, gains: Floats, error: float, precision: float, effect: Floats
) -> None:
    n, count = len(design), lanes.shape[1]
    for lane in range(count):
        effect[lane] = 0.0
    for i in range(n):
        weight = design[i]
        if weight != 0:
            for lane in range(count):
                effect[lane] += weight * lanes[i, lane]
    # A lane that the filter has absorbed would decay into subnormal numbers, which are slow.
    for lane in range(count):
        effect[lane] = effect[lane] if abs(effect[lane]) > 1e-100 else 0.0
        lanes[n, lane] += effect[lane] * error * precision
        lanes[n + 1, lane] += effect[lane] * effect[lane] * precision
    for i in range(n):
        gain = gains[i]
        if gain != 0:
            for lane in range(count):
                lanes[i, lane] -= gain * effect[lane]


@compiled
def _top_score(lanes: Floats, limits: Floats, scores: Floats) -> float:
    n, count = len(lanes) - 2, lanes.shape[1]
    for lane in range(count):
        score, information = lanes[n, lane], lanes[n + 1, lane]
        rise, fall = limits[0, lane], limits[1, lane]
        variance = information * (1 + information * limits[2, lane]) + 1e-200
        scores[lane] = score * score / (variance * (rise if score > 0 else fall))
    top = 0.0
    for lane in range(count):
        if scores[lane] > top:
            top = scores[lane]
    return top
