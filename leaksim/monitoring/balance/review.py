"""Explain an alarm, and keep revising the explanation as data arrive."""

from dataclasses import dataclass, replace

import numpy as np

from leaksim.estimators.arrays import Integers
from leaksim.model.units import HOUR_S
from leaksim.monitoring.alarm_limits import excess_spread
from leaksim.monitoring.balance.changes import Change, direction
from leaksim.monitoring.balance.diagnosis import Context, Diagnosis, diagnose
from leaksim.monitoring.balance.equations import LOSS_LOW, STATES, Noise
from leaksim.monitoring.balance.history import KEPT_ROWS, History
from leaksim.monitoring.balance.ledger import Moment, tell
from leaksim.monitoring.balance.sensitivity import AGES_ROWS

# A change whose z² falls under this was chance.
_UNSUPPORTED_Z_SQUARED = 9.0
# A second change must improve on a revised first one by these log odds.
_NEW_CHANGE_LOG_ODDS = 7.0
_GEOMETRIC_ROWS = np.unique(np.round(1.08 ** np.arange(135)).astype(np.int64))


@dataclass
class Review:
    """A look back from the history's present row. It edits `changes` in place."""

    history: History
    noise: Noise
    changes: list[Change]
    has_tank: bool

    def explain_alarm(self, age_rows: int) -> None:
        """Add the change that explains the alarm, unless revising the latest one does as well."""
        now = self.history.now
        onsets = self._onsets(now - 3 * age_rows - 8, now - 1)
        fresh = self._diagnose(onsets, self.changes, now, age_rows)
        reviewed = [change for change in self.changes if change.review_row is not None]
        latest = max(reviewed, key=lambda change: change.found_row, default=None)
        if latest is not None and latest.row >= self.history.oldest:
            best = self._rediagnose(latest)
            if best.log_odds - best.log_odds_of(latest) > max(
                fresh.log_odds - _NEW_CHANGE_LOG_ODDS, 1
            ):
                self._revise(latest, best.change)
                return
        change = fresh.change
        change.found_row, change.review_row = now, now + 1
        self.changes.append(change)
        self._date(change)
        self.history.replay(change.row, self.noise, self.changes)

    def revisit(self, change: Change) -> None:
        """Diagnose a change again, and plan its next review for when its data have doubled."""
        now = self.history.now
        if change.row >= self.history.oldest:
            self._revise(change, self._rediagnose(change).change)
        waited, delay = now - change.found_row, change.found_row - change.row
        patience = 4 * delay + 8 if change.target == "storage" else max(8 * delay, KEPT_ROWS // 8)
        due = now + max(waited, delay // 8, 1)
        settled = change.target == "nothing" or waited > patience or due - change.row > KEPT_ROWS
        change.review_row = None if settled else due

    def measured(self) -> list[Change]:
        """Copies of the changes, with the sizes that all the data so far give them."""
        recent = [
            change
            for change in self.changes
            if change.row >= self.history.oldest and change.target not in ("storage", "nothing")
        ]
        if not recent:
            return list(self.changes)
        onsets = np.unique([change.row for change in recent])
        hindsight, _ = self.history.hindsight(onsets[0], self.noise, self.changes, onsets)
        sized = {}
        for change in recent:
            index, opening = np.searchsorted(onsets, change.row), change.opening
            sized[id(change)] = replace(
                change,
                jump=opening @ hindsight.scores[index],
                jump_covariance=opening - opening @ hindsight.informations[index] @ opening,
            )
        return [sized.get(id(change), change) for change in self.changes]

    def moment(self) -> Moment:
        (last,) = self.history[self.history.now - 1 : self.history.now]
        return Moment(float(last["time_s"]), (float(last["total_h"]), float(last["total_high_h"])))

    def _rediagnose(self, change: Change) -> Diagnosis:
        """The best account of a change, given all the others."""
        delay = change.found_row - change.row
        onsets = self._onsets(change.row - 2 * delay - 8, change.found_row - 1, near=change.row)
        others = [other for other in self.changes if other is not change]
        return self._diagnose(onsets, others, change.row, self.history.now - change.row)

    def _diagnose(
        self, onsets: Integers, given: list[Change], row: int, age_rows: int
    ) -> Diagnosis:
        hindsight, _ = self.history.hindsight(onsets[0], self.noise, given, onsets)
        spreads = excess_spread(self.history.bank.history)[:, 0]
        spread = float(np.interp(age_rows, AGES_ROWS, spreads))
        return diagnose(hindsight, onsets, self.history.now, spread, self._context(given, row))

    def _context(self, given: list[Change], row: int) -> Context:
        earlier = [change for change in given if change.row <= row]
        running = [story for story in tell(earlier, self.moment()) if story.ended_s is None]
        rates = np.zeros(STATES)
        for story in running:
            if story.growing:
                rates += direction(story.first.target, ramp=True) * story.rate_per_h
        before = self.history.belief_before(row - 1)
        standing_m3h = before.mean[LOSS_LOW] + 3 * np.sqrt(before.covariance[LOSS_LOW, LOSS_LOW])
        leaks_m3h = sum(story.size for story in running if story.first.target == "loss")
        return Context(
            frozenset(story.first.target for story in running),
            rates,
            max(standing_m3h, 0) + 1.5 * leaks_m3h,
            self.has_tank,
        )

    def _onsets(self, earliest: int, latest: int, near: int | None = None) -> Integers:
        onsets = [latest + 1 - _GEOMETRIC_ROWS]
        if near is not None:
            onsets += [near - _GEOMETRIC_ROWS[::2], np.array([near]), near + _GEOMETRIC_ROWS[::2]]
        rows = np.unique(np.concatenate(onsets))
        return rows[(rows >= max(earliest, self.history.oldest, 1)) & (rows <= latest)]

    def _revise(self, change: Change, found: Change) -> None:
        if found.z_squared < _UNSUPPORTED_Z_SQUARED:
            found = replace(change, target="nothing", opening=np.zeros_like(change.opening))
        earliest = min(change.row, found.row)
        change.target, change.ramp, change.row = found.target, found.ramp, found.row
        change.opening, change.z_squared, change.lead = found.opening, found.z_squared, found.lead
        self._date(change)
        self.history.replay(earliest, self.noise, self.changes)

    def _date(self, change: Change) -> None:
        (interval,) = self.history[change.row : change.row + 1]
        step_h = 0.0 if interval["unmetered"] else float(interval["step_h"])
        change.onset_s = float(interval["time_s"] - interval["step_h"] * HOUR_S)
        change.onset_totals_h = (
            float(interval["total_h"] - step_h),
            float(interval["total_high_h"] - step_h * interval["high_share"]),
        )
