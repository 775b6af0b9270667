"""From fitted changes to happenings: a leak from its onset to its repair, or a meter's shift."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np

from leaksim.analysis.ledger import INFLOW, SUPPLY
from leaksim.analysis.readout import linear_estimate, unknowns_map
from leaksim.analysis.regression import Change, Fit
from leaksim.analysis.sequences import covered
from leaksim.estimators.arrays import Flags, Floats
from leaksim.model.events import Event
from leaksim.model.site import Site
from leaksim.model.units import HOUR_S

# Smaller changes are fitted but not reported: real meters and pipes wander this much.
_LEAST_LEAK_SHARE, _LEAST_FACTOR_CHANGE = 0.004, 0.006
_GLITCH_ROWS = 6
_MOST_JOINT_REPAIRS = 3


@dataclass
class _Leak:
    parts: list[Change]
    """The changes that built it up or cut it down."""
    repair: Change | None = None
    inherited: bool = False
    """It ran before the log began, so its parts are the falls that reveal it."""
    onset_row: int = field(init=False)

    def __post_init__(self) -> None:
        self.onset_row = 1 if self.inherited else self.parts[0].start


def glitches(fit: Fit) -> list[tuple[Change, Change]]:
    """Pairs of changes that undo each other too soon to be real, or that make water appear."""
    pairs: list[tuple[Change, Change]] = []
    for first, second in pairwise(change for change in fit.changes if not change.planned):
        if pairs and pairs[-1][1] == first:
            continue
        sizes_m3h = _effect_m3h(fit, first), _effect_m3h(fit, second)
        undone = abs(sum(sizes_m3h)) < 0.3 * abs(sizes_m3h[0])
        if undone and (second.end - first.start <= _GLITCH_ROWS or _is_gain(fit, first)):
            pairs.append((first, second))
    return pairs


def glitch_rows(fit: Fit) -> Flags:
    runs = np.array([[first.start, second.end] for first, second in glitches(fit)], int)
    return covered(runs.reshape(-1, 2), len(fit.regression.design.ledger))


def change_events(fit: Fit, site: Site) -> list[Event]:
    passing = {change for pair in glitches(fit) for change in pair}
    changes = [change for change in fit.changes if change not in passing and not change.planned]
    leaks = _leaks(fit, [change for change in changes if change.target == "loss"])
    events = [_leak_event(fit, leak, site) for leak in leaks]
    least_m3h = _LEAST_LEAK_SHARE * fit.regression.design.flow_m3h
    events = [event for event in events if event.flow_m3h and event.flow_m3h.value > least_m3h]
    for meter in (INFLOW, SUPPLY):
        target = ("inflow", "supply")[meter]
        events += _meter_events(fit, meter, [one for one in changes if one.target == target], site)
    return events


def _effect_m3h(fit: Fit, change: Change) -> float:
    inflow_m3h, supply_m3h = fit.regression.design.ledger.mean_flows_m3h
    return (
        fit.size(change) * {"loss": 1, "inflow": -inflow_m3h, "supply": supply_m3h}[change.target]
    )


def _is_gain(fit: Fit, change: Change) -> bool:
    """Whether the change takes the loss below zero by more than meter error could."""
    design = fit.regression.design
    after = unknowns_map(fit, design.ledger.time_s[change.end : change.end + 1])[0] @ fit.coef
    return change.target == "loss" and after @ [
        0,
        0,
        design.ledger.duty,
        1 - design.ledger.duty,
    ] < (-0.05 * design.flow_m3h)


def _continues(earlier: Change, later: Change) -> bool:
    """Whether two changes are pieces of one growth, which need not be straight."""
    widths = earlier.end - earlier.start, later.end - later.start
    return any(widths) and later.start - earlier.end <= max(min(widths), 0.1 * max(widths))


def _leaks(fit: Fit, changes: list[Change]) -> list[_Leak]:
    leaks: list[_Leak] = []
    for change in changes:
        running = [leak for leak in leaks if leak.repair is None]
        if fit.size(change) < 0:
            leaks += _mend(fit, running, change)
        elif running and _continues(running[-1].parts[-1], change):
            running[-1].parts.append(change)
        else:
            leaks.append(_Leak([change]))
    return leaks


def _mend(fit: Fit, running: list[_Leak], fall: Change) -> list[_Leak]:
    """End the leaks that add up to the fall. One that none explains was there from the start."""
    fall_m3h = -fit.size(fall)
    sd_m3h = fall_m3h / np.sqrt(fit.significance(fall))

    def flow_m3h(group: tuple[_Leak, ...]) -> float:
        return sum(fit.size(part) for leak in group for part in leak.parts)

    recent = running[::-1][:10]
    groups = [g for n in range(1, _MOST_JOINT_REPAIRS + 1) for g in combinations(recent, n)]
    groups += [tuple(running)] if running else []
    best = min(groups, key=lambda g: abs(flow_m3h(g) - fall_m3h) + sd_m3h * len(g), default=())
    if best and abs(flow_m3h(best) - fall_m3h) < 0.3 * fall_m3h + 3 * sd_m3h:
        for leak in best:
            leak.repair = fall
    elif larger := [leak for leak in running if flow_m3h((leak,)) > fall_m3h]:
        larger[-1].parts.append(fall)
    else:
        return [_Leak([fall], repair=fall, inherited=True)]
    return []


def _leak_event(fit: Fit, leak: _Leak, site: Site) -> Event:
    design = fit.regression.design
    stamps_s = design.ledger.time_s
    stop = (leak.repair.start + leak.repair.end) // 2 if leak.repair else len(stamps_s)
    volume, last_flow = _leak_weights(fit, leak, stop)
    growing = not leak.inherited and any(part.is_ramp for part in leak.parts)
    hours = (stamps_s[stop - 1] - stamps_s[leak.onset_row - 1]) / HOUR_S
    volume_m3 = float(volume @ fit.coef)
    return Event(
        kind="leak",
        where="between_meters",
        onset_s=float(stamps_s[leak.onset_row - 1]),
        ended_s=float(stamps_s[stop - 1]) if leak.repair else None,
        flow_m3h=linear_estimate(fit, last_flow if growing else volume / max(hours, 1e-9)),
        volume_m3=volume_m3,
        cost=volume_m3 * site.price.per_m3 if site.price else None,
        growing=growing,
    )


def _leak_weights(fit: Fit, leak: _Leak, stop: int) -> tuple[Floats, Floats]:
    """The weights on the coefficients that give the leak's volume, and its last mean flow."""
    design = fit.regression.design
    ledger, rows = design.ledger, slice(leak.onset_row, stop)
    # The leak also ran while the logger did not, at the usual share of high pressure.
    high = np.where(ledger.metered[rows], ledger.high_share[rows], ledger.duty)
    hours = np.array([high, 1 - high]) * ledger.hours[rows]
    middles_s = ledger.time_s[rows] - ledger.hours[rows] * HOUR_S / 2
    volume, last_flow = np.zeros((2, len(fit.coef)))
    for place, (change, kind) in enumerate(fit.terms, start=4):
        if change in leak.parts and len(middles_s):
            progress = change.progress(middles_s, ledger.time_s) - leak.inherited
            volume[place] = design.directions[kind, 2:] @ hours @ progress
            last_flow[place] = design.directions[kind, 2:] @ [ledger.duty, 1 - ledger.duty]
            last_flow[place] *= progress[-1]
    return volume, last_flow


