import pytest

from leaksim.simulation.simulate import simulate_scenario


@pytest.fixture
def simulate():
    """Run a plain zone with perfect sensors, with top-level keys replaced."""
    zone = {
        "duration": "2 d",
        "tank": {"area": "100 m2", "height": "5 m", "initial_level": "3 m"},
        "pump": {"flow": "100 m3/h", "on_below": "2 m", "off_above": "4 m"},
        "demand": {"mean": "40 m3/h", "daily": "flat"},
        "sensors": {"inflow": {}, "supply": {}, "level": {}},
    }
    return lambda **changes: simulate_scenario(zone | changes)
