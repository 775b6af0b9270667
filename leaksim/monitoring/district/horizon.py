"""The filter and the change test over bins of one width, with the history to replay them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.estimators.shocks import Hindsight, look_back
from leaksim.estimators.state_space import (
    Bank,
    Belief,
    ChangeTest,
    Rows,
    Trace,
    filter_rows,
    oldest_alarming_age,
)
from leaksim.model.units import HOUR_S
from leaksim.monitoring.district.changes import Change
from leaksim.monitoring.district.demand_model import (
    LEVEL,
    STATES,
    Bins,
    Habits,
    model_rows,
    noise_unit_m3h,
    vague_belief,
    without_glitches,
)
from leaksim.monitoring.district.draws import Draws, above_floor
from leaksim.monitoring.district.profile import mean_over
from leaksim.monitoring.watch import State

WIDE_CLIP_Z = 12.0
# Draws that favour an hour pass for its noise, and would hide there. So runs see a capped shape.
_NOISIEST_SHAPE = 1.1


class Settings(NamedTuple):
    kept_bins: int
    levels: int
    onsets: int
    signatures: int
    """The test's bank. The signatures are a step in the level, then a change in its growth."""
    gate_z: float = math.inf
    waits_out_draws: bool = False
    keeps_states: bool = False


class Replay(NamedTuple):
    """The whole history, filtered again with the changes known now."""

    rows: Rows
    trace: Trace
    belief: Belief
    bank: Bank | None


