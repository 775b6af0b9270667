"""What `simulate` says of its run."""

from leaksim.reporting.blocks import Document, Verdict, section
from leaksim.reporting.display import Display, count, duration
from leaksim.reporting.zone.event_words import events_table
from leaksim.simulation.simulate import Simulation


def simulation_document(simulation: Simulation) -> Document:
    scenario = simulation.scenario
    headline = (
        f"Simulated {duration(scenario.duration_s)}: {count(len(simulation.sensors), 'row')}, "
        f"one every {duration(scenario.step_s)}, with seed {scenario.seed}"
    )
    events = events_table(simulation.true_events, Display.of_site(simulation.site))
    summary = [Verdict("plain", headline), *section("What happened", events)]
    return Document(scenario.name, scenario.description, summary, timezone=scenario.timezone)
