"""What the balance finds on each kind of site, against the simulator's truth."""

from dataclasses import replace

import numpy as np
import pytest

from leaksim.model.events import iso_time
from leaksim.model.scenario import load_scenario
from leaksim.model.site import load_site
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.monitor import Monitor
from leaksim.simulation.random_sites import HISTORY_S, random_site
from leaksim.simulation.simulate import simulate_scenario
from leaksim.simulation.variants import with_leak

LEAK = {"start": "10.3 d", "flow": "5 m3/h"}
METER = {"noise": "1 %", "reading": "mean"}
SENSORS = {
    "inflow": METER | {"factor": 1.02},
    "supply": METER | {"factor": 0.98},
    "level": {"noise": "4 mm"},
}
ZONE = {
    "seed": 11,
    "duration": "20 d",
    "step": "5 min",
    "tank": {"area": "300 m2", "height": "5 m"},
    "pump": {"flow": "160 m3/h", "on_below": "2.5 m", "off_above": "4.5 m"},
    "demand": {"mean": "70 m3/h", "randomness": {"size": "5 %", "correlation": "1 h"}},
    "background_loss": {"high": "5 m3/h", "low": "3.5 m3/h"},
    "sensors": SENSORS,
}
VALVE = {"flow": "200 m3/h", "open_below": "4 m", "shut_above": "4.5 m"}


def simulated(**changes):
    content = {key: value for key, value in (ZONE | changes).items() if value is not None}
    return simulate_scenario(load_scenario(content))


def with_faults(role, *faults):
    return SENSORS | {role: SENSORS[role] | {"faults": list(faults)}}


def watched(simulation, readings=None, **site_changes):
    site = load_site(simulation.site.model_dump(by_alias=True, exclude_none=True) | site_changes)
    monitor = Monitor(site, downstream=False)
    monitor.update(readings or simulation.readings)
    return monitor


def assert_matches_truth(found, true, within_s=2 * HOUR_S, size=0.1):
    assert [event.kind for event in found] == [event.kind for event in true]
    for event, truth in zip(found, true, strict=True):
        assert event.onset_s == pytest.approx(truth.onset_s, abs=within_s)
        assert event.ended_s == pytest.approx(truth.ended_s, abs=within_s)
        assert event.volume_m3 == pytest.approx(truth.volume_m3, rel=size)
        if truth.flow_m3h:
            assert event.flow_m3h.value == pytest.approx(truth.flow_m3h.value, rel=size)


SITES = {
    "plain": {},
    "spot readings": {
        "sensors": SENSORS | {"inflow": {"noise": "1 %"}, "supply": {"noise": "1 %"}}
    },
    "no noise": {"sensors": {"inflow": {}, "supply": {}, "level": {}}},
    "rounded level": {"sensors": SENSORS | {"level": {"resolution": "1 cm"}}},
    "hourly": {"step": "1 h"},
    "every 20 s": {"step": "20 s"},
    "export": {"export": {"mean": "20 m3/h"}, "sensors": SENSORS | {"export": METER}},
    "pressure channel": {"sensors": SENSORS | {"pressure": {"noise": "0.2 m"}}},
    "inlet never stops": {"pump": None, "float_valve": VALVE},
    "no tank": {"pump": None, "tank": None, "sensors": {"inflow": METER, "supply": METER}},
}


@pytest.mark.parametrize("site", SITES)
def test_a_leak_and_its_repair_are_one_event(site):
    simulation = simulated(leaks=[LEAK | {"repair": "15 d"}], **SITES[site])
    assert_matches_truth(watched(simulation).events(), simulation.true_events)


def test_a_second_leak_during_the_first_is_a_second_event():
    second = {"start": "13 d", "flow": "2.5 m3/h"}
    simulation = simulated(leaks=[LEAK | {"repair": "16 d"}, second])
    assert_matches_truth(watched(simulation).events(), simulation.true_events)


def test_a_leak_that_comes_and_goes_is_one_event():
    leak = LEAK | {"flow": "12 m3/h", "intermittent": {"runs": "9 h", "pauses": "22 h"}}
    simulation = simulated(leaks=[leak])
    (event,) = watched(simulation).events()
    assert event.volume_m3 == pytest.approx(simulation.true_events[0].volume_m3, rel=0.1)


def test_a_slow_ramp_is_found_and_sized_long_after_its_onset_is_out_of_reach():
    simulation = simulated(duration="100 d", leaks=[LEAK | {"growth": "200 d"}])
    (event,), (truth,) = watched(simulation).events(), simulation.true_events
    assert event.growing
    row = simulation.truth["time_s"].searchsorted(event.raised_s)
    assert simulation.truth["leak_1_m3h"].iloc[row] < 0.005 * 70
    assert event.flow_m3h.value == pytest.approx(truth.flow_m3h.value, rel=0.15)


@pytest.mark.parametrize("size", ["5 %", "-5 %"])
@pytest.mark.parametrize("fault", [{"kind": "step"}, {"kind": "drift", "duration": "6 d"}])
@pytest.mark.parametrize("role", ["inflow", "supply"])
def test_a_meter_that_changes_is_named(role, fault, size):
    simulation = simulated(sensors=with_faults(role, fault | {"start": "10.3 d", "size": size}))
    (event,) = watched(simulation).events()
    assert (event.kind, event.channel) == ("meter", role)
    assert event.factor.low < simulation.truth[f"{role}_factor"].iloc[-1] < event.factor.high


