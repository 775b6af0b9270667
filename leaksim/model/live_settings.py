"""The site file's settings for live sources and alerts."""

from leaksim.model.schema import Section


class LiveSettings(Section):
    """Where readings come from and where alerts go."""
