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
# tank, and only if this share of the inflow goes missing.
_SPILLED_SHARE = 0.15

(
    _STORED,
    _TIME_S,
    _ERROR,
    _ROWS,
    _USUAL_ERROR_M3S,
    _SCATTER,
    _DIGIT,
    _TOP,
    _PUMPED_M3S,
    _STALL_M3,
    _STALL_S,
    _STALL_ROWS,
    _STALL_MISSING,
    _STALL_INFLOW,
    _SPILLING,
    _STUCK_S,
    _STUCK_ROWS,
    _STUCK_MISSING,
    _STUCK_THROUGHPUT,
    _STUCK_VERDICT,
    _DRY_S,
    _DRY_ROWS,
    _DRY_GAIN,
    _DRY_VERDICT,
    _PENDING_INFLOW,
    _PENDING_OUTFLOW,
    _PENDING_SWITCH,
) = range(27)
TANK_MEMORY = 27


@compiled_step
def _lasted(rows: float, duration_s: float) -> bool:
    return rows > 3 and duration_s >= SHORTEST_FAULT_S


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
        came, went = m[_PENDING_INFLOW] + inflow_m3[t], m[_PENDING_OUTFLOW] + outflow_m3[t]
        unsure = switched[t] or m[_PENDING_SWITCH] > 0
        if math.isnan(stored_m3[t]):
            m[_PENDING_INFLOW], m[_PENDING_OUTFLOW], m[_PENDING_SWITCH] = came, went, unsure
            continue
        m[_PENDING_INFLOW] = m[_PENDING_OUTFLOW] = m[_PENDING_SWITCH] = 0
        stored, before, step_s = stored_m3[t], m[_STORED], time_s[t] - m[_TIME_S]
        rise, began_s, last_error = stored - before, m[_TIME_S], m[_ERROR]
        error = rise - came + went - m[_USUAL_ERROR_M3S] * step_s
        m[_STORED], m[_TIME_S], m[_ERROR] = stored, time_s[t], error
        if math.isnan(error):
            m[_STALL_ROWS] = m[_STUCK_ROWS] = m[_DRY_ROWS] = m[_SPILLING] = 0
            continue
        if rise != 0 and (m[_DIGIT] == 0 or abs(rise) < m[_DIGIT]):
            m[_DIGIT] = abs(rise)
        scatter = max(1.25 * m[_SCATTER], 1e-3 * (abs(came) + abs(went)))
        band = 2.5 * scatter
        top = m[_TOP] if math.isnan(full_m3) else full_m3

        if m[_ROWS] >= 20:
            height = min(abs(error), abs(last_error))
            if (
                rise != 0
                and error * last_error < 0
                and height > max(2 * abs(error + last_error), 4 * scatter)
            ):
                level[SPIKE, t] = 2 * height / scatter
            excursion_m3 = excursion_m3h[t] * step_s / HOUR_S
            spike_log_odds[t] = -(error + last_error + excursion_m3 / 2) * excursion_m3 / scatter**2

            # The level reads exactly the same although water came or went.
            if rise != 0 or m[_STUCK_ROWS] == 0:
                m[_STUCK_ROWS] = m[_STUCK_MISSING] = m[_STUCK_THROUGHPUT] = m[_STUCK_VERDICT] = 0
                m[_STUCK_S] = began_s
            if rise == 0:
                m[_STUCK_ROWS] += 1
                m[_STUCK_MISSING] -= 0.0 if unsure else error
                m[_STUCK_THROUGHPUT] += abs(came) + abs(went)
                unexplained = abs(m[_STUCK_MISSING]) - 0.1 * m[_STUCK_THROUGHPUT]
                if unexplained > 3 * (m[_DIGIT] + band) and _lasted(
                    m[_STUCK_ROWS], time_s[t] - m[_STUCK_S]
                ):
                    m[_STUCK_VERDICT] = FROZEN
                elif unexplained > m[_DIGIT] + scatter:
                    m[_STUCK_VERDICT] = max(m[_STUCK_VERDICT], DOUBTED)
                if m[_STUCK_VERDICT] > level[VERDICT, t]:
                    level[VERDICT, t], level[SINCE_S, t] = m[_STUCK_VERDICT], m[_STUCK_S]
                    level[SPOILED_ROWS, t] = m[_STUCK_ROWS] - 1

            # The level stays at the top although water keeps coming.
            moved = abs(stored - m[_STALL_M3]) > band * (1 + m[_SPILLING])
            if moved or m[_STALL_ROWS] == 0 or (unsure and not m[_SPILLING]):
                m[_STALL_M3], m[_STALL_S], m[_STALL_ROWS] = stored, time_s[t], 1
                m[_STALL_MISSING] = m[_STALL_INFLOW] = m[_SPILLING] = 0
            else:
                m[_STALL_ROWS] += 1
                m[_STALL_M3] += (stored - m[_STALL_M3]) / m[_STALL_ROWS]
                m[_STALL_MISSING] -= error
                m[_STALL_INFLOW] += came
                missing, filling = m[_STALL_MISSING], rise - error > 0
                at_top = m[_STALL_M3] > top - 1.5 * band and m[_STALL_INFLOW] > 0
                if m[_SPILLING] or (
                    at_top and missing > max(0.8 * band, _SPILLED_SHARE * m[_STALL_INFLOW])
                ):
                    if m[_SPILLING]:
                        spilled_m3[t] = -error
                    elif missing > 3 * band and _lasted(m[_STALL_ROWS], time_s[t] - m[_STALL_S]):
                        m[_SPILLING], spilled_m3[t] = 1, missing
                    if filling or level[VERDICT, t] != FROZEN:
                        level[VERDICT, t] = OVERFLOW if m[_SPILLING] and filling else DOUBTED
                        level[SINCE_S, t], level[SPOILED_ROWS, t] = m[_STALL_S], m[_STALL_ROWS] - 1

            # The tank fills although the inflow meter reads zero.
            gain = error - 0.3 * m[_PUMPED_M3S] * step_s
            gaining = gain > 0 and rise != 0 and m[_PUMPED_M3S] > 0
            if came != 0 or not (gaining or m[_DRY_VERDICT] == FROZEN):
                m[_DRY_ROWS] = m[_DRY_GAIN] = m[_DRY_VERDICT] = 0
            else:
                if m[_DRY_ROWS] == 0:
                    m[_DRY_S] = began_s
                m[_DRY_ROWS] += 1
                m[_DRY_GAIN] += gain
                if _lasted(m[_DRY_ROWS], time_s[t] - m[_DRY_S]) and m[_DRY_GAIN] > 3 * band:
                    m[_DRY_VERDICT] = FROZEN
                elif m[_DRY_ROWS] > 1 and m[_DRY_GAIN] > band:
                    m[_DRY_VERDICT] = max(m[_DRY_VERDICT], DOUBTED)
                if m[_DRY_VERDICT]:
                    inflow[VERDICT, t], inflow[SINCE_S, t] = m[_DRY_VERDICT], m[_DRY_S]
                    inflow[SPOILED_ROWS, t] = m[_DRY_ROWS] + 1

        if level[VERDICT, t] == 0 and inflow[VERDICT, t] == 0:
            m[_ROWS] += 1
            weight = 1 / min(m[_ROWS], 500)
            clipped = error if m[_ROWS] < 20 else min(max(error, -3 * scatter), 3 * scatter)
            m[_USUAL_ERROR_M3S] += weight * clipped / step_s
            m[_SCATTER] += weight * (abs(clipped) - m[_SCATTER])
            m[_TOP] = max(m[_TOP], min(stored, before))
            if came > 0:
                m[_PUMPED_M3S] += max(weight, 0.02) * (came / step_s - m[_PUMPED_M3S])
