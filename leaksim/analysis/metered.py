"""The two sides of the balance as the readings give them: net inflow and storage."""

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.channels import METER_ROLES
from leaksim.model.readings import Readings
from leaksim.model.site import Site
from leaksim.model.units import HOUR_S

SIGNS = {"inflow": 1.0, "supply": -1.0, "export": -1.0}


def step_hours(time_s: Floats) -> Floats:
    return np.diff(time_s, prepend=time_s[0]) / HOUR_S


def net_inflow_m3(readings: Readings) -> Floats:
    """Metered inflow less supply and export in each row; NaN where any is unknown."""
    return sum((SIGNS[role] * readings.volume_m3(role) for role in METER_ROLES), np.zeros(1))


def stored_m3(readings: Readings, site: Site) -> Floats:
    """Storage at each stamp. A mean level holds half an interval earlier."""
    stored = readings.storage_m3(site.tanks)
    if all(level.instant for level in readings.of("level")):
        return stored
    return stored + np.nan_to_num(net_inflow_m3(readings)) / 2
