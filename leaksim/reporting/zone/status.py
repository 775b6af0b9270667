"""What a running monitor shows of itself."""

from typing import Protocol

from leaksim.model.events import Estimate, Event
from leaksim.model.site import Site
from leaksim.reporting.blocks import Bullets, Document, section
from leaksim.reporting.display import Display, count
from leaksim.reporting.zone.estimates import estimates_table
from leaksim.reporting.zone.event_words import events_table, label
from leaksim.reporting.zone.verdict import verdict


class Status(Protocol):
    """The part of the live monitor's status that is shown."""

    @property
    def time_s(self) -> float | None: ...
    @property
    def rows_used(self) -> int: ...
    @property
    def rows_late(self) -> int: ...
    @property
    def estimates(self) -> dict[str, Estimate]: ...
    @property
    def open_events(self) -> list[Event]: ...
    @property
    def alerts_waiting(self) -> int: ...
    @property
    def problems(self) -> list[str]: ...


def status_document(status: Status, site: Site) -> Document:
    display = Display.of_site(site)
    facts = [
        "Waiting for readings" if status.time_s is None else f"At {display.time(status.time_s)}",
        f"{count(status.rows_used, 'row')}, {status.rows_late:,} late",
        f"{count(status.alerts_waiting, 'alert')} waiting",
        "Ctrl-C stops and writes the results",
    ]
    blocks = [
        verdict(status.open_events, [], display, can_tell=bool(status.estimates)),
        *section("Estimates", estimates_table(status.estimates, display, "Now")),
        *section("Open events", events_table(status.open_events, display)),
        *section("Problems", Bullets(status.problems)),
    ]
    return Document(site.name, " · ".join(facts), blocks)


def news(status: Status, site: Site) -> list[str]:
    """Lines that stay the same until something worth a journal entry happens."""
    display = Display.of_site(site)
    events = [
        f"Open event {event.id}: {label(event)}; raised {display.time(event.raised_s)}."
        for event in status.open_events
    ]
    return [f"Watching {site.name}.", *(events or ["No open events."]), *status.problems]
