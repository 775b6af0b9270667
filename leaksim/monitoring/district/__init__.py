"""Leaks in water that no meter sees delivered, found against the zone's weekly pattern."""
