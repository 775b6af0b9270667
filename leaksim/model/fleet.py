"""The fleet file: many zones, each with its site and its logs."""

from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Literal, Self

from pydantic import Field, InstanceOf, model_validator
from pydantic.json_schema import SkipJsonSchema

from leaksim.model.live_settings import NearbyPath
from leaksim.model.schema import AnyCase, KeyedError, OneOrMany, Section
from leaksim.model.site import Site
from leaksim.model.yaml_files import load_model

_Logs = Annotated[tuple[NearbyPath, ...], OneOrMany]


class FleetZone(Section):
    name: str | None = Field(None, description="In place of the site's name.")
    # Not checked here, so that a mistake in one site does not stop the rest.
    site: NearbyPath | dict[str, Any] | SkipJsonSchema[InstanceOf[Site]] = Field(
        description="A site file, or its content."
    )
    logs: _Logs = Field((), alias="log", description="Files or patterns; else the fleet's.")


class Fleet(Section):
    format: int = Field(1, ge=1, le=1)
    name: str = "Fleet"
    units: Annotated[Literal["metric", "uk", "us"], AnyCase] | None = Field(
        None, description="For display. By default, what most sites use."
    )
    logs: _Logs = Field((), alias="log", description="An export that holds many zones.")
    zones: tuple[FleetZone, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_zones_have_logs(self) -> Self:
        for index, zone in enumerate(self.zones):
            if not zone.logs and not self.logs:
                raise KeyedError(("zones", index), "give this zone a log, or the fleet one for all")
        return self


FleetSource = Fleet | Mapping[str, Any] | str | PathLike


def load_fleet(source: FleetSource) -> Fleet:
    return load_model(Fleet, source)
