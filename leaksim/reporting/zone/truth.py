"""A simulation's truth, in the terms of the estimates."""

from typing import TYPE_CHECKING

import pandas as pd

from leaksim.reporting.zone.estimates import ESTIMATE_NAMES

if TYPE_CHECKING:
    from leaksim.simulation.truth import Truth


def comparable_truth(truth: "Truth") -> pd.DataFrame:
    """`time_s` and a column for each estimate. Flows are means over both pressures."""
    table, scenario = truth.table, truth.scenario
    high = table["high_pressure_share"].mean()
    downstream = [
        f"leak_{number}_m3h"
        for number, leak in enumerate(scenario.leaks, start=1)
        if leak.where == "downstream" or not scenario.sensors.supply
    ]
    return table.filter(["time_s", *ESTIMATE_NAMES]).assign(
        loss_m3h=high * table["loss_high_m3h"] + (1 - high) * table["loss_low_m3h"],
        new_leak_m3h=table[downstream].sum(axis=1),
    )
