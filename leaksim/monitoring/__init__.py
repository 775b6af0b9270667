"""Readings to estimates and events, causally."""
