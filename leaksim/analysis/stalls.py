"""Readings that stop moving: frozen sensors, meters stuck at zero and brimming tanks."""

import numpy as np

from leaksim.analysis.sequences import covered, spans
from leaksim.estimators.arrays import Flags, Floats, Integers

_CHANCE_OF_RUN = 1e-7


def _repeats(values: Floats) -> tuple[Integers, Integers]:
    """The span of each run of one value, passing over NaN, and its number of readings."""
    known = np.flatnonzero(np.isfinite(values))
    firsts = np.flatnonzero(np.diff(values[known], prepend=np.nan) != 0)
    counts = np.diff(firsts, append=len(known))
    return np.column_stack([known[firsts], known[firsts + counts - 1] + 1]), counts


def _improbable(counts: Integers) -> Flags:
    """Runs too long for a sensor that repeats itself as often as this one does."""
    if len(counts) == 0:
        return np.zeros(0, bool)
    repeat_chance = (np.sum(counts > 1) + 1) / (len(counts) + 1)
    unlikely = (counts - 1) * np.log(repeat_chance) < np.log(_CHANCE_OF_RUN)
    # Rounded readings repeat most where the signal is flat, so their runs have a long tail.
    return unlikely & (counts > 2 * np.quantile(counts, 0.95) ** 2)


def frozen_flow(flow_m3h: Floats) -> Flags:
    runs, counts = _repeats(flow_m3h)
    flowing = flow_m3h[runs[:, 0]] != 0
    return covered(runs[flowing][_improbable(counts[flowing])], len(flow_m3h))


def frozen_level(stored_m3: Floats, net_m3: Floats, slack_m3: Floats, digit_m3: float) -> Flags:
    """Runs of one level that chance cannot explain, or in which the meters say it must move.

    `slack_m3` is how much of each row's net inflow a loss or a meter error could account for.
    `digit_m3` is the volume of the last digit, if the level is visibly rounded.
    """
    runs, counts = _repeats(stored_m3)
    moved_m3, excused_m3 = (_within(runs, volume_m3) for volume_m3 in (np.abs(net_m3), slack_m3))
    contradicted = (counts > 3) & (moved_m3 > excused_m3 + 5 * digit_m3)
    return covered(
        runs[contradicted | _improbable(counts) & (moved_m3 >= 3 * digit_m3)], len(net_m3)
    )


def _within(runs: Integers, volume_m3: Floats) -> Floats:
    """The volume from the first stamp of each run to its last."""
    return np.diff(np.cumsum(volume_m3)[runs - np.array([0, 1])])[:, 0]


def stuck_at_zero(idle: Flags, unmetered_m3: Floats, noise_m3: Floats, usual_m3: float) -> Flags:
    """Zero readings during which the cumulative `unmetered_m3` rises as a flow would raise it.

    `usual_m3` is what the meter passes in a row. A much faster rise is a jump in the level.
    """
    stuck = np.zeros(len(idle), bool)
    runs = spans(idle)
    for start, stop in runs[np.diff(runs)[:, 0] > 2]:
        limit_m3 = 8 * noise_m3[start:stop].mean() + usual_m3 / 2
        risen_m3 = unmetered_m3[start:stop] - np.minimum.accumulate(unmetered_m3[start:stop])
        for first, last in spans(risen_m3 > 0) if risen_m3.max() > limit_m3 else ():
            rise_m3 = risen_m3[first:last]
            jumped_m3 = max(np.diff(rise_m3, prepend=0).max() - 2 * usual_m3, 0)
            if rise_m3.max() > limit_m3 + 2 * jumped_m3:
                peak = first + rise_m3.argmax() + 1
                stuck[start + first - 1 : stop if stop - start - peak < 3 else start + peak] = True
    return stuck


def brimming(
    stored_m3: Floats,
    net_m3: Floats,
    inflow_m3: Floats,
    doubt_m6: Floats,
    full_m3: float | None,
    band_m3: float,
) -> Flags:
    """Rows in which the tank stays full while far more enters than the meters see leave.

    Without a known `full_m3`, the top is the highest level that the tank holds. The pump stops
    there, so the surplus must also exceed what each row's variance, `doubt_m6`, can explain.
    """
    full = stored_m3 > (np.quantile(stored_m3, 0.995) if full_m3 is None else full_m3) - band_m3
    if full_m3 is None and full.mean() > 0.6:
        return np.zeros(len(full), bool)
    runs = spans(full)
    surplus_m3, entered_m3 = _within(runs, net_m3), _within(runs, inflow_m3)
    least_m3 = 3 * (band_m3 + np.sqrt(_within(runs, doubt_m6)))
    spilling = runs[surplus_m3 > np.maximum(least_m3, 0.2 * entered_m3)]
    return covered(np.minimum(np.add(spilling, [0, 1]), len(full)), len(full))
