"""A forgetting strategy as users write it in YAML."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from leaksim.model.schema import AnyCase, Duration, KeyedError, Section, Share

ForgettingKind = Literal[
    "adaptive", "none", "exponential", "matrix", "random-walk", "directional", "variable-rate"
]
_Memory = Annotated[Duration, Field(gt=0)]
_Spread = Annotated[Share, Field(gt=0)]
_KEYS_BY_KIND = {
    "exponential": {"memory"},
    "matrix": {"matrix", "per"},
    "random-walk": {"drift", "per"},
    "directional": {"memory"},
    "variable-rate": {"memory", "shortest_memory"},
}


class Memories(Section):
    """For each unknown, the age at which a reading's weight has fallen to 1/e."""

    inflow_factor_s: _Memory = Field(alias="inflow_factor")
    supply_factor_s: _Memory = Field(alias="supply_factor")
    loss_high_s: _Memory = Field(alias="loss_high")
    loss_low_s: _Memory = Field(alias="loss_low")

    def each_s(self) -> tuple[float, ...]:
        return self.inflow_factor_s, self.supply_factor_s, self.loss_high_s, self.loss_low_s


class Spreads(Section):
    """Standard deviations: of a meter's factor, and of a loss as a share of the mean flow."""

    factor: _Spread = 0.03
    loss: _Spread = 0.5


class StrategySettings(Section):
    format: int = Field(1, ge=1, le=1)
    name: str | None = None
    description: str = ""
    forgetting: Annotated[ForgettingKind, AnyCase]
    memory: Memories | None = Field(None, description="One time, or one for each unknown.")
    shortest_memory_s: _Memory | None = Field(None, alias="shortest_memory")
    matrix: tuple[tuple[float, float, float, float], ...] | None = Field(
        None, min_length=4, max_length=4, description="D, on c1, c2, L_high and L_low."
    )
    drift: Spreads | None = None
    per_s: _Memory | None = Field(None, alias="per", description="The time of `matrix` or `drift`.")
    prior: Spreads = Spreads()
    volume_state: bool = Field(True, description="False regresses on level differences.")

    @field_validator("memory", mode="before", json_schema_input_type=Memories | str | None)
    @classmethod
    def _one_memory_for_all(cls, given: Any) -> Any:
        keys = [field.alias for field in Memories.model_fields.values()]
        return dict.fromkeys(keys, given) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_keys_suit_the_kind(self) -> Self:
        given = self.model_dump(by_alias=True, exclude_none=True)
        needed = _KEYS_BY_KIND.get(self.forgetting, set())
        for key in sorted(set().union(*_KEYS_BY_KIND.values())):
            if key in needed and key not in given:
                raise KeyedError((key,), f"{self.forgetting} forgetting needs this key. Add it")
            if key in given and key not in needed:
                raise KeyedError((key,), f"{self.forgetting} forgetting has no use for this key")
        if self.forgetting != "exponential" and self.memory and len(set(self.memory.each_s())) > 1:
            raise KeyedError(("memory",), f"{self.forgetting} forgetting takes a single memory")
        if self.forgetting == "adaptive" and not self.volume_state:
            raise KeyedError(("volume_state",), "adaptive forgetting needs the volume as a state")
        return self
