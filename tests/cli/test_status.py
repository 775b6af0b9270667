import json
from dataclasses import replace

import pytest
from rich.console import Console

from leaksim.cli import screen
from leaksim.cli.status import live_status
from leaksim.live.status import Status
from leaksim.model.events import Estimate, Event

QUIET = Status(1e9, 10, 0, {"loss_m3h": Estimate(2, 1, 3)}, [], 0, [])
LEAK = Event(id=1, kind="leak", onset_s=1e9, raised_s=1e9 + 60, flow_m3h=Estimate(4, 3, 5))


@pytest.fixture
def site_file(tmp_path):
    path = tmp_path / "site.yaml"
    path.write_text(json.dumps({"channels": {"inflow": {"column": "FI", "unit": "L/s"}}}))
    return path


def test_a_journal_gets_each_piece_of_news_once(site_file, capsys):
    leaking = replace(QUIET, open_events=[LEAK])
    with live_status(site_file) as tell:
        for status in (QUIET, replace(QUIET, rows_used=11), leaking, leaking, QUIET):
            tell(status)
    out, err = capsys.readouterr()
    assert out == ""
    assert [line[:12] for line in err.splitlines()[1:]] == [
        "No open even",
        "Open event 1",
        "No open even",
    ]


def test_a_terminal_shows_the_estimates_and_open_events(site_file, capsys, monkeypatch):
    terminal = Console(stderr=True, force_terminal=True, width=100, _environ={})
    monkeypatch.setattr(screen, "console", lambda stderr: terminal)
    with live_status(site_file) as tell:
        tell(replace(QUIET, open_events=[LEAK], problems=["[bold]The broker is down."]))
    shown = capsys.readouterr().err
    assert all(part in shown for part in ("A new leak of 4.0", "Water lost", "[bold]The broker"))
