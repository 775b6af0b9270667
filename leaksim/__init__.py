"""Simulate water networks and monitor them for leaks and meter faults."""

__version__ = "0.1.0"
