"""Logs from EPANET, through WNTR: a second simulator, so the monitor is not judged by its own.

`python -m benchmarks.epanet_logs FOLDER [SEED]` writes one as log.csv and site.yaml.
"""

import math
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import wntr

from leaksim.model.scenario_outflow import DAILY_PATTERNS
from leaksim.model.site import Site, load_site
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.model.yaml_files import dump_model

STEP_S = 300
START = pd.Timestamp("2024-01-08", tz="UTC")
TANK_FLOOR_M = 40.0


@dataclass(frozen=True)
class EpanetLog:
    log: pd.DataFrame
    site: Site
    onset_s: float
    repair_s: float
    leak_m3h: float
    supply_factor: float


def pumped_zone(days, *, diameter_m, curve, on_below_m, off_above_m, initial_level_m):
    """A pump that lifts from a source at head zero into `main`, which a wide pipe joins to a tank.

    `curve` holds points of flow [m³/h] and head [m].
    """
    network = wntr.network.WaterNetworkModel()
    times = network.options.time
    times.duration = round(days * DAY_S)
    times.hydraulic_timestep = times.report_timestep = times.pattern_timestep = STEP_S
    network.options.hydraulic.inpfile_units = "LPS"
    network.options.quality.parameter = "NONE"
    network.add_reservoir("source", base_head=0.0)
    network.add_junction("main", elevation=0.0)
    network.add_tank("tank", TANK_FLOOR_M, initial_level_m, 0.0, 6.0, diameter_m)
    network.add_pipe("riser", "main", "tank", length=10, diameter=0.5, roughness=140)
    network.add_curve("curve", "HEAD", [(flow / HOUR_S, head) for flow, head in curve])
    network.add_pump("pump", "source", "main", "HEAD", "curve", initial_status="CLOSED")
    tank, pump = network.get_node("tank"), network.get_link("pump")
    controls = wntr.network.controls
    for relation, level_m, status in (("<", on_below_m, 1), (">", off_above_m, 0)):
        condition = controls.ValueCondition(tank, "level", relation, level_m)
        action = controls.ControlAction(pump, "status", status)
        network.add_control(f"pump{status}", controls.Control(condition, action))
    return network


def add_leak(network, node, coefficient, onset_s, repair_s):
    """A hole that loses `coefficient`·sqrt(head) m³/s, on a stub that opens and shuts."""
    network.add_junction("hole", elevation=0.0)
    network.get_node("hole").emitter_coefficient = coefficient
    network.add_pipe("stub", node, "hole", 1, 0.3, 140, initial_status="CLOSED")
    controls = wntr.network.controls
    for time_s, status in ((onset_s, 1), (repair_s, 0)):
        condition = controls.SimTimeCondition(network, "=", time_s)
        action = controls.ControlAction(network.get_link("stub"), "status", status)
        network.add_control(f"leak{status}", controls.Control(condition, action))


def run_epanet(network):
    with tempfile.TemporaryDirectory() as folder:
        return wntr.sim.EpanetSimulator(network).run_sim(file_prefix=str(Path(folder) / "zone"))


def epanet_log(seed):
    """Six weeks of spot readings, rounded to two decimals, with one leak and its repair."""
    rng = np.random.default_rng(seed)
    days, demand_m3h = 42, rng.uniform(15, 40)
    pump_m3h, supply_factor = demand_m3h * rng.uniform(2, 2.8), rng.normal(1, 0.03)
    diameter_m = round(rng.uniform(14, 18) * math.sqrt(demand_m3h / 20), 1)
    network = pumped_zone(
        days,
        diameter_m=diameter_m,
        curve=[(pump_m3h, TANK_FLOOR_M + 6)],
        on_below_m=2.4,
        off_above_m=3.9,
        initial_level_m=3.5,
    )
    streets = _add_streets(network, demand_m3h, days, rng)
    onset_s = STEP_S * round(rng.uniform(22, 26) * DAY_S / STEP_S)
    repair_s = onset_s + STEP_S * round(rng.uniform(8, 12) * DAY_S / STEP_S)
    coefficient = rng.uniform(0.04, 0.06) * demand_m3h / HOUR_S / math.sqrt(TANK_FLOOR_M)
    add_leak(network, rng.choice(streets).item(), coefficient, onset_s, repair_s)
    results = run_epanet(network)

    flows_m3h, nodes = results.link["flowrate"].astype(float) * HOUR_S, results.node
    used_m3h = nodes["demand"][streets].astype(float).sum(axis=1) * HOUR_S
    noise = 1 + 0.005 * rng.standard_normal((2, len(used_m3h)))
    log = pd.DataFrame(
        {
            "pump": flows_m3h["pump"] * noise[0],
            "consumption": used_m3h / supply_factor * noise[1],
            "level": nodes["pressure"]["tank"].astype(float),
        }
    ).round(2)
    log.insert(0, "time", START + pd.to_timedelta(log.index, unit="s"))
    channels = {
        "inflow": {"column": "pump", "unit": "m3/h"},
        "supply": {"column": "consumption", "unit": "m3/h"},
        "level": {"column": "level", "unit": "m"},
    }
    site = {"name": f"EPANET {seed}", "tank": {"diameter": f"{diameter_m} m"}, "channels": channels}
    return EpanetLog(
        log.reset_index(drop=True),
        load_site(site),
        START.timestamp() + onset_s,
        START.timestamp() + repair_s,
        float(flows_m3h["stub"].loc[onset_s : repair_s - 1].mean()),
        supply_factor,
    )


def _add_streets(network, demand_m3h, days, rng):
    """A ring of six streets off the main, each with its own noisy daily pattern."""
    streets = [f"street{number}" for number in range(6)]
    hours = np.arange(round(days * DAY_S / STEP_S)) * STEP_S / HOUR_S
    for name, share in zip(streets, rng.dirichlet([4] * len(streets)), strict=True):
        daily = DAILY_PATTERNS["industrial" if name == streets[0] else "residential"]
        pattern = np.interp(hours + rng.normal(0, 0.5), np.arange(24), daily, period=24)
        pattern *= np.interp(hours, 24 * np.arange(days), rng.lognormal(0, 0.06, days))
        pattern *= rng.lognormal(0, 0.08, len(hours))
        network.add_pattern(name, pattern / pattern.mean())
        network.add_junction(name, share * demand_m3h / HOUR_S, name, rng.uniform(0, 12))
    for start, end in zip(["main", *streets], [*streets, "main"], strict=True):
        network.add_pipe(f"{start}-{end}", start, end, rng.uniform(200, 600), 0.15, 120)
    return streets


def main():
    folder, seed = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    made = epanet_log(seed)
    folder.mkdir(parents=True, exist_ok=True)
    made.log.to_csv(folder / "log.csv", index=False)
    (folder / "site.yaml").write_text(dump_model(made.site), encoding="utf-8")
    onset, repair = (pd.Timestamp(time_s, unit="s") for time_s in (made.onset_s, made.repair_s))
    print(f"{made.leak_m3h:.2f} m3/h from {onset} to {repair}; factor {made.supply_factor:.3f}")


if __name__ == "__main__":
    main()
