"""The steps from a log that nobody has described to a site file."""
