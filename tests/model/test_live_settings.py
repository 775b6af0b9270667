import pytest

from leaksim.model.errors import InputError
from leaksim.model.live_settings import LiveSettings
from leaksim.model.yaml_files import load_model

QUERY = {"sql": "${URL}", "watermark": "time"}


def test_paths_are_beside_the_site_file(tmp_path):
    (file := tmp_path / "live.yaml").write_text("sources: {file: logs/scada.csv}\nlateness: 2 h")

    live = load_model(LiveSettings, file)

    assert (live.sources[0].file, live.lateness_s) == (tmp_path / "logs" / "scada.csv", 7200)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"file": "a.csv", "folder": "b"}, "exactly one of"),
        ({"mqtt": "mqtt://broker"}, "also needs `topics`"),
        ({"mqtt": "mqtt://broker", "topics": "plant/#/flow"}, "# for the last"),
        ({"file": "a.csv", "pattern": "*.csv"}, "belongs to a folder source"),
        ({"mqtt": "mqtt://me:hunter2@broker", "topics": "a"}, "password must not stand"),
        (QUERY | {"sql": "db://host?password=hunter2", "query": "SELECT 1"}, "password must not"),
        (QUERY | {"query": "DELETE FROM log"}, "one SELECT"),
        (QUERY | {"query": "SELECT 1; DROP TABLE log"}, "one SELECT"),
        ([{"file": "a/log.csv"}, {"file": "b/log.csv"}], "two sources are called 'log.csv'"),
    ],
)
def test_mistakes_are_named_without_showing_a_password(sources, message):
    with pytest.raises(InputError, match=message) as raised:
        load_model(LiveSettings, {"sources": sources})

    assert "hunter2" not in str(raised.value)
