"""Which columns of a log hold what, and how its time is written."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from leaksim.model.schema import AnyCase, KeyedError, OneOrMany, Section, Share
from leaksim.model.units import Dimension, unit_factor

Role = Literal["inflow", "supply", "export", "level", "pressure"]
ROLES: tuple[Role, ...] = get_args(Role)
METER_ROLES: tuple[Role, ...] = ("inflow", "supply", "export")


class Channel(Section):
    """One sensor's column or tag."""

    column: str
    unit: str
    reading: Annotated[Literal["instant", "mean", "total"], AnyCase] = "instant"
    accuracy: Share | None = Field(None, gt=0, description="A meter's 95% calibration limit.")

    def dimension(self, role: Role) -> Dimension:
        if role in METER_ROLES:
            return "volume" if self.reading == "total" else "flow"
        return "length" if role == "level" else "pressure"


_Several = Annotated[tuple[Channel, ...], OneOrMany]


class Channels(Section):
    """The sensors by role. Meters under one role add up; levels are one a tank cell."""

    inflow: _Several = Field(min_length=1)
    supply: _Several = ()
    export: _Several = ()
    level: _Several = ()
    pressure: _Several = Field((), max_length=1)

    def each(self) -> Iterator[tuple[Role, Channel]]:
        """Every channel with its role, in the order of `Readings.series`."""
        return ((role, channel) for role in ROLES for channel in getattr(self, role))

    @model_validator(mode="after")
    def _check_units(self) -> Self:
        for role in ROLES:
            for index, channel in enumerate(getattr(self, role)):
                try:
                    unit_factor(channel.unit, channel.dimension(role))
                except ValueError as error:
                    raise KeyedError((role, index, "unit"), str(error)) from None
        return self


class TimeColumn(Section):
    """Settings for a time column that its content does not explain."""

    column: str | None = None
    unit: str | None = Field(None, description="The unit of elapsed time.")
    format: str | None = Field(None, description="A strptime format, such as %d/%m/%Y %H:%M.")