class Horizon:
    """Its owner learns `habits` and `draws`, and sets `limits` and `clip_z`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.bins, self.habits, self.draws = Bins.empty(), Habits.unknown(), Draws()
        self.limits = np.ones((3, settings.levels, settings.signatures))
        """As `ChangeTest.limits`, by level and signature."""
        self.clip_z = WIDE_CLIP_Z
        self.belief = self._start = vague_belief(self.habits)
        self.start_s, self._dropped = -1e18, 0
        self._bank = self._empty_bank()

    @property
    def now_s(self) -> float:
        return float(self.bins.end_s[-1])

    def begin(self, profile_m3h: Floats, expected_m3h: Floats | None = None) -> None:
        """Take the first profile, and what it expects of the bins collected so far."""
        self.habits = self.habits._replace(profile_m3h=profile_m3h)
        self.bins = self._expect(self.bins, Bins.empty(), expected_m3h)
        self._start = vague_belief(self.habits)

    def advance(self, bins: Bins, changes: Iterable[Change], threshold: float) -> Trace:
        """Take some of the bins: at most, up to the first whose score passes `threshold`."""
        known = self.bins.size
        self.bins = self.bins.followed_by(self._expect(bins, self.bins))
        if release := self._first_release(known):
            self.bins = self.bins.part(0, release + 1)
        rows = self._rows(known, changes)
        trace = self._filter(rows, self.belief, self._bank, known, threshold)
        self.bins = self.bins.part(0, known + len(trace.scores))
        if release and release < self.bins.size:
            replay = self.replay(changes, tested=True)
            self.adopt(replay)
            trace.scores[-1] = replay.trace.scores[-1]
        return trace

    def replay(self, changes: Iterable[Change], *, tested: bool = False) -> Replay:
        rows, belief = self._rows(0, changes), self._start.copy()
        bank = self._empty_bank() if tested else None
        return Replay(rows, self._filter(rows, belief, bank, 0, math.inf), belief, bank)

    def adopt(self, replay: Replay) -> None:
        """Go on from the end of a replay. One that was not tested clears the test's evidence."""
        self.belief, self._bank = replay.belief, replay.bank or self._empty_bank()

    def look_back(self, replay: Replay) -> Hindsight:
        return _look_back(replay.rows, replay.trace, self.clip_z)

    def evidence(self, changes: Iterable[Change]) -> Hindsight:
        """What the changes leave unexplained, barely clipped: clipping bends a large step."""
        rows, gate_z = self._rows(0, changes), self.settings.gate_z
        trace = filter_rows(rows, self._start.copy(), gate_z=gate_z, clip_z=WIDE_CLIP_Z)
        return _look_back(rows, trace, WIDE_CLIP_Z)

    def earliest_suspect_s(self, replay: Replay) -> float:
        """A time before which the change that the replay's test points to cannot have begun."""
        assert replay.bank
        age = oldest_alarming_age(replay.bank, self._lane_limits())
        return float(self.bins.end_s[-min(3 * age + 6, self.bins.size)])

    def best_change(
        self, evidence: Hindsight, state: int, after_s: float, *, rises_only: bool = False
    ) -> tuple[float, Change]:
        """The z² of the likeliest further change in one state, and that change."""
        score = evidence.scores[:, state]
        information = np.maximum(evidence.informations[:, state, state], 1e-100)
        onsets_s = self.bins.end_s - self.bins.span_s
        allowed = (onsets_s > after_s) & ((score > 0) | (not rises_only))
        # One bin alone cannot tell a step from a spike.
        allowed[-1] = False
        z_squared = allowed * score**2 / information
        row = int(z_squared.argmax())
        size, sd = float(score[row] / information[row]), float(information[row] ** -0.5)
        return float(z_squared[row]), Change(state, float(onsets_s[row]), size, sd)

    def misfit(self, changes: Iterable[Change]) -> float:
        """Minus twice the history's log-likelihood, with Huber's loss."""
        trace = self.replay(changes).trace
        seen = trace.precisions > 0
        z = np.abs(trace.innovations[seen])
        clipped = np.minimum(z, self.clip_z)
        return float(np.sum(clipped * (2 * z - clipped) - np.log(trace.precisions[seen])))

    def placed(self, changes: Iterable[Change]) -> list[tuple[int, Change]]:
        """Those of the changes that start within the history, each with its bin."""
        start_s, now_s, end_s = self.start_s, self.now_s, self.bins.end_s
        return [
            (int(end_s.searchsorted(change.onset_s, side="right")), change)
            for change in changes
            if start_s <= change.onset_s < now_s
        ]

    def trim(self, replay: Replay | None = None) -> None:
        """Drop the oldest bins. Given a replay, keep what it had learned from them."""
        last = self.bins.size - self.settings.kept_bins - 1
        if last < 0:
            return
        if replay:
            self._start = Belief.of(replay.trace.means[last], replay.trace.covariances[last])
        else:
            self._start = vague_belief(self.habits, level_share=1.0)
        self.start_s, self._dropped = float(self.bins.end_s[last]), self._dropped + last + 1
        self.bins = self.bins.part(last + 1)

    def excess(self) -> Floats:
        """How far each bin stands above the recent floor, in units of the noise at its hour."""
        unit_m3h = noise_unit_m3h(self.bins, self.habits)
        shape = np.minimum(self.habits.shape, _NOISIEST_SHAPE)[self.bins.slots]
        return self.bins.excess_m3h / (unit_m3h * shape)

    def _expect(self, bins: Bins, before: Bins, expected_m3h: Floats | None = None) -> Bins:
        if expected_m3h is None:
            expected_m3h = mean_over(self.habits.profile_m3h, bins.week_h, bins.span_s / HOUR_S)
        flow_m3h = np.append(before.flow_m3h, bins.flow_m3h)
        departure = flow_m3h - self.habits.scale * np.append(before.profile_m3h, expected_m3h)
        roughness = np.abs(np.diff(departure, prepend=departure[0]))[before.size :]
        if self.settings.waits_out_draws:
            bins = bins._replace(excess_m3h=above_floor(departure, bins.size))
        return bins._replace(profile_m3h=expected_m3h, roughness_m3h=roughness)

    def _rows(self, first: int, changes: Iterable[Change]) -> Rows:
        """The model from bin `first` on. Only a replay, from the start, has hindsight of draws."""
        rows, placed = model_rows(self.bins, first, self.habits), self.placed(changes)
        for row, change in placed:
            if row >= first:
                change.enter(rows, row - first)
        if not first:
            rows = rows._replace(observed=without_glitches(rows.observed, self.habits))
        if not self.draws.patience_h:
            return rows
        withheld = self.draws.withheld(self.draws.ages_h(self.excess()), hindsight=not first)
        for row, change in placed:
            # The run that a known step began is no draw.
            if change.state == LEVEL:
                withheld[row : row + 1 + np.logical_and.accumulate(withheld[row + 1 :]).sum()] = 0
        return rows._replace(observed=np.where(withheld[first:], np.nan, rows.observed))

    def _first_release(self, first: int) -> int | None:
        """The first bin from `first` on at which a run outlasts the patience."""
        if not self.draws.patience_h:
            return None
        lasting = self.draws.ages_h(self.excess()) > self.draws.patience_h
        releases = np.flatnonzero(lasting[first:] & ~lasting[first - 1 : -1])
        return first + int(releases[0]) if len(releases) else None

    def _lane_limits(self) -> Floats:
        return np.repeat(self.limits, self.settings.onsets, axis=1).reshape(3, -1)

    def _empty_bank(self) -> Bank:
        settings = self.settings
        return Bank.empty(STATES, settings.levels, settings.signatures, settings.onsets)

    def _filter(
        self, rows: Rows, belief: Belief, bank: Bank | None, first: int, threshold: float
    ) -> Trace:
        settings = self.settings
        test = ChangeTest(
            np.eye(settings.signatures, STATES),
            self._lane_limits(),
            np.ones(len(rows.observed), dtype=bool),
            threshold,
        )
        return filter_rows(
            rows,
            belief,
            first_row=self._dropped + first,
            bank=bank,
            test=test,
            gate_z=settings.gate_z,
            clip_z=self.clip_z,
            keep_states=settings.keeps_states,
        )

    def state(self) -> State:
        return {
            "bins": self.bins._asdict(),
            "habits": self.habits._asdict(),
            "draws": self.draws._asdict(),
            "belief": self.belief._asdict(),
            "start": self._start._asdict(),
            "bank": self._bank._asdict(),
            "limits": self.limits,
            "clip_z": self.clip_z,
            "start_s": self.start_s,
            "dropped": self._dropped,
        }

    def restore(self, state: State) -> None:
        self.bins, self.habits = Bins(**state["bins"]), Habits(**state["habits"])
        self.draws, self._bank = Draws(**state["draws"]), Bank(**state["bank"])
        self.belief, self._start = Belief(**state["belief"]), Belief(**state["start"])
        self.limits, self.clip_z = state["limits"], state["clip_z"]
        self.start_s, self._dropped = state["start_s"], state["dropped"]


def _look_back(rows: Rows, trace: Trace, clip_z: float) -> Hindsight:
    clipped = trace._replace(innovations=trace.innovations.clip(-clip_z, clip_z))
    return look_back(rows, clipped, np.arange(len(rows.observed)))
