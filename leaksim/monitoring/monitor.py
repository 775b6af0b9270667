"""The online monitor: one door for replayed, chunked and live readings."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from leaksim.estimators.arrays import Floats
from leaksim.logs.setup_check import setup_notes
from leaksim.model.events import Estimate, Event, Note
from leaksim.model.readings import Readings
from leaksim.model.results import Exportable, Result
from leaksim.model.site import Site
from leaksim.monitoring.balance.watch import BalanceWatch
from leaksim.monitoring.district.indicators import night_indicators
from leaksim.monitoring.district.watch import DistrictWatch
from leaksim.monitoring.sensors import SensorScreen
from leaksim.monitoring.strategies import StrategySource, load_strategy
from leaksim.monitoring.watch import State

METERED_ALARMS_PER_YEAR, UNMETERED_ALARMS_PER_YEAR = 1.0, 3.0
# Where the supply is metered, the watch for leaks beyond that meter gets this share of the budget.
_DOWNSTREAM_SHARE = 0.15
_CHUNK_ROWS = 16384


class Monitor:
    """Causal, with bounded memory. However a log is split over `update`, it ends the same.

    An alarm is raised when the `score` of the trajectory exceeds `threshold`, which is 1 at the
    site's false-alarm rate. With `alarms=False` rows are scored and no leak or meter is raised.
    """

    def __init__(
        self,
        site: Site,
        strategy: StrategySource = "adaptive",
        *,
        alarms: bool = True,
        threshold: float | None = None,
    ) -> None:
        self.site, self.strategy = site, load_strategy(strategy)
        self._screen = SensorScreen(site)
        self._balance: BalanceWatch | None = None
        if site.channels.supply:
            budget = site.false_alarms_per_year or METERED_ALARMS_PER_YEAR
            limit = (1.0 if threshold is None else threshold) if alarms else math.inf
            self._balance = BalanceWatch(
                site, self.strategy, budget * (1 - _DOWNSTREAM_SHARE), limit
            )
            self._district = DistrictWatch(site, budget * _DOWNSTREAM_SHARE, alarms)
        else:
            budget = site.false_alarms_per_year or UNMETERED_ALARMS_PER_YEAR
            self._district = DistrictWatch(site, budget, alarms, threshold)

    def update(self, readings: Readings) -> dict[str, Floats]:
        """Take the next rows, and return their columns of the trajectory."""
        parts = [
            self._update(readings[start : start + _CHUNK_ROWS])
            for start in range(0, len(readings), _CHUNK_ROWS)
        ]
        names = parts[0] if parts else ()
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

    def events(self) -> list[Event]:
        """Every event so far, numbered in the order raised."""
        balance = self._balance.events() if self._balance else []
        found = [*self._screen.events(), *balance, *self._district.events()]
        found.sort(key=lambda event: event.raised_s or 0)
        return [
            replace(event, id=number, cost=self.site.cost(event.volume_m3))
            for number, event in enumerate(found, start=1)
        ]

    def estimates(self) -> dict[str, Estimate]:
        return (self._balance or self._district).estimates()

    def notes(self) -> list[Note]:
        return (self._balance or self._district).notes()

    def result(self, readings: Readings, trajectory: dict[str, Floats] | pd.DataFrame) -> Result:
        """The result so far, given all the readings and the trajectory that `update` returned."""
        events, setup = self.events(), setup_notes(readings, self.site)
        if setup:
            events = [event for event in events if event.kind == "sensor"]
        sections: dict[str, Exportable] = {}
        notes = setup + self.notes()
        if not self._balance and (indicators := night_indicators(readings, self.site)):
            sections["indicators"] = indicators
            notes += indicators.notes
        return Result(
            site=self.site,
            readings=readings,
            method=self.strategy.name,
            estimates=self.estimates(),
            events=events,
            trajectory=pd.DataFrame(trajectory, copy=False),
            notes=notes,
            smallest_daily_leak_m3h=(self._balance or self._district).smallest_daily_leak_m3h(),
            sections=sections,
        )

    def state(self) -> State:
        state = {"screen": self._screen.state(), "district": self._district.state()}
        return state | ({"balance": self._balance.state()} if self._balance else {})

    def restore(self, state: State) -> None:
        self._screen.restore(state["screen"])
        self._district.restore(state["district"])
        if self._balance:
            self._balance.restore(state["balance"])

    def _update(self, readings: Readings) -> dict[str, Floats]:
        screening = self._screen.update(readings)
        columns = {"time_s": readings.time_s} | self._district.update(readings, screening.suspect)
        return columns | (self._balance.update(readings, screening) if self._balance else {})


def monitor_readings(
    readings: Readings, site: Site, strategy: StrategySource = "adaptive"
) -> Result:
    monitor = Monitor(site, strategy)
    return monitor.result(readings, monitor.update(readings))
