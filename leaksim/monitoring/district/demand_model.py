"""Outflow as a state-space model.

    outflow = level + scale · profile + swing · (profile − its minimum) + shape · (eddy + noise)

A leak raises `level` at all hours, at once or through its `growth`. Seasons move `scale`, mostly
along its `trend`. The weather's `swing` lasts about a day and an `eddy` in demand a few hours;
`shape` is the size of the noise at that hour. Variances are learned multiples of the flow's recent
roughness, so the model follows a change of season or of logging step within days.
"""

from typing import NamedTuple, Self, TypeVar, cast

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.estimators.state_space import Belief, Rows
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.district.week import WEEK_H

LEVEL, GROWTH, SCALE, SWING, EDDY, TREND = range(6)
STATES = 6
LINKS = np.array([(LEVEL, GROWTH), (GROWTH, GROWTH), (SWING, SWING), (EDDY, EDDY), (SCALE, TREND)])
RESTART_GROWTH = 1
"""The link whose weight of −1 clears the growth."""

_SWING_H, _EDDY_H = 24.0, 2.0
_HOLIDAY_VARIANCE = 3.0
# Half a year unseen leaves the scale this uncertain.
_SEASON_SD, _SEASON_S = 0.3, 180 * DAY_S
_START_SD = 0.03
# The scale's trend changes by up to 0.1% a day over a month.
_TREND_SD_PER_H, _TREND_H = 0.0008 / 24, 30 * 24
_WILD_SHARE, _DRIFTING_SWING = 0.01, 0.3
_GLITCH_MEANS = 20
# No inlet carries this many times its mean flow, unless the zone was idle while it was learned.
_IMPOSSIBLE_MEANS, _LONGEST_GLITCH_S = 100, 12 * HOUR_S
_SMOOTHEST_SHARE = 1e-3
_CALM_BINS, _RESTLESS_BINS = 300.0, 96.0
_FIRST_VARIANCES = np.array([0.4, 1e-3, 0.0, 1e-3, 0.1, 0.4])

_Setting = TypeVar("_Setting", float, Floats)


class Bins(NamedTuple):
    """Observed bins, with what was expected of each when it arrived."""

    end_s: Floats
    span_s: Floats
    flow_m3h: Floats
    doubt_m3: Floats
    week_h: Floats
    """The bin's middle, in hours from Monday 00:00."""
    upset: Flags
    profile_m3h: Floats
    roughness_m3h: Floats
    """How far the departure from the profile moved since the bin before."""
    excess_m3h: Floats
    """How far it stands above its recent floor."""

    @classmethod
    def empty(cls) -> Self:
        return cls(*(np.empty(0, bool if name == "upset" else float) for name in cls._fields))

    @property
    def size(self) -> int:
        return len(self.end_s)

    @property
    def slots(self) -> Integers:
        return self.week_h.astype(np.int64)

    def part(self, start: int, stop: int | None = None) -> "Bins":
        return Bins._make(column[start:stop] for column in self)

    def followed_by(self, later: "Bins") -> "Bins":
        return Bins._make(map(np.concatenate, zip(self, later, strict=True)))


class Habits(NamedTuple):
    """What a review learns, for one width of bin."""

    profile_m3h: Floats
    shape: Floats
    variances: Floats
    """Of the observation, then of each state but the trend; an hour's worth if it is a walk."""
    scale: float
    roughest_m3h: float
    """Roughness counts up to this, so that a few wild readings do not blind the watch."""
    outlier_share: float = 0.0

    @classmethod
    def unknown(cls) -> Self:
        return cls(np.ones(WEEK_H), np.ones(WEEK_H), _FIRST_VARIANCES, 1.0, 1e18)

    @property
    def mean_m3h(self) -> float:
        return max(float(np.abs(self.profile_m3h).sum()) / WEEK_H, 1e-6)

    @property
    def unrest(self) -> float:
        """0 where departures from the profile are white noise, up to 1 where they persist."""
        lasting = self.variances[1 + SWING] + self.variances[1 + EDDY]
        return float(min(lasting / self.variances[0], 1)) ** 2

    @property
    def drift(self) -> float:
        """As `unrest`, for departures that last a day. Where there are none, none last weeks."""
        return float(min(self.variances[1 + SWING] / (_DRIFTING_SWING * self.variances[0]), 1)) ** 2

    def between(self, calm: _Setting, restless: _Setting | float) -> _Setting:
        """A setting for this zone. Only white noise with light tails can be taken as Gaussian."""
        tails = min(max(self.outlier_share / _WILD_SHARE - 0.3, 0.0), 1.0)
        return cast(_Setting, calm + max(self.unrest, tails) * (restless - calm))


