import io

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from leaksim.model.events import Estimate
from leaksim.model.readings import Provenance, Readings, Series
from leaksim.model.results import Result
from leaksim.model.site import load_site
from leaksim.reporting.documents import document_of
from leaksim.reporting.pdf import pdf_bytes

START_S = 1_767_225_600.0  # 1 January 2026, 00:00 UTC


@pytest.fixture
def make_result():
    """Results made by hand for a main that takes in 52 m³/h and delivers 50."""

    def make(rows=2000, step_s=300.0, events=(), notes=(), column="FI", noise=0.0, **site):
        channels = {
            "inflow": {"column": column, "unit": "m3/h"},
            "supply": {"column": "FC", "unit": "m3/h"},
        }
        time_s = START_S + step_s * np.arange(rows)
        wobble = noise * np.random.default_rng(0).normal(size=rows)
        series = tuple(
            Series(role, channels[role]["column"], flow + wobble, (flow + wobble) * step_s / 3600)
            for role, flow in (("inflow", 52.0), ("supply", 50.0))
        )
        trajectory = {"time_s": time_s}
        for name, value in (("loss_m3h", 2), ("loss_low_m3h", 2), ("supply_factor", 1)):
            line = value + wobble / 100
            trajectory |= {name: line, f"{name}_low": line - 0.1, f"{name}_high": line + 0.1}
        return Result(
            site=load_site({"name": "Hilltop", "channels": channels} | site),
            readings=Readings(
                time_s, series, Provenance(rows, rows, sha256={"log.csv": "ab" * 32})
            ),
            method="adaptive",
            estimates={"loss_m3h": Estimate(2.0, 1.9, 2.1)},
            events=list(events),
            trajectory=pd.DataFrame(trajectory),
            notes=list(notes),
            smallest_daily_leak_m3h=0.5,
        )

    return make


@pytest.fixture(scope="session")
def pdf_pages():
    """The text of each page of a result's report, on one line."""

    def read(result):
        pages = PdfReader(io.BytesIO(pdf_bytes(document_of(result)))).pages
        return [" ".join(page.extract_text().split()) for page in pages]

    return read
