"""The short horizon: sharp steps, within minutes, judged by the zone's own record."""

import math
from dataclasses import asdict, replace

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.site import Site
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.district import learning
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import LEVEL, Bins, Habits
from leaksim.monitoring.district.horizon import Horizon, Settings
from leaksim.monitoring.watch import State

# One odd bin is gated out, so a burst needs two.
SETTINGS = Settings(kept_bins=1500, levels=1, onsets=24, signatures=1, gate_z=4.0)
_MEMORY_BINS = 1000
# The level must keep up with any slow leak, which is the long horizon's business.
_LEAST_VARIANCES = np.array([0.02, 1e-3, 0.0, 1e-3, 1e-3, 0.01])
# For a calm zone and a restless one: the least divisor of z, and the least sd of a step's size.
_SPREADS, _FLOOR_SHARES = (1.27, 1.4), (0.003, 0.01)
# Two hourly bins are often one draw, and the long horizon sees them too.
_HOURLY_SPREADS = (1.5, 2.1)
# Tails over minutes differ widely between zones. Where a tenth of the days reach a z above this,
# z is divided in proportion.
_USUAL_PEAK_Z = 2.95
_RECORD_DAYS = 120


class Bursts:
    def __init__(self, site: Site, threshold: float) -> None:
        self.horizon = Horizon(SETTINGS)
        self._threshold = threshold
        # A rounded level can fall one digit a step for hours, and so seem to have no noise.
        self._least_shape = 1.0 if site.tanks else 0.0
        self._steps: list[Change] = []
        self._days, self._peaks_z = np.empty(0), np.empty(0)

    def begin(self, hourly: Habits, caution: float) -> None:
        horizon = self.horizon
        horizon.begin(hourly.profile_m3h)
        for _ in range(learning.FIRST_ROUNDS):
            self._learn_noise()
        self._set_limits(1.0)
        replay = horizon.replay([], tested=True)
        self._record(horizon.bins.end_s, replay.trace.scores)
        horizon.adopt(replay._replace(bank=None))
        self._calibrate(caution)

    def review(self, hourly: Habits, caution: float) -> None:
        """Relearn the noise, and take the long horizon's profile."""
        horizon = self.horizon
        horizon.trim()
        self._steps = [step for _, step in horizon.placed(self._steps)]
        self._learn_noise()
        horizon.habits = horizon.habits._replace(profile_m3h=hourly.profile_m3h, scale=hourly.scale)
        self._calibrate(caution)

    def scan(self, bins: Bins) -> tuple[Floats, list[Change]]:
        """Each bin's score, and the steps found."""
        scores, steps, done = np.empty(bins.size), [], 0
        while done < bins.size:
            taken = self.horizon.advance(bins.part(done), [], self._threshold).scores
            scores[done : done + len(taken)] = taken
            done += len(taken)
            if taken[-1] > self._threshold and (step := self._absorb_step()):
                steps.append(step)
        self._record(bins.end_s, scores)
        return scores, steps

    def _absorb_step(self) -> Change | None:
        horizon = self.horizon
        horizon.trim()
        after_s = horizon.bins.end_s[-SETTINGS.onsets - 2]
        step = horizon.best_change(horizon.evidence(self._steps), LEVEL, after_s)[1]
        if not self._is_held(step):
            return None
        step.seen_s, step.prior_mean, step.prior_sd = horizon.now_s, step.size, abs(step.size)
        self._steps.append(step)
        horizon.adopt(horizon.replay(self._steps))
        return replace(step)

    def _is_held(self, step: Change) -> bool:
        """Whether each of the last two bins shows most of the step, as a spike's do not."""
        bins = self.horizon.bins.part(-SETTINGS.onsets - 6)
        departure_m3h = bins.flow_m3h - self.horizon.habits.scale * bins.profile_m3h
        before = int(bins.end_s.searchsorted(step.onset_s, side="right"))
        if before < 3 or not step.size:
            return False
        shown = (departure_m3h[-2:] - departure_m3h[before - 3 : before].mean()) / step.size
        return bool(shown.min() > 0.5)

    def _learn_noise(self) -> None:
        horizon, bins = self.horizon, self.horizon.bins
        # A rounded level makes most bins smooth and a few rough, and those few are the noise.
        horizon.habits = learning.with_roughness_capped(horizon.habits, bins, 0.99, 1.5)
        replay = horizon.replay(self._steps)
        hindsight = horizon.look_back(replay)
        habits = learning.learn_noise(horizon.habits, bins, replay, hindsight, _MEMORY_BINS)
        horizon.habits = habits._replace(
            variances=np.maximum(habits.variances, _LEAST_VARIANCES),
            shape=np.maximum(habits.shape, self._least_shape),
        )

    def _record(self, end_s: Floats, scores: Floats) -> None:
        """Keep each day's highest z."""
        if not len(scores):
            return
        days = np.append(self._days, end_s // DAY_S)
        z = np.append(self._peaks_z, np.sqrt(scores * self.horizon.limits[0, 0, 0]))
        firsts = np.flatnonzero(np.diff(days, prepend=-math.inf))[-_RECORD_DAYS:]
        self._days, self._peaks_z = days[firsts], np.maximum.reduceat(z, firsts)

    def _calibrate(self, caution: float) -> None:
        seen = float(np.quantile(self._peaks_z, 0.9)) / _USUAL_PEAK_Z
        coarse = np.median(self.horizon.bins.span_s[-SETTINGS.onsets :]) > HOUR_S / 2
        least = self.horizon.habits.between(*(_HOURLY_SPREADS if coarse else _SPREADS))
        self._set_limits(max(seen, least) * caution)

    def _set_limits(self, spread: float) -> None:
        habits = self.horizon.habits
        fall = 1e12 if math.isinf(self._threshold) else spread**2
        blur = (habits.between(*_FLOOR_SHARES) * habits.mean_m3h) ** 2
        self.horizon.limits = np.reshape([spread**2, fall, blur], (3, 1, 1))

    def state(self) -> State:
        return {
            "horizon": self.horizon.state(),
            "steps": [asdict(step) for step in self._steps],
            "days": self._days,
            "peaks_z": self._peaks_z,
        }

    def restore(self, state: State) -> None:
        self.horizon.restore(state["horizon"])
        self._steps = [Change(**step) for step in state["steps"]]
        self._days, self._peaks_z = state["days"], state["peaks_z"]
