"""A change in the zone or its meters, as the filter models it."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.monitoring.balance.equations import (
    INFLOW,
    LOSS_HIGH,
    LOSS_LOW,
    RATE,
    STATES,
    SUPPLY,
    VOLUME,
)

# What changed. `storage` is water that came or went at once, or a level sensor that shifted;
# `nothing` is a change that later data did not bear out.
Target = Literal["loss", "inflow", "supply", "storage", "nothing"]
STATE_OF = {"inflow": INFLOW, "supply": SUPPLY, "storage": VOLUME}

# A leak's flow at high pressure is about this many times its flow at low, give or take.
HIGH_TO_LOW, HIGH_TO_LOW_SD = 1.2, 0.3


def direction(target: Target, *, ramp: bool) -> Floats:
    """The jump in the state for a change of size one."""
    jump = np.zeros(STATES)
    if target == "loss":
        jump[[LOSS_HIGH + ramp * RATE, LOSS_LOW + ramp * RATE]] = HIGH_TO_LOW, 1
    else:
        jump[STATE_OF[target] + ramp * RATE] = 1
    return jump


@dataclass(frozen=True)
class Moment:
    """A time, with the site's metered hours up to it: in all, and at high pressure."""

    time_s: float = 0.0
    total_h: float = 0.0
    high_h: float = 0.0


@dataclass
class Change:
    target: Target
    ramp: bool
    row: int
    """It happened just before this interval."""
    opening: Floats
    """The covariance that the filter adds there: the forgetting that the data chose."""
    z_squared: float
    lead: float
    """Log odds over the best account that blames no meter, or else anything but this target."""
    shape_lead: float
    """Log odds over the next best account of any kind."""
    onset: Moment = Moment()
    found_row: int = 0
    reviewed_row: int = 0
    review_row: int | None = None
    raised_s: float | None = None
    withdrawn_s: float | None = None
    filed: bool = False
    jump: Floats = field(default_factory=lambda: np.zeros(STATES))
    jump_covariance: Floats = field(default_factory=lambda: np.zeros((STATES, STATES)))

    def forget(self) -> None:
        self.target, self.opening, self.review_row = "nothing", np.zeros_like(self.opening), None
