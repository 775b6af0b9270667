"""The long horizon: hourly bins, in which steps and ramps are found, dated and sized."""

import math
from copy import deepcopy

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.estimators.shocks import Hindsight
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import GROWTH, LEVEL, SCALE
from leaksim.monitoring.district.horizon import Horizon, Replay, Settings
from leaksim.monitoring.district.ledger import Ledger
from leaksim.monitoring.district.profile import aligned, draw_weights, fit_noise_shape, fit_profile
from leaksim.monitoring.watch import State

_OFF = 1e6
SETTINGS = Settings(
    kept_bins=10 * 168,
    calm_bins=168,
    memory_bins=14 * 24,
    clip_z=3.0,
    # Onsets up to 3, 9 and 21 hours old; 2, 4, 8 and 16 days; 1, 2 and 4 months.
    spreads=np.array(
        [
            [1.4, 1.15, 1.05, 1.0, 1.0, 1.1, 1.2, 1.3, 1.3, 1.3],
            [_OFF, _OFF, _OFF, 1.2, 1.2, 1.2, 1.2, 1.2, 1.2, 1.2],
        ]
    ).T,
    usual_peak_z=2.8,
    floor_share=0.005,
    least_variances=np.array([0.02, 1e-6, 0.0, 1e-5, 1e-3, 0.01]),
)
_PROFILE_MEMORY_BINS = 21 * 24
_HOLIDAY_WEIGHT = 0.3
_FOLLOW_UPS_S = (3 * HOUR_S, 12 * HOUR_S, 2 * DAY_S)
_YOUNG_S = 10 * DAY_S
_METER_STEP_SD = 0.05
_CLEARLY_BETTER = 3.0


