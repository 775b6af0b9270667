"""Healthy pumped zones drawn at random, to measure a monitor on sites that it was not tuned to.

Add leaks and faults with `leaksim.simulation.variants`.
"""

from datetime import date, timedelta
from typing import Any

import numpy as np

from leaksim.model.scenario import Scenario, load_scenario
from leaksim.model.scenario_outflow import DAILY_PATTERNS
from leaksim.model.units import WEEK_S
from leaksim.simulation.randomness import stream

PUMP_KINDS = ("level-switched", "tariff", "variable-speed")
HISTORY_S = 3 * WEEK_S
"""The healthy time that studies allow before a fault."""


def random_site(seed: int, duration_s: float = 4 * WEEK_S) -> Scenario:
    """A site with both meters and a tank. The seed alone fixes it; pump kinds take turns.

    Demand is 15 to 300 m³/h, the step 5 or 15 minutes, level noise 2 to 8 mm, flow noise 0.5 to
    2%, background loss 2 to 8%, and each factor has a standard deviation of 2%. The pump is off
    at least a fifth of the time. Half of the sites log spot flows, and half mean flows.
    """
    rng = stream(seed, "site")
    kind = PUMP_KINDS[seed % len(PUMP_KINDS)]
    demand_m3h = np.exp(rng.uniform(np.log(15), np.log(300)))
    high_m, pressure_ratio, n1 = rng.uniform(40, 70), rng.uniform(0.55, 0.9), rng.uniform(0.5, 1.5)
    mean_loss_m3h = rng.uniform(0.02, 0.08) * demand_m3h
    stored_hours = rng.uniform(20, 30) if kind == "tariff" else rng.uniform(12, 30)
    return load_scenario(
        {
            "name": f"random-site-{seed}",
            "description": f"A random site with a {kind} pump.",
            "seed": seed,
            "start": date(2023, 1, 2) + timedelta(days=int(rng.integers(365))),
            "duration": f"{duration_s} s",
            "step": f"{rng.choice([5, 15])} min",
            "tank": {"area": f"{stored_hours * demand_m3h / 5} m2", "height": "5 m"},
            "pump": _pump(kind, demand_m3h, rng),
            "pressure": {"high": f"{high_m} m", "low": f"{high_m * pressure_ratio} m", "n1": n1},
            "demand": _demand(demand_m3h, rng),
            "background_loss": {"high": f"{2 * mean_loss_m3h / (1 + pressure_ratio**n1)} m3/h"},
            "sensors": _sensors(rng),
        }
    )


def _pump(kind: str, demand_m3h: float, rng: np.random.Generator) -> dict[str, Any]:
    levels = {"on_below": f"{rng.uniform(2.2, 3.2)} m", "off_above": f"{rng.uniform(4, 4.7)} m"}
    if kind == "variable-speed":
        speed = {"lowest": rng.uniform(0.55, 0.75), "every": f"{rng.integers(60, 240)} min"}
        return levels | {"flow": f"{rng.uniform(2.2, 3.2) * demand_m3h} m3/h", "speed": speed}
    if kind == "tariff":
        hours = f"{rng.integers(21, 24)}:00-{rng.integers(6, 9)}:00"
        levels |= {"hours": hours, "reserve": "1.2 m"}
    flow_m3h = rng.uniform(2.0 if kind == "tariff" else 1.7, 3.0) * demand_m3h
    # Half of these pumps hold one flow; the others lose a few percent as the tank fills.
    if rng.random() < 0.5:
        return levels | {"flow": f"{flow_m3h} m3/h"}
    head_m = rng.uniform(30, 70)
    curve = [
        [f"{share * flow_m3h} m3/h", f"{head_m * (4 - share**2) / 3} m"]
        for share in (0, 0.5, 0.8, 1.2, 1.5, 2)
    ]
    return levels | {"curve": curve, "lift": f"{head_m - 3.5} m"}


def _demand(mean_m3h: float, rng: np.random.Generator) -> dict[str, Any]:
    industry = rng.uniform(0, 0.4)
    homes, works = np.array(DAILY_PATTERNS["residential"]), np.array(DAILY_PATTERNS["industrial"])
    return {
        "mean": f"{mean_m3h} m3/h",
        "daily": ((1 - industry) * homes + industry * works).tolist(),
        "weekend": np.roll(homes, 1).tolist(),
        "weekly": [1] * 5 + [rng.uniform(0.85, 1.1)] * 2,
        "season": {"amplitude": rng.uniform(0, 0.15)},
        "randomness": [
            {"size": rng.uniform(0.03, 0.08), "correlation": f"{rng.uniform(0.5, 3)} h"},
            {"size": rng.uniform(0.01, 0.04), "correlation": "2 d"},
        ],
    }


def _sensors(rng: np.random.Generator) -> dict[str, Any]:
    reading = str(rng.choice(["instant", "mean"]))
    meters = {
        role: {"reading": reading, "factor": rng.normal(1, 0.02), "noise": rng.uniform(0.005, 0.02)}
        for role in ("inflow", "supply")
    }
    return meters | {"level": {"noise": f"{rng.uniform(2, 8)} mm"}}
