import time
from dataclasses import replace

import pandas as pd
import pytest

from leaksim.live.playback import play, playback_site
from leaksim.model.errors import InputError


def test_a_played_file_is_followed_to_the_same_result(zone, following, tmp_path):
    simulation, target = replace(zone.simulation, sensors=zone.log), str(tmp_path / "live.csv")
    with following(playback_site(simulation, target)) as monitor:
        began_s = time.monotonic()
        play(simulation, target, speed=28 * 86400 / 0.3)
        assert time.monotonic() - began_s > 0.29

    zone.check(monitor.result)


def test_a_password_is_kept_out_of_the_site_file_and_the_message(zone):
    with pytest.raises(InputError, match="--play is written to the site file") as raised:
        playback_site(zone.simulation, "mqtt://scada:t0psecret@127.0.0.1/zone")
    assert "t0psecret" not in str(raised.value)


def test_it_overwrites_no_file_and_plays_no_future(zone, tmp_path):
    (taken := tmp_path / "log.csv").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        play(zone.simulation, str(taken), speed=1e9)
    assert taken.read_text() == "mine"

    ahead = zone.recent_log().assign(time=lambda log: log["time"] + pd.Timedelta(days=2))
    with pytest.raises(InputError, match="earlier start"):
        play(replace(zone.simulation, sensors=ahead), str(tmp_path / "new.csv"), speed=1e9)
