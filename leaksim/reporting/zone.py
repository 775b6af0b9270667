"""The report of `monitor`, `analyze` and `run` on one zone."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leaksim.model.channels import ROLES
from leaksim.model.results import Result
from leaksim.model.units import DAY_S, HOUR_S, WEEK_S
from leaksim.reporting import provenance
from leaksim.reporting.axes import Timeline
from leaksim.reporting.blocks import (
    Block,
    Bullets,
    Document,
    Plot,
    Table,
    Tile,
    Tiles,
    Verdict,
    section,
)
from leaksim.reporting.display import Display, count, duration, percent
from leaksim.reporting.estimates import ESTIMATE_NAMES, estimates_table
from leaksim.reporting.event_words import (
    events_table,
    faults_table,
    leak_flow_m3h,
    standing,
    still_open,
)
from leaksim.reporting.verdict import verdict
from leaksim.reporting.zone_plots import ZonePlots

if TYPE_CHECKING:
    from leaksim.simulation.truth import Truth

_EVENTS_ON_PAGE_ONE = 4
_EVIDENCE_POINTS = 90
_EVIDENCE_WIDTHS_S = (60, 300, 900, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, DAY_S / 2, DAY_S, WEEK_S)


def zone_document(result: Result) -> Document:
    name = result.site.name
    if "name" not in result.site.model_fields_set:
        name = next((Path(file).stem for file in result.readings.provenance.sha256), name)
    if not len(result.readings):
        return Document(name, "", [Verdict("caution", "No readings yet")])
    report = _ZoneReport(result)
    return Document(name, report.subtitle(), report.summary(), report.details, result.site.timezone)


def _comparable_truth(truth: "Truth") -> pd.DataFrame:
    """The truth under the estimates' names: flows are means over both pressures."""
    table = truth.table
    high_share = table["high_pressure_share"].mean()
    downstream = [
        f"leak_{number}_m3h"
        for number, leak in enumerate(truth.scenario.leaks, start=1)
        if leak.where == "downstream" or not truth.scenario.sensors.supply
    ]
    return table.filter(["time_s", *ESTIMATE_NAMES]).assign(
        loss_m3h=high_share * table["loss_high_m3h"] + (1 - high_share) * table["loss_low_m3h"],
        new_leak_m3h=table[downstream].sum(axis=1),
    )


