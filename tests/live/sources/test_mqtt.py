import time
from dataclasses import replace

import pytest
from paho.mqtt import publish

from leaksim.live.playback import play, playback_site


@pytest.fixture
def address(broker, monkeypatch):
    monkeypatch.setenv("BROKER_PASSWORD", broker.password)
    return f"mqtt://scada:${{BROKER_PASSWORD}}@127.0.0.1:{broker.port}"


@pytest.fixture
def send(broker):
    def send(topic, payload, retain=False):
        login = {"username": "scada", "password": broker.password}
        publish.single(topic, payload, 1, retain, "127.0.0.1", broker.port, auth=login)

    return send


def until_subscribed(monitor, send, topic):
    """Repeats of a reading change nothing, so the first is sent until it is heard."""
    while not monitor.status.rows_used:
        send(topic, '{"time": "2024-01-08T00:15:00Z", "FI": 0.0}')
        time.sleep(0.05)


def test_playback_survives_restarts_of_broker_and_monitor(zone, following, broker, address, send):
    target = f"{address}/plant/hilltop"
    site = playback_site(zone.simulation, target)
    assert zone.log["FI"][0] == 0

    def play_rows(start, end):
        play(replace(zone.simulation, sensors=zone.log[start:end]), target, speed=1e12)
        return zone.log[:end].drop(columns="time").count().sum()

    with following(site) as monitor:
        until_subscribed(monitor, send, "plant/hilltop")
        monitor.until_rows(play_rows(0, 1000))
        broker.stop()
        monitor.until(lambda status: "cannot reach the broker" in str(status.problems))
        broker.start()
        monitor.until_rows(play_rows(1000, 2000))
    values = play_rows(2000, None)
    with following(site) as monitor:
        monitor.until_rows(values)

    zone.check(monitor.result)
    assert broker.password.encode() not in monitor.state.read_bytes()


def test_it_subscribes_again_to_a_broker_that_forgot_it(zone, following, broker, address, send):
    with following(zone.site(sources={"mqtt": address, "topics": "plant/#"})) as monitor:
        until_subscribed(monitor, send, "plant/a")
        broker.stop()
        (broker.folder / "mosquitto.db").unlink()
        broker.start()
        send("plant/FC", '{"time": "2024-01-08T00:15:00Z", "value": 7}', retain=True)
        monitor.until_rows(2)


def test_a_bare_number_counts_only_if_its_age_is_known(zone, following, address, send):
    site = zone.site(sources={"mqtt": address, "topics": "plant/+", "every": "0.01 s"})
    send("plant/h", "1.0", retain=True)
    with following(site) as monitor:
        until_subscribed(monitor, send, "plant/a")
        send("plant/h", "2.0")
        monitor.until_rows(2)
    send("plant/h", "3.0")
    send("plant/FC", '{"time": "2024-01-08T00:15:00Z", "value": 7}')
    with following(site) as monitor:
        monitor.until_rows(3)

    assert monitor.result.readings.provenance.rows_used == 3
    assert "without a time" in str(monitor.result.readings.provenance.rejections)


def test_a_wrong_password_is_reported_but_not_shown(zone, following, address, monkeypatch):
    monkeypatch.setenv("BROKER_PASSWORD", "wr0ng")
    with following(zone.site(sources={"mqtt": address, "topics": "plant"})) as monitor:
        monitor.until(lambda status: "refused the connection" in str(status.problems))

    assert "wr0ng" not in repr(monitor.status) + repr(monitor.result)
