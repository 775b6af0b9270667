"""Compiled checks of the level against the metered flows: overflow, and sensors that stuck."""

import math

from leaksim.estimators.arrays import Flags, Floats
from leaksim.estimators.compiled import compiled, compiled_step
from leaksim.model.units import HOUR_S
from leaksim.monitoring.sensor_checks import (
    DOUBTED,
    FROZEN,
    OVERFLOW,
    SHORTEST_FAULT_S,
    SINCE_S,
    SPIKE,
    SPOILED_ROWS,
    VERDICT,
)

# A level that stalls hides a leak or a spill equally well. It is a spill only at the top of the
# tank, and only if this share of the inflow goes missing: less where the brim's level is given.
_SPILLED_SHARE, _SPILLED_SHARE_AT_BRIM = 0.15, 0.03
_MOST_METER_ERROR = 0.1
# However noisy the balance, a level that moves by this share of the tank has not stalled.
_WIDEST_STALL = 0.02
_FEWEST_ROWS, _MEMORY_ROWS = 20, 500

# The interval that ends at the latest level: its ends, volumes [m³], and the balance's error.
_BEGAN_S, _TIME_S, _STORED, _RISE, _CAME, _WENT, _UNSURE, _ERROR = range(8)
# What is usual: the error as a line in the inflow, the scatter about it, and the tank's habits.
_ROWS, _MEAN_M3S, _VARIANCE, _ERROR_M3S, _ERROR_COVARIANCE, _SCATTER = range(8, 14)
_DIGIT, _TOP, _PUMPED_M3S = range(14, 17)
# One run of rows for each check.
_STUCK_S, _STUCK_ROWS, _STUCK_MISSING, _STUCK_THROUGHPUT, _STUCK_VERDICT = range(17, 22)
_STALL_S, _STALL_ROWS, _STALL_M3, _STALL_MISSING, _STALL_INFLOW, _SPILLING = range(22, 28)
_DRY_S, _DRY_ROWS, _DRY_GAIN, _DRY_VERDICT = range(28, 32)
TANK_MEMORY = 32


@compiled
def check_tank(
    time_s: Floats,
    stored_m3: Floats,
    inflow_m3: Floats,
    outflow_m3: Floats,
    switched: Flags,
    excursion_m3h: Floats,
    full_m3: float,
    memory: Floats,
    level: Floats,
    inflow: Floats,
    spilled_m3: Floats,
    spike_log_odds: Floats,
) -> None:
    """Write verdicts on the level and the inflow meter, and the volume spilled in each row.

    `switched` marks rows whose metered volume is itself in question. `full_m3` is NaN where the
    overflow level is not given, and the highest level so far stands in for it. Where the net flow
    made an excursion in the row before, `spike_log_odds` says whether the level failed to follow.
    """
    m = memory
    for t in range(len(time_s)):
        # Flows add up until the level is next read.
        m[_CAME] += inflow_m3[t]
        m[_WENT] += outflow_m3[t]
        m[_UNSURE] += switched[t]
        if math.isnan(stored_m3[t]):
            continue
        m[_BEGAN_S], m[_TIME_S] = m[_TIME_S], time_s[t]
        m[_RISE], m[_STORED] = stored_m3[t] - m[_STORED], stored_m3[t]
        step_s, last_error = m[_TIME_S] - m[_BEGAN_S], m[_ERROR]
        slope = m[_ERROR_COVARIANCE] / (m[_VARIANCE] + 0.01 * m[_MEAN_M3S] ** 2 + 1e-300)
        # Before the pump has first run, the slope is noise.
        slope = min(max(slope, -_MOST_METER_ERROR), _MOST_METER_ERROR)
        usual = m[_ERROR_M3S] * step_s + slope * (m[_CAME] - m[_MEAN_M3S] * step_s)
        error = m[_ERROR] = m[_RISE] - m[_CAME] + m[_WENT] - usual
        scatter = max(1.25 * m[_SCATTER], 1e-3 * (abs(m[_CAME]) + abs(m[_WENT])))
        if math.isnan(error) or m[_BEGAN_S] == 0:
            m[_STALL_ROWS] = m[_STUCK_ROWS] = m[_DRY_ROWS] = m[_SPILLING] = 0
        else:
            if m[_ROWS] >= _FEWEST_ROWS:
                height, both = min(abs(error), abs(last_error)), error + last_error
                if m[_RISE] and error * last_error < 0 and height > max(2 * abs(both), 4 * scatter):
                    level[SPIKE, t] = 2 * height / scatter
                excursion_m3 = excursion_m3h[t] * step_s / HOUR_S
                spike_log_odds[t] = -(both + excursion_m3 / 2) * excursion_m3 / scatter**2
                _check_stuck(m, 2.5 * scatter, level, t)
                _check_dry(m, 2.5 * scatter, inflow, t)
            if m[_ROWS] >= _FEWEST_ROWS // 4:
                spilled_m3[t] = _check_spill(m, 2.5 * scatter, full_m3, level, t)
            brimming = m[_STORED] > 0.99 * full_m3
            if not (level[VERDICT, t] or inflow[VERDICT, t] or brimming):
                _learn(m, usual, scatter)
        m[_CAME] = m[_WENT] = m[_UNSURE] = 0


