import pytest

from leaksim.model.scenario import bundled_scenarios
from leaksim.monitoring.monitor import monitor_readings
from leaksim.simulation.simulate import simulate_scenario
from leaksim.studies.marking import mark_events


@pytest.mark.parametrize("name", bundled_scenarios())
def test_the_monitor_tells_each_scenario_as_it_happened(name):
    simulation = simulate_scenario(name)
    events = monitor_readings(simulation.readings, simulation.site).events
    marks = mark_events(simulation.true_events, events)
    named = {true.kind for true in simulation.true_events if true.id in marks.found}
    assert named == {true.kind for true in simulation.true_events}
    assert not marks.misnamed
    assert all(event.withdrawn for event in marks.false)
