import pytest

from leaksim.model.events import Estimate
from leaksim.reporting.display import RATIO, Display, duration, percent


@pytest.mark.parametrize(
    ("units", "flow", "volume"),
    [
        ("metric", "36.0 m³/h", "10.0 m³"),
        ("uk", "10.0 L/s", "10.0 m³"),
        ("us", "159 gpm", "2,642 gal"),
    ],
)
def test_units_follow_the_site(units, flow, volume):
    display = Display.of(units, "UTC")
    assert (display.flow(36), display.volume(10)) == (flow, volume)


def test_an_interval_sets_the_decimals():
    assert RATIO.interval(Estimate(0.97012, 0.96893, 0.97131)) == "0.9701 (0.9689 to 0.9713)"
    assert RATIO.interval(Estimate(5.123, -7.3, 17.5)) == "5 (−7 to 18)"


def test_a_share_short_of_the_whole_is_never_shown_as_whole():
    assert [percent(share) for share in (1, 0.9999, 0.5, 0.0123)] == [
        "100%",
        "99.9%",
        "50%",
        "1.2%",
    ]


def test_durations_take_a_fitting_unit():
    assert [duration(s) for s in (1, 300, 10_000, 28 * 86400)] == [
        "1 s",
        "5 min",
        "2.8 h",
        "28 days",
    ]


def test_times_are_local():
    assert Display.of("metric", "Europe/Madrid").time(1_782_864_000) == "1 Jul 2026 02:00"
