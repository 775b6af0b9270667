"""Whole commands: processor time and peak memory on a day, a year and ten years of data."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from leaksim.model.units import DAY_S, YEAR_S
from leaksim.model.yaml_files import dump_model
from leaksim.simulation.random_sites import random_site

SPANS_S = {"day": DAY_S, "year": YEAR_S, "decade": 10 * YEAR_S}
LOG = "sim/sensors.csv --site sim/site.yaml --out out"
COMMANDS = (
    "simulate zone.yaml --out sim",
    "init sim/sensors.csv --out drafts",
    f"monitor {LOG} --no-report",
    f"monitor {LOG}",
    f"analyze {LOG} --no-report",
    f"analyze {LOG}",
    "run zone.yaml --out out",
)
IMPORT_AND_READ = "import pandas, numba, scipy.linalg; pandas.read_csv('sim/sensors.csv')"


def measure(arguments, folder, repeats, **environment):
    """The least processor time [s] of several runs of Python, and that run's peak memory [MB]."""
    runs = []
    for _ in range(repeats):
        (folder / "drafts/site.yaml").unlink(missing_ok=True)
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments)
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(runs)


def time_help(folder):
    typer_s, _ = measure(["-c", "import typer"], folder, 7)
    for line in ("--help", "monitor --help"):
        seconds, _ = measure(["-m", "leaksim", *line.split()], folder, 7)
        print(f"{line}: {seconds:.3f} s, {seconds / typer_s:.1f}x importing typer (3x allowed)")


def time_first_run(folder):
    for name in ("first run new-leak, compiling", "second run new-leak"):
        cache = str(folder / "cache")
        seconds, _ = measure(["-m", "leaksim", "run", "new-leak"], folder, 1, NUMBA_CACHE_DIR=cache)
        print(f"{name}: {seconds:.1f} s")


def timed_zone(span):
    return random_site(2024, duration_s=SPANS_S[span]).model_copy(update={"step_s": 300.0})


def time_commands(span, folder, repeats):
    (folder / "zone.yaml").write_text(dump_model(timed_zone(span)), encoding="utf-8")
    print(f"A {span} at 5 minutes")
    for line in COMMANDS:
        seconds, megabytes = measure(["-m", "leaksim", *line.split()], folder, repeats)
        name = line.split()[0] + " --no-report" * ("--no-report" in line)
        has_pdf = "--no-report" not in line and "--out out" in line
        size = f", PDF {(folder / 'out/report.pdf').stat().st_size / 1e6:.2f} MB" if has_pdf else ""
        print(f"  {name}: {seconds:.2f} s, {megabytes:.0f} MB{size}")
    seconds, _ = measure(["-c", IMPORT_AND_READ], folder, repeats)
    print(f"  importing pandas, numba and scipy.linalg, and reading: {seconds:.2f} s")


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", nargs="*", choices=SPANS_S, default=list(SPANS_S))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        time_help(Path(folder))
        time_first_run(Path(folder))
        for span in options.spans:
            time_commands(span, Path(folder), options.repeats)


if __name__ == "__main__":
    main(sys.argv[1:])
