"""The long horizon: hourly bins, in which steps and ramps are found, dated and sized."""

import math
from copy import deepcopy

import numpy as np

from leaksim.estimators.shocks import Hindsight
from leaksim.estimators.state_space import ONSETS_PER_LEVEL
from leaksim.model.schema import epoch_s
from leaksim.model.site import Site
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.district import diagnosis, hourly_limits, learning
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import GROWTH, LEVEL, SCALE
from leaksim.monitoring.district.draws import learn_draws
from leaksim.monitoring.district.horizon import Horizon, Replay, Settings
from leaksim.monitoring.district.ledger import Ledger
from leaksim.monitoring.watch import State

SETTINGS = Settings(
    kept_bins=10 * 168,
    levels=hourly_limits.LEVELS,
    onsets=ONSETS_PER_LEVEL,
    signatures=2,
    waits_out_draws=True,
    keeps_states=True,
)
_MEMORY_BINS = 24 * 24
_LEAST_VARIANCES = np.array([0.02, 1e-6, 0.0, 1e-5, 1e-3, 0.01])
_FOLLOW_UPS_H = (3, 12, 48)
_DOUBTFUL_FOLLOW_UPS_H = (1, 3, 6, 9, 12, 18, 24, 48)
# With a supply meter there are few alarms to spend, so a rise must outlast any fire or flushing.
_METERED_PROOF_S = 8 * HOUR_S
_METER_STEP_SD, _METER_SWAP_SD = 0.05, 0.1
_BEYOND_DRAWS = 1.5
_EXCURSION_BINS = 6
# Growth is never quite straight: a step of less than this share of the mean flow is part of it.
_SMALL_SHARE = 0.022


