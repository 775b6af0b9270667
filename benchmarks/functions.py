"""The public functions in a warm process, on a day, a year and ten years, writing no files."""

from functools import partial

import leaksim
from benchmarks.commands import SPANS_S, timed_zone
from benchmarks.timing import best_seconds


def main():
    for span in SPANS_S:
        zone = timed_zone(span)
        simulation = leaksim.simulate(zone)
        jobs = (
            partial(leaksim.simulate, zone),
            partial(leaksim.init, simulation.sensors),
            partial(leaksim.monitor, simulation.sensors, simulation.site),
            partial(leaksim.analyze, simulation.sensors, simulation.site),
            partial(leaksim.run, zone),
        )
        times = (f"{job.func.__name__} {best_seconds(job, repeats=1):.3g} s" for job in jobs)
        print(f"A {span} at 5 minutes: {', '.join(times)}")


if __name__ == "__main__":
    main()
