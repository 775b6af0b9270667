"""Play a simulated log out to a file or a broker, so that anyone can try the live monitor."""

import csv
import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from leaksim.live.secrets import redact
from leaksim.live.sources.broker import broker_at
from leaksim.live.stopping import Stop, stop_on_signals
from leaksim.model.errors import InputError
from leaksim.model.live_settings import LiveSettings, without_password
from leaksim.model.site import Site
from leaksim.model.yaml_files import load_model
from leaksim.simulation.simulate import Simulation
from leaksim.studies.parallel import Progress

_Send = Callable[[dict[str, Any]], object]

_DEFAULT_TOPIC = "leaksim"
_BROKER_PATIENCE_S = 60.0
_MOST_UNCONFIRMED = 20


def playback_site(simulation: Simulation, target: str) -> Site:
    """The simulation's site, with a source that follows what is played to `target`."""
    source = {"file": target}
    if _is_broker(target):
        address = urlsplit(target)
        try:
            without_password(target)
        except ValueError as error:
            raise InputError(f"--play is written to the site file, and {error}.") from None
        topic = address.path.strip("/") or _DEFAULT_TOPIC
        source = {"mqtt": f"{address.scheme}://{address.netloc}", "topics": topic}
    live = load_model(LiveSettings, {"sources": source})
    return simulation.site.model_copy(update={"live": live})


def play(
    simulation: Simulation, target: str, *, speed: float, progress: Progress | None = None
) -> None:
    """Send the log row by row at `speed` simulated seconds a second, until it or Ctrl-C ends."""
    if not speed > 0:
        raise InputError(f"The speed is {speed}. Give simulated seconds a second, such as 3600.")
    sensors = simulation.sensors
    time_s = (sensors["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    if len(time_s) and time_s[-1] > time.time():
        raise InputError(
            "The scenario runs on into the future, and a live monitor sets such rows aside. "
            "Give it an earlier start."
        )
    rows = (dict(zip(sensors, row, strict=True)) for row in sensors.itertuples(index=False))
    with (
        stop_on_signals() as stop,
        _to_broker(target, stop) if _is_broker(target) else _to_file(target, sensors) as send,
    ):
        due_s = time.monotonic() + (time_s - time_s[:1]) / speed
        for number, row in enumerate(rows):
            stop.sleep_until(due_s[number])
            if stop.requested:
                return
            stamp = row.pop("time").isoformat()
            send({"time": stamp} | {name: x for name, x in row.items() if math.isfinite(x)})
            if progress:
                progress(number + 1, len(sensors))


def _is_broker(target: str) -> bool:
    return "://" in target


@contextmanager
def _to_file(target: str, sensors: pd.DataFrame) -> Iterator[_Send]:
    try:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        with Path(target).open("x", buffering=1, encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(sensors), lineterminator="\n")
            writer.writeheader()
            yield writer.writerow
    except FileExistsError:
        raise InputError(f"{target} exists and was left as it is. Play to a new file.") from None
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from None


@contextmanager
def _to_broker(target: str, stop: Stop) -> Iterator[_Send]:
    broker = broker_at(target)
    unconfirmed: deque[int] = deque()
    confirmed: set[int] = set()
    broker.client.on_publish = lambda _client, _data, number, *_: confirmed.add(number)

    def wait_for_all_but(count: int) -> None:
        deadline_s = time.monotonic() + _BROKER_PATIENCE_S
        while len(unconfirmed) > count and not stop.requested:
            if unconfirmed[0] in confirmed:
                confirmed.remove(unconfirmed.popleft())
            elif time.monotonic() > deadline_s:
                raise InputError("The broker has taken no message for a minute. Is it running?")
            else:
                time.sleep(0.001)

    def send(row: dict[str, Any]) -> None:
        topic = broker.topic or _DEFAULT_TOPIC
        unconfirmed.append(broker.client.publish(topic, json.dumps(row), qos=1).mid)
        wait_for_all_but(_MOST_UNCONFIRMED)

    try:
        broker.client.connect(broker.host, broker.port)
    except OSError as error:
        raise InputError(f"Cannot reach the broker: {redact(error, target)}.") from None
    broker.client.loop_start()
    try:
        yield send
        wait_for_all_but(0)
    finally:
        broker.client.disconnect()
        broker.client.loop_stop()