class Levels:
    def __init__(self, site: Site, threshold: float) -> None:
        self.horizon, self.ledger = Horizon(SETTINGS), Ledger(others=_meter_swaps(site))
        self.follow_ups_s: list[float] = []
        self._threshold = threshold
        self._knows_holidays = site.country is not None
        # The balance names a step in the supply meter, so it must not pass for a leak here.
        self._meter_step_sd = _METER_STEP_SD if site.channels.supply else 0.0
        self._proof_s = _METERED_PROOF_S if site.channels.supply else 0.0

    def begin(self) -> None:
        horizon = self.horizon
        horizon.begin(*learning.first_profile(horizon.bins))
        horizon.clip_z = hourly_limits.clip_z(horizon.habits)
        for _ in range(learning.FIRST_ROUNDS):
            replay = horizon.replay([])
            self._learn_noise(replay, horizon.look_back(replay))
        horizon.adopt(horizon.replay([], tested=True))

    def review(self) -> None:
        """Bring the noise and the profile up to date."""
        horizon = self.horizon
        replay, hindsight = self._settle(horizon.now_s)
        self._learn_noise(replay, hindsight)
        horizon.habits = learning.learn_profile(horizon.habits, horizon.bins, replay, horizon.draws)
        horizon.trim(replay)
        self.ledger.forget_before(horizon.start_s)

    def take_burst(self, step: Change) -> None:
        """Enter a step that the short horizon found, unless it is known or may be a draw."""
        diagnosis.revise_latest(self.horizon, self.ledger)
        known = any(
            change.state == SCALE or (change.state == LEVEL and change.size / step.size > 0.5)
            for change in self.ledger.changes()
            if step.onset_s - DAY_S < change.onset_s <= step.seen_s
        )
        if not known and abs(step.size) > _BEYOND_DRAWS * self.horizon.draws.largest_m3h:
            self._add(step, step.seen_s, 0.0)
        self._settle(step.seen_s)

    def answer_alarm(self) -> None:
        """Explain the evidence by a better account of the latest leak, or else by a new change."""
        horizon, ledger = self.horizon, self.ledger
        diagnosis.revise_latest(horizon, ledger)
        replay = horizon.replay(ledger.changes(), tested=True)
        if replay.trace.scores[-1] > 0.8 * self._threshold:
            change, scale_sd = diagnosis.likeliest_change(horizon, ledger, replay)
            if not self._knows_holidays and diagnosis.may_be_holiday(
                change, horizon, ledger, self._threshold
            ):
                return
            self._add(change, horizon.now_s, max(scale_sd, self._meter_step_sd))
        self._settle(horizon.now_s)

    def follow_up(self) -> None:
        diagnosis.revise_latest(self.horizon, self.ledger)
        self._settle(self.horizon.now_s)

    def latest_ledger(self) -> Ledger:
        """The ledger as the latest bins size it. Asking changes nothing that follows."""
        if not self.ledger.leaks:
            return self.ledger
        ledger = deepcopy(self.ledger, {id(self.ledger.past): self.ledger.past})
        self._resize(ledger)
        return ledger

    def daily_sd_m3h(self) -> float:
        """The step in the level that would add 1 to the test's z within a day."""
        horizon = self.horizon
        hindsight = horizon.look_back(horizon.replay(self.ledger.changes()))
        limit, _, blur = horizon.limits[:, hourly_limits.DAY_LEVEL, 0]
        information = hindsight.informations[:-23, LEVEL, LEVEL]
        # The last day may all have been withheld as a draw.
        return math.sqrt(limit * (1 / information[information > 0][-1] + blur))

    def _learn_noise(self, replay: Replay, hindsight: Hindsight) -> None:
        horizon, bins = self.horizon, self.horizon.bins
        habits = learning.learn_noise(horizon.habits, bins, replay, hindsight, _MEMORY_BINS)
        habits = learning.with_roughness_capped(habits, bins, 0.7, 2.5)
        habits = habits._replace(variances=np.maximum(habits.variances, _LEAST_VARIANCES))
        # Brief excursions are outliers too, though the replay has explained them.
        brief_share = _EXCURSION_BINS * max(self.ledger.brief_excursions() - 1, 0) / bins.size
        habits = habits._replace(outlier_share=habits.outlier_share + brief_share)
        horizon.habits = learning.with_steady_reference(habits, bins)
        horizon.draws = learn_draws(horizon.excess(), bins.excess_m3h, habits)
        horizon.clip_z = hourly_limits.clip_z(horizon.habits)
        self._set_limits()

    def caution(self) -> float:
        leaks = self.ledger.past[-50:] + self.ledger.leaks
        return hourly_limits.caution(self.horizon.habits, self.horizon.bins, leaks)

    def _set_limits(self) -> None:
        self.horizon.limits = hourly_limits.limits(
            self.horizon.habits,
            self.caution(),
            falls=math.isfinite(self._threshold),
            slowing=self.ledger.growing_leak() is not None,
        )

    def _settle(self, now_s: float) -> tuple[Replay, Hindsight]:
        """Size every change afresh, judge the leaks, and filter on from there."""
        horizon, ledger = self.horizon, self.ledger
        self.follow_ups_s = [time_s for time_s in self.follow_ups_s if time_s > now_s]
        replay, hindsight = self._resize(ledger)
        entered = {(change, change.prior_sd) for change in ledger.changes()}
        wander = replay.rows.process[:, LEVEL] * (replay.rows.drive == 0)
        ledger.confirm(now_s, self._proof_s)
        ledger.judge(now_s, horizon.bins, np.cumsum(wander * hindsight.scores[:, LEVEL]))
        self._set_limits()
        if entered != {(change, change.prior_sd) for change in ledger.changes()}:
            replay, hindsight = self._resize(ledger)
        # Evidence that no change explains is dropped, or it would alarm again every hour.
        stuck = replay.trace.scores[-1] > self._threshold
        horizon.adopt(replay._replace(bank=None) if stuck else replay)
        return replay, hindsight

    def _resize(self, ledger: Ledger) -> tuple[Replay, Hindsight]:
        horizon, changes = self.horizon, ledger.changes()
        replay = horizon.replay(changes, tested=True)
        hindsight = horizon.look_back(replay)
        for row, change in horizon.placed(changes):
            # Until a whole hour has passed, the short horizon has sized a burst better.
            if horizon.now_s - change.onset_s >= HOUR_S:
                change.learn(hindsight.scores[row], hindsight.informations[row])
        rate = ledger.current_growth()
        if rate and rate.prior_sd and rate.onset_s < horizon.start_s:
            rate.size = float(replay.belief.mean[GROWTH])
        return replay, hindsight

    def _add(self, change: Change, now_s: float, scale_sd: float) -> None:
        diagnosis.set_prior(change, self.horizon)
        change.seen_s = now_s
        doubted_rise = scale_sd and change.state == LEVEL and change.size > 0
        waits_h = _DOUBTFUL_FOLLOW_UPS_H if doubted_rise else _FOLLOW_UPS_H
        self.follow_ups_s = [now_s + wait_h * HOUR_S for wait_h in waits_h]
        small_m3h = _SMALL_SHARE * self.horizon.habits.mean_m3h
        if change.state == GROWTH:
            self.ledger.add_growth(change, small_m3h)
            return
        if self.ledger.add_spurt(change, small_m3h):
            return
        if scale_sd:
            change.sd = math.hypot(change.sd, scale_sd * self.horizon.bins.flow_m3h[-1])
            self.ledger.add_step(Change(SCALE, change.onset_s, 0.0, 0.0, prior_sd=scale_sd))
        self.ledger.add_step(change, doubtful=scale_sd > 0)

    def state(self) -> State:
        return {
            "horizon": self.horizon.state(),
            "ledger": self.ledger.state(),
            "follow_ups_s": self.follow_ups_s,
        }

    def restore(self, state: State) -> None:
        self.horizon.restore(state["horizon"])
        self.ledger, self.follow_ups_s = Ledger.restored(state["ledger"]), state["follow_ups_s"]


def _meter_swaps(site: Site) -> list[Change]:
    role = "supply" if site.channels.supply else "inflow"
    return [
        Change(SCALE, epoch_s(entry.start, site.timezone), 0.0, 0.0, prior_sd=_METER_SWAP_SD)
        for entry in site.calendar
        if entry.kind == "meter-swap" and entry.channel == role
    ]
