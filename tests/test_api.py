import json
import subprocess
import sys

import jsonschema
import pandas as pd
import pytest
import yaml

import leaksim


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, leaksim.cli.commands; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "pandas", "pydantic", "numba", "rich", "matplotlib"}


def test_nothing_is_written_without_out(tmp_path):
    result = leaksim.run("new-leak", seed=3)
    assert result.to_dict()["truth"]["seed"] == 3
    assert "analysis" in result.sections
    assert not list(tmp_path.iterdir())


def test_files_and_objects_give_the_same_result():
    simulation = leaksim.simulate("new-leak", out="sim")
    from_files = leaksim.monitor("sim/sensors.csv", "sim/site.yaml").to_dict()
    halves = [simulation.sensors.iloc[4000:], simulation.sensors.iloc[:4000]]
    from_objects = leaksim.monitor(halves, simulation.site).to_dict()
    assert from_files["volumes_m3"] == pytest.approx(from_objects["volumes_m3"])
    assert [e["raised"] for e in from_files["events"]] == [
        e["raised"] for e in from_objects["events"]
    ]
    assert from_files["events"]


def test_a_simulation_never_replaces_a_site_file_that_it_did_not_write(tmp_path):
    (tmp_path / "site.yaml").write_text("name: mine")
    with pytest.raises(leaksim.InputError, match="not written by a simulation"):
        leaksim.simulate("new-leak", out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["name: mine"]


def test_a_replayed_demand_is_an_input_too(tmp_path):
    stamps = pd.date_range("2024-01-08", periods=48, freq="h")
    pd.DataFrame({"time": stamps, "q": 5.0}).to_csv("truth.csv", index=False)
    scenario = {
        "duration": "1 d",
        "demand": {"series": {"file": "truth.csv", "column": "q", "unit": "m3/h"}},
        "sensors": {"inflow": {}},
    }
    with pytest.raises(leaksim.InputError, match=r"truth\.csv is an input"):
        leaksim.simulate(scenario, out=tmp_path)


def test_a_useless_folder_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(leaksim.InputError, match="is a file"):
        leaksim.compare("new-leak", out="file/below", progress=pytest.fail)


def test_bundled_scenarios_and_a_site_satisfy_the_schemas():
    validator = jsonschema.Draft202012Validator(leaksim.schema("scenario"))
    for scenario in leaksim.scenarios():
        content = json.dumps(yaml.safe_load(scenario.path.read_text("utf-8")), default=str)
        validator.validate(json.loads(content))
    site = {"tank": {"area": "300 m2"}, "channels": {"inflow": {"column": "FI", "unit": "L/s"}}}
    jsonschema.validate(site, leaksim.schema("site"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(site | {"tnak": 1}, leaksim.schema("site"))