class Levels:
    def __init__(self, threshold: float, *, meter_may_step: bool) -> None:
        self.horizon = Horizon(SETTINGS)
        self.ledger = Ledger()
        self.follow_ups_s: list[float] = []
        self._threshold = threshold
        self._meter_may_step = meter_may_step

    def begin(self) -> None:
        """Learn the first profile. Each day is judged by the profile of the other days."""
        bins = self.horizon.bins
        slots, flow_m3h, weights = bins.slots, bins.flow_m3h, self._weights()
        medians = np.zeros(24)
        for hour in np.unique(slots % 24):
            medians[hour] = np.median(flow_m3h[slots % 24 == hour])
        surprise_m3h = flow_m3h - medians[slots % 24]
        shape = fit_noise_shape(slots, np.minimum(surprise_m3h, 0) ** 2, weights)
        columns = (slots, flow_m3h, weights * draw_weights(surprise_m3h / shape[slots]))
        expected_m3h = np.empty(bins.size)
        for day in np.array_split(np.arange(bins.size), 14):
            others = (np.delete(column, day) for column in columns)
            expected_m3h[day] = fit_profile(*others)[slots[day]]
        self.horizon.begin(fit_profile(*columns), expected_m3h)
        self.horizon.calibrate([], 0.0)
        self._set_cautions()

    def review(self, since_s: float) -> None:
        """Bring the noise and the profile up to date."""
        horizon = self.horizon
        horizon.calibrate(self.ledger.lasting_changes(), since_s)
        replay = self.settle(horizon.now_s)[0]
        horizon.learn_noise(replay)
        self._refit_profile(replay)
        horizon.trim(replay)
        self.ledger.forget_before(horizon.bins.end_s[0] - DAY_S)

    def _weights(self) -> Floats:
        bins = self.horizon.bins
        ages = np.arange(bins.size, 0, -1)
        return np.exp(-ages / _PROFILE_MEMORY_BINS) * np.where(bins.upset, _HOLIDAY_WEIGHT, 1.0)

    def _refit_profile(self, replay: Replay) -> None:
        bins, habits, means = self.horizon.bins, self.horizon.habits, replay.trace.means
        demand_m3h = (bins.flow_m3h - means[:, LEVEL]) / np.maximum(means[:, SCALE], 0.2)
        weights = self._weights() * draw_weights(
            (demand_m3h - bins.profile_m3h) / habits.shape[bins.slots]
        )
        fresh = fit_profile(bins.slots, demand_m3h, weights)
        # Only the form is learned. Height and size stay put, so no leak can seep into the profile.
        self.horizon.habits = habits._replace(
            profile_m3h=aligned(fresh, habits.profile_m3h, habits.shape),
            scale=float(means[-1, SCALE]),
        )

    def take_burst(self, step: Change) -> None:
        """Enter a step that the short horizon found, unless it is known already."""
        steps = [change for change in self.ledger.changes() if change.state == LEVEL]
        latest = max(steps, key=lambda change: change.onset_s, default=None)
        if latest and latest.size * step.size > 0 and step.onset_s - latest.onset_s < 2 * HOUR_S:
            return
        if self._meter_may_step:
            flow_m3h = self.horizon.bins.flow_m3h[-1]
            step.sd = math.hypot(step.sd, _METER_STEP_SD * flow_m3h)
        self._add(step, step.seen_s)
        self.settle(step.seen_s)

    def answer_alarm(self) -> None:
        """Explain the evidence by a better account of the latest leak, or else by a new change."""
        horizon, now_s = self.horizon, self.horizon.now_s
        self._revise_latest()
        replay = horizon.replay(self.ledger.changes(), tested=True)
        if replay.trace.scores[-1] > (0.9 * self._threshold) ** 2:
            change = self._likeliest_change(horizon.look_back(replay))
            self._add(change, now_s)
            self._revise_latest()
        self.settle(now_s)

    def follow_up(self) -> None:
        self._revise_latest()
        self.settle(self.horizon.now_s)

    def settle(self, now_s: float) -> tuple[Replay, Hindsight]:
        """Size every change afresh, judge the leaks, and filter on from there."""
        horizon, ledger = self.horizon, self.ledger
        self.follow_ups_s = [time_s for time_s in self.follow_ups_s if time_s > now_s]
        replay, hindsight = self._resize(ledger)
        entered = [(change, change.prior_sd) for change in ledger.changes()]
        ledger.judge(now_s)
        wander = replay.rows.process[:, LEVEL] * (replay.rows.drive == 0)
        ledger.end_faded(horizon.bins.end_s, np.cumsum(wander * hindsight.scores[:, LEVEL]))
        self._set_cautions()
        if set(entered) != {(change, change.prior_sd) for change in ledger.changes()}:
            replay, hindsight = self._resize(ledger)
        horizon.adopt(replay, forget_evidence=replay.trace.scores[-1] > self._threshold**2)
        return replay, hindsight

    def latest_ledger(self) -> Ledger:
        """The ledger as the latest bins size it. Asking changes nothing that follows."""
        if not self.ledger.leaks:
            return self.ledger
        ledger = deepcopy(self.ledger, {id(self.ledger.past): self.ledger.past})
        self._resize(ledger)
        return ledger

    def _resize(self, ledger: Ledger) -> tuple[Replay, Hindsight]:
        horizon, changes = self.horizon, ledger.changes()
        replay = horizon.replay(changes, tested=True)
        hindsight = horizon.look_back(replay)
        for row, change in horizon.placed(changes):
            state = change.state
            # Until whole hours have passed, the short horizon has sized a burst better.
            if horizon.now_s - change.onset_s >= HOUR_S:
                change.learn(
                    hindsight.scores[row, state], hindsight.informations[row, state, state]
                )
        growth = ledger.latest_growth()
        if growth and growth.prior_sd and growth.onset_s < horizon.bins.end_s[0]:
            growth.size = float(replay.belief.mean[GROWTH])
        return replay, hindsight

    def _set_cautions(self) -> None:
        """A falling rate matters only while a leak grows; no fall does where nothing is raised."""
        step = _OFF if math.isinf(self._threshold) else 1.0
        self.horizon.fall_caution = np.array([step, 0.8 if self.ledger.growing_leak() else _OFF])

    def _likeliest_change(self, hindsight: Hindsight) -> Change:
        horizon, growth = self.horizon, self.ledger.latest_growth()
        step_score, step = horizon.best_change(hindsight, LEVEL)
        after_s = growth.onset_s if growth else -math.inf
        ramp_score, ramp = horizon.best_change(hindsight, GROWTH, after_s)
        score, change = (step_score, step) if step_score >= ramp_score else (ramp_score, ramp)
        scale_score, scale = horizon.best_change(hindsight, SCALE, change.onset_s - 2 * DAY_S)
        return scale if scale_score > score + _CLEARLY_BETTER else change

    def _add(self, change: Change, now_s: float) -> None:
        self._set_prior(change)
        change.seen_s = now_s
        self.follow_ups_s = [now_s + wait_s for wait_s in _FOLLOW_UPS_S]
        if change.state == GROWTH:
            self.ledger.add_growth(change)
            return
        doubtful = self._meter_may_step and change.state == LEVEL
        if doubtful:
            self.ledger.add_step(Change(SCALE, change.onset_s, 0.0, 0.0, prior_sd=_METER_STEP_SD))
        self.ledger.add_step(change, doubtful=doubtful)

    def _set_prior(self, change: Change) -> None:
        change.prior_mean = change.size if change.state == LEVEL else 0.0
        change.prior_sd = abs(change.size) + change.sd
        if change.state == GROWTH:
            change.prior_sd = 2 * (change.prior_sd + abs(self.horizon.belief.mean[GROWTH]))

    def _revise_latest(self) -> None:
        """Ask again whether the newest leak began as a step or as a ramp, and when."""
        horizon, ledger = self.horizon, self.ledger
        leak = next(reversed(ledger.open_leaks()), None)
        if leak is None or len(leak.changes) > 1 or horizon.now_s - leak.raised_s > _YOUNG_S:
            return
        held = leak.changes[0]
        rest = [change for change in ledger.changes() if change is not held]
        if horizon.now_s - held.onset_s < 3 * HOUR_S or any(
            change.onset_s > held.onset_s for change in rest
        ):
            return
        hindsight = horizon.look_back(horizon.replay(rest), 3 * horizon.settings.clip_z)
        earlier = Ledger(others=rest).latest_growth()
        after_s = max([held.onset_s - _YOUNG_S, *(change.onset_s - 1 for change in rest)])
        rivals = [horizon.best_change(hindsight, state, after_s, 1.0) for state in (LEVEL, GROWTH)]
        rival = max(rivals, key=lambda scored: scored[0])[1]
        if rival.onset_s >= leak.raised_s or rival.size <= 0:
            return
        if rival.state == held.state and abs(rival.onset_s - held.onset_s) <= HOUR_S:
            return
        self._set_prior(rival)
        if horizon.misfit([*rest, rival]) < horizon.misfit([*rest, held]):
            rival.seen_s, leak.changes[0] = held.seen_s, rival
            if earlier and GROWTH in (held.state, rival.state):
                earlier.until_s = rival.onset_s if rival.state == GROWTH else None

    def daily_sd_m3h(self) -> float:
        """How finely a step in the level is known a day after it."""
        horizon = self.horizon
        hindsight = horizon.look_back(horizon.replay(self.ledger.changes()))
        return float(hindsight.informations[-24, LEVEL, LEVEL] ** -0.5)

    def state(self) -> State:
        return {
            "horizon": self.horizon.state(),
            "ledger": self.ledger.state(),
            "follow_ups_s": list(self.follow_ups_s),
        }

    def restore(self, state: State) -> None:
        self.horizon.restore(state["horizon"])
        self.ledger, self.follow_ups_s = Ledger.restored(state["ledger"]), state["follow_ups_s"]
