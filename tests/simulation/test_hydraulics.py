import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from leaksim.model.errors import InputError
from leaksim.model.scenario import bundled_scenarios
from leaksim.simulation.simulate import simulate_scenario

NO_TANK = {"tank": None, "pump": None, "sensors": {"inflow": {}, "supply": {}}}
PUMP = {"flow": "100 m3/h", "on_below": "2 m", "off_above": "4 m"}


def volume_m3(simulation, column):
    return simulation.truth[column].sum() * simulation.scenario.step_s / 3600


def assert_conserved(simulation):
    truth, scenario = simulation.truth, simulation.scenario
    lost = truth.filter(regex=r"^(background_loss|leak_\d+|spill|export)_m3h").sum(axis=1)
    net_m3h = truth["inflow_m3h"] - truth["demand_m3h"] + truth["unmet_demand_m3h"] - lost
    start_m3 = scenario.tank.volume_m3(scenario.tank.start_level_m) if scenario.tank else 0
    assert_allclose(
        start_m3 + net_m3h.cumsum() * scenario.step_s / 3600,
        truth["stored_m3"],
        rtol=0,
        atol=1e-9 * volume_m3(simulation, "demand_m3h"),
    )


@pytest.mark.parametrize("name", bundled_scenarios())
def test_bundled_scenarios_conserve_volume(name):
    assert_conserved(simulate_scenario(name))


@given(
    area=st.floats(5, 500),
    pump=st.floats(10, 300),
    off_above=st.floats(2.5, 6),
    leak=st.floats(0.1, 200),
    step=st.sampled_from([7, 60, 300, 3600]),
    follows_level=st.booleans(),
)
def test_volume_is_conserved_and_the_tank_keeps_its_bounds(
    area, pump, off_above, leak, step, follows_level
):
    simulation = simulate_scenario(
        {
            "duration": "1 d",
            "step": f"{step} s",
            "tank": {"area": f"{area} m2", "height": "5 m"},
            "pump": {"flow": f"{pump} m3/h", "on_below": "2 m", "off_above": f"{off_above} m"},
            "pressure": {"high": "4 m", "low": "2 m", "follows_level": follows_level},
            "outages": {"start": "3 h", "duration": "5 h"},
            "demand": {"mean": "40 m3/h", "randomness": {"size": "50 %"}},
            "export": {"mean": "5 m3/h"},
            "leaks": {"start": "1001 s", "flow": f"{leak} m3/h", "growth": "5 h"},
            "sensors": {"inflow": {}},
        }
    )
    assert_conserved(simulation)
    assert simulation.truth["level_m"].between(0, 5 + 1e-12).all()
    assert (simulation.truth >= -1e-9).all().all()


def test_pump_switches_when_the_closed_form_says(simulate):
    simulation = simulate()
    # 100 m³ drain at 40 m³/h, then 200 m³ fill at 60 and drain at 40 in turn.
    spells_h = np.diff(simulation.pump_switches_s, prepend=simulation.scenario.start_s) / 3600
    assert_allclose(spells_h[:5], [2.5, 10 / 3, 5, 10 / 3, 5], atol=3 / 3600)
    assert len(simulation.sensors) == 2 * 288


def test_the_logging_step_does_not_change_the_hydraulics(simulate):
    demand = {"mean": "40 m3/h", "randomness": {"size": "10 %"}}
    fine, coarse = simulate(demand=demand, step="20 s"), simulate(demand=demand, step="1 h")
    assert_allclose(fine.truth["level_m"][179::180], coarse.truth["level_m"], atol=2e-3)


def test_a_full_tank_spills_the_surplus(simulate):
    simulation = simulate(pump=PUMP | {"off_above": "6 m"})
    # It is full after 2.5 h of draining and 5 h of filling.
    assert volume_m3(simulation, "spill_m3h") == pytest.approx(60 * 40.5, rel=1e-3)
    (overflow,) = simulation.true_events
    assert (overflow.kind, overflow.ended_s) == ("overflow", None)


def test_an_empty_tank_leaves_demand_unmet(simulate):
    simulation = simulate(outages=[{"start": 0, "duration": "10 h"}])
    assert volume_m3(simulation, "unmet_demand_m3h") == pytest.approx(400 - 300)
    assert simulation.truth["level_m"].min() == 0


