"""A small version of `benchmarks.detection`, with bounds that three sites can bear."""

import pytest

from benchmarks.detection import against_oracle, fresh_epanet_outcome, run_study
from leaksim.model.units import WEEK_S
from leaksim.simulation.truth import ESTIMATED
from leaksim.studies.intervals import geometric_mean


@pytest.fixture(scope="module")
def study():
    return run_study(range(500, 503), healthy_s=20 * WEEK_S, workers=1)


def test_leaks_are_raised_nearly_as_soon_as_the_oracle_would(study):
    leaks = against_oracle(study, 1.0)
    assert leaks["raised"].all()
    assert geometric_mean(leaks["ratio"]).value < 1.5
    assert leaks.query("share == 0.05")["size_error"].abs().max() < 0.25


def test_healthy_sites_are_quiet_and_their_intervals_hold(study):
    assert study.sites["false_events"].sum() <= 4
    assert study.sites[list(ESTIMATED)].mean(axis=None) >= 0.75


def test_happenings_are_named_right(study):
    wrong = study.cases.query("not right")
    assert len(wrong) <= 2, wrong.to_string()


def test_a_fresh_epanet_log_gives_one_leak_that_ends():
    pytest.importorskip("wntr")
    assert fresh_epanet_outcome(500) == "right"
