import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from leaksim.reporting.display import Display
from leaksim.reporting.timeline import Timeline

DISPLAY = Display.of("metric", "UTC")


def test_a_thinned_signal_keeps_a_peak_of_one_reading():
    time_s, values = 60.0 * np.arange(40_000), np.ones(40_000)
    values[12_345] = 9
    axes = Figure().subplots()
    Timeline(0, time_s[-1], DISPLAY).signal(axes, time_s, values, color="k")
    drawn = axes.lines[0].get_ydata()
    assert len(drawn) < 2000
    assert drawn.max() == 9


def test_a_line_breaks_at_a_gap_but_not_at_a_change_of_step():
    time_s = np.r_[np.arange(0, 1000.0), np.arange(1000, 3000, 50), np.arange(6000, 7000)]
    thinned = Timeline(0, 7000, DISPLAY).thin(pd.DataFrame({"time_s": time_s, "y": 1.0}))
    (break_s,) = thinned["time_s"][thinned["y"].isna()]
    assert 3000 < break_s < 6000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ticks", [7, 10])
def test_any_span_gets_a_readable_number_of_dates(ticks):
    axes = Figure().subplots()
    for span_s in np.geomspace(60, 1e9, 120):
        Timeline(1.7e9, 1.7e9 + span_s, Display.of("metric", "Europe/Madrid")).frame(axes, ticks)
        low, high = axes.get_xlim()
        assert 2 <= sum(low <= tick <= high for tick in axes.get_xticks()) <= ticks + 2, span_s
