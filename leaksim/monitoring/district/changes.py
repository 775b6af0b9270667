"""Sudden changes in the outflow's state, and how they enter the model."""

import math
from dataclasses import dataclass

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.estimators.state_space import Rows
from leaksim.model.units import HOUR_S
from leaksim.monitoring.district.demand_model import GROWTH, LEVEL, RESTART_GROWTH

# A step seldom starts on a bin's edge, so its first bin holds an unknown share of it.
_SHARE_SD = 0.3


@dataclass(eq=False)
class Change:
    """A step in the level [m³/h] or the scale, or a new rate of growth [m³/h per hour]."""

    state: int
    onset_s: float
    size: float
    sd: float
    seen_s: float = 0.0
    prior_mean: float = 0.0
    prior_sd: float = 0.0
    until_s: float | None = None
    """When the next rate of growth took over."""

    def enter(self, rows: Rows, row: int) -> None:
        """Let the model's state jump at `row`."""
        if self.state == GROWTH:
            # A rate moves the level only from the next row on.
            row -= 1
            if row < 0:
                return
            rows.weights[row, RESTART_GROWTH] = -1.0
        rows.process[row, self.state] += self.prior_sd**2
        if self.state == LEVEL:
            rows.drive[row] += self.prior_mean
            rows.noise[row] += (_SHARE_SD * self.prior_mean) ** 2

    def learn(self, scores: Floats, informations: Floats) -> None:
        """Take the posterior from a backward pass over a model that it has entered."""
        score, information = scores[self.state], informations[self.state, self.state]
        variance = self.prior_sd**2
        self.size = float(self.prior_mean + variance * score)
        self.sd = math.sqrt(max(variance - variance**2 * information, 0.0))

    def effect(self, time_s: Floats | float) -> Floats:
        """The flow that each unit of size has added by then."""
        if self.state == LEVEL:
            return np.where(time_s >= self.onset_s, 1.0, 0.0)
        return (np.clip(time_s, self.onset_s, self.until_s) - self.onset_s) / HOUR_S

    def volume_m3(self, time_s: float) -> float:
        age_h, effect = max(time_s - self.onset_s, 0.0) / HOUR_S, float(self.effect(time_s))
        return self.size * effect * (age_h if self.state == LEVEL else age_h - effect / 2)
