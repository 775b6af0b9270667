import numpy as np
import pandas as pd
import pytest

from leaksim.model.site import load_site

AREA_M2 = 150.0


def _zone_log(days=6, start="2025-10-23", seed=1, loss=0.05, burst=0.0, step_s=300):
    """A level-switched pump, a tank and a daily demand, as rounded spot readings in UTC."""
    rng = np.random.default_rng(seed)
    hours = np.arange(days * 86400 // step_s + 1) * step_s / 3600
    demand = 30 + 12 * np.sin(hours * np.pi / 12) + 5 * np.sin(hours * np.pi / 4)
    lost = 30 * loss / (1 - loss) + burst * (hours > hours[-1] / 3)
    pump_m3h, running, level = 2.2 * (30 + lost.max()), True, 3.0
    inflows, levels = [], []
    for used, leaked in zip(demand, lost, strict=True):
        running = level < 2 or (running and level < 4)
        inflow = pump_m3h * running
        if levels:
            level += ((inflow + inflows[-1]) / 2 - used - leaked) * step_s / 3600 / AREA_M2
        inflows.append(inflow)
        levels.append(level)
    noise = rng.normal(size=(3, len(hours)))
    columns = {
        "FI": np.round(inflows * (1 + 0.005 * noise[0]), 2),
        "FC": np.round(demand * (1 + 0.005 * noise[1]), 2),
        "h": np.round(levels + 0.002 * noise[2], 2),
    }
    stamps = pd.date_range(start, periods=len(hours), freq=f"{step_s}s", tz="UTC", name="Time")
    return pd.DataFrame(columns, stamps)


def _zone_site(inflow=(), supply=(), level=(), **settings):
    channels = {
        "inflow": {"column": "FI", "unit": "m3/h", **dict(inflow)},
        "supply": {"column": "FC", "unit": "m3/h", **dict(supply or ())},
        "level": {"column": "h", "unit": "m", **dict(level)},
    }
    if supply is None:
        del channels["supply"]
    basics = {"timezone": "Europe/Madrid", "tank": {"area": f"{AREA_M2} m2"}, "channels": channels}
    return load_site(basics | settings)


@pytest.fixture(scope="session")
def zone_log():
    return _zone_log


@pytest.fixture(scope="session")
def zone_site():
    return _zone_site


@pytest.fixture(scope="session")
def meter_site():
    def make(timezone="UTC", time=None, **channel):
        inflow = {"column": "Q", "unit": "m3/h"} | channel
        return load_site({"timezone": timezone, "time": time, "channels": {"inflow": inflow}})

    return make


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file