@compiled_step
def _check_stuck(m: Floats, band: float, level: Floats, t: int) -> None:
    """The level reads exactly the same although water came or went."""
    if m[_RISE] != 0 or m[_STUCK_ROWS] == 0:
        m[_STUCK_ROWS] = m[_STUCK_MISSING] = m[_STUCK_THROUGHPUT] = m[_STUCK_VERDICT] = 0
        m[_STUCK_S] = m[_BEGAN_S]
    if m[_RISE] != 0:
        return
    m[_STUCK_ROWS] += 1
    m[_STUCK_MISSING] -= 0.0 if m[_UNSURE] else m[_ERROR]
    m[_STUCK_THROUGHPUT] += abs(m[_CAME]) + abs(m[_WENT])
    unexplained = abs(m[_STUCK_MISSING]) - 0.1 * m[_STUCK_THROUGHPUT]
    if unexplained > 3 * (m[_DIGIT] + band) and _lasted(m, _STUCK_S, _STUCK_ROWS):
        m[_STUCK_VERDICT] = FROZEN
    elif unexplained > m[_DIGIT] + 0.4 * band:
        m[_STUCK_VERDICT] = max(m[_STUCK_VERDICT], DOUBTED)
    if m[_STUCK_VERDICT] > level[VERDICT, t]:
        level[VERDICT, t], level[SINCE_S, t] = m[_STUCK_VERDICT], m[_STUCK_S]
        level[SPOILED_ROWS, t] = m[_STUCK_ROWS] - 1


@compiled_step
def _check_spill(m: Floats, band: float, full_m3: float, level: Floats, t: int) -> float:
    """The level stays at the top although water keeps coming. Returns the volume spilled."""
    band = min(band, _WIDEST_STALL * abs(m[_TOP]))
    moved = abs(m[_STORED] - m[_STALL_M3]) > band * (1 + m[_SPILLING])
    if moved or m[_STALL_ROWS] == 0 or (m[_UNSURE] and not m[_SPILLING]):
        m[_STALL_M3], m[_STALL_S], m[_STALL_ROWS] = m[_STORED], m[_TIME_S], 1
        m[_STALL_MISSING] = m[_STALL_INFLOW] = m[_SPILLING] = 0
        return 0.0
    m[_STALL_ROWS] += 1
    m[_STALL_M3] += (m[_STORED] - m[_STALL_M3]) / m[_STALL_ROWS]
    m[_STALL_MISSING] -= m[_ERROR]
    m[_STALL_INFLOW] += m[_CAME]
    top, share = full_m3, _SPILLED_SHARE_AT_BRIM
    if math.isnan(full_m3):
        top, share = m[_TOP], _SPILLED_SHARE
    at_top = m[_STALL_M3] > top - 1.5 * band and m[_STALL_INFLOW] > 0
    spilled_m3 = -m[_ERROR] * m[_SPILLING]
    if not m[_SPILLING]:
        missing = at_top and m[_STALL_MISSING] > max(0.8 * band, share * m[_STALL_INFLOW])
        if not (missing or m[_STALL_M3] > full_m3 - band):
            return 0.0
        if missing and m[_STALL_MISSING] > 3 * band and _lasted(m, _STALL_S, _STALL_ROWS):
            m[_SPILLING], spilled_m3 = 1, m[_STALL_MISSING]
    filling = m[_RISE] > m[_ERROR]
    if filling or level[VERDICT, t] != FROZEN:
        level[VERDICT, t] = OVERFLOW if m[_SPILLING] and filling else DOUBTED
        level[SINCE_S, t], level[SPOILED_ROWS, t] = m[_STALL_S], m[_STALL_ROWS] - 1
    return spilled_m3


