"""Compiled, causal views of the readings that keep their noise from posing as information."""

import math

from leaksim.estimators.arrays import Floats
from leaksim.estimators.compiled import compiled

# A flow must move by this share before it says anything about its meter's factor. Smaller moves
# are mostly noise, or come with a change in head that moves the losses too.
_STEADY_BAND = 0.12
# The same for the smoothed difference between inflow and supply.
_NET_BAND, _NET_ROWS = 0.08, 8
_RUNNING_SHARE = 0.05
# With a pressure channel the two loss states hold at the first pressure and this much above it.
_PRESSURE_SPAN = 0.2
# Steady noise rarely runs at this many times its variance for several rows.
_AGITATED = 3.0

(
    _HELD,
    _HIGHEST_HELD,
    _DEPARTURE,
    _OWED,
    _LOW_ROWS,
    _LOW_FLOW,
    _WAS_RUNNING,
    _WAS_STEADY,
    _HELD_SUPPLY,
    _ROWS,
    _MEAN_INFLOW,
    _MEAN_NET,
    _MEAN_RUNNING,
    _INFLOW_VARIANCE,
    _NET_VARIANCE,
    _SMOOTH_NET,
    _HELD_NET,
) = range(17)
_FIRST_PRESSURE, _LAST_SHARE, _HIGH_H, _HIGH_SUM, _LOW_H, _LOW_SUM, _INFLOW, _SUPPLY = range(8)
MEMORY = 17


@compiled
def hold_steady(
    step_h: Floats,
    volumes_m3: Floats,
    inflow_m3h: Floats,
    instant: bool,
    lag_supply: bool,
    memory: Floats,
    out: Floats,
) -> None:
    """Write each interval's running share, its inflow and supply with their noise held out, and
    whether the inflow follows the supply.

    Without a tank nothing smooths the balance, so the supply lags a row to keep this row's noise
    out. A step of zero marks an interval that is not metered. The inflow is NaN until its
    usual rate has been seen.
    """
    m = memory
    for t in range(len(step_h)):
        hours, flow = step_h[t], inflow_m3h[t]
        supply = volumes_m3[1, t] / hours if hours > 0 else m[_HELD_SUPPLY]
        steady_supply = m[_HELD_SUPPLY]
        if abs(supply - m[_HELD_SUPPLY]) > _STEADY_BAND * abs(m[_HELD_SUPPLY]):
            m[_HELD_SUPPLY] = supply
        if not lag_supply or steady_supply == 0:
            steady_supply = m[_HELD_SUPPLY]

        running = steady = departure = owed = low_rows = 0.0
        trickle = _RUNNING_SHARE * max(m[_HIGHEST_HELD], abs(supply))
        if flow > trickle:
            if m[_LOW_ROWS] > 1:
                # Two low means alike, and no stop: a slower pump, which ran all through them.
                running, m[_HELD], m[_OWED], m[_LOW_ROWS] = m[_OWED], m[_LOW_FLOW], 0, 0
            if abs(flow - m[_HELD]) > _STEADY_BAND * m[_HELD]:
                departure = 1.0 if flow > m[_HELD] else -1.0
            partial = departure < 0 and not instant
            # One odd reading may be a spike.
            if departure == m[_DEPARTURE] != 0 and not partial:
                # A run of wild readings must not make every later flow a trickle.
                believed = min(flow, 4 * max(m[_HELD], abs(supply)))
                m[_HELD], m[_HIGHEST_HELD], departure = flow, max(m[_HIGHEST_HELD], believed), 0.0
            steady = flow if partial else m[_HELD] if m[_HELD] else math.nan
            running += flow / m[_HELD] if partial else 1.0
            if partial and m[_WAS_RUNNING] > 0:
                alike = abs(flow - m[_LOW_FLOW]) < _STEADY_BAND * flow
                low_rows = 1 + m[_LOW_ROWS] * alike
                owed, m[_LOW_FLOW] = m[_OWED] * alike + 1 - flow / m[_HELD], flow
        elif flow < -trickle:
            steady = flow
        share = (running + m[_WAS_RUNNING]) / 2 if instant else running
        steady_inflow = (steady + m[_WAS_STEADY]) / 2 if instant else steady
        m[_DEPARTURE], m[_WAS_RUNNING], m[_WAS_STEADY] = departure, running, steady
        m[_OWED], m[_LOW_ROWS] = owed, low_rows

        out[3, t] = 0
        if hours > 0:
            # Behind a float valve the inflow follows the supply, and it is their difference that
            # is steady. Holding each apart would invent a difference.
            inflow = volumes_m3[0, t] / hours
            # A pump that starts as demand rises can mimic that for a while.
            steadier = 0.5 if m[_MEAN_RUNNING] > 0.9 else 0.15
            out[3, t] = m[_ROWS] > 8 and m[_NET_VARIANCE] < steadier * m[_INFLOW_VARIANCE]
            if out[3, t]:
                share = 1.0 if inflow > trickle else 0.0
                steady_inflow = steady_supply + m[_HELD_NET]
            m[_ROWS] += 1
            weight, net = 1 / min(m[_ROWS], 4000), inflow - supply
            m[_MEAN_INFLOW] += weight * (inflow - m[_MEAN_INFLOW])
            m[_MEAN_RUNNING] += weight * (share - m[_MEAN_RUNNING])
            m[_MEAN_NET] += weight * (net - m[_MEAN_NET])
            m[_INFLOW_VARIANCE] += weight * ((inflow - m[_MEAN_INFLOW]) ** 2 - m[_INFLOW_VARIANCE])
            m[_NET_VARIANCE] += weight * ((net - m[_MEAN_NET]) ** 2 - m[_NET_VARIANCE])
            m[_SMOOTH_NET] += (net - m[_SMOOTH_NET]) / min(m[_ROWS], _NET_ROWS)
            if abs(m[_SMOOTH_NET] - m[_HELD_NET]) > _NET_BAND * abs(m[_MEAN_INFLOW]):
                m[_HELD_NET] = m[_SMOOTH_NET]
        out[0, t], out[1, t], out[2, t] = share, hours * steady_inflow, hours * steady_supply


