"""The district watch's account of a whole log, for `analyze`."""

from dataclasses import replace

import pandas as pd

from leaksim.model.readings import Readings
from leaksim.model.results import Result
from leaksim.model.site import Site
from leaksim.monitoring.district.indicators import night_indicators
from leaksim.monitoring.district.watch import FALSE_ALARMS_PER_YEAR, DistrictWatch
from leaksim.monitoring.sensors import SensorScreen


def district_hindsight(
    readings: Readings, site: Site, false_alarms_per_year: float | None = None
) -> Result:
    """Leaks as they stand at the end of the log, less those withdrawn, and the sensors' faults."""
    screen = SensorScreen(site)
    budget = false_alarms_per_year or site.false_alarms_per_year or FALSE_ALARMS_PER_YEAR
    watch = DistrictWatch(site, budget)
    columns = watch.update(readings, screen.update(readings))
    found = [event for event in [*screen.events(), *watch.events()] if not event.withdrawn]
    found.sort(key=lambda event: event.onset_s)
    indicators = night_indicators(readings, site)
    return Result(
        site=site,
        readings=readings,
        method="district",
        estimates=watch.estimates(),
        events=[
            replace(event, id=number, raised_s=None, cost=site.cost(event.volume_m3))
            for number, event in enumerate(found, start=1)
        ],
        trajectory=pd.DataFrame({"time_s": readings.time_s} | columns),
        notes=watch.notes() + list(indicators.notes if indicators else ()),
        smallest_daily_leak_m3h=watch.smallest_daily_leak_m3h(),
        sections={"indicators": indicators} if indicators else {},
    )
