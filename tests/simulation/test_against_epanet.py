import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("wntr")

from benchmarks.epanet_logs import epanet_log, run_epanet
from benchmarks.simulation import one_tank_network, one_tank_scenario
from leaksim.simulation.simulate import simulate_scenario

DAYS = 8


@pytest.fixture(scope="module")
def ours():
    return simulate_scenario(one_tank_scenario(DAYS))


@pytest.fixture(scope="module")
def epanet():
    network = one_tank_network(DAYS)
    network.options.time.report_timestep = network.options.time.hydraulic_timestep = 60
    return run_epanet(network)


def test_level_agrees(ours, epanet):
    level_m = epanet.node["pressure"]["tank"].to_numpy()[5::5]
    assert_allclose(ours.truth["level_m"], level_m, rtol=0.01)


def test_pump_switches_agree(ours, epanet):
    running = epanet.link["flowrate"]["pump"] > 0
    switches_s = running.index[1:][np.diff(running.to_numpy())].to_numpy()
    assert len(switches_s) > 15
    shortest_spell_s = np.diff(switches_s).min()
    # EPANET reports once a minute, so on average it shows a switch half a minute late.
    assert_allclose(
        ours.pump_switches_s - ours.scenario.start_s, switches_s - 30, atol=0.01 * shortest_spell_s
    )


def test_leak_volume_agrees(ours, epanet):
    volume_m3 = epanet.link["flowrate"]["stub"].sum() * 60
    assert ours.true_events[0].volume_m3 == pytest.approx(volume_m3, rel=0.01)


def test_a_fresh_epanet_log_loses_what_it_says():
    made = epanet_log(0)
    log = made.log
    net_m3 = (log["pump"] - made.supply_factor * log["consumption"]).sum() / 12
    stored_m3 = np.diff(made.site.tanks[0].volume_m3(log["level"].iloc[[0, -1]]))[0]
    leaked_m3 = made.leak_m3h * (made.repair_s - made.onset_s) / 3600
    assert net_m3 - stored_m3 == pytest.approx(leaked_m3, rel=0.15)
