import numpy as np
import pytest
from numpy.testing import assert_allclose

from leaksim.model.scenario import load_scenario
from leaksim.model.units import DAY_S
from leaksim.simulation.random_sites import random_site
from leaksim.simulation.simulate import simulate_scenario
from leaksim.simulation.variants import revised, with_fault, with_gap
from leaksim.studies.baselines import rolling_balance_score
from leaksim.studies.oracle import oracle_score

ZONE = {
    "duration": "4 d",
    "tank": {"area": "100 m2", "height": "5 m"},
    "pump": {"flow": "100 m3/h", "on_below": "2 m", "off_above": "4 m"},
    "pressure": {"high": "50 m", "low": "50 m"},
    "demand": {"mean": "40 m3/h"},
    "background_loss": {"high": "3 m3/h"},
    "leaks": {"start": "3 d", "flow": "2 m3/h"},
    "sensors": {"inflow": {}, "supply": {}, "level": {}},
}


def test_the_rolling_balance_takes_a_day_to_show_the_whole_leak():
    simulation = simulate_scenario(ZONE)
    score = rolling_balance_score(simulation.readings, simulation.site)
    assert_allclose(score[[3 * 288 - 1, 3 * 288 + 143, 4 * 288 - 1]], [0, 1, 2], atol=1e-6)


def test_the_oracle_equals_a_batch_likelihood_ratio():
    noisy = {
        "inflow": {"factor": 1.1, "noise_floor": "1 m3/h"},
        "supply": {"factor": 0.9},
        "level": {"noise": "5 mm"},
    }
    leak = {"start": "1 d", "flow": "20 m3/h"}
    simulation = simulate_scenario(ZONE | {"duration": "1470 min", "leaks": leak, "sensors": noisy})
    log, rows = simulation.sensors, len(simulation.sensors)
    # Generalised least squares on level differences, whose errors are tridiagonal.
    missing_m3 = ((1.1 * log["FI"] - 0.9 * log["FC"] - 3) / 12 - 100 * log["h"].diff())[1:]
    differences = np.diff(np.eye(rows), axis=0)
    covariance = 0.5**2 * differences @ differences.T + (1.1 / 12) ** 2 * np.eye(rows - 1)
    steps = np.triu(np.ones((rows - 1, rows - 1)))
    weighted = steps @ np.linalg.inv(covariance)
    expected = (weighted @ missing_m3 / np.sqrt((weighted * steps).sum(axis=1))).max()
    assert oracle_score(simulation)[-1] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_oracle_is_not_fooled_by_faults_that_it_is_told(seed):
    scenario = with_fault(random_site(seed), "level", "freeze", 5 * DAY_S, duration_s=DAY_S)
    scenario = with_fault(scenario, "supply", "spikes", 9 * DAY_S, duration_s=DAY_S, size=3)
    scenario = with_fault(scenario, "inflow", "step", 12 * DAY_S, size=0.1)
    score = oracle_score(simulate_scenario(with_gap(scenario, 20 * DAY_S, DAY_S)))
    assert 2.5 < score.max() < 5.5


def test_the_oracle_needs_no_tank():
    scenario = load_scenario("trunk-main")
    simulation = simulate_scenario(revised(scenario, leaks=scenario.leaks[:1]))
    since_s = simulation.readings.time_s - simulation.true_events[0].onset_s
    score = oracle_score(simulation)
    assert score[since_s < 0].max() < 5 < score[since_s > DAY_S / 2].min()
