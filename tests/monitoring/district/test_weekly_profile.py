import numpy as np
from numpy.testing import assert_allclose

from leaksim.monitoring.district.profile import aligned, fit_profile, mean_over, robust_weights

HOURS = np.arange(168)
DAILY = 50 - 30 * np.cos(2 * np.pi * HOURS / 24)


def test_two_weeks_give_less_error_than_their_mean_and_keep_a_weekly_habit():
    truth = DAILY + 25 * (HOURS == 58)
    slots = np.tile(HOURS, 2)
    flow = truth[slots] + np.random.default_rng(0).normal(0, 3, len(slots))

    profile = fit_profile(slots, flow, np.ones(len(slots)))

    assert np.std(profile - truth) < 0.6 * np.std(flow.reshape(2, -1).mean(axis=0) - truth)
    assert profile[58] - DAILY[58] > 20


def test_a_one_off_draw_stays_out_of_the_profile():
    slots = np.tile(HOURS, 3)
    surprise = np.random.default_rng(1).normal(0, 1, len(slots))
    surprise[200:205] += 30
    profile = fit_profile(slots, DAILY[slots] + surprise, robust_weights(surprise))
    assert np.abs(profile - DAILY).max() < 2


def test_alignment_takes_out_a_leak_and_a_season_but_keeps_a_new_habit():
    habit = 8.0 * (HOURS % 24 == 20)
    assert_allclose(aligned(1.1 * DAILY + 6 + habit, DAILY, np.ones(168)), DAILY + habit, atol=0.6)


def test_short_intervals_follow_the_curve_whose_hourly_means_the_profile_holds():
    def mean_of_cosine(middle_h, span_h):
        return np.cos(2 * np.pi * middle_h / 12) * np.sinc(span_h / 12)

    middle_h = np.arange(2016) / 12 + 1 / 24
    found = mean_over(mean_of_cosine(HOURS + 0.5, 1), middle_h, np.full(2016, 1 / 12))
    assert_allclose(found, mean_of_cosine(middle_h, 1 / 12), atol=1e-3)
