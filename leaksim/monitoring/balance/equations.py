"""The balance as a linear model for the filter.

    dV/dt = c1·FI − c2·FC − export − u·L_high − (1 − u)·L_low

The state is V, the four unknowns (c1 − 1, c2 − 1, L_high, L_low), and their four rates of change
per hour, which stay zero until a ramp is found. Last come two skews: the hours by which the level
runs ahead of the inflow and the outflow, as when a logger stamps a mean at its start.
"""

import math
from dataclasses import dataclass

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.estimators.compiled import compiled
from leaksim.estimators.state_space import Belief, Rows
from leaksim.model.events import Z_95
from leaksim.model.site import Site
from leaksim.model.strategy import Spreads
from leaksim.monitoring.balance.intervals import Intervals

VOLUME, INFLOW, SUPPLY, LOSS_HIGH, LOSS_LOW = range(5)
UNKNOWNS = slice(INFLOW, LOSS_LOW + 1)
RATE = 4  # add to an unknown's index for its rate of change
SKEWS = slice(9, 11)
STATES = 11

# However long the log, c1 and c2 are no better known than this: the noise that is left in their
# instruments biases them.
FACTOR_FLOORS = 0.003, 0.0008

_LINKS = np.array([(i, i + RATE) for i in range(1, 5)] + [(VOLUME, i) for i in range(1, 5)])
_SKEW_SD_STEPS = 0.5
# What the inflow's instrument leaves out is off by the error in c1, for dozens of rows on end.
_SLACK_SD = 0.12
_SWAPPED_FACTOR_SD = 0.1
_UNCONFIRMED_TANK_SD = 0.2


@dataclass(frozen=True)
class Noise:
    """The site's size and noise, as learned so far."""

    flow_m3h: float
    step_h: float
    stored_m3: float
    digit_m3: float
    """The volume of the level's last digit."""
    variances: Floats
    """The multipliers of an interval's `noise_terms`."""
    degrees_of_freedom: float = 0.0
    rows: int = 0
    skews_h: tuple[float, ...] = (0.0, 0.0)


def balance_rows(intervals: Intervals, noise: Noise) -> Rows:
    count = len(intervals)
    rows = Rows(
        observed=np.empty(count),
        design=np.zeros((count, STATES)),
        noise=np.empty(count),
        links=_LINKS,
        weights=np.zeros((count, len(_LINKS))),
        mean_weights=np.empty((count, len(_LINKS))),
        drive=np.empty(count),
        process=np.empty((count, 3)),
    )
    anything_m3 = 3 * noise.stored_m3 + 30 * noise.flow_m3h * noise.step_h
    _fill(rows, intervals, noise.variances, anything_m3**2)
    return rows


@compiled
def _fill(rows: Rows, intervals: Intervals, variances: Floats, anything_m6: float) -> None:
    for t in range(len(intervals)):
        one, weights, mean_weights = intervals[t], rows.weights[t], rows.mean_weights[t]
        rows.observed[t] = math.nan if one["outlier"] else one["stored_m3"]
        rows.design[t, VOLUME], rows.noise[t] = 1, variances[0] * one["noise_terms"][0]
        rows.drive[t] = one["inflow_m3"] - one["supply_m3"] - one["export_m3"]
        for meter in range(2):
            rows.design[t, STATES - 2 + meter] = one["flows_m3h"][meter]
            rows.process[t, INFLOW + meter] = one["swapped"][meter] * _SWAPPED_FACTOR_SD**2
        variance = one["spike_m6"] + (_SLACK_SD * one["slack_m3"]) ** 2
        for term in range(1, len(variances)):
            variance += variances[term] * one["noise_terms"][term]
        rows.process[t, VOLUME] = anything_m6 if one["unmetered"] else variance

        metered = 0.0 if one["unmetered"] else 1.0
        weights[0] = weights[1] = weights[2] = weights[3] = one["step_h"]
        weights[4] = metered * one["steady_inflow_m3"]
        weights[5] = -metered * one["steady_supply_m3"]
        weights[6] = -metered * one["step_h"] * one["high_share"]
        weights[7] = -metered * one["step_h"] * (1 - one["high_share"])
        for link in range(len(weights)):
            mean_weights[link] = weights[link]
        mean_weights[4], mean_weights[5] = metered * one["inflow_m3"], -metered * one["supply_m3"]


def prior_covariance(site: Site, spreads: Spreads, flow_m3h: float) -> Floats:
    """Σ of the four unknowns. Without a tank nothing sets the scale, so c1 is held at 1."""
    factor_sds = [
        max(channel.accuracy / Z_95 if channel.accuracy else spreads.factor for channel in meters)
        for meters in (site.channels.inflow, site.channels.supply)
    ]
    if not site.tanks:
        factor_sds = [1e-7, math.hypot(*factor_sds)]
    prior = np.diag(np.square([*factor_sds, spreads.loss * flow_m3h, spreads.loss * flow_m3h]))
    if not all(tank.confirmed for tank in site.tanks):
        prior[:2, :2] += _UNCONFIRMED_TANK_SD**2
    return prior


def first_belief(prior: Floats, step_h: float) -> Belief:
    covariance = np.zeros((STATES, STATES))
    covariance[UNKNOWNS, UNKNOWNS] = prior
    covariance[SKEWS, SKEWS] = np.eye(2) * (_SKEW_SD_STEPS * step_h) ** 2
    return Belief.of(np.zeros(STATES), covariance)
