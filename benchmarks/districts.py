"""Zones with no supply meter: the monitor beside the night-flow rule, on public and made data.

The rule's threshold is set with hindsight, to raise no more false alarms than the monitor does
(or than its budget, where that is more). Name parts to run only those: ltown, tank, bwdf, wisdom.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks import district_scoring as scoring
from benchmarks import district_zones as zones
from benchmarks.timing import SHARED_DATA
from leaksim.model.units import DAY_S, WEEK_S
from leaksim.monitoring.district.watch import FALSE_ALARMS_PER_YEAR

# The settings were chosen on lower seeds.
FIRST_SEED = 2000
TRIALS = 100
HEALTHY_TANK_YEARS = 20


def print_town(name, towns):
    def marks(alarms_s):
        return [scoring.mark(alarms_s(town), town.leaks) for town in towns]

    ours = marks(scoring.watch_alarms_s)
    allowed = max(sum(left for _, left in ours), FALSE_ALARMS_PER_YEAR * len(towns))
    rules = (
        marks(lambda town, threshold=threshold: scoring.night_flow_alarms_s(town, threshold))
        for threshold in np.geomspace(0.01, 0.3, 12)
    )
    within = [rule for rule in rules if sum(left for _, left in rule) <= allowed]
    best = max(within, key=lambda rule: sum(np.isfinite([*d.values()]).sum() for d, _ in rule))
    for method, marked in (("leaksim", ours), ("night flow", best)):
        delays_h = [(leak.abrupt, delay_h) for d, _ in marked for leak, delay_h in d.items()]
        abrupt_h = np.array([delay_h for abrupt, delay_h in delays_h if abrupt])
        gradual_h = np.array([delay_h for abrupt, delay_h in delays_h if not abrupt])
        print(
            f"{name}, {method}: abrupt within 12 h {(abrupt_h <= 12).sum()}/{len(abrupt_h)}, "
            f"median {np.median(abrupt_h):.1f} h; "
            f"gradual {np.isfinite(gradual_h).sum()}/{len(gradual_h)}; "
            f"{sum(left for _, left in marked) / len(towns):.1f} other alarms a year"
        )


def ltown():
    published = zones.ltown_2018()
    print_town("L-Town 2018", [published])
    week_m3h = zones.town_week(published)
    print_town("10 made years", [zones.town_year(week_m3h, FIRST_SEED + n) for n in range(10)])
    starts = scoring.clear_starts(published, 60, FIRST_SEED)
    delays_h = scoring.watch_trials(published, starts, shares=[0.03], length_s=DAY_S)[1][0]
    print(
        f"3% leaks added to L-Town 2018, leaksim: {(delays_h <= 12).mean():.0%} within 12 h, "
        f"median {np.median(delays_h):.1f} h, {np.isfinite(delays_h).mean():.0%} within 24 h"
    )


def print_tank(name, outflow_m3h, runs=20):
    def zone(seed, weeks, growth_s=None, peak_m3h=None):
        rng = np.random.default_rng(FIRST_SEED + seed)
        start_s = zones.START_S + rng.uniform(4, 6) * WEEK_S
        leaks = [zones.KnownLeak(start_s, start_s + growth_s, np.inf, peak_m3h)] if peak_m3h else []
        return zones.tank_zone(outflow_m3h(weeks, rng), rng, leaks)

    def delay_h(alarms_s, leaking, twin):
        """An alarm that the zone also raises without the leak has not found it."""
        anyway_s = alarms_s(twin)
        own_s = [time_s for time_s in alarms_s(leaking) if all(abs(anyway_s - time_s) > DAY_S)]
        return scoring.first_delay_h(own_s, leaking.leaks[0].start_s)

    healthy = [zone(seed, 52) for seed in range(HEALTHY_TANK_YEARS)]
    steps = [(zone(100 + seed, 7, 0, 5.0), zone(100 + seed, 7)) for seed in range(runs)]
    ramps = [(zone(200 + seed, 16, 10 * WEEK_S, 7.0), zone(200 + seed, 16)) for seed in range(runs)]
    false = sum(len(scoring.watch_alarms_s(one)) for one in healthy)
    threshold = scoring.night_flow_threshold(
        healthy, max(false, len(healthy) * FALSE_ALARMS_PER_YEAR)
    )
    for method, alarms_s in (
        ("leaksim", scoring.watch_alarms_s),
        ("night flow", lambda one: scoring.night_flow_alarms_s(one, threshold)),
    ):
        step_h, ramp_h = (
            np.array([delay_h(alarms_s, *pair) for pair in pairs]) for pairs in (steps, ramps)
        )
        found_m3h = 7 * np.minimum(ramp_h / (10 * 168), 1) ** 2
        print(
            f"{name}, {method}: 5 m³/h within 12 h {(step_h <= 12).sum()}/{runs}, median "
            f"{np.median(step_h):.1f} h; growth before 2.5 m³/h {(found_m3h < 2.5).sum()}/{runs}, "
            f"median {np.median(found_m3h):.1f} m³/h; "
            f"{sum(len(alarms_s(one)) for one in healthy) / len(healthy):.1f} false alarms a year"
        )


def tank():
    week_m3h, fortnight_m3h = zones.town_week(zones.ltown_2018()), zones.area_c_fortnight_m3h()
    print_tank("Area C's days", lambda *more: zones.reshuffled_outflow_m3h(fortnight_m3h, *more))
    print_tank("Random draws", lambda *more: zones.drawn_outflow_m3h(week_m3h, *more))


def print_bwdf(name, alarms, years, delays_h):
    found = np.isfinite(delays_h).mean(axis=1)
    print(
        f"{name}: {alarms / years:.1f} alarms a year; 20% leaks {found[0]:.0%}, "
        f"median {np.median(delays_h[0]):.0f} h; 10% leaks {found[1]:.0%}"
    )


def bwdf():
    districts = {number: zones.bwdf_district(number) for number in (1, 3, 5, 7, 9)}
    starts = {n: scoring.logged_starts(one, TRIALS, FIRST_SEED + n) for n, one in districts.items()}
    ours = {number: scoring.watch_trials(one, starts[number]) for number, one in districts.items()}
    for number, (alarms_s, delays_h) in ours.items():
        years = scoring.years(districts[number])
        print_bwdf(f"DMA {number}, leaksim", len(alarms_s), years, delays_h)
    for name, numbers in (("All five", [*districts]), ("All but DMA 1", [*districts][1:])):
        group = [districts[number] for number in numbers]
        years, alarms = sum(map(scoring.years, group)), sum(len(ours[n][0]) for n in numbers)
        print_bwdf(f"{name}, leaksim", alarms, years, np.hstack([ours[n][1] for n in numbers]))
        threshold = scoring.night_flow_threshold(group, alarms)
        print_bwdf(
            f"{name}, night flow",
            sum(len(scoring.night_flow_alarms_s(one, threshold)) for one in group),
            years,
            np.hstack(
                [scoring.night_flow_trials(districts[n], starts[n], threshold) for n in numbers]
            ),
        )


def wisdom():
    for parts in (("history", "burst"), ("history", "faulty"), ("history", "faulty", "burst")):
        raised_s = scoring.watch_alarms_s(zones.wisdom(*parts))
        stamps = pd.to_datetime(raised_s, unit="s").strftime("%Y-%m-%d %H:%M")
        print(f"wisdom {' + '.join(parts)}: leaks raised at {', '.join(stamps) or 'no time'}")


def main(names=()):
    if not SHARED_DATA.is_dir():
        print(f"Skipped: the public data is not in {SHARED_DATA}")
        return
    for part in (ltown, tank, bwdf, wisdom):
        if not names or part.__name__ in names:
            part()


if __name__ == "__main__":
    main(sys.argv[1:])
