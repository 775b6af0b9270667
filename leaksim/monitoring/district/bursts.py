"""The short horizon: steps within minutes to a few hours, judged by the site's own record."""

import math
from dataclasses import asdict

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import LEVEL, Bins
from leaksim.monitoring.district.horizon import Horizon, Settings
from leaksim.monitoring.watch import State

BIN_S = 300.0
SETTINGS = Settings(
    kept_bins=1500,
    calm_bins=96,
    memory_bins=1000,
    clip_z=8.0,
    spreads=np.array([[2.1], [1.4], [1.4], [1.4]]),
    usual_peak_z=2.4,
    floor_share=0.01,
    least_variances=np.array([0.02, 3e-3, 0.0, 1e-4, 1e-3, 0.01]),
)


class Bursts:
    def __init__(self) -> None:
        self.horizon = Horizon(SETTINGS)
        self._steps: list[Change] = []

    def scan(self, bins: Bins, threshold: float) -> tuple[Floats, list[tuple[int, Change]]]:
        """Each bin's z, and the steps found, each with the bin that showed it."""
        horizon, z, found, done = self.horizon, np.empty(bins.size), [], 0
        while done < bins.size:
            scores = horizon.advance(bins.part(done), [], threshold).scores
            z[done : done + len(scores)] = np.sqrt(scores)
            done += len(scores)
            if scores[-1] > threshold**2:
                found.append((done - 1, self._absorb_step()))
        return z, found

    def _absorb_step(self) -> Change:
        horizon = self.horizon
        hindsight = horizon.look_back(horizon.replay(self._steps), math.inf)
        earliest_s = horizon.bins.end_s[max(horizon.bins.size - 48, 0)]
        step = horizon.best_change(hindsight, LEVEL, earliest_s)[1]
        step.seen_s, step.prior_mean, step.prior_sd = horizon.now_s, step.size, abs(step.size)
        self._steps.append(step)
        horizon.adopt(horizon.replay(self._steps))
        return Change(**asdict(step))

    def review(self, profile_m3h: Floats, scale: float, since_s: float) -> None:
        """Take the new profile, and learn from the bins since the last review."""
        horizon = self.horizon
        horizon.calibrate([], since_s)
        replay = horizon.replay(self._steps)
        horizon.learn_noise(replay)
        horizon.trim(replay)
        horizon.habits = horizon.habits._replace(profile_m3h=profile_m3h, scale=scale)
        self._steps = [step for _, step in horizon.placed(self._steps)]

    def state(self) -> State:
        steps = [asdict(step) for step in self._steps]
        return {"horizon": self.horizon.state(), "steps": steps}

    def restore(self, state: State) -> None:
        self.horizon.restore(state["horizon"])
        self._steps = [Change(**step) for step in state["steps"]]
