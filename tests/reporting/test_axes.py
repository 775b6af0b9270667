import numpy as np
from matplotlib.figure import Figure

from leaksim.reporting.axes import fit_limits


def test_limits_ignore_the_wild_start_and_hold_the_rest():
    values = np.r_[1e4, -1e4, np.full(98, 3.0), np.full(5, 8.0)]
    width = np.r_[1e6, 1e5, np.ones(103)]
    axes = Figure().subplots()
    fit_limits(axes, [np.array([values, values - width, values + width])], is_flow=False)
    low, high = axes.get_ylim()
    assert 0 < low < 2
    assert 9 < high < 11
