"""Events for what the screen found: faulty sensors, gaps and overflow."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leaksim.analysis.metered import step_hours
from leaksim.analysis.readout import effects_m3
from leaksim.analysis.regression import Fit
from leaksim.analysis.screen import Screened
from leaksim.analysis.sequences import bridged, covered, episodes, median_of_five, outages, spans
from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.model.events import Event
from leaksim.model.readings import Readings
from leaksim.model.site import Site
from leaksim.model.units import DAY_S, HOUR_S

_FEWEST_FAULTY_ROWS, _FEWEST_SPIKES = 6, 3
_SAME_OVERFLOW_S = 6 * HOUR_S
_JUMP_HOURS = 0.25
_SPILL_SDS = 10


def sensor_events(raw: Readings, screened: Screened) -> Iterator[Event]:
    time_s, hours = raw.time_s, step_hours(raw.time_s)
    for row in np.flatnonzero(hours > _FEWEST_FAULTY_ROWS * median_of_five(hours)):
        onset_s, ended_s = time_s[row - 1 : row + 1].tolist()
        yield Event(kind="sensor", fault="gap", onset_s=onset_s, ended_s=ended_s)
    for series, frozen, spikes in zip(
        raw.series, screened.frozen, screened.gross_spikes, strict=True
    ):
        fault = Event(kind="sensor", onset_s=0, channel=series.role, column=series.column)
        for rows in episodes(np.flatnonzero(_lasting(frozen, time_s)), time_s, _relapse_s(hours)):
            yield _during(replace(fault, fault="frozen"), rows, time_s)
        for rows in episodes(
            np.flatnonzero(_lasting(outages(series.values), time_s)), time_s, _relapse_s(hours)
        ):
            yield _during(replace(fault, fault="silent"), rows, time_s)
        for rows in episodes(np.flatnonzero(spikes), time_s, DAY_S):
            if len(rows) >= _FEWEST_SPIKES:
                yield _during(replace(fault, fault="spiking"), rows, time_s)


def level_jumps(fit: Fit, screened: Screened, site: Site) -> Iterator[Event]:
    """Lasting jumps in the level, too large for any flow to have made."""
    ledger = fit.regression.design.ledger
    stored_m3 = bridged(ledger.stored_m3, ledger.time_s)
    rises_m3 = np.diff(stored_m3, prepend=stored_m3[0])
    row_m3 = np.quantile(np.abs([ledger.inflow_m3, ledger.supply_m3]), 0.95, axis=1).max()
    most_m3 = max(1.5 * row_m3, _JUMP_HOURS * ledger.mean_flows_m3h.max())
    sudden = (
        screened.jumps
        & ledger.metered
        & (np.abs(rises_m3) > most_m3 + np.abs(ledger.inflow_m3))
        & bool(site.tanks)
    )
    for rows in episodes(np.flatnonzero(sudden), ledger.time_s, DAY_S):
        if abs(rises_m3[rows].sum()) > most_m3:
            column = site.columns("level")
            onset_s = float(ledger.time_s[max(rows[0] - 1, 0)])
            yield Event(
                kind="sensor", fault="jump", channel="level", column=column, onset_s=onset_s
            )


def overflow_events(fit: Fit, screened: Screened, site: Site) -> Iterator[Event]:
    """The spill is the imbalance while the tank brims, less the loss and the meters' error."""
    ledger = fit.regression.design.ledger
    cumulative_m3 = bridged(ledger.cumulative_m3, ledger.time_s)
    for rows in episodes(np.flatnonzero(screened.overflow), ledger.time_s, _SAME_OVERFLOW_S):
        start, stop = max(int(rows[0]), 1), int(rows[-1]) + 1
        explained_m3 = effects_m3(fit, start, stop).sum(axis=0) @ fit.coef
        spill_m3 = float(cumulative_m3[stop - 1] - cumulative_m3[start - 1] - explained_m3)
        if spill_m3 > _SPILL_SDS * screened.noise_m3 * screened.roughness[start:stop].max():
            spill = Event(kind="overflow", onset_s=0, volume_m3=spill_m3, cost=site.cost(spill_m3))
            yield _during(spill, rows, ledger.time_s)


def _relapse_s(hours: Floats) -> float:
    return max(HOUR_S, 3 * float(np.median(hours)) * HOUR_S)


def _lasting(faulty: Flags, time_s: Floats) -> Flags:
    """The runs that last long enough to be worth an event."""
    runs = spans(faulty)
    lasted_s = np.diff(time_s[np.maximum(runs - 1, 0)])[:, 0]
    long = lasted_s >= min(HOUR_S / 2, np.ptp(time_s) / 50)
    return covered(runs[long & (np.diff(runs)[:, 0] >= _FEWEST_FAULTY_ROWS)], len(faulty))


def _during(event: Event, rows: Integers, time_s: Floats) -> Event:
    ended_s = float(time_s[rows[-1]]) if rows[-1] < len(time_s) - 1 else None
    return replace(event, onset_s=float(time_s[max(rows[0] - 1, 0)]), ended_s=ended_s)
