"""What the user knows of the pipes and customers, for the trade's indicators."""

from typing import Self

from pydantic import Field, model_validator

from leaksim.model.schema import Flow, Length, Pressure, Section


class Network(Section):
    """Every key is optional: an indicator is left out until the site gives what it needs."""

    connections: int | None = Field(None, gt=0, description="Service connections.")
    properties: int | None = Field(None, gt=0, description="Homes and premises supplied.")
    population: int | None = Field(None, gt=0)
    night_use_m3h: Flow | None = Field(
        None, alias="night_use", ge=0, description="All legitimate night use, if it is known."
    )
    exceptional_night_use_m3h: Flow = Field(
        0.0, alias="exceptional_night_use", ge=0, description="Large users, on top of households."
    )
    mains_length_m: Length | None = Field(None, alias="mains_length", gt=0)
    private_pipe_length_m: Length = Field(
        0.0, alias="private_pipe_length", ge=0, description="In all, from boundaries to meters."
    )
    average_pressure_m: Pressure | None = Field(None, alias="average_pressure", gt=0)
    n1: float = Field(1.0, ge=0.5, le=2.5, description="Leak flow is proportional to pressure^N1.")
    night_day_factor_h: float | None = Field(
        None, alias="night_day_factor", gt=0, le=100, description="Hours a day."
    )

    @model_validator(mode="after")
    def _check_night_use(self) -> Self:
        if self.night_use_m3h is not None and self.exceptional_night_use_m3h:
            raise ValueError("night_use is the total. Add exceptional_night_use into it")
        return self
