"""A report's last page: which data were used, and on what assumptions."""

import numpy as np

from leaksim import __version__
from leaksim.model.results import Result
from leaksim.model.site import Site
from leaksim.reporting.blocks import Block, Bullets, Table, section
from leaksim.reporting.display import duration, percent

_MAX_INPUTS_LISTED = 20
_READINGS = {"instant": "spot value", "mean": "interval mean", "total": "counter"}


def pages(result: Result) -> list[Block]:
    origin = result.readings.provenance
    told = getattr(result.sections.get("indicators"), "notes", ())
    assumptions = [n.text for n in result.notes if n.topic == "assumption" and n not in told]
    return [
        *section(
            "Data coverage",
            _coverage(result),
            _rows(result),
            Bullets(origin.remarks),
            new_page=True,
        ),
        *section("Assumptions", Bullets([*_site_assumptions(result.site), *assumptions])),
        *section("Inputs", _inputs(result)),
    ]


def made_by() -> str:
    return f"Made by leaksim {__version__}"


def _coverage(result: Result) -> Table:
    readings = result.readings
    rows = []
    for (role, channel), series in zip(result.site.channels.each(), readings.series, strict=True):
        is_known = np.isfinite(series.values)
        edges_s = np.r_[readings.time_s[0], readings.time_s[is_known], readings.time_s[-1]]
        steps_s = np.diff(edges_s)
        rows.append(
            (
                role.capitalize(),
                channel.column,
                f"{channel.unit}, {_READINGS[channel.reading]}",
                duration(np.median(steps_s)),
                percent(is_known.mean()),
                duration(steps_s.max()),
            )
        )
    return Table(("Role", "Column", "Read as", "Step", "Known", "Longest gap"), rows, "lwlrrr")


def _rows(result: Result) -> Table:
    origin = result.readings.provenance
    rows = [("Read", f"{origin.rows_read:,}", ""), ("Used", f"{origin.rows_used:,}", "")]
    rows += [
        (f"Not used: {rejection.reason}", f"{rejection.count:,}", ", ".join(rejection.examples))
        for rejection in origin.rejections
    ]
    return Table(("Rows", "Count", "For example" if origin.rejections else ""), rows, "wrw")


def _site_assumptions(site: Site) -> list[str]:
    sentences = []
    if site.price:
        sentences.append(f"Water costs {site.price.per_m3:g} {site.price.currency} a m³.")
    if site.calendar:
        sentences.append(f"Planned work in the site's calendar ({len(site.calendar)}) is excused.")
    return [*sentences, "These sensors can show that a zone leaks, but not which pipe."]


def _inputs(result: Result) -> Table:
    hashes = list(result.readings.provenance.sha256.items())
    caption = f"{made_by()} with the method “{result.method}”."
    if len(hashes) > _MAX_INPUTS_LISTED:
        caption += f" result.json lists all {len(hashes):,} inputs."
    rows = hashes[-_MAX_INPUTS_LISTED:] or [("Readings given in memory", "")]
    return Table(("File", "SHA-256"), rows, "wl", caption)
