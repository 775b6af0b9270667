import pytest

from leaksim.logs.read import read_logs
from leaksim.logs.setup_check import setup_notes
from leaksim.model.site import load_site


def notes(log, site):
    return [note.text for note in setup_notes(read_logs(log, site), site)]


@pytest.mark.parametrize("loss", [0.03, 0.2])
@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"inflow": {"unit": "L/s"}}, "the inflow 'FI' is in m3/h, not L/s"),
        ({"inflow": {"unit": "m3/d"}}, "the inflow 'FI' is in m3/h, not m3/d"),
        ({"supply": {"unit": "L/s"}}, "the supply 'FC' is in m3/h, not L/s"),
        ({"supply": {"unit": "gpm"}}, "the supply 'FC' is in m3/h, not gpm"),
        ({"inflow": {"column": "FC"}, "supply": {"column": "FI"}}, "Most likely the inflow and"),
        ({"inflow": {"unit": "L/s"}, "supply": {"unit": "L/s"}}, "'FI' is in m3/h, not L/s"),
        ({"supply": {"unit": "m3", "reading": "total"}}, "'FC' counts down as often as up"),
        ({"supply": {"column": "h"}, "level": {"column": "FC"}}, "the supply"),
        ({"level": {"down_from": "5 m"}}, "Most likely the level is a distance down"),
        ({"level": {"unit": "ft"}}, "the level 'h' is in m, not ft"),
        ({"tank": {"area": "300 m2"}}, "tank's size is wrong"),
        ({"tank": {"diameter": "6.91 m"}}, "radius"),
        ({"tank": {"area": "450 m2"}, "supply": None}, "tank's size is wrong"),
    ],
)
def test_a_mistake_is_named(zone_log, zone_site, mistake, cause, loss):
    (note,) = notes(zone_log(loss=loss), zone_site(**mistake))
    assert cause in note


@pytest.mark.parametrize("step_s", [300, 3600])
@pytest.mark.parametrize("supply", [{}, None])
@pytest.mark.parametrize("trouble", [{}, {"loss": 0.4}, {"loss": 0.7}, {"burst": 100}])
def test_heavy_loss_is_no_mistake(zone_log, zone_site, trouble, supply, step_s):
    assert notes(zone_log(step_s=step_s, **trouble), zone_site(supply=supply)) == []


@pytest.mark.parametrize("hours", [12, 15, 18, 21])
def test_a_log_that_begins_with_the_pump_off_is_judged_once_it_runs(zone_log, zone_site, hours):
    log = zone_log()
    log = log[(log.FI == 0).idxmax() :].iloc[: 12 * hours]
    assert notes(log, zone_site()) == []
    assert "inflow" in notes(log.assign(FI=1000 * log.FI), zone_site())[0]


def test_a_meter_that_dies_later_is_no_mistake(zone_log, zone_site):
    log = zone_log()
    log.iloc[700:, 0] = 0.0
    assert notes(log, zone_site()) == []


def test_a_counter_is_not_taken_for_a_growing_leak(zone_log, meter_site):
    log = (zone_log().FC.cumsum() / 12).to_frame("Q")
    assert "only ever rises" in notes(log, meter_site())[0]
    assert notes(log, meter_site(unit="m3", reading="total")) == []


def test_an_unconfirmed_tank_is_not_judged(zone_log, zone_site):
    assert notes(zone_log(), zone_site(tank={"area": "900 m2", "confirmed": False})) == []


def test_a_main_with_no_tank(zone_log):
    channels = {
        "inflow": {"column": "FI", "unit": "m3/h"},
        "supply": {"column": "FC", "unit": "m3/h"},
    }
    log, site = zone_log(), load_site({"channels": channels})
    assert notes(log.assign(FI=log.FC + 60), site) == []
    assert "'FC' is in L/s" in notes(log.assign(FI=3.7 * log.FC), site)[0]


@pytest.mark.parametrize(
    ("log", "site"),
    [
        ("epanet/area_c.csv", "epanet/site.yaml"),
        ("watersafe/rig.csv", "watersafe/tank3.yaml"),
        ("watersafe/rig.csv", "watersafe/tank4.yaml"),
        ("ltown/2019_*", "ltown/area_c.yaml"),
        ("ltown/2018_flows.csv", "ltown/areas_ab.yaml"),
    ],
)
def test_the_outside_sites_are_set_up_right(shared_data, log, site):
    assert notes(sorted(shared_data.glob(log)), load_site(shared_data / site)) == []