def _meter_events(fit: Fit, meter: int, changes: list[Change], site: Site) -> Iterator[Event]:
    """One event for each shift or drift. One that is undone later has ended."""
    shifts: list[list[Change]] = []
    for change in changes:
        last = shifts[-1][-1] if shifts else None
        if last and _continues(last, change) and fit.size(last) * fit.size(change) > 0:
            shifts[-1].append(change)
        else:
            shifts.append([change])
    sized = [(parts, sum(map(fit.size, parts))) for parts in shifts]
    sized = [(parts, size) for parts, size in sized if abs(size) > _LEAST_FACTOR_CHANGE]
    while sized:
        parts, size = sized.pop(0)
        undone = sized and abs(size + sized[0][1]) < 0.2 * abs(size)
        yield _meter_event(fit, meter, parts, sized.pop(0)[0][0] if undone else None, site)


def _meter_event(
    fit: Fit, meter: int, parts: list[Change], undoing: Change | None, site: Site
) -> Event:
    stamps_s = fit.regression.design.ledger.time_s
    reached = min(parts[-1].end, undoing.start - 1 if undoing else len(stamps_s) - 1)
    channels = (site.channels.inflow, site.channels.supply)[meter]
    return Event(
        kind="meter",
        onset_s=float(stamps_s[parts[0].start - 1]),
        ended_s=float(stamps_s[undoing.start - 1]) if undoing else None,
        channel="inflow" if meter == INFLOW else "supply",
        column=" + ".join(channel.column for channel in channels),
        factor=linear_estimate(fit, unknowns_map(fit, stamps_s[[reached]])[0, meter], 1.0),
        growing=any(part.is_ramp for part in parts),
    )
