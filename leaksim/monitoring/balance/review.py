"""Explain an alarm, and keep revising the explanation as data arrive."""

from dataclasses import dataclass, replace

import numpy as np

from leaksim.estimators.arrays import Flags, Integers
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
_NEW_CHANGE_LOG_ODDS = 12.0
_LEAP_SHARE = 0.3
_TRAIL_DELAYS = 40
# What each further change must add to the likelihood, once its size has been paid for.
_EXTRA_CHANGE_LOG_ODDS = 7.0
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
        if change.row >= self.history.oldest and change.target != "nothing":
            self._revise(change, self._rediagnose(change).change)
        waited, delay = now - change.found_row, change.found_row - change.row
        if waited <= 8 * delay + 32:
            self._merge_with_earlier(change)
        patience = 4 * delay + 8 if change.target == "storage" else max(8 * delay, KEPT_ROWS // 8)
        due = now + max(waited, delay // 8, 1)
        settled = change.target == "nothing" or waited > patience or due - change.row > KEPT_ROWS
        change.review_row = None if settled else due

    def measured(self) -> list[Change]:
        """Copies of the changes, with the sizes that all the data so far give them."""
        recent = [
            change
            for change in self.changes
            if change.row >= self.history.oldest and change.target != "nothing"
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

    def _merge_with_earlier(self, change: Change) -> None:
        """A change that was misread leaves a trail of others. Try one in place of the last few."""
        trail = [
            other
            for other in self.changes
            if other.found_row <= change.found_row
            and other.target != "nothing"
            and other.row >= self.history.oldest
            and change.row - other.found_row < _TRAIL_DELAYS * (other.found_row - other.row + 8)
        ]
        for count in range(min(len(trail), 5), 1, -1):
            if trail[-1] is change and self._merge(trail[-count:]):
                return

    def _merge(self, trail: list[Change]) -> bool:
        keeper = next((change for change in trail if change.raised_s is not None), trail[0])
        first = min(change.row for change in trail)
        rest = [other for other in self.changes if all(other is not one for one in trail)]
        onsets = self._onsets(
            3 * first - 2 * keeper.found_row - 8, keeper.found_row - 1, near=first
        )
        single = self._diagnose(onsets, rest, first, self.history.now - first).change
        one, several = (
            self.history.log_likelihood(onsets[0], self.noise, changes)
            for changes in ([*rest, single], self.changes)
        )
        if (several - one) / self._spread(self.history.now - first) > _EXTRA_CHANGE_LOG_ODDS * (
            len(trail) - 1
        ):
            return False
        for change in trail:
            if change is not keeper:
                change.target, change.opening = "nothing", np.zeros_like(change.opening)
                change.review_row = None
        keeper.review_row = keeper.review_row or 2 * self.history.now - keeper.found_row
        self._revise(keeper, single, since_row=first)
        return True

    def _spread(self, age_rows: int) -> float:
        return float(np.interp(age_rows, AGES_ROWS, excess_spread(self.history.bank.history)[:, 0]))

    def _rediagnose(self, change: Change) -> Diagnosis:
        """The best account of a change, given all the others."""
        delay = change.found_row - change.row
        onsets = self._onsets(change.row - 2 * delay - 8, change.found_row - 1, near=change.row)
        others = [other for other in self.changes if other is not change]
        return self._diagnose(onsets, others, change.row, self.history.now - change.row)

    def _diagnose(
        self, onsets: Integers, given: list[Change], row: int, age_rows: int
    ) -> Diagnosis:
        hindsight, intervals = self.history.hindsight(onsets[0], self.noise, given, onsets)
        moves_m6 = (intervals["change_m6"] + 1e3 * intervals["switch_m6"])[
            onsets - self.history.now
        ]
        leapt = moves_m6 > (_LEAP_SHARE * self.noise.flow_m3h * self.noise.step_h) ** 2
        context = self._context(given, row, leapt)
        return diagnose(hindsight, onsets, self.history.now, self._spread(age_rows), context)

    def _context(self, given: list[Change], row: int, leapt: Flags) -> Context:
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
            self.noise.flow_m3h,
            leapt,
        )

    def _onsets(self, earliest: int, latest: int, near: int | None = None) -> Integers:
        onsets = [latest + 1 - _GEOMETRIC_ROWS]
        if near is not None:
            onsets += [near - _GEOMETRIC_ROWS[::2], np.array([near]), near + _GEOMETRIC_ROWS[::2]]
        rows = np.unique(np.concatenate(onsets))
        return rows[(rows >= max(earliest, self.history.oldest, 1)) & (rows <= latest)]

    def _revise(self, change: Change, found: Change, since_row: int | None = None) -> None:
        if found.z_squared < _UNSUPPORTED_Z_SQUARED:
            found = replace(change, target="nothing", opening=np.zeros_like(change.opening))
        earliest = min(since_row or change.row, found.row)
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
