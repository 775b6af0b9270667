"""Reading a log, from file to readings, beside `pandas.read_csv` with dates parsed.

pandas is told each file's separator, decimal mark, encoding and date format; leaksim finds them,
and also hashes the file, accounts for every row and aligns the channels.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import best_seconds, print_race
from leaksim.logs.read import read_logs
from leaksim.model.site import load_site

CHANNELS = {
    "inflow": {"column": "FI", "unit": "m3/h"},
    "supply": {"column": "FC", "unit": "m3/h"},
    "level": {"column": "h", "unit": "m"},
}
BYTES_A_ROW = 35


def make_log(rows):
    rng = np.random.default_rng(0)
    phase = np.arange(rows) / 230
    noise = rng.normal(size=(3, rows))
    columns = {
        "FI": (np.sin(phase) > 0) * (80 + 0.4 * noise[0]),
        "FC": 40 + 15 * np.sin(phase * 1.1) + 0.3 * noise[1],
        "h": 3 - np.cos(phase) + 0.004 * noise[2],
    }
    stamps = pd.date_range("2021-01-01", periods=rows, freq="min", tz="UTC", name="Time")
    return pd.DataFrame(columns, stamps).round(2)


def local_text(stamps, date_format):
    """Much faster than `strftime` on every row."""
    wall = stamps.tz_convert("Europe/Madrid").tz_localize(None)
    day, days = pd.factorize(wall.normalize())
    minutes = pd.date_range("2021", periods=1440, freq="min").strftime("%H:%M:%S")
    return days.strftime(date_format)[day] + " " + minutes[wall.hour * 60 + wall.minute]


def plain(log, path):
    log.set_axis(local_text(log.index, "%Y-%m-%d").rename("Time")).to_csv(path)
    return {}


def few_holes(log, path):
    rng = np.random.default_rng(1)
    return plain(log.mask(rng.random(log.shape) < 1e-5)[rng.random(len(log)) > 1e-5], path)


def spanish(log, path):
    options = {"sep": ";", "decimal": ",", "encoding": "cp1252"}
    rows = log.set_axis(local_text(log.index, "%d/%m/%Y").rename("Time"))[::-1]
    rows.rename(columns={"FI": "FI (m³/h)"}).to_csv(path, **options)
    return options | {"date_format": "%d/%m/%Y %H:%M:%S"}


def text_among_numbers(log, path):
    plain(log.mask(np.random.default_rng(1).random(log.shape) < 0.01), path)
    path.write_bytes(b"Historian export\n\n" + path.read_bytes().replace(b",,", b",Bad Input,"))
    return {"skiprows": 2, "na_values": ["Bad Input"]}


def tagged_on_change(log, path):
    changes = (log[tag][log[tag].diff() != 0] for tag in log)
    rows = pd.concat(pd.DataFrame({"Tag": one.name, "Value": one}) for one in changes)
    rows = rows.sort_index(kind="stable")[: len(log)].assign(Quality=192)
    return plain(rows, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, nargs="+", default=[1, 100])
    site = load_site(
        {"timezone": "Europe/Madrid", "tank": {"area": "300 m2"}, "channels": CHANNELS}
    )
    targets = {plain: 1.5, few_holes: 4, spanish: 4, text_among_numbers: 4, tagged_on_change: 4}
    for megabytes in parser.parse_args().megabytes:
        log = make_log(int(megabytes * 1e6 / BYTES_A_ROW))
        for layout, slowdown in targets.items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "log.csv"
                race(path, layout(log, path), site, layout.__name__, slowdown)
    month = make_log(8640)
    print(f"a DataFrame of 8,640 rows: {best_seconds(lambda: read_logs(month, site)):.4f} s")


def race(path, options, site, name, slowdown):
    megabytes = path.stat().st_size / 1e6
    repeats = 2 if megabytes > 20 else 5
    ours_s = best_seconds(lambda: read_logs(path, site), repeats)
    peer_s = best_seconds(lambda: pd.read_csv(path, parse_dates=["Time"], **options), repeats)
    print_race(f"{name}, {megabytes:.3g} MB", ours_s, "pandas.read_csv", peer_s, 1 / slowdown)


if __name__ == "__main__":
    main()
