"""The reports on simulations and on many runs."""
