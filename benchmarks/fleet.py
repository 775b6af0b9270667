"""A fleet's cost a zone and its memory; and what a second core gives `compare`.

python -m benchmarks.fleet [ZONES] [SEEDS]      0 skips that part. The second needs idle cores.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import yaml

import leaksim
from leaksim.model.units import YEAR_S
from leaksim.model.yaml_files import dump_model
from leaksim.simulation.random_sites import random_site
from leaksim.simulation.simulate import simulate_scenario
from leaksim.simulation.variants import revised, with_leak

KINDS = 10
"""Of simulated zone, which the fleet repeats under other names."""


def write_fleets(folder, zones):
    """The same zone-years as a file each, and as one export with a row for each tag and time."""
    entries = []
    with (folder / "export.csv").open("w") as export:
        export.write("time,tag,value\n")
        for kind in range(KINDS):
            scenario = revised(random_site(8000 + kind, duration_s=YEAR_S), step="15 min")
            simulation = simulate_scenario(with_leak(scenario, 0.05, 0.9 * YEAR_S))
            log = simulation.sensors.set_index("time").add_prefix("Z#.").round(3)
            log.index = log.index.strftime("%Y-%m-%d %H:%MZ")
            wide = log.to_csv()
            long = log.melt(ignore_index=False).to_csv(header=False)
            site = dump_model(simulation.site).replace("column: ", "column: Z#.")
            for zone in map(str, range(kind, zones, KINDS)):
                (folder / f"{zone}.csv").write_text(wide.replace("#", zone))
                (folder / f"{zone}.yaml").write_text(site.replace("#", zone))
                export.write(long.replace("#", zone))
                entries.append({"name": zone, "site": f"{zone}.yaml"})
    own = [entry | {"log": f"{entry['name']}.csv"} for entry in entries]
    (folder / "files.yaml").write_text(yaml.safe_dump({"zones": own}))
    (folder / "export.yaml").write_text(yaml.safe_dump({"log": "export.csv", "zones": entries}))


def measure(folder, fleet):
    """Seconds for a warm `monitor`, seconds a zone in the fleet, and the peak memory in MB."""

    def monitor_s():
        start_s = time.process_time()
        for kind in range(KINDS):
            leaksim.monitor(folder / f"{kind}.csv", folder / f"{kind}.yaml")
        return (time.process_time() - start_s) / KINDS

    monitor_s()
    before_s, start_s = monitor_s(), time.process_time()
    zones = leaksim.fleet(folder / fleet, workers=1).zones
    zone_s = (time.process_time() - start_s) / len(zones)
    assert not [zone.error for zone in zones if zone.error]
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return (before_s + monitor_s()) / 2, zone_s, peak_mb


def race_fleets(zones):
    with tempfile.TemporaryDirectory() as name:
        write_fleets(folder := Path(name), zones)
        size_gb = (folder / "export.csv").stat().st_size / 1e9
        for fleet, logs in (
            ("files.yaml", "a file each"),
            ("export.yaml", f"one {size_gb:.2f} GB export"),
        ):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                monitor_s, zone_s, peak_mb = fresh.submit(measure, folder, fleet).result()
            print(
                f"{zones} zone-years, {logs}: {zone_s:.3f} s a zone; monitor {monitor_s:.3f} s; "
                f"{zone_s / monitor_s:.2f}x (at most 1.2x); peak {peak_mb:.0f} MB (under 2,000)"
            )


def race_cores(seeds):
    leaksim.compare("new-leak", seeds=1, workers=1)
    seconds = []
    for workers in (1, 2):
        start_s = time.perf_counter()
        leaksim.compare("new-leak", seeds=seeds, workers=workers)
        seconds.append(time.perf_counter() - start_s)
    print(
        f"compare, {seeds} seeds: {seconds[0]:.1f} s on one core, {seconds[1]:.1f} s on two; "
        f"{seconds[0] / seconds[1]:.2f}x (at least 1.7x)"
    )


def main(zones=1000, seeds=100):
    if zones:
        race_fleets(max(zones, KINDS))
    if seeds:
        race_cores(seeds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