@compiled
def total_up(
    step_h: Floats,
    volumes_m3: Floats,
    pressure_m: Floats,
    memory: Floats,
    high_share: Floats,
    out: Floats,
) -> None:
    """Write the shares at which the two losses are reported, then the running totals of hours,
    hours at high pressure, inflow and supply. A pressure channel overwrites `high_share`."""
    m = memory
    for t in range(len(step_h)):
        hours, high = step_h[t], high_share[t]
        if len(pressure_m):
            share = m[_LAST_SHARE]
            if pressure_m[t] > 0:
                if m[_FIRST_PRESSURE] == 0:
                    m[_FIRST_PRESSURE] = pressure_m[t]
                m[_LAST_SHARE] = (pressure_m[t] / m[_FIRST_PRESSURE] - 1) / _PRESSURE_SPAN
                share = (share + m[_LAST_SHARE]) / 2
            middle = (m[_HIGH_SUM] / (m[_HIGH_H] + 1e-9) + m[_LOW_SUM] / (m[_LOW_H] + 1e-9)) / 2
            high, high_share[t] = 1.0 if share > middle else 0.0, share
            m[_HIGH_SUM] += high * share * hours
            m[_LOW_SUM] += (1 - high) * share * hours
        else:
            m[_HIGH_SUM] += high * hours
        m[_HIGH_H] += high * hours
        m[_LOW_H] += (1 - high) * hours
        m[_INFLOW] += volumes_m3[0, t]
        m[_SUPPLY] += volumes_m3[1, t]
        out[0, t] = m[_HIGH_SUM] / m[_HIGH_H] if m[_HIGH_H] > 0 else 1.0
        out[1, t] = m[_LOW_SUM] / m[_LOW_H] if m[_LOW_H] > 0 else 0.0
        out[2, t], out[3, t] = m[_HIGH_H] + m[_LOW_H], m[_HIGH_SUM] + m[_LOW_SUM]
        out[4, t], out[5, t] = m[_INFLOW], m[_SUPPLY]


@compiled
def agitate(stored_m3: Floats, net_m3: Floats, memory: Floats, agitation: Floats) -> None:
    """Follow the level's scatter over the last few rows, as when filling stirs up waves.

    It is measured on the change in the balance's error from row to row, which a leak leaves alone.
    """
    stored, error, recent, usual, rows = memory[0], memory[1], memory[2], memory[3], memory[4]
    for t in range(len(stored_m3)):
        if recent > _AGITATED * usual > 0:
            agitation[t] = recent / usual
        last_error, error, stored = error, stored_m3[t] - stored - net_m3[t], stored_m3[t]
        squared = (error - last_error) ** 2
        if not math.isnan(squared):
            rows += 1
            settled = rows > 16 and usual > 0
            recent += ((min(squared, 4 * max(recent, usual)) if settled else squared) - recent) / 8
            usual += ((min(squared, 5 * usual) if settled else squared) - usual) / min(rows, 2000)
    memory[0], memory[1], memory[2], memory[3], memory[4] = stored, error, recent, usual, rows
