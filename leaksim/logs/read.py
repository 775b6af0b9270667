"""Users' logs as readings on one clock."""

from collections.abc import Sequence
from os import PathLike

import numpy as np
import pandas as pd

from leaksim.model.channels import METER_ROLES
from leaksim.model.readings import Provenance, Readings, Series
from leaksim.model.site import Site
from leaksim.model.units import HOUR_S, unit_factor

Log = str | PathLike | pd.DataFrame


def read_logs(logs: Log | Sequence[Log], site: Site) -> Readings:
    """The site's readings from one log or several, joined on time."""
    logs = logs if isinstance(logs, list | tuple) else [logs]
    frame = pd.concat([_timed(log, site) for log in logs]).groupby(level=0).last()
    time_s = frame.index.to_numpy(float, copy=True)
    step_h = np.diff(time_s, prepend=np.nan) / HOUR_S
    series = []
    for role, channel in site.channels.each():
        values = frame[channel.column].to_numpy(float)
        values = values * unit_factor(channel.unit, channel.dimension(role))
        volume_m3 = np.full(len(values), np.nan)
        if channel.reading == "total":
            volume_m3 = np.diff(values, prepend=np.nan)
            values = volume_m3 / step_h
        elif role in METER_ROLES:
            before = values if channel.reading == "mean" else np.r_[np.nan, values[:-1]]
            volume_m3 = (before + values) / 2 * step_h
        series.append(Series(role, channel.column, values, volume_m3, channel.reading == "instant"))
    return Readings(time_s, tuple(series), Provenance(len(frame), len(frame)))


def _timed(log: Log, site: Site) -> pd.DataFrame:
    frame = log if isinstance(log, pd.DataFrame) else pd.read_csv(log)
    if not isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.set_index((site.time and site.time.column) or frame.columns[0])
    if site.time and site.time.unit:
        return frame.set_axis(frame.index * unit_factor(site.time.unit, "time"))
    offsets = isinstance(frame.index[0], str) and pd.Timestamp(frame.index[0]).tz is not None
    stamps = pd.to_datetime(frame.index, utc=offsets)
    if stamps.tz is None:
        stamps = stamps.tz_localize(site.timezone, ambiguous="infer")
    return frame.set_axis(stamps.as_unit("ms").asi8 / 1000)
