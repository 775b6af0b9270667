"""Tell a balance that is off by a factor, which is a set-up error, from one that leaks."""

from leaksim.model.events import Note
from leaksim.model.readings import Readings
from leaksim.model.site import Site


def setup_notes(readings: Readings, site: Site) -> list[Note]:
    return []
