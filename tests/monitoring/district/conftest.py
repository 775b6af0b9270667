import numpy as np
import pytest

from leaksim.model.readings import Readings, Series
from leaksim.model.site import load_site
from leaksim.model.units import DAY_S, HOUR_S

MONDAY_S = 1_767_571_200.0  # 2026-01-05 00:00 UTC


class Zones:
    """Small made zones with a mean flow of 100 m³/h, whose truth a test adds to."""

    start_s = MONDAY_S

    @staticmethod
    def stamps(days, step_s=900.0):
        return MONDAY_S + np.arange(0, days * DAY_S, step_s)

    @staticmethod
    def day_s(days):
        return MONDAY_S + days * DAY_S

    @staticmethod
    def demand_m3h(local_s, seed=0, noise=0.03):
        """Lowest at 03:00, and two hours later at weekends."""
        hours = (local_s - MONDAY_S) / HOUR_S
        weekend = np.exp(-((((hours % 168) - 144) / 22) ** 4))
        pattern = 100 - 65 * np.cos(2 * np.pi * (hours - 3 - 2 * weekend) / 24)
        return pattern * np.random.default_rng(seed).normal(1, noise, len(hours))

    @staticmethod
    def site(*roles, **more):
        units = {"level": "m", "pressure": "m"}
        channels = {
            role: {"column": role, "unit": units.get(role, "m3/h"), "reading": "mean"}
            for role in roles or ["inflow"]
        }
        return load_site({"channels": channels} | more)

    @staticmethod
    def readings(time_s, **values):
        step_h = np.diff(time_s, prepend=np.nan) / HOUR_S
        series = (Series(role, role, one, one * step_h, False) for role, one in values.items())
        return Readings(time_s, tuple(series))


@pytest.fixture(scope="session")
def zones():
    return Zones