def vague_belief(habits: Habits, level_share: float = _START_SD) -> Belief:
    """The state at the start of a history."""
    mean, sd = np.zeros((2, STATES))
    mean[SCALE], sd[SCALE], sd[LEVEL] = habits.scale, _START_SD, level_share * habits.mean_m3h
    sd[TREND] = _TREND_SD_PER_H
    return Belief.of(mean, np.diag(sd**2))


def noise_unit_m3h(bins: Bins, habits: Habits) -> Floats:
    """The unit of all noise: the mean roughness of the bins just before each."""
    roughness_m3h = np.minimum(bins.roughness_m3h / habits.shape[bins.slots], habits.roughest_m3h)
    # Eddies move less within a shorter bin, so each counts as the hour's that it implies.
    white, eddy = habits.variances[[0, 1 + EDDY]]
    hourly, own = (white - eddy * np.expm1(-s / (_EDDY_H * HOUR_S)) for s in (HOUR_S, bins.span_s))
    count = round(habits.between(_CALM_BINS, _RESTLESS_BINS))
    unit_m3h = _recent_mean(roughness_m3h * np.sqrt(hourly / own), count)
    return np.maximum(unit_m3h, _SMOOTHEST_SHARE * habits.mean_m3h)


def model_rows(bins: Bins, first: int, habits: Habits) -> Rows:
    """The model of the bins from `first` on."""
    unit = noise_unit_m3h(bins, habits)[first:] ** 2
    observed = np.where(_impossible(bins, habits), np.nan, bins.flow_m3h)[first:]
    step_s = np.diff(bins.end_s, prepend=bins.end_s[0] - bins.span_s[0])[first:]
    bins, step_h = bins.part(first), step_s / HOUR_S
    shape = habits.shape[bins.slots] * np.where(bins.upset, _HOLIDAY_VARIANCE**0.5, 1.0)

    design, process = np.zeros((2, bins.size, STATES))
    design[:, LEVEL], design[:, SCALE], design[:, EDDY] = 1.0, bins.profile_m3h, shape
    design[:, SWING] = bins.profile_m3h - habits.profile_m3h.min()
    weights = np.zeros((bins.size, len(LINKS)))
    weights[:, 0] = weights[:, 4] = np.minimum(step_h, 24.0)
    weights[:, 2], weights[:, 3] = np.expm1(-step_h / _SWING_H), np.expm1(-step_h / _EDDY_H)

    variances, relative = habits.variances[1:], unit / habits.mean_m3h**2
    unseen = np.minimum(np.maximum(step_s - DAY_S, 0) / _SEASON_S, 1)
    process[:, LEVEL] = (
        variances[LEVEL] * unit * step_h + (_SEASON_SD / 3 * habits.mean_m3h) ** 2 * unseen
    )
    process[:, SCALE] = variances[SCALE] * relative * step_h + _SEASON_SD**2 * unseen
    process[:, SWING] = variances[SWING] * relative * (1 - (1 + weights[:, 2]) ** 2)
    process[:, EDDY] = variances[EDDY] * unit * (1 - (1 + weights[:, 3]) ** 2)
    process[:, TREND] = _TREND_SD_PER_H**2 * weights[:, 0] / _TREND_H
    noise = habits.variances[0] * unit * shape**2 + (bins.doubt_m3 * HOUR_S / bins.span_s) ** 2
    return Rows(observed, design, noise, LINKS, weights, weights, np.zeros(bins.size), process)


def _impossible(bins: Bins, habits: Habits) -> Flags:
    """Bins in the first hours of a flow too large to be water. It takes no hindsight."""
    huge = np.abs(bins.flow_m3h) > _IMPOSSIBLE_MEANS * habits.mean_m3h
    if not huge.any():
        return huge
    since_s = np.maximum.accumulate(np.where(huge, -np.inf, bins.end_s))
    return huge & (bins.end_s - since_s <= _LONGEST_GLITCH_S)


def without_glitches(flow_m3h: Floats, habits: Habits) -> Floats:
    """NaN for a lone bin that is absurdly far from both neighbours, as a counter's slip is."""
    far = np.abs(np.diff(flow_m3h)) > _GLITCH_MEANS * habits.mean_m3h
    return np.where(np.append(far, False) & np.append(False, far), np.nan, flow_m3h)


def _recent_mean(values: Floats, count: int) -> Floats:
    """The mean of the `count` values before each; the earliest share the first such mean."""
    count = min(count, len(values))
    totals = np.concatenate([[0.0], np.cumsum(values)])
    means = (totals[count:] - totals[:-count]) / count
    return np.concatenate([np.full(count, means[0]), means[:-1]])
