"""Local time during a run."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leaksim.estimators.arrays import Floats, Integers
from leaksim.model.scenario import Scenario

Minutes = NDArray[np.int16]

DAY_MINUTES = 1440
WEEK_MINUTES = 7 * DAY_MINUTES
_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday


def stamps(time_s: Floats | Integers, timezone: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(time_s.astype("int64").view("M8[s]"), tz="UTC").tz_convert(timezone)


def minutes_of_week(scenario: Scenario) -> Minutes:
    """Local minutes since Monday midnight, for each minute from the start to past the end."""
    count = int(scenario.duration_s // 60) + 2
    # Clocks change on the quarter hour, so the zone is looked up only that often.
    first_minute = scenario.start_s // 60
    skipped = first_minute % 15
    quarters_s = 60 * np.arange(first_minute - skipped, first_minute + count, 15)
    local = stamps(quarters_s, scenario.timezone).tz_localize(None).to_numpy().astype("M8[m]")
    quarters = (local.view("int64") + _EPOCH_WEEKDAY * DAY_MINUTES) % WEEK_MINUTES
    minutes = quarters.astype(np.int16)[:, None] + np.arange(15, dtype=np.int16)
    return minutes.ravel()[skipped : skipped + count]