@pytest.mark.parametrize(
    ("kind", "fault"), [("freeze", "frozen"), ("dropout", "silent"), ("spikes", "spiking")]
)
@pytest.mark.parametrize("role", ["inflow", "supply", "level"])
def test_a_faulty_sensor_is_no_leak(role, kind, fault):
    size = {"size": "0.5 m" if role == "level" else "80 %"} if kind == "spikes" else {}
    broken = {"kind": kind, "start": "10.3 d", "duration": "30 h"} | size
    (event,) = watched(simulated(sensors=with_faults(role, broken))).events()
    assert (event.kind, event.channel, event.fault) == ("sensor", role, fault)


@pytest.mark.parametrize("role", ["supply", "level"])
def test_a_sensor_that_starts_months_late_is_learned_at_once(role):
    late = {"kind": "dropout", "start": "0 d", "duration": "80 d"}
    leak = LEAK | {"start": "84 d"}
    simulation = simulated(duration="88 d", sensors=with_faults(role, late), leaks=[leak])
    monitor = watched(simulation)
    assert_matches_truth(monitor.events()[1:], simulation.true_events[1:])
    loss = monitor.estimates()["loss_low_m3h"]
    assert loss.low < simulation.truth["loss_low_m3h"].iloc[-1] < loss.high


def test_a_spill_is_an_overflow_and_no_leak():
    pump = {"flow": "160 m3/h", "on_below": "4.9 m", "off_above": "6 m", "hours": "22:00-13:00"}
    simulation = simulated(pump=pump, duration="5 d", tank=ZONE["tank"] | {"initial_level": "2 m"})
    assert_matches_truth(watched(simulation).events(), simulation.true_events)


def test_the_calendar_excuses_flushing_and_a_swapped_meter():
    flushing = LEAK | {"flow": "40 m3/h", "repair": "10.4 d"}
    swap = {"kind": "step", "start": "14 d", "size": "4 %"}
    simulation = simulated(leaks=[flushing], sensors=with_faults("supply", swap))

    def day(days):
        return iso_time(simulation.scenario.start_s + days * DAY_S, "UTC")

    calendar = [
        {"kind": "flushing", "start": day(10.29), "end": day(10.41)},
        {"kind": "meter-swap", "start": day(14), "channel": "supply"},
    ]
    assert [event.kind for event in watched(simulation).events()] == ["leak", "meter"]
    told = watched(simulation, calendar=calendar)
    factor = told.estimates()["supply_factor"]
    assert told.events() == []
    assert factor.low < simulation.truth["supply_factor"].iloc[-1] < factor.high


def test_two_meters_with_reverse_flow_and_two_cells_equal_their_sums():
    simulation = simulated(leaks=[LEAK])
    readings, (inflow, supply, level) = simulation.readings, simulation.readings.series
    back = replace(inflow, values=-0.25 * inflow.values, volume_m3=-0.25 * inflow.volume_m3)
    forth = replace(inflow, values=1.25 * inflow.values, volume_m3=1.25 * inflow.volume_m3)
    channels = simulation.site.channels.model_dump(exclude_none=True)
    split = watched(
        simulation,
        replace(readings, series=(forth, back, supply, level, level)),
        tank=[{"area": "100 m2"}, {"area": "200 m2"}],
        channels=channels
        | {
            role: [channels[role][0] | {"column": role + side} for side in "AB"]
            for role in ("inflow", "level")
        },
    )
    assert_matches_truth(split.events(), simulation.true_events)


def test_a_pump_that_first_starts_with_a_trickle_does_not_blind_the_monitor():
    simulation = simulate_scenario(with_leak(random_site(1067), 0.05, HISTORY_S))
    assert_matches_truth(watched(simulation).events(), simulation.true_events)


@pytest.mark.parametrize("meter", [0, 1])
def test_a_run_of_wild_readings_does_not_hide_a_later_leak(meter):
    simulation = simulated(leaks=[LEAK])
    series = simulation.readings.series[meter]
    series.values[1000:1006] = series.volume_m3[1000:1006] = 3e7 + np.arange(6)
    found = watched(simulation).events()
    assert_matches_truth(found[-1:], simulation.true_events)
    assert all(event.ended_s for event in found[:-1])


def test_a_price_gives_the_cost():
    (event,) = watched(simulated(leaks=[LEAK]), price={"per_m3": 2}).events()
    assert event.cost == 2 * event.volume_m3


def test_a_fixed_speed_pump_keeps_the_prior_width_and_says_why():
    varied = ZONE["pump"] | {"flow": "220 m3/h", "speed": {"lowest": "55 %"}}
    fixed, variable = watched(simulated()), watched(simulated(pump=varied))
    widths = [
        monitor.estimates()["inflow_factor"].high - monitor.estimates()["inflow_factor"].low
        for monitor in (fixed, variable)
    ]
    assert widths[0] > 0.11 and widths[1] < 0.03
    assert any("second speed" in note.text for note in fixed.notes())
    assert all(note.topic != "identifiability" for note in variable.notes())


def test_an_unconfirmed_tank_gives_only_the_meters_ratio():
    estimates = watched(simulated(), tank={"area": "330 m2", "confirmed": False}).estimates()
    assert not {"inflow_factor", "supply_factor"} & set(estimates)
    assert estimates["meter_ratio"].low < 0.98 / 1.02 < estimates["meter_ratio"].high


def test_the_smallest_daily_leak_is_shown_in_a_day_and_a_third_of_it_is_not():
    smallest_m3h = watched(simulated(duration="10.3 d")).smallest_daily_leak_m3h()
    for share, count in ((1.2, 1), (0.3, 0)):
        leak = LEAK | {"flow": f"{share * smallest_m3h} m3/h"}
        assert len(watched(simulated(duration="11.3 d", leaks=[leak])).events()) == count
