"""The filter and the change test over bins of one width, with the history to replay them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.estimators.shocks import Hindsight, look_back
from leaksim.estimators.state_space import (
    ONSETS_PER_LEVEL,
    Bank,
    Belief,
    ChangeTest,
    Rows,
    Trace,
    filter_rows,
    lane_limits,
    level_ages,
)
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import (
    EDDY,
    GROWTH,
    LEVEL,
    STATES,
    Bins,
    Habits,
    first_belief,
    model_rows,
)
from leaksim.monitoring.district.profile import fit_noise_shape, mean_over
from leaksim.monitoring.watch import State

_FIRST_VARIANCES = np.array([0.4, 1e-3, 0.0, 1e-3, 0.1, 0.4])
_LEARNING_CLIP_Z = 3.0
_ROUGHEST = 5.0
_FIRST_ROUNDS = 6
OVER = 1.0
SLOW = 3
TOP = 1.35
DRAW = 3.5
QQ = 0.9
_RECORD_DAYS = 120


class Settings(NamedTuple):
    kept_bins: int
    calm_bins: int
    """Recent roughness is averaged over this many bins."""
    memory_bins: int
    """Noise is learned with this memory."""
    clip_z: float
    """No single bin counts for more than this many standard deviations."""
    spreads: Floats
    """(levels of the bank, 1 or 2): what divides the z of a step and of a ramp of that age."""
    usual_peak_z: float
    floor_share: float
    """Demand itself shifts by this share of the mean flow, so no size is known more finely."""
    least_variances: Floats


class Replay(NamedTuple):
    """The whole history, filtered again with the changes known now."""

    rows: Rows
    trace: Trace
    belief: Belief
    bank: Bank | None


class Horizon:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.bins = Bins.empty()
        self.habits = Habits(np.ones(1), np.ones(1), _FIRST_VARIANCES, 1.0, 1e18)
        self.belief = self._start = first_belief(1.0)
        self._start_s, self._dropped = -1e18, 0
        self._bank = Bank.empty(STATES, *settings.spreads.shape)
        self._spreads = settings.spreads
        self._peaks = np.empty((0, min(len(settings.spreads), 5)))
        self.fall_caution = np.ones(settings.spreads.shape[1])
        """Further divisors of the z of a falling step and ramp."""

    @property
    def now_s(self) -> float:
        return float(self.bins.end_s[-1])

    def begin(self, profile_m3h: Floats, expected_m3h: Floats | None = None) -> None:
        """Learn from the bins collected so far, and start filtering."""
        self.habits = self.habits._replace(profile_m3h=profile_m3h, shape=np.ones(len(profile_m3h)))
        self.bins = self._expect(self.bins, Bins.empty(), expected_m3h)
        self._start = first_belief(self.habits.mean_m3h)
        for _ in range(_FIRST_ROUNDS):
            replay = self.replay([])
            self.learn_noise(replay)
        self.adopt(self.replay([], tested=True))

    def advance(self, bins: Bins, changes: Iterable[Change], threshold: float) -> Trace:
        """Take bins up to the first whose z passes `threshold`. The trace's scores are z²."""
        known = self.bins.size
        self.bins = self.bins.followed_by(self._expect(bins, self.bins))
        rows = self._rows(known, changes)
        trace = self._filter(rows, self.belief, self._bank, known, threshold)
        self.bins = self.bins.part(0, known + len(trace.scores))
        return trace

    def replay(self, changes: Iterable[Change], *, tested: bool = False) -> Replay:
        rows, belief = self._rows(0, changes), self._start.copy()
        bank = Bank.empty(STATES, *self.settings.spreads.shape) if tested else None
        return Replay(rows, self._filter(rows, belief, bank, 0, math.inf), belief, bank)

    def adopt(self, replay: Replay, *, forget_evidence: bool = False) -> None:
        """Go on from the end of a replay."""
        self.belief = replay.belief
        empty = Bank.empty(STATES, *self.settings.spreads.shape)
        self._bank = empty if replay.bank is None or forget_evidence else replay.bank

    def look_back(self, replay: Replay, clip_z: float | None = None) -> Hindsight:
        clip_z = clip_z or self.settings.clip_z
        trace = replay.trace._replace(innovations=replay.trace.innovations.clip(-clip_z, clip_z))
        return look_back(replay.rows, trace, np.arange(self.bins.size))

    def misfit(self, changes: Iterable[Change]) -> float:
        """Minus twice the history's log-likelihood, with Huber's loss."""
        trace = self.replay(changes).trace
        z = np.abs(trace.innovations)
        clipped = np.minimum(z, self.settings.clip_z)
        return float(np.sum(clipped * (2 * z - clipped) - np.log(trace.precisions)))

    def placed(self, changes: Iterable[Change]) -> list[tuple[int, Change]]:
        """Those of the changes that start within the history, each with its bin."""
        return [
            (int(self.bins.end_s.searchsorted(change.onset_s, side="right")), change)
            for change in changes
            if self._start_s <= change.onset_s < self.now_s
        ]

    def best_change(
        self, hindsight: Hindsight, state: int, after_s: float = -math.inf, sign: float = 0.0
    ) -> tuple[float, Change]:
        """The likeliest further change of one state, and its z² as the test would score it."""
        score, information = hindsight.scores[:, state], hindsight.informations[:, state, state]
        information = np.maximum(information, 1e-100)
        limits = self._limits()[:, :, int(state == GROWTH)]
        rise, fall, blur = limits[:, _bank_levels(self.bins.size, limits.shape[1])]
        blur = blur if state in (LEVEL, GROWTH) else blur / self.habits.mean_m3h**2
        onsets_s = self.bins.end_s - self.bins.span_s
        z_squared = score**2 / (information * (1 + information * blur))
        z_squared *= (onsets_s > after_s) * (sign * score >= 0) / np.where(score > 0, rise, fall)
        row = int(z_squared.argmax())
        size, sd = float(score[row] / information[row]), float(information[row] ** -0.5)
        return float(z_squared[row]), Change(state, float(onsets_s[row]), size, sd)

    def learn_noise(self, replay: Replay) -> None:
        """One step of maximum likelihood for the variances and for the noise's daily shape."""
        bins, habits, settings = self.bins, self.habits, self.settings
        weights = np.exp(np.arange(-bins.size, 0) / settings.memory_bins)
        rows = replay.rows._replace(observed=np.where(self._drawn(replay), np.nan, bins.flow_m3h))
        trace = self._filter(rows, self._start.copy(), None, 0, math.inf)
        hindsight = self.look_back(replay._replace(rows=rows, trace=trace))
        own = np.column_stack([rows.noise, rows.process])
        # At a change, the variance is not the habit's.
        own *= (weights * (rows.drive == 0))[:, None]
        found = np.einsum("ij,ij->j", own, hindsight.noise_found)
        expected = np.einsum("ij,ij->j", own, hindsight.noise_expected)
        factors = np.clip((found / (expected + 1e-100)) ** OVER, 0.3, 3.0)
        variances = np.clip(habits.variances * factors, settings.least_variances, 100.0)

        slots = bins.slots
        surprise = np.minimum(replay.trace.innovations**2, _LEARNING_CLIP_Z**2)
        shape = fit_noise_shape(slots, surprise * habits.shape[slots] ** 2, weights * ~bins.upset)
        shape = shape.clip(0.1, 10.0)
        roughness = np.minimum(bins.roughness_m3h / shape[slots], habits.roughest_m3h)
        roughest_m3h = _ROUGHEST * np.quantile(roughness[-settings.memory_bins :], 0.7)
        roughest_m3h = max(float(roughest_m3h), 0.01 * habits.mean_m3h)
        self.habits = habits._replace(shape=shape, variances=variances, roughest_m3h=roughest_m3h)

    def _drawn(self, replay: Replay) -> Flags:
        """Bins far above the slow states: one-off draws, which are no part of the steady noise."""
        rows, means = replay.rows, replay.trace.means
        slow_m3h = np.einsum("ij,ij->i", rows.design[:, :SLOW], means[:, :SLOW])
        excess = (rows.observed - slow_m3h) / np.sqrt(rows.noise)
        low, middle = np.quantile(excess[-2 * self.settings.memory_bins :], [0.16, 0.5])
        return excess > middle + DRAW * (middle - low)

    def calibrate(self, changes: Iterable[Change], since_s: float) -> None:
        """Record each day's highest z at each of the younger ages, for the bins after `since_s`."""
        levels, rows = self._peaks.shape[1], self._rows(0, changes)
        first = int(self.bins.end_s.searchsorted(since_s, side="right"))
        days = np.unique((self.bins.end_s[first:] - since_s - 1) // DAY_S, return_index=True)[1]
        armed = np.arange(self.bins.size) >= first
        peaks = np.empty((len(days), levels))
        for level in range(levels):
            rise, fall = np.full((2, level + 1, 1), math.inf)
            rise[level] = 1.0
            limits = lane_limits(rise, fall, self._blur()[: level + 1, :1])
            trace = filter_rows(
                rows,
                self._start.copy(),
                bank=Bank.empty(STATES, level + 1, 1),
                test=ChangeTest(np.eye(1, STATES), limits, armed, math.inf),
                clip_z=self.settings.clip_z,
            )
            peaks[:, level] = np.sqrt(np.maximum.reduceat(trace.scores[first:], days))
        self._peaks = np.concatenate([self._peaks, peaks])[-_RECORD_DAYS:]
        often, seldom = np.quantile(self._peaks, [QQ, 0.98], axis=0)
        seen = np.maximum(often, seldom / TOP) / self.settings.usual_peak_z
        seen = np.pad(seen, (0, len(self._spreads) - levels), mode="edge")
        self._spreads = np.maximum(self.settings.spreads, seen[:, None])

    def trim(self, replay: Replay) -> None:
        """Drop the oldest bins, keeping what the replay had learned from them."""
        dropped = self.bins.size - self.settings.kept_bins
        if dropped > 0:
            last = dropped - 1
            self._start = Belief.of(replay.trace.means[last], replay.trace.covariances[last])
            self._start_s = float(self.bins.end_s[last])
            self.bins = self.bins.part(dropped)
            self._dropped += dropped

    def _expect(self, bins: Bins, before: Bins, expected_m3h: Floats | None = None) -> Bins:
        if expected_m3h is None:
            expected_m3h = mean_over(self.habits.profile_m3h, bins.week_h, bins.span_s / HOUR_S)
        departure = bins.flow_m3h - self.habits.scale * expected_m3h
        last = before.flow_m3h[-1:] - self.habits.scale * before.profile_m3h[-1:]
        roughness = np.abs(np.diff(departure, prepend=last if before.size else departure[:1]))
        return bins._replace(profile_m3h=expected_m3h, roughness_m3h=roughness)

    def _rows(self, first: int, changes: Iterable[Change]) -> Rows:
        rows = model_rows(self.bins, first, self.habits, self.settings.calm_bins)
        for row, change in self.placed(changes):
            if row >= first:
                change.enter(rows, row - first)
        return rows

    def _blur(self) -> Floats:
        blur = np.full(self._spreads.shape, (self.settings.floor_share * self.habits.mean_m3h) ** 2)
        blur[:, 1:] /= level_ages(len(blur))[:, None] ** 2
        return blur

    def _limits(self) -> Floats:
        return np.array([self._spreads**2, (self._spreads * self.fall_caution) ** 2, self._blur()])

    def _filter(
        self, rows: Rows, belief: Belief, bank: Bank | None, first: int, threshold: float
    ) -> Trace:
        test = None
        if bank:
            signatures = np.eye(STATES)[: self.settings.spreads.shape[1]]
            armed = np.ones(len(rows.observed), dtype=bool)
            test = ChangeTest(signatures, lane_limits(*self._limits()), armed, threshold**2)
        return filter_rows(
            rows,
            belief,
            first_row=self._dropped + first,
            bank=bank,
            test=test,
            clip_z=self.settings.clip_z,
            keep_states=True,
        )

    def state(self) -> State:
        return {
            "bins": self.bins._asdict(),
            "habits": self.habits._asdict(),
            "belief": self.belief._asdict(),
            "bank": self._bank._asdict(),
            "start": self._start._asdict(),
            "start_s": self._start_s,
            "dropped": self._dropped,
            "spreads": self._spreads,
            "peaks": self._peaks,
            "fall_caution": self.fall_caution,
        }

    def restore(self, state: State) -> None:
        self.bins, self.habits = Bins(**state["bins"]), Habits(**state["habits"])
        self.belief, self._start = Belief(**state["belief"]), Belief(**state["start"])
        self._bank = Bank(**state["bank"])
        self._start_s, self._dropped = state["start_s"], state["dropped"]
        self._spreads, self._peaks = state["spreads"], state["peaks"]
        self.fall_caution = state["fall_caution"]


def _bank_levels(count: int, levels: int) -> Integers:
    """The level of the bank that each of the last `count` rows belongs to by its age."""
    oldest = ONSETS_PER_LEVEL * (2 ** np.arange(1, levels) - 1)
    return oldest.searchsorted(np.arange(count, 0, -1))
