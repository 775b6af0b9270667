"""From fitted changes to happenings: a leak from its onset to its repair, or a meter's shift."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from leaksim.analysis.design import Change
from leaksim.analysis.glitches import makes_water
from leaksim.analysis.ledger import INFLOW, SUPPLY
from leaksim.analysis.readout import linear_estimate
from leaksim.analysis.regression import Fit
from leaksim.estimators.arrays import Floats
from leaksim.model.channels import Role
from leaksim.model.events import Event
from leaksim.model.site import Site
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.balance.equations import FACTOR_FLOORS

# Smaller changes are fitted but not reported: real meters and pipes wander this much.
_LEAST_LEAK_SHARE, _LEAST_FACTOR_CHANGE = 0.004, 0.006
_MOST_JOINT_REPAIRS = 3
_RELAPSE_S = 2 * DAY_S


@dataclass
class _Leak:
    parts: list[Change]
    """The changes that built it up or cut it down."""
    repair: Change | None = None
    inherited: bool = False
    """It ran before the log began, so its parts are the falls that reveal it."""

    @property
    def onset_row(self) -> int:
        return 1 if self.inherited else self.parts[0].start

    def stop_row(self, rows: int) -> int:
        return (self.repair.start + self.repair.end) // 2 if self.repair else rows


def change_events(fit: Fit, site: Site) -> list[Event]:
    changes = [change for change in fit.changes if not change.planned]
    leaks = _leaks(fit, [change for change in changes if change.target == "loss"])
    events = [_leak_event(fit, spells, site) for spells in _recurring(fit, leaks)]
    least_m3h = _LEAST_LEAK_SHARE * fit.regression.design.flow_m3h
    events = [event for event in events if event.flow_m3h and event.flow_m3h.value > least_m3h]
    for meter in (INFLOW, SUPPLY):
        target = ("inflow", "supply")[meter]
        events += _meter_events(fit, meter, [one for one in changes if one.target == target], site)
    return events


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
    elif not makes_water(fit, fall):
        return [_Leak([fall], repair=fall, inherited=True)]
    return []


def _recurring(fit: Fit, leaks: list[_Leak]) -> list[list[_Leak]]:
    """The spells of each leak. One that comes back soon at much the same size is intermittent."""
    stamps_s = fit.regression.design.ledger.time_s
    groups: list[list[_Leak]] = []
    for leak in leaks:
        last = groups[-1][-1] if groups else None
        if (
            last
            and last.repair
            and 0 <= stamps_s[leak.onset_row] - stamps_s[last.repair.end - 1] < _RELAPSE_S
            and 0.5 < abs(fit.size(leak.parts[0]) / fit.size(last.parts[0])) < 2
        ):
            groups[-1].append(leak)
        else:
            groups.append([leak])
    return groups


def _leak_event(fit: Fit, spells: list[_Leak], site: Site) -> Event:
    stamps_s, first, last = fit.regression.design.ledger.time_s, spells[0], spells[-1]
    weights = [_leak_weights(fit, spell) for spell in spells]
    volume, last_flow = np.sum(weights, axis=0)[0], weights[-1][1]
    onset_s, until_s = stamps_s[first.onset_row - 1], stamps_s[last.stop_row(len(stamps_s)) - 1]
    growing = not last.inherited and any(part.is_ramp for part in last.parts)
    mean_flow, volume_m3 = volume * HOUR_S / max(until_s - onset_s, 1), float(volume @ fit.coef)
    return Event(
        kind="leak",
        where="between_meters",
        onset_s=float(onset_s),
        ended_s=float(until_s) if last.repair else None,
        flow_m3h=linear_estimate(fit, last_flow if growing else mean_flow),
        volume_m3=volume_m3,
        cost=site.cost(volume_m3),
        growing=growing,
    )


def _leak_weights(fit: Fit, leak: _Leak) -> tuple[Floats, Floats]:
    """The weights on the coefficients that give the leak's volume, and its last mean flow."""
    design = fit.regression.design
    ledger, rows = design.ledger, slice(leak.onset_row, leak.stop_row(len(design.ledger)))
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
    role: Role = "inflow" if meter == INFLOW else "supply"
    return Event(
        kind="meter",
        onset_s=float(stamps_s[parts[0].start - 1]),
        ended_s=float(stamps_s[undoing.start - 1]) if undoing else None,
        channel=role,
        column=site.columns(role),
        factor=linear_estimate(
            fit, fit.unknowns_map(stamps_s[[reached]])[0, meter], 1.0, FACTOR_FLOORS[meter]
        ),
        growing=any(part.is_ramp for part in parts),
    )
