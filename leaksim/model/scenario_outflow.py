"""Where a simulated zone's water goes: to customers, and out of its pipes."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from leaksim.model.channels import TimeColumn
from leaksim.model.scenario_supply import Elapsed, Period
from leaksim.model.schema import (
    AnyCase,
    Area,
    Duration,
    Flow,
    KeyedError,
    Length,
    OneOrMany,
    Section,
    Share,
    suggestion,
)
from leaksim.model.units import GRAVITY_MS2, HOUR_S, unit_factor

# Relative use at each full hour from midnight.
DAILY_PATTERNS = {
    "residential": (
        *(0.50, 0.36, 0.30, 0.28, 0.30, 0.45, 0.90, 1.50, 1.65, 1.40, 1.25, 1.20),
        *(1.20, 1.25, 1.15, 1.05, 1.05, 1.15, 1.35, 1.50, 1.45, 1.20, 0.90, 0.66),
    ),
    "industrial": (*[0.4] * 6, 0.8, 1.4, *[1.7] * 4, 1.4, *[1.7] * 3, 1.4, 0.9, 0.6, *[0.4] * 5),
    "flat": (1.0,),
}


def _named_pattern(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if given.lower() not in DAILY_PATTERNS:
        advice = suggestion(given.lower(), list(DAILY_PATTERNS))
        raise ValueError(f"{given!r} is neither a list of numbers nor a known pattern. {advice}")
    return DAILY_PATTERNS[given.lower()]


def file_beside_scenario(file: Path, info: ValidationInfo) -> Path:
    path = (info.context or {}).get("folder", Path()) / file
    if not path.is_file():
        raise ValueError(f"there is no file {path}. Give its path from the scenario's folder")
    return path.resolve()


_Weights = tuple[Annotated[float, Field(ge=0)], ...]
_Pattern = Annotated[
    _Weights,
    Field(min_length=1, max_length=1440),
    BeforeValidator(_named_pattern, json_schema_input_type=str | list[float]),
]


class Season(Section):
    """A yearly cosine on the demand."""

    amplitude: Share = Field(ge=0, le=1, description="How far the peak is above the mean.")
    peak_day: int = Field(200, ge=1, le=366, description="Day of the year with the most demand.")


class Randomness(Section):
    """A random multiplier on the demand, with mean one, that wanders and returns."""

    size: Share = Field(ge=0, le=1, description="Its standard deviation.")
    correlation_s: Duration = Field(
        HOUR_S, alias="correlation", gt=0, description="How long a departure persists."
    )


class Draw(Period):
    """A one-off use of water, such as a fire or a pool being filled."""

    flow_m3h: Flow = Field(alias="flow", gt=0, description="Added to the demand.")


class RandomDraws(Section):
    """An irregular user, who draws a fixed flow for random times."""

    flow_m3h: Flow = Field(alias="flow", gt=0, description="Added to the demand while it draws.")
    duration_s: Duration = Field(alias="duration", ge=60, description="Mean length of a draw.")
    pause_s: Duration = Field(alias="pause", ge=60, description="Mean time between two draws.")


class ReplayedSeries(Section):
    """Demand from a log. Its first row plays at the start of the run."""

    file: Annotated[Path, AfterValidator(file_beside_scenario)] = Field(
        description="The log, relative to the scenario file."
    )
    column: str = Field(description="The column or tag that holds the flow.")
    unit: str = Field(description="The unit of that flow.")
    time: TimeColumn | None = Field(None, description="As in a site file.")
    repeat: bool = Field(False, description="Whether to start again when the log runs out.")

    @field_validator("unit")
    @classmethod
    def _check_unit(cls, unit: str) -> str:
        unit_factor(unit, "flow")
        return unit


class Demand(Section):
    """Water asked for: a mean with patterns or a replayed log, times season and randomness."""

    mean_m3h: Flow | None = Field(None, alias="mean", ge=0, description="Mean over a week.")
    series: ReplayedSeries | None = Field(None, description="Replaces mean and the patterns.")
    daily: _Pattern = Field(
        DAILY_PATTERNS["residential"],
        description="residential, industrial, flat, or weights evenly spaced from midnight.",
    )
    weekend: _Pattern | None = Field(None, description="Replaces daily on Saturday and Sunday.")
    weekly: _Weights = Field(
        (1.0,) * 7, min_length=7, max_length=7, description="A weight for each day from Monday."
    )
    season: Season | None = Field(None, description="A yearly cycle.")
    randomness: Annotated[tuple[Randomness, ...], OneOrMany] = Field(
        (), max_length=4, description="One random multiplier, or several at different time scales."
    )
    draws: Annotated[tuple[Draw, ...], OneOrMany] = Field((), description="One-off draws.")
    random_draws: Annotated[tuple[RandomDraws, ...], OneOrMany] = Field(
        (), max_length=20, description="Irregular users."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.mean_m3h is None) == (self.series is None):
            raise ValueError("give exactly one of mean and series")
        for key in ("daily", "weekend", "weekly"):
            weights = getattr(self, key)
            if self.series and weights != type(self).model_fields[key].default:
                raise KeyedError((key,), "a series brings its own pattern. Remove one of them")
            if weights and not any(weights):
                raise KeyedError((key,), "every weight is zero. Make at least one positive")
        return self


class BackgroundLoss(Section):
    """What the pipes between the meters lose all the time."""

    high_m3h: Flow = Field(0.0, alias="high", ge=0, description="At high pressure.")
    low_m3h: Flow | None = Field(
        None, alias="low", ge=0, description="At low pressure. By default it follows from n1."
    )

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if (self.low_m3h or 0) > self.high_m3h:
            raise KeyedError(("low",), "pipes lose no more at low pressure. Lower it or raise high")
        return self


class Orifice(Section):
    """A hole, by its diameter or its area."""

    diameter_m: Length | None = Field(None, alias="diameter", gt=0, description="Of a round hole.")
    area_m2: Area | None = Field(None, alias="area", gt=0, description="At high pressure.")
    discharge_coefficient: float = Field(0.6, gt=0, le=1, description="Cd.")

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if (self.diameter_m is None) == (self.area_m2 is None):
            raise ValueError("give exactly one of diameter and area")
        return self

    def flow_m3h(self, head_m: float) -> float:
        """Q = Cd A sqrt(2 g h)."""
        area_m2 = self.area_m2 or math.pi * (self.diameter_m or 0) ** 2 / 4
        return self.discharge_coefficient * area_m2 * math.sqrt(2 * GRAVITY_MS2 * head_m) * HOUR_S


class Intermittence(Section):
    """A leak that runs and pauses in turn."""

    runs_s: Duration = Field(alias="runs", ge=1, description="How long it runs each time.")
    pauses_s: Duration = Field(alias="pauses", ge=1, description="How long it then stops.")


class Leak(Section):
    """A new leak. Its flow goes as pressure to the power n1."""

    start_s: Elapsed = Field(alias="start", ge=0, description="Time from the start of the run.")
    flow_m3h: Flow | None = Field(
        None, alias="flow", gt=0, description="Full flow at high pressure."
    )
    orifice: Orifice | None = Field(None, description="A hole, in place of flow.")
    n1: float | None = Field(
        None, ge=0.5, le=2.5, description="By default 0.5 for an orifice, else the zone's n1."
    )
    where: Annotated[Literal["between_meters", "downstream"], AnyCase] = Field(
        "between_meters", description="Downstream leaks pass through the supply meter."
    )
    growth_s: Duration = Field(
        0.0, alias="growth", ge=0, description="Time to grow steadily from nothing to full flow."
    )
    intermittent: Intermittence | None = Field(None, description="Leave out for a steady leak.")
    repair_s: Elapsed | None = Field(
        None, alias="repair", description="Time of the repair, from the start of the run."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.flow_m3h is None) == (self.orifice is None):
            raise ValueError("give exactly one of flow and orifice")
        if self.repair_s is not None and self.repair_s < self.start_s + 1:
            raise KeyedError(
                ("repair",), "it is not after the leak's start. Count both from the run's start"
            )
        return self
