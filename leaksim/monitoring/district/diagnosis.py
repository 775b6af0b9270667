"""What kind of change the long horizon's evidence points to, and when it began."""

from copy import copy

import numpy as np

from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import GROWTH, LEVEL, SCALE
from leaksim.monitoring.district.horizon import Horizon, Replay
from leaksim.monitoring.district.ledger import Ledger

# In z²: a lead of one account over another that is worth acting on, and one that settles it.
_CLEAR_LEAD, _DECISIVE_LEAD = 6.0, 10.0
_YOUNG_S = 10 * DAY_S


def likeliest_change(horizon: Horizon, ledger: Ledger, replay: Replay) -> tuple[Change, float]:
    """The step or ramp behind the replay's alarm, and how far the scale may have jumped instead."""
    after_s, rate = horizon.earliest_suspect_s(replay), ledger.current_growth()
    # A change that took days to show is small. Clipping cannot bend it, and keeps outliers out.
    slow = horizon.now_s - after_s > _YOUNG_S
    evidence = horizon.look_back(replay) if slow else horizon.evidence(ledger.changes())
    step_z2, step = horizon.best_change(evidence, LEVEL, after_s)
    ramp_z2, ramp = horizon.best_change(evidence, GROWTH, max(after_s, rate.onset_s if rate else 0))
    # Growth that stops is to be expected, so it needs no lead. A steeper fall is a repair.
    slowing = rate and ledger.growing_leak() and -2 * rate.size < ramp.size < 0
    if (slowing and ramp_z2 > step_z2 - _CLEAR_LEAD) or (
        ramp_z2 > step_z2 - slow * _CLEAR_LEAD and _may_be_growth(ramp, horizon)
    ):
        return ramp, 0.0
    scale_z2, scale = horizon.best_change(evidence, SCALE, step.onset_s - DAY_S)
    if not slow and scale_z2 > step_z2 + _CLEAR_LEAD:
        step.onset_s = scale.onset_s
        return step, abs(scale.size)
    return step, 0.0


def may_be_holiday(step: Change, horizon: Horizon, ledger: Ledger, threshold: float) -> bool:
    """Whether the alarm for a young step goes if its day is taken as a Sunday.

    A zone whose days never stray from the profile keeps no holidays.
    """
    bins = horizon.bins
    if step.state != LEVEL or horizon.now_s - step.onset_s > DAY_S or horizon.habits.drift < 0.5:
        return False
    days, hours = np.divmod(bins.slots, 24)
    day = days[bins.end_s.searchsorted(step.onset_s, side="right")]
    on_day = (days == day) & (bins.end_s > step.onset_s - DAY_S)
    sunday_m3h = horizon.habits.profile_m3h[-24:][hours]
    rival = copy(horizon)
    rival.bins = bins._replace(profile_m3h=np.where(on_day, sunday_m3h, bins.profile_m3h))
    return bool(rival.replay(ledger.changes(), tested=True).trace.scores[-1] < 0.7 * threshold)


def set_prior(change: Change, horizon: Horizon) -> None:
    """Wide, and for a step centred on the first estimate, which the clipping would distort."""
    change.prior_mean = change.size if change.state == LEVEL else 0.0
    change.prior_sd = abs(change.size) + change.sd
    if change.state == GROWTH:
        change.prior_sd = 2 * (change.prior_sd + abs(float(horizon.belief.mean[GROWTH])))


def revise_latest(horizon: Horizon, ledger: Ledger) -> None:
    """Ask again whether the newest leak began as a step, as a ramp or not at all, and when."""
    leak = next(reversed(ledger.open_leaks()), None)
    if leak is None or len(leak.changes) > 1 or horizon.now_s - leak.raised_s > _YOUNG_S:
        return
    held = leak.changes[0]
    rest = [change for change in ledger.changes() if change is not held]
    after_s = max([held.onset_s - _YOUNG_S, *(one.onset_s - 1 for _, one in horizon.placed(rest))])
    if after_s >= held.onset_s or horizon.now_s - held.onset_s < 3 * HOUR_S:
        return
    evidence = horizon.evidence(rest)
    (step_z2, step), (ramp_z2, ramp), (scale_z2, scale) = (
        horizon.best_change(evidence, state, after_s, rises_only=True)
        for state in (LEVEL, GROWTH, SCALE)
    )
    if held.state == LEVEL and scale_z2 > max(step_z2, ramp_z2) + _DECISIVE_LEAD:
        # Let the scale take what it explains. If that is all, the leak is withdrawn.
        held.onset_s = min(scale.onset_s, leak.raised_s - HOUR_S)
        ledger.add_step(Change(SCALE, held.onset_s, 0.0, 0.0, prior_sd=scale.size))
        return
    rival = ramp if ramp_z2 > step_z2 and _may_be_growth(ramp, horizon) else step
    same = rival.state == held.state and abs(rival.onset_s - held.onset_s) <= HOUR_S
    if same or not step_z2 or rival.onset_s >= leak.raised_s:
        return
    set_prior(rival, horizon)
    # Taking slow growth for a step would raise the rest of it as a second leak.
    lead = _CLEAR_LEAD if (held.state, rival.state) == (GROWTH, LEVEL) else 0.0
    if horizon.misfit([*rest, rival]) + lead < horizon.misfit([*rest, held]):
        rival.seen_s = held.seen_s
        ledger.replace_start(leak, rival)


def _may_be_growth(ramp: Change, horizon: Horizon) -> bool:
    return ramp.size > 0 and horizon.now_s - ramp.onset_s > DAY_S