@compiled_step
def _check_dry(m: Floats, band: float, inflow: Floats, t: int) -> None:
    """Water arrives although the inflow meter reads zero."""
    gain = m[_RISE] + m[_WENT] - 0.3 * m[_PUMPED_M3S] * (m[_TIME_S] - m[_BEGAN_S])
    gaining = gain > 0 and m[_RISE] != 0 and m[_PUMPED_M3S] > 0
    if m[_CAME] != 0 or not (gaining or m[_DRY_VERDICT] == FROZEN):
        m[_DRY_ROWS] = m[_DRY_GAIN] = m[_DRY_VERDICT] = 0
        return
    if m[_DRY_ROWS] == 0:
        m[_DRY_S] = m[_BEGAN_S]
    m[_DRY_ROWS] += 1
    m[_DRY_GAIN] += gain
    if m[_DRY_GAIN] > 3 * band and _lasted(m, _DRY_S, _DRY_ROWS):
        m[_DRY_VERDICT] = FROZEN
    elif m[_DRY_ROWS] > 1 and m[_DRY_GAIN] > band:
        m[_DRY_VERDICT] = max(m[_DRY_VERDICT], DOUBTED)
    if m[_DRY_VERDICT]:
        inflow[VERDICT, t], inflow[SINCE_S, t] = m[_DRY_VERDICT], m[_DRY_S]
        inflow[SPOILED_ROWS, t] = m[_DRY_ROWS] + 1


@compiled_step
def _lasted(m: Floats, since: int, rows: int) -> bool:
    """Whether a run, given by its places in the memory, is long enough to be an event."""
    return m[rows] > 3 and m[_TIME_S] - m[since] >= SHORTEST_FAULT_S


@compiled_step
def _learn(m: Floats, usual: float, scatter: float) -> None:
    m[_ROWS] += 1
    weight, step_s, error = 1 / min(m[_ROWS], _MEMORY_ROWS), m[_TIME_S] - m[_BEGAN_S], m[_ERROR]
    if m[_ROWS] > _FEWEST_ROWS:
        error = min(max(error, -3 * scatter), 3 * scatter)
    m[_SCATTER] += weight * (abs(error) - m[_SCATTER])
    inflow_m3s, error_m3s = m[_CAME] / step_s, (usual + error) / step_s
    m[_MEAN_M3S] += weight * (inflow_m3s - m[_MEAN_M3S])
    m[_ERROR_M3S] += weight * (error_m3s - m[_ERROR_M3S])
    above_m3s = inflow_m3s - m[_MEAN_M3S]
    m[_VARIANCE] += weight * (above_m3s**2 - m[_VARIANCE])
    m[_ERROR_COVARIANCE] += weight * (
        above_m3s * (error_m3s - m[_ERROR_M3S]) - m[_ERROR_COVARIANCE]
    )
    m[_TOP] = max(m[_TOP], m[_STORED] - max(m[_RISE], 0.0))
    if m[_RISE] != 0 and (m[_DIGIT] == 0 or abs(m[_RISE]) < m[_DIGIT]):
        m[_DIGIT] = abs(m[_RISE])
    if inflow_m3s > 0:
        m[_PUMPED_M3S] += max(weight, 0.02) * (inflow_m3s - m[_PUMPED_M3S])
