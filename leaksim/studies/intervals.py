"""Summaries over seeds, with 95% intervals. One seed gives no interval."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leaksim.model.events import Z_95, Estimate


def mean(values: ArrayLike) -> Estimate:
    """By Student's t."""
    from scipy.special import stdtrit

    sample = np.asarray(values, dtype=float)
    value, count = float(sample.mean()), len(sample)
    margin = stdtrit(count - 1, 0.975) * sample.std(ddof=1) / count**0.5 if count > 1 else np.nan
    return Estimate(value, float(value - margin), float(value + margin))


def positive_mean(values: ArrayLike) -> Estimate:
    """As `mean`, for something that cannot be negative."""
    estimate = mean(values)
    return Estimate(estimate.value, float(np.maximum(estimate.low, 0)), estimate.high)


def geometric_mean(values: ArrayLike) -> Estimate:
    logs = mean(np.log(values))
    return Estimate(*np.exp([logs.value, logs.low, logs.high]).tolist())


def delay_table(rows: list[dict[str, Any]], keys: list[str]) -> pd.DataFrame:
    """The geometric mean of `delay_h`, and the mean `missed_share`, for each value of the keys."""
    summaries = []
    for key, group in pd.DataFrame(rows, columns=[*keys, "delay_h", "missed_share"]).groupby(
        keys, sort=False
    ):
        delay = geometric_mean(group["delay_h"])
        summaries.append((*key, delay.value, delay.low, delay.high, group["missed_share"].mean()))
    return pd.DataFrame(summaries, columns=[*keys, "delay_h", "low", "high", "missed_share"])


def share(values: ArrayLike) -> Estimate:
    """The mean of values from 0 to 1, by Wilson's interval, which holds at either end."""
    sample = np.asarray(values, dtype=float)
    value, pull = float(sample.mean()), Z_95**2 / len(sample)
    centre = (value + pull / 2) / (1 + pull)
    margin = (pull * value * (1 - value) + pull**2 / 4) ** 0.5 / (1 + pull)
    return Estimate(value, min(max(centre - margin, 0), value), max(min(centre + margin, 1), value))
