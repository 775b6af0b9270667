"""Live sources, saved state and alerts."""
