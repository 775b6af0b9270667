"""Demand at each minute of a run, whatever the logging step. It is linear in between."""

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.estimators.compiled import compiled
from leaksim.model.errors import InputError
from leaksim.model.scenario import Scenario, spoken_duration
from leaksim.model.scenario_outflow import Demand, Randomness, ReplayedSeries, Season
from leaksim.model.site import load_site
from leaksim.model.units import DAY_S, YEAR_S
from leaksim.simulation.clock import DAY_MINUTES, Minutes
from leaksim.simulation.randomness import stream


def demand_m3h(scenario: Scenario, part: str, minutes_of_week: Minutes) -> Floats:
    """What the scenario's `demand` or `export` asks for, apart from its draws."""
    demand: Demand | None = getattr(scenario, part)
    count = len(minutes_of_week)
    if demand is None:
        return np.zeros(count)
    if demand.series:
        flow_m3h = _replayed_m3h(demand.series, scenario, count)
    else:
        flow_m3h = ((demand.mean_m3h or 0.0) * _week_pattern(demand))[minutes_of_week]
    if demand.season:
        flow_m3h *= _season(demand.season, scenario, count)
    for index, randomness in enumerate(demand.randomness):
        flow_m3h *= _multiplier(randomness, stream(scenario.seed, f"{part} {index}"), count)
    return flow_m3h


def _week_pattern(demand: Demand) -> Floats:
    """A weight for each minute of the week, with mean one."""
    weekday, weekend = _day_pattern(demand.daily), _day_pattern(demand.weekend or demand.daily)
    week = np.array([weekday] * 5 + [weekend] * 2) * np.array(demand.weekly)[:, None]
    return week.ravel() / week.mean()


def _day_pattern(weights: tuple[float, ...]) -> Floats:
    corners = np.linspace(0, DAY_MINUTES, len(weights) + 1)
    return np.interp(np.arange(DAY_MINUTES), corners, (*weights, weights[0])) / np.mean(weights)


def _season(season: Season, scenario: Scenario, count: int) -> Floats:
    days = np.arange(count // DAY_MINUTES + 2)
    from_peak_s = (scenario.start.timetuple().tm_yday + days - season.peak_day) * DAY_S
    daily = 1 + season.amplitude * np.cos(2 * np.pi * from_peak_s / YEAR_S)
    return np.interp(np.arange(count, dtype=float), days * DAY_MINUTES, daily)


def _multiplier(randomness: Randomness, rng: np.random.Generator, count: int) -> Floats:
    """The exponential of a stationary first-order process: positive, with mean one."""
    log_variance = np.log1p(randomness.size**2)
    values = rng.standard_normal(count)
    _correlate(values, np.exp(-60 / randomness.correlation_s))
    values *= np.sqrt(log_variance)
    values -= log_variance / 2
    return np.exp(values, out=values)


@compiled
def _correlate(values: Floats, persistence: float) -> None:
    renewal = (1 - persistence * persistence) ** 0.5
    for index in range(1, len(values)):
        values[index] = persistence * values[index - 1] + renewal * values[index]


def _replayed_m3h(series: ReplayedSeries, scenario: Scenario, count: int) -> Floats:
    from leaksim.logs.read import read_logs

    channels = {"inflow": {"column": series.column, "unit": series.unit}}
    site = load_site({"timezone": scenario.timezone, "time": series.time, "channels": channels})
    readings = read_logs(series.file, site)
    flow_m3h = readings.flow_m3h("inflow")
    known = np.isfinite(flow_m3h)
    time_s, flow_m3h = readings.time_s[known], flow_m3h[known]
    if len(time_s) < 2 or flow_m3h.min() < 0:
        raise InputError(
            f"{series.file}: to replay {series.column}, give two or more flows and none below zero."
        )
    # The last row stands for one more step, so a day of rows replays as a day.
    span_s = time_s[-1] - time_s[0] + np.median(np.diff(time_s))
    if span_s < round(scenario.duration_s) and not series.repeat:
        raise InputError(
            f"{series.file} covers {spoken_duration(span_s)}, but the run lasts "
            f"{spoken_duration(scenario.duration_s)}. Shorten duration, or add repeat: true."
        )
    period_s = span_s if series.repeat else None
    return np.interp(60.0 * np.arange(count), time_s - time_s[0], flow_m3h, period=period_s)
