"""Marks and axes that all plots share. Long series are thinned to what a page can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leaksim.estimators.arrays import Floats
from leaksim.model.units import DAY_S, HOUR_S, WEEK_S
from leaksim.reporting.display import Display, Unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under every common colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#111111", "#8A8F98"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK, GREY)
MARKERS = "osD^vPX*"
BAND: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}
TRUTH: dict[str, Any] = {"color": BLACK, "linestyle": (0, (4, 2)), "linewidth": 0.9, "zorder": 4}

_BUCKETS = 700  # about four to a millimetre
_LONGEST_DRAWN_IN_FULL_S = 6 * WEEK_S
_GAP_STEPS = 4


@dataclass(frozen=True)
class Timeline:
    """The horizontal axis of a report's plots over time."""

    start_s: float
    end_s: float
    display: Display

    @property
    def span_s(self) -> float:
        return max(self.end_s - self.start_s, 1.0)

    def x(self, time_s: ArrayLike) -> Any:
        """Hours for elapsed time; otherwise days since 1970, as matplotlib counts dates."""
        return np.asarray(time_s) / (HOUR_S if self.display.elapsed else DAY_S)

    def frame(self, axes: "Axes", ticks: int = 10) -> None:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        axes.set_xlim(self.x(self.start_s), self.x(self.start_s + self.span_s))
        if self.display.elapsed:
            axes.set_xlabel("Elapsed time (h)")
            return
        zone = ZoneInfo(self.display.timezone)
        # Round days of the month would crowd the 29th against the 1st.
        by_days = WEEK_S < self.span_s < (ticks // 2 - 1) * 31 * DAY_S
        locator = AutoDateLocator(zone, ticks // 2 - 1, ticks, interval_multiples=not by_days)
        formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
        at_zero = ["%Y", "%b %Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(
            ConciseDateFormatter(locator, zone, formats, None, at_zero, show_offset=False)
        )
        axes.set_xlabel(f"Local time ({self.display.timezone})")

    def within(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["time_s"].between(self.start_s, self.end_s)]

    def thin(self, table: pd.DataFrame, how: str = "last", width_s: float = 0) -> pd.DataFrame:
        """A row for each stretch of time, and an empty one in each gap so that lines break."""
        width_s = width_s or self.span_s / _BUCKETS
        table = self.within(table)
        groups = table.groupby(((table["time_s"] - self.start_s) // width_s).to_numpy())
        thinned = groups.agg(how).assign(time_s=groups["time_s"].mean())
        steps_s = thinned["time_s"].diff()
        after_gap = steps_s > _GAP_STEPS * steps_s.rolling(9, 1, center=True).median()
        breaks = pd.DataFrame({"time_s": (thinned["time_s"] - steps_s / 2)[after_gap]})
        return pd.concat([thinned, breaks]).sort_values("time_s")

    def line(
        self, axes: "Axes", table: pd.DataFrame, name: str, unit: Unit, **style: Any
    ) -> Floats:
        """Draw a column, with its band if the table has one. Returns the values drawn."""
        bounds = [f"{name}_low", f"{name}_high"] if f"{name}_low" in table else []
        thinned = self.thin(table[["time_s", name, *bounds]], "last")
        x, values = self.x(thinned["time_s"]), thinned[name].to_numpy(float) / unit.size
        (line,) = axes.plot(x, values, **style)
        if bounds:
            low, high = thinned[bounds].to_numpy(float).T / unit.size
            axes.fill_between(x, low, high, color=line.get_color(), **BAND)
            return np.array([values, low, high])
        return values[None]

    def signal(self, axes: "Axes", time_s: Floats, values: Floats, **style: Any) -> None:
        """Draw readings with every peak kept; a long log as its daily range and mean."""
        table = pd.DataFrame({"time_s": time_s, "y": values})
        width_s = 0.0
        if self.is_long:
            width_s = DAY_S * np.ceil(self.span_s / DAY_S / _BUCKETS)
        low, high = (self.thin(table, how, width_s) for how in ("min", "max"))
        x = self.x(low["time_s"])
        if self.is_long:
            axes.fill_between(x, low["y"], high["y"], color=style["color"], **BAND)
            axes.plot(x, self.thin(table, "mean", width_s)["y"], linewidth=0.7, **style)
        else:
            zigzag = np.column_stack([low["y"], high["y"]]).ravel()
            axes.plot(x.repeat(2), zigzag, linewidth=0.55, **style)

    @property
    def is_long(self) -> bool:
        return self.span_s > _LONGEST_DRAWN_IN_FULL_S


def fit_limits(axes: "Axes", drawn: Sequence[Floats], *, is_flow: bool) -> None:
    """Vertical limits that ignore the start, where estimates swing and bands are huge.

    Each of `drawn` holds a row of values, and may add rows for their bounds. Flows are shown from
    zero, with every peak; for factors a passing spike is not worth the room.
    """
    points = [0.0] if is_flow else []
    for rows in drawn:
        values, *bounds = rows[:, np.isfinite(rows).all(axis=0)]
        if not len(values):
            continue
        is_settled = np.arange(len(values)) >= len(values) // 8
        low, high = bounds or (values, values)
        widths = high - low
        is_settled |= widths < 1.2 * np.percentile(widths[is_settled], 95)
        least, most = np.percentile(values[is_settled], [0, 100] if is_flow else [0.5, 99.5])
        if (has_band := is_settled & (widths > 0)).any():
            least = max(least + np.median((low - values)[has_band]), low[is_settled].min())
            most = min(most + np.median((high - values)[has_band]), high[is_settled].max())
        points += [least, most, values[-1]]
    if points and (reach := np.ptp(points)) > 1e-9:
        axes.set_ylim(min(points) - 0.1 * reach, max(points) + 0.15 * reach)


def ignore_wild_values(axes: "Axes", values: Floats) -> None:
    """Vertical limits such that one glitch in the millions does not flatten the rest."""
    values = values[np.isfinite(values)]
    if not len(values):
        return
    low, high = np.percentile(values, [1, 99])
    if high > low:
        usual = values[np.abs(values - (low + high) / 2) < 2 * (high - low)]
        margin = 0.06 * np.ptp(usual)
        axes.set_ylim(usual.min() - margin, usual.max() + margin)


def name_panel(axes: "Axes", title: str, unit: str, key: str = "above") -> None:
    """The title on the left, the unit on the axis, and a key to whatever has a label."""
    axes.set_title(title, loc="left", y=1, pad=4)
    axes.set_ylabel(unit)
    handles, labels = axes.get_legend_handles_labels()
    places: dict[str, dict[str, Any]] = {
        "above": {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": len(labels)},
        "beside": {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "handlelength": 2.6},
        "inside": {"loc": "best", "fontsize": 6.3, "frameon": True, "edgecolor": "none"},
    }
    if labels:
        axes.legend(handles, labels, **places[key])


def key_label(text: str, characters: int) -> str:
    """Users' text, cut to fit. Matplotlib would hide a label that starts with an underscore."""
    text = "".join(filter(str.isprintable, text)).lstrip("_")
    return text if len(text) <= characters else f"…{text[1 - characters :]}"


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def log_scale(axes: "Axes", which: str) -> None:
    """A logarithmic axis labelled with plain numbers."""
    from matplotlib.ticker import LogLocator, NullLocator

    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_plain_tick)


def compress_scale(axes: "Axes", which: str) -> None:
    """An axis that is linear near zero and logarithmic beyond."""
    getattr(axes, f"set_{which}scale")("symlog", linthresh=10, linscale=2)
    getattr(axes, f"{which}axis").set_major_formatter(_plain_tick)


def _plain_tick(value: float, _position: int) -> str:
    return (f"{value:,g}" if abs(value) < 1e6 else f"{value:.0e}").replace("-", "−")
