import pytest

from leaksim.model.errors import InputError
from leaksim.model.scenario import Scenario, bundled_scenarios, load_scenario
from leaksim.model.yaml_files import dump_model

ZONE = """\
duration: 48 h
tank: {area: 100 m2, height: 5 m}
pump:
  flow: 100 m3/h
  on_below: 2 m
  off_above: 4 m
demand: {mean: 40 m3/h}
leaks:
  - flow: 1 L/s
    start: 12 h
sensors:
  inflow: {noise: 1 %}
"""
CURVE = "curve: [[0 L/s, 70 m], [50 L/s, 30 m]]"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("12 h", "60 h", r"line 10: leaks\[0\].start: it is 2.5 d, .* ends at 2 d. Start it earl"),
        ("on_below", "on_bellow", r"line 5: pump.on_bellow: .*Did you mean 'on_below'"),
        ("1 L/s", "1", r"line 9: leaks\[0\].flow: the unit is missing"),
        ("4 m\n", "1 m\n", r"line 6: pump.off_above: it is not above on_below"),
        ("48 h", "31 y", r"line 1: duration: .*limit of 30 years"),
        ("48 h", "1 y\nstep: 1 s", r"line 1: duration: .*limit of 5,000,000"),
        ("48 h", "48 h\nstep: 1.5 s", r"line 2: step: .*whole number"),
        ("noise: 1 %", "unit: m3", r"line 12: sensors.inflow.unit: 'm3' is not a unit of flow"),
        ("noise: 1 %", "faults: {kind: step, start: 1 h}", r"line 12: .*faults.size: .*needs"),
        ("40 m3/h", "40 m3/h, daily: residental", r"line 7: .*Did you mean 'residential'"),
        ("4 m\n", "4 m\n  hours: 22-6\n", r"line 7: pump.hours: .*like 22:00-06:30"),
        ("tank: {area: 100 m2, height: 5 m}", "", r"line 3: pump: there is no tank"),
        ("duration", "strategy: mine.py\nduration", r"line 1: strategy: .*never runs code"),
        ("duration", "strategy: homogenous\nduration", r"line 1: strategy: .*mean 'homogeneous'"),
        ("duration", "strategy: mine.yaml\nduration", r"line 1: strategy: there is no file"),
        ("duration", "strategy:\n  memroy: 1 h\nduration", r"line 2: strategy.memroy: .*'memory'"),
        ("12 h", "2024-01-09", r"line 10: leaks\[0\].start: found the date .* such as 21 d"),
        ("noise: 1 %", "noise: 0.5", r"line 12: sensors.inflow.noise: that is 50% .*its sign"),
        ("noise: 1 %", "factor: 2 %", r"line 12: sensors.inflow.factor: .*write 1.02"),
        ("1 %}", "1 %}\n  level: {noise: 1 %}", r"line 13: sensors.level.noise: .*unit of length"),
        ("4 m\n", "4 m\n  lift: 9 m\n", r"line 7: pump.lift: a fixed flow ignores it"),
        ("flow: 100 m3/h", CURVE, r"line 3: pump.lift: .*2 to 4 m, off its curve of 30 to 70 m"),
        ("flow: 100 m3/h", f"{CURVE}\n  lift: 90 m", r"line 5: pump.lift: .*92 to 94 m"),
        ("duration", "format: 2\nduration", r"line 1: format"),
    ],
)
def test_a_mistake_names_file_line_key_and_remedy(tmp_path, old, new, message):
    (tmp_path / "zone.yaml").write_text(ZONE.replace(old, new))
    with pytest.raises(InputError, match=r"zone\.yaml, " + message):
        load_scenario(tmp_path / "zone.yaml")


def test_a_misspelt_name_suggests_a_bundled_one():
    with pytest.raises(InputError, match="Did you mean 'new-leak'"):
        load_scenario("new_leak")


def test_a_folder_does_not_hide_a_bundled_name(tmp_path, monkeypatch):
    (tmp_path / "new-leak").mkdir()
    monkeypatch.chdir(tmp_path)
    assert load_scenario("new-leak", seed=0).seed == 0


@pytest.mark.parametrize("name", bundled_scenarios())
def test_bundled_scenarios_describe_themselves_and_survive_saving(name, tmp_path):
    scenario = load_scenario(name)
    assert scenario.name == name
    assert scenario.description
    (tmp_path / "copy.yaml").write_text(dump_model(scenario))
    assert load_scenario(tmp_path / "copy.yaml") == scenario


def test_editors_get_a_schema_that_accepts_the_bundled_scenarios():
    import jsonschema
    import yaml

    validator = jsonschema.Draft202012Validator(Scenario.model_json_schema())
    for path in bundled_scenarios().values():
        content = yaml.safe_load(path.read_text())
        content.pop("start", None)  # PyYAML makes a date of it; editors keep it as text
        validator.validate(content)
