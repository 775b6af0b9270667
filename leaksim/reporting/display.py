"""Numbers, quantities and times as a site's staff read them."""

import math
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from leaksim.model.events import Estimate
from leaksim.model.site import Site
from leaksim.model.units import DAY_S, HOUR_S, YEAR_S, Dimension, unit_factor

MISSING = "–"

_DIMENSIONS: tuple[Dimension, ...] = ("flow", "volume", "length", "pressure")
_UNIT_SYSTEMS = {
    "metric": ("m³/h", "m³", "m", "m"),
    "uk": ("L/s", "m³", "m", "m"),
    "us": ("gpm", "gal", "ft", "psi"),
    "bench": ("L/h", "L", "cm", "m"),
}
_BENCH_FLOW_M3H = 1.0  # metric flows below this read better in litres


def decimals_for(size: float, digits: int = 3) -> int:
    """Decimals that show `size` to so many significant digits."""
    if not math.isfinite(size) or size == 0:
        return 0
    return min(4, max(0, digits - 1 - math.floor(math.log10(abs(size)))))


def number(value: float | None, decimals: int | None = None) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    decimals = decimals_for(value) if decimals is None else decimals
    return f"{value:z,.{decimals}f}".replace("-", "−")


def percent(share: float | None) -> str:
    if share is None or not math.isfinite(share):
        return MISSING
    return number(100 * share, min(1, decimals_for(100 * share, 2))) + "%"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None or not math.isfinite(seconds):
        return MISSING
    units = ((YEAR_S, "years"), (DAY_S, "days"), (HOUR_S, "h"), (60, "min"))
    size, name = next((unit for unit in units if abs(seconds) >= 2 * unit[0]), (1, "s"))
    return f"{number(seconds / size, int(abs(seconds / size) < 10)).removesuffix('.0')} {name}"


@dataclass(frozen=True)
class Unit:
    """A display unit. Its methods take values in the units used inside."""

    label: str
    size: float = 1.0

    def __call__(self, value: float | None) -> str:
        return MISSING if value is None else f"{self.number(value)} {self.label}".strip()

    def number(self, value: float | None) -> str:
        return number(None if value is None else value / self.size)

    def parts(self, estimate: Estimate) -> tuple[str, str]:
        """The value and its interval, with the decimals that the interval's width supports."""
        value, low, high = (x / self.size for x in (estimate.value, estimate.low, estimate.high))
        decimals = decimals_for(high - low, 2) if high > low else decimals_for(value)
        decimals = min(decimals, decimals_for(max(abs(low), abs(high)), 4))
        return number(value, decimals), f"{number(low, decimals)} to {number(high, decimals)}"

    def value(self, estimate: Estimate) -> str:
        return f"{self.parts(estimate)[0]} {self.label}".strip()

    def interval(self, estimate: Estimate) -> str:
        if estimate.low == estimate.high:
            return self.value(estimate)
        return f"{self.value(estimate)} ({self.parts(estimate)[1]})"


RATIO = Unit("")


@dataclass(frozen=True)
class Display:
    flow: Unit
    volume: Unit
    level: Unit
    pressure: Unit
    timezone: str
    elapsed: bool
    """The log counts time from zero and has no dates."""
    currency: str

    @classmethod
    def of(
        cls, site: Site, mean_flow_m3h: float = math.inf, start_s: float = math.inf
    ) -> "Display":
        is_bench = site.units != "us" and 0 < mean_flow_m3h < _BENCH_FLOW_M3H
        labels = _UNIT_SYSTEMS["bench" if is_bench else site.units]
        flow, volume, level, pressure = (
            Unit(label, unit_factor(label, dimension))
            for label, dimension in zip(labels, _DIMENSIONS, strict=True)
        )
        elapsed = bool(site.time and site.time.unit) and start_s < 10 * YEAR_S
        currency = site.price.currency if site.price else ""
        return cls(flow, volume, level, pressure, site.timezone, elapsed, currency)

    def time(self, time_s: float | None) -> str:
        if time_s is None:
            return MISSING
        if self.elapsed:
            minutes, seconds = divmod(round(time_s), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        local = datetime.fromtimestamp(round(time_s), ZoneInfo(self.timezone))
        return f"{local.day} {local:%b %Y %H:%M}"

    def money(self, amount: float | None) -> str:
        if amount is None:
            return MISSING
        return f"{number(amount, 0 if abs(amount) >= 100 else 2)} {self.currency}".strip()
