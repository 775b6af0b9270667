"""Which document presents which result."""

from leaksim.model.results import Exportable, Result
from leaksim.reporting.blocks import Document


def document_of(result: Exportable) -> Document:
    # Imports wait until they are needed, so that monitoring a log never loads the simulator.
    if isinstance(result, Result):
        from leaksim.reporting.zone import zone_document

        return zone_document(result)

    from leaksim.simulation.simulate import Simulation

    if isinstance(result, Simulation):
        from leaksim.reporting.simulation import simulation_document

        return simulation_document(result)
    raise TypeError(f"{type(result).__name__} is not a result of leaksim")