def test_a_float_valve_settles_as_an_exponential(simulate):
    valve = {"flow": "100 m3/h", "open_below": "3 m", "shut_above": "4 m"}
    truth = simulate(pump=None, float_valve=valve).truth
    hours = np.arange(1, len(truth) + 1) / 12
    assert_allclose(truth["level_m"], 3.6 - 0.6 * np.exp(-hours), atol=1e-4)


def test_a_float_valve_on_a_tiny_tank_does_not_chatter(simulate):
    valve = {"flow": "100 m3/h", "open_below": "3.9 m", "shut_above": "4 m"}
    truth = simulate(pump=None, float_valve=valve, tank={"area": "2 m2", "height": "5 m"}).truth
    assert_allclose(truth["inflow_m3h"][2:], 40, rtol=1e-6)


def test_a_tariff_pump_keeps_local_hours_across_a_clock_change(simulate):
    simulation = simulate(
        start="2024-03-29",
        timezone="Europe/Madrid",
        duration="4 d",
        tank={"area": "5000 m2", "height": "5 m"},
        pump=PUMP | {"hours": "22:00-6:30"},
    )
    middle = simulation.sensors["time"] - np.timedelta64(150, "s")
    hour = middle.dt.hour + middle.dt.minute / 60
    assert ((simulation.sensors["FI"] > 0) == ((hour >= 22) | (hour < 6.5))).all()


def test_outside_its_hours_a_pump_guards_the_reserve(simulate):
    truth = simulate(pump=PUMP | {"hours": "0:00-1:00", "reserve": "1 m"}).truth
    assert truth["level_m"].min() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("follows", ["random", "level"])
def test_a_drive_varies_the_flow_within_its_range(simulate, follows):
    pump = PUMP | {"speed": {"lowest": "60 %", "follows": follows, "every": "30 min"}}
    flow = simulate(pump=pump, sensors={"inflow": {"reading": "instant"}}).sensors["FI"]
    assert 60 <= flow[flow > 0].min() < 65
    assert 95 < flow.max() <= 100


@pytest.mark.parametrize(
    ("leak", "expected_m3"),
    [
        ({}, 6 * 38),
        ({"repair": "20 h"}, 6 * 10),
        ({"growth": "8 h"}, 6 * 34),
        ({"growth": "20 h", "repair": "20 h"}, 3 * 10 / 2),
        ({"intermittent": {"runs": "1 h", "pauses": "3 h"}}, 6 * 10),
        ({"intermittent": {"runs": "1 h", "pauses": "3 h"}, "repair": "14.5 h"}, 6 * 1.5),
    ],
)
def test_leak_volumes(simulate, leak, expected_m3):
    simulation = simulate(leaks={"start": "10 h", "flow": "6 m3/h"} | leak, **NO_TANK)
    assert simulation.true_events[0].volume_m3 == pytest.approx(expected_m3)


def test_losses_follow_pressure(simulate):
    truth = simulate(
        pressure={"high": "64 m", "low": "16 m"},
        background_loss={"high": "5 m3/h", "low": "2 m3/h"},
        leaks={"start": 0, "flow": "8 m3/h", "n1": 1.5},
    ).truth
    high = truth["high_pressure_share"]
    assert_allclose(truth["leak_1_m3h"], 8 * high + 1 * (1 - high))
    assert_allclose(truth["background_loss_m3h"], 5 * high + 2 * (1 - high))
    assert_allclose(truth[["loss_high_m3h", "loss_low_m3h"]].iloc[-1], [13, 3])


def test_a_downstream_leak_passes_the_supply_meter_but_is_not_demand(simulate):
    leak = {"start": 0, "flow": "6 m3/h", "where": "downstream"}
    simulation = simulate(leaks=leak, **NO_TANK)
    assert_allclose(simulation.sensors[["FI", "FC"]], 46)
    assert_allclose(simulation.truth["demand_m3h"], 40)
    assert_allclose(simulation.truth["loss_high_m3h"], 0)


def test_endless_switching_is_refused_quickly(simulate):
    with pytest.raises(InputError, match="over the limit of 5,000 a day"):
        simulate(duration="1 y", tank={"area": "1 cm2", "height": "5 m"})
