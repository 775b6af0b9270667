"""The accuracy and the speed of `leaksim analyze`.

    python -m benchmarks.offline [accuracy|epanet|speed] [--first-seed N] [--sites N]

Seeds below 3,000 were used in development; the defaults start above them.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.timing import SHARED_DATA
from leaksim.analysis.analyze import analyze_readings
from leaksim.logs.read import read_logs
from leaksim.model.site import load_site
from leaksim.model.units import DAY_S, HOUR_S, WEEK_S, YEAR_S
from leaksim.simulation.random_sites import HISTORY_S, random_site
from leaksim.simulation.simulate import simulate_scenario
from leaksim.simulation.variants import revised, with_leak

LOG_S = 7 * WEEK_S
CORRUPTED_SHARE = 0.1
CHANNELS = ("FI", "FC", "h")
MATCH_S = DAY_S


def spike(values, rng, smallest=0.02, largest=3.0, signs=(-1, 1)):
    """Spikes from a share of the mean reading to a multiple of it."""
    rows = rng.random(len(values)) < CORRUPTED_SHARE
    sizes = np.exp(rng.uniform(np.log(smallest), np.log(largest), rows.sum()))
    values[rows] += rng.choice(signs, rows.sum()) * sizes * values.mean()


def replace_at_random(values, rng):
    rows = rng.random(len(values)) < CORRUPTED_SHARE
    values[rows] = rng.uniform(0, 1.5 * values.max(), rows.sum())


def drop_singly(values, rng):
    values[rng.random(len(values)) < CORRUPTED_SHARE] = rng.choice([0, np.nan])


def spells(values, rng, shortest_rows, longest_rows):
    """Slices that between them hold a tenth of the readings."""
    left = CORRUPTED_SHARE * len(values)
    while left > 0:
        length = int(rng.uniform(shortest_rows, longest_rows))
        start = rng.integers(1, len(values) - length)
        yield slice(start, start + length)
        left -= length


def stall(values, rng):
    """Spells of 1 to 8 hours in which a sensor is frozen, reads zero or is silent."""
    rows_an_hour = len(values) * HOUR_S / LOG_S
    for rows in spells(values, rng, rows_an_hour, 8 * rows_an_hour):
        values[rows] = rng.choice([values[rows.start - 1], values[rows.start - 1], 0, np.nan])


def garble(values, rng):
    """Spells of 2 to 30 hours with noise of 40% of the mean reading."""
    rows_an_hour = len(values) * HOUR_S / LOG_S
    for rows in spells(values, rng, 2 * rows_an_hour, 30 * rows_an_hour):
        values[rows] += rng.normal(0, 0.4 * values.mean(), rows.stop - rows.start)


def misscale(values, rng):
    """Runs of up to six readings, all too high or too low by the same factor."""
    for rows in spells(values, rng, 1, 7):
        values[rows] *= rng.uniform(0, 2)


CORRUPTIONS = {
    "spikes": spike,
    "upward spikes": lambda values, rng: spike(values, rng, signs=(1,)),
    "random values": replace_at_random,
    "single dropouts": drop_singly,
    "stalls": stall,
    "noisy spells": garble,
    "misscaled runs": misscale,
}


def leaky_site(seed):
    """Up to three step leaks of 2 to 10% of demand, five days or more apart."""
    rng, scenario = np.random.default_rng([seed, 1]), random_site(seed, LOG_S)
    count = rng.choice(4, p=[0.1, 0.3, 0.3, 0.3])
    slack_s = LOG_S - HISTORY_S - 5 * DAY_S * count
    starts_s = HISTORY_S + np.sort(rng.uniform(0, slack_s, count)) + 5 * DAY_S * np.arange(count)
    for start_s in starts_s:
        scenario = with_leak(scenario, 0.02 * 5 ** rng.random() ** 2, start_s)
    return scenario


def long_leak_site(seed):
    """One leak of 2% over four fifths of the log: the last, or the first."""
    span_s = (0.2 * LOG_S, None) if seed % 2 else (0.0, 0.8 * LOG_S)
    return with_leak(random_site(seed, LOG_S), 0.02, span_s[0], repair_s=span_s[1])


def corrupted_readings(simulation, seed, corruption):
    """A tenth of every channel's readings spoilt, read back as a user's log would be."""
    rng, log = np.random.default_rng([seed, 2]), simulation.sensors.copy()
    for column in CHANNELS if corruption else ():
        values = log[column].to_numpy(copy=True)
        CORRUPTIONS[corruption](values, rng)
        log[column] = values
    return read_logs(log, simulation.site)


@dataclass
class Score:
    logs: int = 0
    leaks: int = 0
    spurious: int = 0
    onset_errors_h: list = field(default_factory=list)
    size_errors: list = field(default_factory=list)
    held: dict = field(default_factory=dict)

    def add(self, simulation, result):
        found = [event for event in result.events if event.kind != "sensor"]
        for leak in (event for event in simulation.true_events if event.kind == "leak"):
            self.leaks += 1
            for event in found:
                if event.where == leak.where and abs(event.onset_s - leak.onset_s) < MATCH_S:
                    self.onset_errors_h.append(abs(event.onset_s - leak.onset_s) / HOUR_S)
                    self.size_errors.append(abs(event.flow_m3h.value / leak.flow_m3h.value - 1))
                    size = event.flow_m3h
                    self._note("leak size", size.low <= leak.flow_m3h.value <= size.high)
                    found.remove(event)
                    break
        self.logs += 1
        self.spurious += len(found)
        for name, estimate in result.estimates.items():
            if name in simulation.truth:
                self._note(name, estimate.low <= simulation.truth[name].iloc[-1] <= estimate.high)

    def _note(self, name, held):
        self.held.setdefault(name, []).append(held)

    @property
    def sized(self):
        """The share of leaks that were found, and sized within 15%."""
        return sum(error <= 0.15 for error in self.size_errors) / self.leaks

    def __str__(self):
        return (
            f"{len(self.size_errors)} of {self.leaks} leaks found, {self.sized:.1%} also within "
            f"15%; median onset error {np.median(self.onset_errors_h):.2f} h; "
            f"{self.spurious} spurious events in {self.logs} logs"
        )


def study(make_site, seeds):
    """Scores by kind of corruption, which take turns over the seeds, and over all."""
    scores = {name: Score() for name in (*CORRUPTIONS, "all")}
    for seed in seeds:
        simulation = simulate_scenario(make_site(seed))
        corruption = list(CORRUPTIONS)[seed % len(CORRUPTIONS)]
        result = analyze_readings(corrupted_readings(simulation, seed, corruption), simulation.site)
        for name in (corruption, "all"):
            scores[name].add(simulation, result)
    return scores


def accuracy(first_seed, sites):
    print("Targets: 95% found and within 15%; median onset error under 1 h; 1 spurious in 10 logs")
    scores = study(leaky_site, range(first_seed, first_seed + sites))
    for name, score in scores.items():
        print(f"  {name}: {score}")
    held = (f"{name} {np.mean(hits):.0%}" for name, hits in scores["all"].held.items())
    print("  95% intervals that hold the truth:", ", ".join(held))
    long_leaks = study(long_leak_site, range(first_seed, first_seed + sites // 6))["all"]
    print(f"A leak over 80% of the log: {long_leaks}")


def epanet():
    folder = SHARED_DATA / "epanet"
    if not folder.is_dir():
        print("EPANET log skipped: ../shared/data is absent")
        return
    site = load_site(folder / "site.yaml")
    events = analyze_readings(read_logs(folder / "area_c.csv", site), site).events
    onset_s, repair_s = (
        datetime.fromisoformat(stamp).timestamp()
        for stamp in ("2026-01-29 09:40Z", "2026-02-09 14:20Z")
    )
    print(f"EPANET log, one leak of 0.87 m3/h to date within 3 h: {len(events)} event(s)")
    for leak in (event for event in events if event.kind == "leak" and event.ended_s):
        print(
            f"  {leak.flow_m3h.value:.2f} m3/h; onset {(leak.onset_s - onset_s) / HOUR_S:+.2f} h, "
            f"repair {(leak.ended_s - repair_s) / HOUR_S:+.2f} h"
        )


def command_seconds(*arguments, repeats):
    """The least processor time of a whole `leaksim` process."""
    times = []
    for _ in range(repeats):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(
            [sys.executable, "-m", "leaksim", *arguments], check=True, capture_output=True
        )
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


def years_of_leaks(seed, years):
    """Five-minute data with two repaired leaks a year."""
    scenario = revised(random_site(seed, years * YEAR_S), step="5 min")
    for start_s in (np.arange(2 * years) + 0.4) * YEAR_S / 2:
        scenario = with_leak(scenario, 0.04, start_s, repair_s=start_s + 3 * WEEK_S)
    return scenario


def speed(seed):
    from leaksim import simulate

    seconds = {}
    with tempfile.TemporaryDirectory() as name:
        for years, commands in ((1, ("monitor", "analyze")), (10, ("analyze",))):
            folder = Path(name, str(years))
            simulate(years_of_leaks(seed, years), out=folder)
            options = ("--site", folder / "site.yaml", "--no-report", "--out", folder / "out")
            for command in commands:
                seconds[command, years] = command_seconds(
                    command, folder / "sensors.csv", *options, repeats=3 if years == 1 else 1
                )
    monitor_s, year_s, decade_s = seconds.values()
    print(f"Monitor, a year: {monitor_s:.2f} s")
    print(f"Analyze, a year: {year_s:.2f} s; {year_s / monitor_s:.2f}x the monitor (at most 2x)")
    print(f"Analyze, ten years: {decade_s:.2f} s; {decade_s / year_s:.2f}x one year (at most 12x)")


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["accuracy", "epanet", "speed"])
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--sites", type=int, default=210)
    options = parser.parse_args(arguments)
    parts = {
        "accuracy": lambda: accuracy(options.first_seed, options.sites),
        "epanet": epanet,
        "speed": lambda: speed(options.first_seed),
    }
    for name, run in parts.items():
        if options.part in (None, name):
            run()


if __name__ == "__main__":
    main(sys.argv[1:])
