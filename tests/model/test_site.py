import pytest
import yaml

from leaksim.model.errors import InputError
from leaksim.model.site import load_site
from leaksim.model.yaml_files import dump_model

SITE = """\
name: Añover
country: NO
tank: {table: [[0 m, 0 m3], [1 m, 50 m3], [3 m, 250 m3]]}
channels:
  inflow: {column: FI, unit: m3/h}
  level: {column: h, unit: m}
"""


def loaded(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "site.yaml"
    path.write_text(text, encoding=encoding)
    return load_site(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_stays_as_typed(tmp_path, encoding):
    site = loaded(tmp_path, SITE.replace("channels", "Channels"), encoding)
    assert (site.name, site.country) == ("Añover", "NO")


def test_a_site_survives_saving(tmp_path):
    site = loaded(tmp_path, SITE)
    assert load_site(yaml.safe_load(dump_model(site))) == site


def test_a_tank_table_is_interpolated_and_continued(tmp_path):
    (tank,) = loaded(tmp_path, SITE).tanks
    assert tank.volume_m3([-0.1, 0.5, 2, 4]) == pytest.approx([-5, 25, 150, 350])
    assert tank.level_m([25, 350]) == pytest.approx([0.5, 4])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("column: FI", "colum: FI", "line 5: channels.inflow.colum: .* Did you mean 'column'"),
        ("unit: m3/h", "unit: m", "line 5: channels.inflow.unit: 'm' is not a unit of flow"),
        ("3 m, 250", "3 m, 20", r"line 3: tank.table\[2\]: level and volume must both rise"),
        ("country: NO", "name: Other", "line 2: name is given twice"),
        ("country: NO", "timezone: Europe/Madird", "line 2: timezone: .* Europe/Madrid"),
        ("  level: {column: h, unit: m}\n", "", "line 3: tank: .* Give one level a tank"),
        ("m3/h}", "m3/h", "not valid YAML"),
        ("NO", "[" * 5000, "nested|not valid YAML"),
    ],
)
def test_a_mistake_names_its_line_and_remedy(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, SITE.replace(old, new))


def test_aliases_that_multiply_are_refused(tmp_path):
    lines = ["a0: &a0 [x, x]"] + [f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="over the limit"):
        loaded(tmp_path, "\n".join(lines))
