"""What the long horizon's test asks of a step or a ramp, by its age and by the zone's state."""

import math
from collections.abc import Iterable

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.estimators.state_space import level_ages
from leaksim.model.units import DAY_S, YEAR_S
from leaksim.monitoring.district.demand_model import Bins, Habits
from leaksim.monitoring.district.leak import Leak

_NEVER = 1e6
# Divisors of z for onsets up to 3, 9 and 21 hours, 2, 4, 8 and 16 days, and 1, 2 and 4 months old.
# A calm zone's suit Gaussian noise; a restless zone's were set on real districts.
_CALM_STEP = np.array([1.27, 0.97, 0.9, 0.95, 1.0, 1.1, 1.2, 1.3, 1.3, 1.3])
_RESTLESS_STEP = np.array([1.3, 1.14, 1.1, 1.1, 1.12, 1.3, 1.5, 1.6, 1.6, 1.6])
_CALM_RAMP = np.array([_NEVER] * 4 + [1.1, 1.05, 1.0, 0.9, 0.85, 0.85])
_RESTLESS_RAMP = np.array([_NEVER] * 4 + [1.5] * 6)
# Demand itself shifts by these shares of the mean flow, so no change is known more finely.
_CALM_FLOOR, _RESTLESS_FLOOR = np.array([0.001] * 3 + [0.005] * 4 + [0.006] * 3), 0.01
# No hour counts for more than this many standard deviations.
_CALM_CLIP_Z, _RESTLESS_CLIP_Z = 5.0, 3.0
_FLEETING_A_YEAR, _PER_FLEETING = 4, 0.2
_AFTER_AN_ALARM, _CLUSTER_S = 0.6, 5 * DAY_S
_AT_A_FORTNIGHT, _MOST_CAUTION = 0.15, 2.5

LEVELS = len(_CALM_STEP)
DAY_LEVEL = 3


def clip_z(habits: Habits) -> float:
    return habits.between(_CALM_CLIP_Z, _RESTLESS_CLIP_Z)


def caution(habits: Habits, hours: Bins, leaks: Iterable[Leak]) -> float:
    """A further divisor of a rise's z, from the zone's short history or its recent alarms.

    Many alarms that came to nothing show a zone too wild for its budget. In a restless zone they
    also come in clusters, so any alarm asks more of the next for a week or so.
    """
    now_s, youth = float(hours.end_s[-1]), _AT_A_FORTNIGHT * (14 * 24 / hours.size) ** 4
    recent = [leak for leak in leaks if now_s - leak.raised_s < YEAR_S]
    wildness = _PER_FLEETING * max(sum(leak.fleeting for leak in recent) - _FLEETING_A_YEAR, 0)
    cluster = sum(math.exp((leak.raised_s - now_s) / _CLUSTER_S) for leak in recent)
    return min(1 + youth + wildness + habits.between(0.0, _AFTER_AN_ALARM) * cluster, _MOST_CAUTION)


def limits(habits: Habits, caution: float, *, falls: bool, slowing: bool) -> Floats:
    """`Horizon.limits`. Falls of the level, and of its growth, are tested only if asked for."""
    step = habits.between(_CALM_STEP, _RESTLESS_STEP)
    ramp = _CALM_RAMP + habits.drift * (_RESTLESS_RAMP - _CALM_RAMP)
    floor_m3h = habits.between(_CALM_FLOOR, _RESTLESS_FLOOR) * habits.mean_m3h
    # Growth must stop some day, so its end needs less proof than its start.
    fall = (step * (1.0 if falls else _NEVER), ramp * (0.8 if slowing else _NEVER))
    parts = [(step * caution, ramp * caution), fall, (floor_m3h, floor_m3h / level_ages(LEVELS))]
    return np.transpose(parts, (0, 2, 1)) ** 2
