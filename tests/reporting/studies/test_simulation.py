from dataclasses import replace

from leaksim.reporting.documents import document_of
from leaksim.simulation.simulate import simulate_scenario


def test_unmet_demand_is_told():
    simulation = simulate_scenario("new-leak")
    assert document_of(simulation).summary[0].sentences == []

    truth = simulation.truth.copy()
    truth.loc[100:135, "unmet_demand_m3h"] = 10.0
    (sentence,) = document_of(replace(simulation, truth=truth)).summary[0].sentences
    assert "3 h in all" in sentence
    assert "30.0 m³ of demand" in sentence
