"""MQTT topics. A message is acknowledged only once it is stored, so a crash loses none."""

import hashlib
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from leaksim.live.extras import import_extra
from leaksim.live.secrets import redact
from leaksim.live.sources.broker import broker_at
from leaksim.live.sources.messages import Message, samples_of
from leaksim.live.sources.source import Batch, Source
from leaksim.model.errors import InputError
from leaksim.model.units import WEEK_S

MAX_WAITING_MESSAGES = 200_000

_MOST_UNACKNOWLEDGED = 65_535  # the protocol's limit


@dataclass
class MqttSource(Source):
    _arrived: deque[tuple[Message, int, Any]] = field(default_factory=deque)
    _connections: int = 0
    _is_subscribed: bool = False

    def __post_init__(self) -> None:
        assert self.settings.mqtt is not None
        self._address = self.settings.mqtt
        # The same id at every start lets the broker keep what comes while the monitor is down.
        name = hashlib.sha256(f"{self.state_id} {self.settings.label}".encode()).hexdigest()
        broker = broker_at(self._address, f"leaksim{name[:16]}")
        self._client = client = broker.client
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_connect_fail = client.on_disconnect = self._on_lost
        client.on_message = self._on_message
        properties = import_extra("paho.mqtt.properties")
        session = properties.Properties(properties.PacketTypes.CONNECT)
        session.SessionExpiryInterval, session.ReceiveMaximum = int(WEEK_S), _MOST_UNACKNOWLEDGED
        client.connect_async(broker.host, broker.port, clean_start=False, properties=session)
        client.loop_start()

    def batches(self) -> Iterator[Batch]:
        taken = [self._arrived.popleft() for _ in range(len(self._arrived))]
        if not taken:
            return
        try:
            samples = samples_of([message for message, _, _ in taken], self.site)
        except InputError as error:
            self._report("messages", f"{error} The broker keeps these until the next start")
            return
        yield Batch([samples])
        for _, connection, packet in taken:
            # A later connection numbers its packets afresh, and is sent these again.
            if connection == self._connections:
                self._client.ack(packet.mid, packet.qos)

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _on_connect(self, client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        self._connections += 1
        self._is_subscribed = False
        if reason.is_failure:
            self._report("connection", f"the broker refused the connection ({reason})")
            return
        self.problems.pop("connection", None)
        client.subscribe([(topic, 1) for topic in self.settings.topics])

    def _on_subscribe(self, _client: Any, _data: Any, _id: int, reasons: Any, _more: Any) -> None:
        self._is_subscribed = True
        for topic, reason in zip(self.settings.topics, reasons, strict=False):
            self.problems.pop(topic, None)
            if reason.is_failure:
                self._report(topic, f"the broker refused the topic {topic} ({reason})")

    def _on_lost(self, *_: Any) -> None:
        if "connection" not in self.problems:
            self._report("connection", "cannot reach the broker, and keeps trying")

    def _on_message(self, _client: Any, _data: Any, packet: Any) -> None:
        if len(self._arrived) >= MAX_WAITING_MESSAGES:
            self._report("rate", "messages came faster than they could be stored; some were lost")
            return
        # A broker sends what it has queued before it answers the subscription.
        is_fresh = self._is_subscribed and not packet.retain and not packet.dup
        message = Message(packet.topic, packet.payload, time.time() if is_fresh else None)
        self._arrived.append((message, self._connections, packet))

    def _report(self, subject: str, text: str) -> None:
        self.problems[subject] = f"Source {self.settings.label}: {redact(text, self._address)}."
