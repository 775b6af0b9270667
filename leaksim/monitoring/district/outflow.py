"""The flow that a district watch follows, row by row and then in bins of the clock."""

from typing import NamedTuple

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.model.readings import Readings, Series
from leaksim.model.schema import epoch_s
from leaksim.model.site import Site
from leaksim.model.units import HOUR_S

LONGEST_STEP_S = 1.6 * HOUR_S
"""A longer interval is a gap."""
_BRIM_M = 0.02
_LEAST_COVERAGE = 0.7
# Loggers stamp a little early or late; either way the row closes its bin.
_JITTER_S = 20.0


class Flows(NamedTuple):
    """Mean flows over intervals."""

    end_s: Floats
    span_s: Floats
    flow_m3h: Floats
    """NaN where unknown."""
    doubt_m3: Floats
    """Standard deviation of the volume, from not knowing when a pump switched."""


class Outflow:
    """The supply reading or, with no supply meter, inflow − export − storage change."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.last = np.full(3, np.nan)
        """The latest row's stamp, storage and spot inflow."""

    def of(self, readings: Readings, suspect: Flags) -> Flows:
        """The next rows' flows. Doubtful readings, planned works and spills give NaN."""
        site, time_s = self._site, readings.time_s
        signs = {"supply": 1.0} if site.channels.supply else {"inflow": 1.0, "export": -1.0}
        has_tank = bool(site.tanks) and not site.channels.supply
        span_s = np.diff(time_s, prepend=self.last[0])
        flow_m3h, spot_m3h, stored_m3, doubt_m3 = np.zeros((4, len(time_s)))
        for series, doubted in zip(readings.series, suspect, strict=True):
            if series.role in signs:
                flow_m3h += signs[series.role] * _mean_flow_m3h(series, span_s, has_tank)
                flow_m3h[doubted] = np.nan
                if has_tank and series.instant:
                    spot_m3h += signs[series.role] * np.where(doubted, np.nan, series.values)
            elif has_tank and series.role == "level":
                stored_m3[doubted] = np.nan
        if has_tank:
            stored_m3 += readings.storage_m3(site.tanks)
            stored_m3[_brimming(readings, site)] = np.nan
            flow_m3h -= np.diff(stored_m3, prepend=self.last[1]) * HOUR_S / span_s
            doubt_m3 = np.abs(np.diff(spot_m3h, prepend=self.last[2])) * span_s / HOUR_S / 12**0.5
        unknown = ~(span_s <= LONGEST_STEP_S) | np.isnan(doubt_m3) | _planned(time_s, span_s, site)
        flow_m3h[unknown] = np.nan
        if len(time_s):
            self.last = np.array([time_s[-1], stored_m3[-1], spot_m3h[-1]])
        return Flows(time_s, span_s, flow_m3h, doubt_m3)


def _mean_flow_m3h(series: Series, span_s: Floats, has_tank: bool) -> Floats:
    # Beside a level only volumes balance. Without one, a spot reading shows a burst a step sooner.
    return series.volume_m3 * HOUR_S / span_s if has_tank else series.values


def _brimming(readings: Readings, site: Site) -> Flags:
    full = np.zeros(len(readings), dtype=bool)
    for tank, level in zip(site.tanks, readings.of("level"), strict=True):
        if tank.height_m:
            full |= level.values >= tank.height_m - _BRIM_M
    return full


def _planned(time_s: Floats, span_s: Floats, site: Site) -> Flags:
    planned = np.zeros(len(time_s), dtype=bool)
    for entry in site.calendar:
        if entry.end:
            start_s, end_s = epoch_s(entry.start, site.timezone), epoch_s(entry.end, site.timezone)
            planned |= (time_s > start_s) & (time_s - span_s < end_s)
    return planned


class Binner:
    """Averages rows into bins. A bin closes with the first row at or past a tick of the clock."""

    def __init__(self, width_s: float) -> None:
        self._width_s = width_s
        self.open = np.array([np.nan, 0.0, 0.0, 0.0])
        """The open bin's start, known seconds, flow × seconds and variance of volume."""

    def close(self, rows: Flows) -> tuple[Flows, Integers]:
        """The known bins that these rows complete, and the row that closes each."""
        if np.isnan(self.open[0]):
            self.open[0] = rows.end_s[0]
        ticks = np.floor((np.append(self.open[0], rows.end_s) + _JITTER_S) / self._width_s)
        closes = ticks[1:] > ticks[:-1]
        closing = np.flatnonzero(closes)
        # The open bin's sums come first, so that they add up in the same order in any chunks.
        bin_of = np.concatenate([[0, 0], np.cumsum(closes[:-1])])
        known = np.isfinite(rows.flow_m3h)
        parts = (rows.span_s, rows.flow_m3h * rows.span_s, rows.doubt_m3**2)
        sums = np.array(
            [
                np.bincount(bin_of, np.append(held, np.where(known, part, 0.0)), len(closing) + 1)
                for held, part in zip(self.open[1:], parts, strict=True)
            ]
        )
        edges_s = np.append(self.open[0], rows.end_s[closing])
        self.open = np.append(edges_s[-1], sums[:, -1])
        kept = np.flatnonzero(sums[0, :-1] >= _LEAST_COVERAGE * np.diff(edges_s))
        span_s, weighted, variance = sums[:, kept]
        return Flows(edges_s[kept + 1], span_s, weighted / span_s, np.sqrt(variance)), closing[kept]
