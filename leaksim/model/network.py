"""What the user knows of the pipes and customers, for the trade's indicators."""

from pydantic import Field

from leaksim.model.schema import Length, Section


class Network(Section):
    connections: int | None = Field(None, gt=0)
    mains_length_m: Length | None = Field(None, alias="mains_length", gt=0)
