"""The changes of instruments that a zone could make, one at a time."""

from collections.abc import Iterator
from typing import NamedTuple

from leaksim.model.channels import METER_ROLES
from leaksim.model.scenario import Scenario, spoken_duration
from leaksim.simulation.variants import revised, with_sensor

_QUIETER = 4
_FASTER = 3


class Setup(NamedTuple):
    name: str
    description: str
    scenario: Scenario


def setups_for(scenario: Scenario) -> list[Setup]:
    """The zone as it is, then each upgrade that applies to it."""
    setups = [Setup("as-is", "The instruments as they are", scenario)]
    for upgrades in (_level, _meters, _logging):
        setups += upgrades(scenario)
    return setups


def _level(scenario: Scenario) -> Iterator[Setup]:
    gauge = scenario.sensors.level
    if gauge and (gauge.noise_m or gauge.resolution_m):
        better = with_sensor(
            scenario,
            "level",
            noise=f"{gauge.noise_m / _QUIETER} m",
            resolution=f"{gauge.resolution_m / _QUIETER} m",
        )
        yield Setup("better-level", "A level sensor with a quarter of the noise", better)
    if scenario.tank and not gauge:
        added = with_sensor(scenario, "level", noise="5 mm")
        yield Setup("level-sensor", "A level sensor, with 5 mm of noise", added)


def _meters(scenario: Scenario) -> Iterator[Setup]:
    quieter = averaging = scenario
    for role in METER_ROLES:
        if meter := getattr(scenario.sensors, role):
            quieter = with_sensor(
                quieter,
                role,
                noise=meter.noise / _QUIETER,
                noise_floor=f"{meter.noise_floor_m3h / _QUIETER} m3/h",
                resolution=f"{meter.resolution_m3h / _QUIETER} m3/h",
                pulse=f"{meter.pulse_m3 / _QUIETER} m3",
            )
            if meter.reading == "instant":
                averaging = with_sensor(averaging, role, reading="mean")
    if quieter != scenario:
        yield Setup("better-meters", "Meters with a quarter of the noise", quieter)
    if averaging != scenario:
        yield Setup("mean-readings", "Mean flows logged in place of spot readings", averaging)
    if not scenario.sensors.supply and (scenario.sensors.level or not scenario.tank):
        metered = with_sensor(scenario, "supply", noise="1 %")
        yield Setup("supply-meter", "Consumption metered, with 1% of noise", metered)


def _logging(scenario: Scenario) -> Iterator[Setup]:
    if scenario.step_s > 60:
        step_s = max(60, 60 * (scenario.step_s // (60 * _FASTER)))
        description = (
            f"A row every {spoken_duration(step_s)} in place of {spoken_duration(scenario.step_s)}"
        )
        yield Setup("faster-logging", description, revised(scenario, step=f"{step_s} s"))
