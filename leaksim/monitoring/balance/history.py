"""The recent past, kept so that the filter can be run over it again under another explanation."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from leaksim.estimators.arrays import Floats, Integers
from leaksim.estimators.shocks import Hindsight, look_back
from leaksim.estimators.state_space import Bank, Belief, ChangeTest, Rows, Trace, filter_rows
from leaksim.monitoring.balance.changes import Change, Moment
from leaksim.monitoring.balance.equations import STATES, Noise, balance_rows, first_belief
from leaksim.monitoring.balance.intervals import INTERVAL, Intervals
from leaksim.monitoring.balance.sensitivity import LEVELS, SIGNATURES
from leaksim.monitoring.watch import State

CHECKPOINT_ROWS = 1024
KEPT_ROWS = 16 * CHECKPOINT_ROWS
_NO_LIMITS = np.empty((3, 0))


class History:
    """Rows are numbered from the start of the log; `now` of them have been filtered."""

    def __init__(self) -> None:
        self.now = 0
        self._first = 0
        self._intervals: Intervals = np.zeros(0, INTERVAL)
        self.belief = first_belief(np.zeros((4, 4)), 0.0)
        self.bank = Bank.empty(STATES, LEVELS, len(SIGNATURES))
        self._checkpoints = {0: (self.belief.copy(), self.bank.copy())}

    @property
    def end(self) -> int:
        return self._first + len(self._intervals)

    @property
    def oldest(self) -> int:
        """The first row that can still be revisited."""
        return max(self.now // CHECKPOINT_ROWS * CHECKPOINT_ROWS - KEPT_ROWS, 0)

    def __getitem__(self, rows: slice) -> Intervals:
        return self._intervals[rows.start - self._first : rows.stop - self._first]

    def append(self, intervals: Intervals) -> None:
        self._intervals = np.concatenate(
            [_as_bytes(self[self.oldest : self.end]), _as_bytes(intervals)]
        ).view(INTERVAL)
        self._first = self.oldest

    def moment(self, row: int) -> Moment:
        """The moment just before a row."""
        before = self[row - 1 : row][0]
        return Moment(*(float(before[name]) for name in ("time_s", "total_h", "total_high_h")))

    def set_prior(self, checkpoint: int, prior: Floats, step_h: float) -> None:
        """Takes effect at the next `replay` from that checkpoint."""
        self._checkpoints[checkpoint] = (
            first_belief(prior, step_h),
            self._checkpoints[checkpoint][1],
        )

    def checkpoint_before(self, row: int) -> int:
        return max(row // CHECKPOINT_ROWS * CHECKPOINT_ROWS, self.oldest)

    def belief_before(self, row: int) -> Belief:
        return self._checkpoints[self.checkpoint_before(row)][0]

    def advance(self, stop: int, noise: Noise, test: ChangeTest, gate_z: float) -> Trace:
        """Filter new rows, up to `stop` (within one checkpoint's span) or an alarm."""
        trace = filter_rows(
            balance_rows(self[self.now : stop], noise),
            self.belief,
            first_row=self.now,
            bank=self.bank,
            test=test,
            gate_z=gate_z,
            keep_states=True,
        )
        self.now += len(trace.scores)
        if self.now % CHECKPOINT_ROWS == 0:
            self._checkpoints[self.now] = self.belief.copy(), self.bank.copy()
            self._checkpoints.pop(self.oldest - CHECKPOINT_ROWS, None)
        return trace

    def replay(self, row: int, noise: Noise, changes: Iterable[Change]) -> None:
        """Bring the filter and its test up to date after something changed at or after `row`."""
        start = self.checkpoint_before(row)
        belief, bank = self._checkpoints[start]
        self.belief, self.bank = belief.copy(), bank.copy()
        rows = balance_rows(self[start : self.now], noise)
        openings = _openings(changes, start)
        for begin, stop in _spans(start, self.now, [*openings, *self._checkpoints]):
            self.belief.covariance[:] += openings.get(begin, 0)
            test = ChangeTest(SIGNATURES, _NO_LIMITS, np.zeros(stop - begin, dtype=bool), np.inf)
            part = part_of(rows, begin - start, stop - start)
            filter_rows(part, self.belief, first_row=begin, bank=self.bank, test=test)
            if stop % CHECKPOINT_ROWS == 0:
                self._checkpoints[stop] = self.belief.copy(), self.bank.copy()

    def hindsight(
        self, row: int, noise: Noise, changes: Iterable[Change], onsets: Integers
    ) -> tuple[Hindsight, Intervals]:
        """The evidence at `onsets` (none before `row`) given `changes`, and the rows behind it."""
        start = self.checkpoint_before(row)
        rows, trace = self._refilter(start, noise, changes)
        return look_back(rows, trace, onsets - start), self[start : self.now]

    def log_likelihood(self, row: int, noise: Noise, changes: Iterable[Change]) -> float:
        """Of the readings from the checkpoint before `row`, up to a constant."""
        _, trace = self._refilter(self.checkpoint_before(row), noise, changes)
        seen = trace.precisions > 0
        return float(np.sum(np.log(trace.precisions[seen]) - trace.innovations[seen] ** 2) / 2)

    def state(self) -> State:
        filters = [*self._checkpoints.values(), (self.belief, self.bank)]
        parts = zip(*((*belief, *bank) for belief, bank in filters), strict=True)
        return {
            "now": self.now,
            "intervals": _as_bytes(self[self.oldest : self.now]).copy(),
            "checkpoints": list(self._checkpoints),
            "filters": dict(zip(Belief._fields + Bank._fields, map(np.array, parts), strict=True)),
        }

    def restore(self, state: State) -> None:
        self.now = state["now"]
        self._first, self._intervals = self.oldest, np.array(state["intervals"]).view(INTERVAL)
        saved = {name: np.array(part) for name, part in state["filters"].items()}
        beliefs = map(Belief, *(saved[name] for name in Belief._fields))
        banks = map(Bank, *(saved[name] for name in Bank._fields))
        *checkpoints, (self.belief, self.bank) = zip(beliefs, banks, strict=True)
        self._checkpoints = dict(zip(state["checkpoints"], checkpoints, strict=True))

    def _refilter(self, start: int, noise: Noise, changes: Iterable[Change]) -> tuple[Rows, Trace]:
        belief, rows = (
            self._checkpoints[start][0].copy(),
            balance_rows(self[start : self.now], noise),
        )
        openings, traces = _openings(changes, start), []
        for begin, stop in _spans(start, self.now, openings):
            belief.covariance[:] += openings.get(begin, 0)
            traces.append(filter_rows(part_of(rows, begin - start, stop - start), belief))
        return rows, Trace(*map(np.concatenate, zip(*traces, strict=True)))


def _as_bytes(intervals: Intervals) -> np.ndarray:
    """Numpy copies records field by field, which is many times slower."""
    return intervals.view(np.uint8)


def _openings(changes: Iterable[Change], start: int) -> dict[int, Floats]:
    openings: dict[int, Floats] = {}
    for change in changes:
        if change.row >= start:
            openings[change.row] = change.opening + openings.get(change.row, 0)
    return openings


def _spans(start: int, stop: int, cuts: Iterable[int]) -> Iterable[tuple[int, int]]:
    return pairwise(sorted({start, stop, *(cut for cut in cuts if start < cut < stop)}))


def part_of(rows: Rows, begin: int, stop: int) -> Rows:
    per_row = ("observed", "design", "noise", "weights", "mean_weights", "drive", "process")
    return rows._replace(**{name: getattr(rows, name)[begin:stop] for name in per_row})
