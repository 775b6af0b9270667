import pandas as pd
import pytest

from leaksim import InputError
from leaksim.reporting import pdf
from leaksim.reporting.folder import safe_name
from leaksim.reporting.save import MAX_TRAJECTORY_ROWS, save_result


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("L-Town Area C", "l-town-area-c"),
        ("../../etc", "etc"),
        ("/", "result"),
        ("배수지 1", "배수지-1"),
        ("x" * 500, "x" * 60),
    ],
)
def test_a_name_becomes_one_path_component(name, safe):
    assert safe_name(name) == safe


def test_a_failure_leaves_earlier_results_whole(make_result, tmp_path, monkeypatch):
    save_result(make_result(rows=10), tmp_path, report=False, inputs=[])
    before = contents(tmp_path)

    def run_out_of_space(document):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pdf, "pdf_bytes", run_out_of_space)
    with pytest.raises(InputError, match="No space left"):
        save_result(make_result(rows=20), tmp_path, report=True, inputs=[])
    assert contents(tmp_path) == before


def test_an_input_is_never_overwritten_under_another_name(make_result, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "events.csv").write_text("my log")
    (tmp_path / "link.csv").symlink_to(out / "events.csv")
    with pytest.raises(InputError, match=r"events\.csv is an input"):
        save_result(make_result(), out, report=False, inputs=[tmp_path / "link.csv"])
    assert contents(out) == {"events.csv": b"my log"}


def test_a_long_trajectory_is_thinned_and_keeps_its_last_row(make_result, tmp_path):
    result = make_result(rows=50_001)
    save_result(result, tmp_path, report=False, inputs=[])
    stamps = pd.read_csv(tmp_path / "estimates.csv")["time"]
    assert MAX_TRAJECTORY_ROWS / 2 < len(stamps) <= MAX_TRAJECTORY_ROWS
    assert stamps.iloc[-1] == result.to_dict()["end"]
