"""The shared vocabulary: sites, scenarios, readings, events and results."""
