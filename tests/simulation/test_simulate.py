import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from leaksim.logs.read import read_logs
from leaksim.model.scenario import bundled_scenarios, load_scenario
from leaksim.model.site import load_site
from leaksim.model.units import WEEK_S
from leaksim.model.yaml_files import dump_model
from leaksim.simulation.random_sites import random_site
from leaksim.simulation.simulate import simulate_scenario
from leaksim.simulation.variants import healthy, with_fault, with_gap, with_leak


def test_a_seed_fixes_the_output():
    first, again, other = (simulate_scenario(load_scenario("new-leak", n)) for n in (5, 5, 6))
    assert_frame_equal(first.sensors, again.sensors, check_exact=True)
    assert not np.allclose(first.truth["demand_m3h"], other.truth["demand_m3h"])


def test_a_leak_leaves_demand_and_noise_as_they_were():
    scenario = load_scenario("new-leak")
    leaking, sound = simulate_scenario(scenario), simulate_scenario(healthy(scenario))
    assert not np.allclose(leaking.sensors["h"], sound.sensors["h"])
    assert_allclose(leaking.truth["demand_m3h"], sound.truth["demand_m3h"], rtol=1e-12)
    assert_allclose(leaking.sensors["FC"], sound.sensors["FC"], rtol=1e-9)
    noise_m = [run.sensors["h"] - run.truth["level_m"] for run in (leaking, sound)]
    assert_allclose(*noise_m, atol=0.001)  # the level is rounded to a millimetre


def test_us_units_give_the_same_result():
    def scenario(flow, length, area, pressure):
        return {
            "duration": "5 d",
            "tank": {"area": area(100), "height": length(5)},
            "pump": {"flow": flow(100), "on_below": length(2), "off_above": length(4)},
            "pressure": {"high": pressure(50), "low": pressure(30)},
            "demand": {"mean": flow(40), "randomness": {"size": "5 %"}},
            "leaks": {"start": "1 d", "orifice": {"diameter": length(0.01)}},
            "sensors": {"inflow": {"noise": "1 %"}, "level": {"noise": length(0.005)}},
        }

    def written(unit, size=1):
        return lambda value: f"{value / size} {unit}"

    metric = scenario(*map(written, ["m3/h", "m", "m2", "m"]))
    us = scenario(
        *map(
            written, ["gpm", "ft", "ft2", "psi"], [0.22712470704, 0.3048, 0.09290304, 0.70306957964]
        )
    )
    assert_frame_equal(simulate_scenario(metric).sensors, simulate_scenario(us).sensors, rtol=1e-7)


@pytest.mark.parametrize("name", bundled_scenarios())
def test_the_written_log_and_site_read_back_as_the_readings(name, tmp_path):
    simulation = simulate_scenario(name)
    simulation.sensors.to_csv(tmp_path / "sensors.csv", index=False)
    (tmp_path / "site.yaml").write_text(dump_model(simulation.site))
    readings = read_logs(tmp_path / "sensors.csv", load_site(tmp_path / "site.yaml"))
    assert_allclose(readings.time_s, simulation.readings.time_s, rtol=0)
    for read, simulated in zip(readings.series, simulation.readings.series, strict=True):
        assert_allclose(read.volume_m3, simulated.volume_m3, atol=1e-6)
        assert_allclose(read.values, simulated.values, atol=1e-6)
    truth = simulation.truth
    metered_m3 = (truth["inflow_m3h"] / truth["inflow_factor"]).sum() * simulation.scenario.step_s
    assert np.nansum(readings.volume_m3("inflow")) == pytest.approx(metered_m3 / 3600, rel=0.03)
    json.dumps(simulation.to_dict(), allow_nan=False)


@pytest.mark.parametrize("seed", range(12))
def test_random_sites_rest_their_pump_and_meet_their_demand(seed):
    truth = simulate_scenario(with_leak(random_site(seed), 0.05, 0)).truth
    demand_m3h = truth["demand_m3h"].mean()
    assert truth["high_pressure_share"].mean() < 0.8
    assert truth["unmet_demand_m3h"].max() == truth["spill_m3h"].max() == 0
    assert truth["leak_1_m3h"].mean() == pytest.approx(0.05 * demand_m3h, rel=0.1)


def test_true_events_tell_what_was_added():
    scenario = with_leak(random_site(1), 0.05, WEEK_S, repair_s=2 * WEEK_S)
    scenario = with_fault(scenario, "supply", "step", 3 * WEEK_S, size=0.05)
    scenario = with_fault(scenario, "level", "freeze", 1000, duration_s=9000)
    freeze, gap, leak, meter = simulate_scenario(with_gap(scenario, 50_000, 7000)).true_events
    assert (freeze.fault, freeze.channel, gap.fault) == ("frozen", "level", "gap")
    assert (leak.onset_s - scenario.start_s, leak.ended_s - leak.onset_s) == (WEEK_S, WEEK_S)
    assert meter.factor.value == pytest.approx(scenario.sensors.supply.factor / 1.05)
