"""Readings to estimates and events, with hindsight."""
