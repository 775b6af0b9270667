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
    """The multipliers of `noise_terms`."""
    degrees_of_freedom: float = 0.0
    rows: int = 0
    skews_h: tuple[float, ...] = (0.0, 0.0)


def noise_terms(intervals: Intervals) -> Floats:
    """What each variance multiplies: first the level's, then those that accumulate in V."""
    return np.array(
        [
            intervals["area_m2"] ** 2 * intervals["agitation"],
            intervals["inflow_m3"] ** 2,
            intervals["supply_m3"] ** 2 + intervals["export_m3"] ** 2,
            intervals["step_h"] ** 2,
            intervals["change_m6"],
            intervals["switch_m6"],
        ]
    )


def balance_rows(intervals: Intervals, noise: Noise) -> Rows:
    unmetered, step_h = intervals["unmetered"], intervals["step_h"]
    weights = np.empty((len(intervals), len(_LINKS)))
    weights[:, :4] = step_h[:, None]
    weights[:, 4] = intervals["steady_inflow_m3"]
    weights[:, 5] = -intervals["steady_supply_m3"]
    weights[:, 6] = -step_h * intervals["high_share"]
    weights[:, 7] = -step_h - weights[:, 6]
    mean_weights = weights.copy()
    mean_weights[:, 4], mean_weights[:, 5] = intervals["inflow_m3"], -intervals["supply_m3"]
    weights[unmetered, 4:] = mean_weights[unmetered, 4:] = 0

    terms = noise_terms(intervals) * noise.variances[:, None]
    anything_m6 = (3 * noise.stored_m3 + 30 * noise.flow_m3h * noise.step_h) ** 2
    process = np.empty((len(intervals), 3))
    process[:, VOLUME] = terms[1:].sum(axis=0) + intervals["spike_m6"]
    process[:, VOLUME] += (_SLACK_SD * intervals["slack_m3"]) ** 2
    process[unmetered, VOLUME] = anything_m6
    process[:, INFLOW:] = intervals["swapped"] * _SWAPPED_FACTOR_SD**2
    design = np.zeros((len(intervals), STATES))
    design[:, VOLUME], design[:, SKEWS] = 1, intervals["flows_m3h"]
    return Rows(
        observed=np.where(intervals["outlier"], np.nan, intervals["stored_m3"]),
        design=design,
        noise=terms[0],
        links=_LINKS,
        weights=weights,
        mean_weights=mean_weights,
        drive=intervals["inflow_m3"] - intervals["supply_m3"] - intervals["export_m3"],
        process=process,
    )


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
