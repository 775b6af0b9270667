"""The water balance row by row: what the meters say, and what could explain the rest.

metered net inflow − storage change = −(c1 − 1)·FI + (c2 − 1)·FC + u·L_high + (1 − u)·L_low
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leaksim.analysis.metered import net_inflow_m3, step_hours, stored_m3
from leaksim.analysis.screen import Screened
from leaksim.analysis.sequences import bridged, median_of_five, windows
from leaksim.estimators.arrays import Flags, Floats
from leaksim.model.readings import Readings
from leaksim.model.schema import epoch_s
from leaksim.model.site import Site

INFLOW, SUPPLY, HIGH, LOW = range(4)
"""The places of the four unknowns."""
_FOLLOWING = 0.7


@dataclass(frozen=True)
class Ledger:
    """Each row is the interval that ends at its stamp. Volumes are zero where not `metered`."""

    time_s: Floats
    hours: Floats
    metered: Flags
    """All flows are known."""
    usable: Flags
    """Metered, and the balance should close: no overflow, planned work or jump."""
    inflow_m3: Floats
    supply_m3: Floats
    export_m3: Floats
    cumulative_m3: Floats
    """Metered net inflow so far, less storage; NaN where the level is unknown."""
    running_share: Floats
    """The share of the interval in which water entered."""
    high_share: Floats
    regressors: Floats
    """One row for each unknown, with its effect on each interval's balance [m³ a unit]."""
    lag_m3: Floats | float = 0.0
    """The part of `cumulative_m3` that is there only because meters lag the level."""

    def __len__(self) -> int:
        return len(self.time_s)

    @cached_property
    def duty(self) -> float:
        """The share of time at high pressure."""
        return float(np.average(self.high_share, weights=self.hours * self.usable))

    @cached_property
    def mean_flows_m3h(self) -> Floats:
        """The mean size of the inflow and the supply."""
        sizes_m3 = np.abs([self.inflow_m3, self.supply_m3]).sum(axis=1)
        return sizes_m3 / self.hours[self.metered].sum()

    @property
    def aligned_m3(self) -> Floats:
        return self.cumulative_m3 - self.lag_m3

    @property
    def stored_m3(self) -> Floats:
        return np.cumsum(self.inflow_m3 - self.supply_m3 - self.export_m3) - self.cumulative_m3

    @cached_property
    def follows_supply(self) -> bool:
        """Whether the inflow tracks the supply, or the level, as it does behind a float valve."""
        stored_m3 = self.stored_m3
        rows = self.usable & np.isfinite(stored_m3)
        flows_m3h = np.array([self.inflow_m3, self.supply_m3])[:, rows] / self.hours[rows]
        covariance = np.cov([*flows_m3h, -stored_m3[rows]])
        sds = np.sqrt(np.diag(covariance))
        return bool(np.any(covariance[0, 1:] > _FOLLOWING * sds[0] * sds[1:]))

    def held_steady(self, meter: int) -> "Ledger":
        """The meter's regressor without its variation, so that its noise cannot pose as signal."""
        regressors = self.regressors.copy()
        flowing_h = self.hours * self.metered * (self.running_share if meter == INFLOW else 1)
        regressors[meter] = flowing_h * regressors[meter].sum() / (flowing_h.sum() or 1)
        return replace(self, regressors=regressors)


def draw_up_ledger(screened: Screened, site: Site) -> Ledger:
    readings, time_s = screened.readings, screened.readings.time_s
    hours, net_m3 = step_hours(time_s), net_inflow_m3(readings)
    metered = np.isfinite(net_m3) & (hours > 0)
    inflow_m3, supply_m3, export_m3 = (
        np.where(metered, readings.volume_m3(role), 0) for role in ("inflow", "supply", "export")
    )
    running_share = _running_share(readings)
    high_share = _pressure_share(readings, running_share)
    return Ledger(
        time_s,
        hours,
        metered,
        metered & ~(screened.overflow | screened.jumps | planned_work(time_s, site)),
        inflow_m3,
        supply_m3,
        export_m3,
        np.cumsum(inflow_m3 - supply_m3 - export_m3) - stored_m3(readings, site),
        running_share,
        high_share,
        np.array([-inflow_m3, supply_m3, high_share * hours, (1 - high_share) * hours]) * metered,
    )


def planned_work(time_s: Floats, site: Site) -> Flags:
    """The rows that overlap flushing or works in the site's calendar."""
    planned = np.zeros(len(time_s), bool)
    for entry in site.calendar:
        if entry.kind != "meter-swap" and entry.end:
            start_s, end_s = (epoch_s(stamp, site.timezone) for stamp in (entry.start, entry.end))
            first, last = time_s.searchsorted(start_s, "right"), time_s.searchsorted(end_s)
            planned[first : last + 1] |= end_s > time_s[0]
    return planned


def _running_share(readings: Readings) -> Floats:
    flow_m3h = bridged(readings.flow_m3h("inflow"), readings.time_s)
    # Weighted by itself, the mean is that of the running pump, whose tenth clears the idle noise.
    trickle_m3h = 0.1 * np.sum(flow_m3h**2) / (np.abs(flow_m3h).sum() or 1)
    running = flow_m3h > trickle_m3h
    if all(one.instant for one in readings.of("inflow")):
        return _interval_means(running.astype(float))
    # A mean reading beside an idle one is the full flow times the share of time that it ran.
    near_m3h = windows(flow_m3h, 1)
    at_switch = (windows(running.astype(float), 1).min(axis=1) == 0) & (flow_m3h > 0)
    beside_run = at_switch & (near_m3h.max(axis=1) > trickle_m3h)
    return np.divide(flow_m3h, near_m3h.max(axis=1), out=running.astype(float), where=beside_run)


def _pressure_share(readings: Readings, running_share: Floats) -> Floats:
    """Where the pressure lies between its usual low and high; without a gauge, `running_share`."""
    for gauge in readings.of("pressure"):
        if np.isfinite(gauge.values).any():
            pressure_m = median_of_five(bridged(gauge.values, readings.time_s))
            low_m, high_m = np.quantile(pressure_m, [0.1, 0.9])
            if high_m - low_m > 0.05 * abs(high_m):
                share = np.clip((pressure_m - low_m) / (high_m - low_m), -0.5, 1.5)
                share = _interval_means(share) if gauge.instant else share
                return np.where(np.isnan(gauge.values), running_share, share)
    return running_share


def _interval_means(spot: Floats) -> Floats:
    return (spot + np.concatenate([spot[:1], spot[:-1]])) / 2
