import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from leaksim.reporting.axes import Timeline, fit_limits
from leaksim.reporting.display import Display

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


def test_limits_ignore_the_wild_start_and_hold_the_rest():
    values = np.r_[1e4, -1e4, np.full(98, 3.0), np.full(5, 8.0)]
    width = np.r_[1e6, 1e5, np.ones(103)]
    axes = Figure().subplots()
    fit_limits(axes, [np.array([values, values - width, values + width])], is_flow=False)
    low, high = axes.get_ylim()
    assert 0 < low < 2
    assert 9 < high < 11