class _ZoneReport:
    def __init__(self, result: Result) -> None:
        self.result = result
        start_s, end_s = result.readings.time_s[[0, -1]]
        self.volumes_m3 = result.readings.total_volumes_m3(result.site.tanks)
        inflow_m3h = self.volumes_m3["inflow"] / max(end_s - start_s, 1) * HOUR_S
        self.display = Display.of(result.site, inflow_m3h, start_s)
        self.timeline = Timeline(start_s, end_s, self.display)
        self.plots = ZonePlots(self.timeline, result.trajectory, result.events, self._truth())
        self.changes = [event for event in result.events if event.kind in ("leak", "meter")]

    def subtitle(self) -> str:
        start, end = map(self.display.time, (self.timeline.start_s, self.timeline.end_s))
        kind = "Simulated" if "truth" in self.result.sections else "Leak report"
        zone = "elapsed time" if self.display.elapsed else self.display.timezone
        return f"{kind} · {start} to {end} ({zone}) · {duration(self.timeline.span_s)}"

    def summary(self) -> list[Block]:
        result = self.result
        return [
            verdict(result.events, result.notes, self.display),
            Tiles(self._tiles()),
            self._main_plot(),
            *section(
                "Estimates",
                estimates_table(result.estimates, self.display, "At the end of the log"),
            ),
            *section("Events", events_table(self.changes, self.display, _EVENTS_ON_PAGE_ONE)),
        ]

    def details(self) -> list[Block]:
        result, plots = self.result, self.plots
        many_events = self.changes if len(self.changes) > _EVENTS_ON_PAGE_ONE else []
        return [
            *section("Signals", self._signals(), new_page=True),
            *section(
                "Sensor faults and overflows",
                faults_table(result.events, self.timeline.end_s, self.display),
            ),
            *section("Water as metered", self._volumes()),
            *section("Losses and meter factors", self._estimates(plots)),
            *section("What the data cannot separate", self._notes("identifiability")),
            *self._sections(),
            *section("All events", events_table(many_events, self.display)),
            *provenance.pages(result, self.display),
        ]

    def _sections(self) -> list[Block]:
        from leaksim.reporting import hindsight, night_flow

        sections: dict[str, Any] = self.result.sections
        blocks = []
        if indicators := sections.get("indicators"):
            notes = [note.text for note in indicators.notes]
            blocks += night_flow.pages(indicators, notes, self.timeline)
        if findings := sections.get("analysis"):
            blocks += hindsight.pages(findings, self.result.notes, self.plots)
        return blocks

    def _truth(self) -> pd.DataFrame | None:
        truth: Any = self.result.sections.get("truth")
        return _comparable_truth(truth) if truth else None

    def _notes(self, topic: str) -> Bullets:
        return Bullets([note.text for note in self.result.notes if note.topic == topic])

    @cached_property
    def _imbalance_m3(self) -> float:
        volumes = self.volumes_m3
        return volumes["inflow"] - sum(volumes[k] for k in ("supply", "export", "storage_change"))

    def _tiles(self) -> list[Tile]:
        result, display = self.result, self.display
        leaks = standing(result.events, "leak")
        tiles = []
        if running := still_open(leaks):
            flow = running[0].flow_m3h if len(running) == 1 else None
            detail = f"95%: {display.flow.parts(flow)[1]}" if flow else count(len(running), "leak")
            value = display.flow.value(flow) if flow else display.flow(leak_flow_m3h(running))
            tiles.append(Tile("New leakage now", value, detail))
        else:
            tiles.append(Tile("New leakage now", "None found"))
        if leaks:
            lost_m3 = sum(event.volume_m3 or 0 for event in leaks)
            cost = display.money(sum(e.cost or 0 for e in leaks)) if result.site.price else ""
            tiles.append(Tile("Lost to new leaks", display.volume(lost_m3), cost))
        if result.smallest_daily_leak_m3h is not None:
            smallest = display.flow(result.smallest_daily_leak_m3h)
            tiles.append(Tile("Smallest leak seen in a day", smallest, "with these sensors"))
        rows = result.readings.provenance
        share = percent(rows.rows_used / rows.rows_read) if rows.rows_read else "All"
        return [*tiles, Tile("Rows used", share, f"{rows.rows_used:,} of {rows.rows_read:,}")]

    def _main_plot(self) -> Plot:
        plots, events = self.plots, self.result.events
        names = plots.known("loss_m3h", "new_leak_m3h")[:1]
        if any(event.where == "downstream" for event in standing(events, "leak")):
            names = plots.known("loss_m3h", "new_leak_m3h")
        for event in standing(events, "meter")[-1:]:
            names = [*names[:1], *plots.known(f"{event.channel}_factor", "meter_ratio")]
        if not names:
            return Plot([plots.signal(self.result.readings, "inflow")], "", 60)
        width_s = self._evidence_width_s()
        panels = [
            (lambda axes: plots.estimate("loss_m3h", self._evidence(width_s))(axes))
            if name == "loss_m3h"
            else plots.estimate(name)
            for name in names
        ]
        caption = "The band is the 95% interval."
        if "loss_m3h" in names:
            caption += (
                " Dots are water in, less water out and stored, after calibration, as means over "
                f"{duration(width_s)}."
            )
        return Plot(panels, caption, 62 if len(panels) == 1 else 32)

    def _evidence_width_s(self) -> float:
        step_s = np.median(np.diff(self.result.readings.time_s[:1000], prepend=0))
        least_s = max(self.timeline.span_s / _EVIDENCE_POINTS, 6 * step_s)
        return next((width for width in _EVIDENCE_WIDTHS_S if width >= least_s), 4 * WEEK_S)

    def _evidence(self, width_s: float) -> pd.DataFrame:
        """The balance's plain means, so that the reader can see the estimate is no artefact."""
        readings, trajectory = self.result.readings, self.result.trajectory
        time_s = readings.time_s

        def calibrated_m3(role: str) -> np.ndarray:
            known = trajectory.filter(["time_s", f"{role}_factor"]).dropna().to_numpy().T
            has_factor = len(known) == 2 and known.size
            return readings.volume_m3(role) * (np.interp(time_s, *known) if has_factor else 1)

        stored_m3 = np.diff(readings.storage_m3(self.result.site.tanks), prepend=np.nan)
        lost_m3 = calibrated_m3("inflow") - calibrated_m3("supply") - calibrated_m3("export")
        rows = pd.DataFrame(
            {"time_s": time_s, "step_s": np.diff(time_s, prepend=np.nan), "m3": lost_m3 - stored_m3}
        ).dropna()
        groups = rows.groupby(((rows["time_s"] - time_s[0]) // width_s).to_numpy())
        sums = groups.sum()
        means = pd.DataFrame(
            {"time_s": groups["time_s"].mean(), "imbalance_m3h": sums.m3 / sums.step_s * HOUR_S}
        )
        return means[sums["step_s"] > width_s / 2]

    def _signals(self) -> Plot:
        readings = self.result.readings
        panels = [self.plots.signal(readings, role) for role in ROLES if readings.of(role)]
        caption = "Readings before calibration."
        if self.timeline.is_long:
            caption += " The line is the mean of a day or more, and the band its range."
        return Plot(panels, caption, min(45, 130 / len(panels)))

    def _volumes(self) -> Table:
        volumes, display = self.volumes_m3, self.display
        site = self.result.site
        terms: Sequence[tuple[str, float, object]] = (
            ("Inflow", volumes["inflow"], True),
            ("Export", volumes["export"], site.channels.export),
            ("Supply", volumes["supply"], site.channels.supply),
            ("Change in storage", volumes["storage_change"], site.tanks),
            (
                "Unaccounted for: loss and meter error"
                if site.channels.supply
                else "Consumption and loss",
                self._imbalance_m3,
                True,
            ),
        )
        hours = self.timeline.span_s / HOUR_S
        return Table(
            ("Over the whole log", "Volume", "Mean flow"),
            [(name, display.volume(m3), display.flow(m3 / hours)) for name, m3, on in terms if on],
            "wrr",
        )

    def _estimates(self, plots: ZonePlots) -> Plot:
        names = plots.known(
            "loss_high_m3h", "loss_low_m3h", "inflow_factor", "supply_factor", "meter_ratio"
        )
        caption = "Bands are 95% intervals. True flow is a meter's factor times its reading."
        return Plot([plots.estimate(name) for name in names], caption, 30)
