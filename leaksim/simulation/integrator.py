"""The zone's water balance between two events.

    dV/dt = inflow(V) − demand − export − losses − spill

Every flow is held over a substep of at most a minute and added both to the tank and to its own
account, so volume is conserved to rounding. Times are whole seconds from the start of the run.
"""

import math

from leaksim.estimators.arrays import Floats
from leaksim.estimators.compiled import compiled
from leaksim.model.units import HOUR_S

# Entries of `zone`. Events set them; the integrator changes only STORED.
(
    STORED,  # [m³]
    EMPTY,  # the volume when dry [m³]
    FULL,  # the volume at which the tank spills [m³]; equal to EMPTY without a tank
    OPENING,  # the share of the inlet's full flow that is let in
    DRAWN,  # one-off demand [m³/h]
    DRAWN_EXPORT,
    STOP_BELOW,  # the integrator returns when the volume reaches either of these [m³]
    STOP_ABOVE,
    HIGH_HEAD,  # [m]
    LOW_HEAD,
    ZONE_SIZE,
) = range(11)

# Rows of `corners`: straight lines that give inflow and added head from the stored volume.
CORNER_VOLUME, CORNER_INFLOW, CORNER_HEAD = range(3)

# Columns of `losses`. At high pressure a loss is FLOW + GROWTH·t [m³/h].
FLOW, GROWTH, LOW_RATIO, EXPONENT, DOWNSTREAM, RUNNING, NOW, LOSS_SIZE = range(8)

# Rows of `record`, with a column for each logged row: means over the step that ends there...
INFLOW, SUPPLY, EXPORT, DEMAND, UNMET, SPILL, HIGH_SHARE, HEAD, MEAN_STORED = range(9)
# ...values just before its stamp...
INFLOW_NOW, SUPPLY_NOW, EXPORT_NOW, HEAD_NOW, STORED_NOW, LOSS_HIGH, LOSS_LOW = range(9, 16)
# ...and from here on, the mean of each loss.
FIRST_LOSS = 16


@compiled
def advance(
    now_s: int,
    until_s: int,
    step_s: int,
    longest_s: int,
    zone: Floats,
    corners: Floats,
    losses: Floats,
    demand_m3h: Floats,
    export_m3h: Floats,
    record: Floats,
) -> int:
    """Integrate until `until_s`, or the first second at which a stop volume is reached."""
    stored, segment, rate = zone[STORED], 0, 0.0
    has_tank = zone[FULL] > zone[EMPTY]
    row, minute = now_s // step_s, now_s // 60
    first = True
    while now_s < until_s and zone[STOP_BELOW] < stored < zone[STOP_ABOVE]:
        # A first substep of one second measures the rate, which tells when a stop is due.
        end_s = min(until_s, now_s + (1 if first else longest_s))
        end_s = min(end_s, min(60 * (minute + 1), step_s * (row + 1)))
        room = (zone[STOP_ABOVE] if rate > 0 else zone[STOP_BELOW]) - stored
        if abs(room) * HOUR_S < abs(rate) * (end_s - now_s):
            end_s = min(end_s, now_s + int(room / rate * HOUR_S) + 1)
        hours, middle_s = (end_s - now_s) / HOUR_S, (now_s + end_s) / 2

        halfway = min(max(stored + rate * hours / 2, zone[EMPTY]), zone[FULL])
        while halfway < corners[CORNER_VOLUME, segment] and segment > 0:
            segment -= 1
        while halfway > corners[CORNER_VOLUME, segment + 1] and segment + 2 < corners.shape[1]:
            segment += 1
        left = corners[CORNER_VOLUME, segment]
        along = (halfway - left) / (corners[CORNER_VOLUME, segment + 1] - left)
        inflow = corners[CORNER_INFLOW, segment]
        inflow = zone[OPENING] * (inflow + along * (corners[CORNER_INFLOW, segment + 1] - inflow))
        high = inflow > 0
        rated_head = zone[HIGH_HEAD] if high else zone[LOW_HEAD]
        head = corners[CORNER_HEAD, segment]
        head = max(rated_head + head + along * (corners[CORNER_HEAD, segment + 1] - head), 0.0)

        lost = lost_downstream = 0.0
        for loss in range(len(losses)):
            flow = losses[loss, RUNNING] * (losses[loss, FLOW] + losses[loss, GROWTH] * middle_s)
            if not high:
                flow *= losses[loss, LOW_RATIO]
            if flow > 0 and head != rated_head:
                flow *= math.pow(head / rated_head, losses[loss, EXPONENT])
            losses[loss, NOW] = flow
            lost += flow
            lost_downstream += flow * losses[loss, DOWNSTREAM]

        demand_slope = (demand_m3h[minute + 1] - demand_m3h[minute]) / 60
        export_slope = (export_m3h[minute + 1] - export_m3h[minute]) / 60
        demand = zone[DRAWN] + demand_m3h[minute] + demand_slope * (middle_s - 60 * minute)
        export = zone[DRAWN_EXPORT] + export_m3h[minute] + export_slope * (middle_s - 60 * minute)
        wanted = demand + export + lost
        if not has_tank:
            inflow *= wanted

        # A dry tank rations every outflow alike; a full one spills what it cannot hold.
        rate, served, spill = inflow - wanted, 1.0, 0.0
        reached = stored + rate * hours
        if reached < zone[EMPTY]:
            served, reached = (inflow + (stored - zone[EMPTY]) / hours) / wanted, zone[EMPTY]
        elif reached > zone[FULL]:
            spill, reached = (reached - zone[FULL]) / hours, zone[FULL]

        weight = (end_s - now_s) / step_s
        record[INFLOW, row] += weight * inflow
        record[SUPPLY, row] += weight * served * (demand + lost_downstream)
        record[DEMAND, row] += weight * demand
        record[HIGH_SHARE, row] += weight * high
        record[HEAD, row] += weight * served * head
        record[MEAN_STORED, row] += weight * (stored + reached) / 2
        for loss in range(len(losses)):
            record[FIRST_LOSS + loss, row] += weight * served * losses[loss, NOW]
        # Rows that are never written take no memory, and most zones need none of these.
        if export > 0:
            record[EXPORT, row] += weight * served * export
        if served < 1:
            record[UNMET, row] += weight * (1 - served) * demand
        if spill > 0:
            record[SPILL, row] += weight * spill

        if end_s == step_s * (row + 1):
            demand += demand_slope * (end_s - middle_s)
            export += export_slope * (end_s - middle_s)
            record[INFLOW_NOW, row] = inflow if has_tank else served * (demand + export + lost)
            record[SUPPLY_NOW, row] = served * (demand + lost_downstream)
            if export > 0:
                record[EXPORT_NOW, row] = served * export
            record[HEAD_NOW, row] = served * head
            record[STORED_NOW, row] = reached
            for loss in range(len(losses)):
                flow = losses[loss, RUNNING] * (losses[loss, FLOW] + losses[loss, GROWTH] * end_s)
                flow *= 1 - losses[loss, DOWNSTREAM]
                record[LOSS_HIGH, row] += flow
                record[LOSS_LOW, row] += flow * losses[loss, LOW_RATIO]
            row += 1
        if end_s == 60 * (minute + 1):
            minute += 1
        now_s, stored, first = end_s, reached, False
    zone[STORED] = stored
    return now_s
