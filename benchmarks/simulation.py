"""The simulator beside EPANET through WNTR on one tank, and its memory over ten years.

EPANET solves a pipe network, where leaksim integrates one zone.
"""

import subprocess
import sys

import numpy as np

from benchmarks.epanet_logs import STEP_S, TANK_FLOOR_M, add_leak, pumped_zone, run_epanet
from benchmarks.timing import best_seconds, print_race
from leaksim.model.scenario_outflow import DAILY_PATTERNS
from leaksim.model.units import DAY_S, GRAVITY_MS2, HOUR_S
from leaksim.simulation.simulate import simulate_scenario

_CURVE = [(0, 60), (80, 54), (130, 46), (170, 36)]
_DEMAND_M3H, _HOLE_M2, _INITIAL_LEVEL_M = 50, 1e-4, 3.0
_TEN_YEARS = """
import resource
from leaksim.model.scenario import load_scenario
from leaksim.simulation.simulate import simulate_scenario
from leaksim.simulation.variants import revised
simulate_scenario(revised(load_scenario("new-leak"), duration="10 y"))
usage = resource.getrusage(resource.RUSAGE_SELF)
print(f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")
"""


def one_tank_scenario(days):
    """A pump, a tank, a daily demand and a hole that is open for the middle half of the run."""
    head = f"{TANK_FLOOR_M + _INITIAL_LEVEL_M} m"
    return {
        "duration": f"{days} d",
        "tank": {"diameter": "15 m", "height": "6 m", "initial_level": f"{_INITIAL_LEVEL_M} m"},
        "pump": {
            "curve": [[f"{flow} m3/h", f"{head} m"] for flow, head in _CURVE],
            "lift": f"{TANK_FLOOR_M} m",
            "on_below": "2 m",
            "off_above": "4.5 m",
        },
        "pressure": {"high": head, "low": head, "follows_level": True},
        "demand": {"mean": f"{_DEMAND_M3H} m3/h"},
        "leaks": {
            "start": f"{days / 4} d",
            "repair": f"{3 * days / 4} d",
            "orifice": {"area": f"{_HOLE_M2} m2", "discharge_coefficient": 0.6},
        },
        "sensors": {"inflow": {}, "supply": {}, "level": {}},
    }


def one_tank_network(days):
    """The same system for EPANET."""
    network = pumped_zone(
        days,
        diameter_m=15,
        curve=_CURVE,
        on_below_m=2,
        off_above_m=4.5,
        initial_level_m=_INITIAL_LEVEL_M,
    )
    hours = np.arange(STEP_S / 2, DAY_S, STEP_S) / HOUR_S
    pattern = np.interp(hours, np.arange(24), DAILY_PATTERNS["residential"], period=24)
    network.add_pattern("daily", pattern / pattern.mean())
    network.get_node("main").add_demand(_DEMAND_M3H / HOUR_S, "daily")
    coefficient = 0.6 * _HOLE_M2 * (2 * GRAVITY_MS2) ** 0.5
    add_leak(network, "main", coefficient, round(days * DAY_S / 4), round(days * DAY_S * 3 / 4))
    return network


def main():
    for days in (1, 30, 365):
        scenario, network = one_tank_scenario(days), one_tank_network(days)
        ours_s = best_seconds(lambda scenario=scenario: simulate_scenario(scenario))
        peer_s = best_seconds(lambda network=network: run_epanet(network))
        print_race(f"Simulate {days} d at 5 minutes", ours_s, "EPANET", peer_s, 2)
    # Through a shell that forks: a process started directly would inherit this one's peak memory.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", _TEN_YEARS]
    usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    print(f"Ten years of new-leak, whole process: {usage} (under 500 MB is the target)")


if __name__ == "__main__":
    main()
