import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leaksim.model.errors import InputError
from leaksim.simulation.simulate import simulate_scenario

FLAT = {"mean": "40 m3/h", "daily": "flat"}


def demand_of(demand, **keys):
    scenario = {"duration": "7 d", "demand": demand, "sensors": {"inflow": {"reading": "instant"}}}
    return simulate_scenario(scenario | keys).sensors.set_index("time")["FI"]


def test_patterns_keep_the_mean_and_follow_local_time():
    weights = {"mean": "40 m3/h", "daily": [1, 1, 4, 1], "weekly": [1, 1, 2, 1, 1, 1, 1]}
    demand = demand_of(weights, timezone="Asia/Kathmandu")
    assert demand.mean() == pytest.approx(40)
    assert demand.idxmax() == pd.Timestamp("2024-01-10 12:00", tz="Asia/Kathmandu")


def test_the_weekend_has_its_own_pattern():
    demand = demand_of(FLAT | {"weekend": [1, 3]})
    assert demand["2024-01-12 12:00"] == pytest.approx(40)
    assert demand["2024-01-13 12:00"] == pytest.approx(60)


def test_the_season_peaks_on_its_day():
    season = {"amplitude": "20 %", "peak_day": 100}
    demand = demand_of(FLAT | {"season": season}, duration="1 y", step="1 d")
    assert (demand.idxmax().day_of_year, demand.max()) == (100, pytest.approx(48))


def test_randomness_has_its_size_and_correlation():
    randomness = {"size": "10 %", "correlation": "1 h"}
    demand = demand_of(FLAT | {"randomness": randomness}, duration="1 y", step="1 h")
    assert demand.mean() == pytest.approx(40, rel=0.01)
    assert demand.std() == pytest.approx(4, rel=0.05)
    assert demand.autocorr() == pytest.approx(np.exp(-1), abs=0.03)


def test_draws_add_their_volume():
    draw = {"start": "1 d", "duration": "2 h", "flow": "30 m3/h"}
    assert (demand_of(FLAT | {"draws": [draw, draw]}) - 40).sum() / 12 == pytest.approx(120)


def test_an_irregular_user_draws_for_its_share_of_the_time():
    user = {"flow": "20 m3/h", "duration": "1 h", "pause": "3 h"}
    demand = demand_of(FLAT | {"random_draws": user}, duration="200 d")
    assert demand.mean() == pytest.approx(45, abs=0.5)


@pytest.fixture
def series(tmp_path):
    rows = [f"2020-05-01 {hour:02}:00,{hour}" for hour in range(24)]
    (tmp_path / "use.csv").write_text("\n".join(["time,use", *rows]))
    return {"file": tmp_path / "use.csv", "column": "use", "unit": "L/s"}


def test_a_series_is_found_beside_its_scenario_and_replayed(series, tmp_path):
    (tmp_path / "zone.yaml").write_text(
        "duration: 2 d\nstep: 1 h\nsensors: {inflow: {reading: instant, unit: L/s}}\n"
        "demand: {series: {file: use.csv, column: use, unit: L/s, repeat: true}}"
    )
    flow = simulate_scenario(tmp_path / "zone.yaml").sensors["FI"]
    assert_allclose(flow, np.arange(1, 49) % 24, atol=1e-9)


def test_a_short_series_is_refused(series):
    with pytest.raises(InputError, match=r"covers 1 d, but the run lasts 7 d.*repeat"):
        demand_of({"series": series})
