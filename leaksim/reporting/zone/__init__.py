"""The report on one zone."""
