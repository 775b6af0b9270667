"""Explain an alarm, and keep revising the explanation as data arrive."""

from dataclasses import dataclass, replace

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.estimators.state_space import lane_scores, oldest_alarming_age
from leaksim.monitoring.alarm_limits import excess_spread
from leaksim.monitoring.balance.changes import Change, direction
from leaksim.monitoring.balance.diagnosis import Context, diagnose
from leaksim.monitoring.balance.equations import LOSS_LOW, STATES, Noise
from leaksim.monitoring.balance.history import KEPT_ROWS, History
from leaksim.monitoring.balance.ledger import Ledger
from leaksim.monitoring.balance.sensitivity import AGES_ROWS

# A change was chance if its z² falls under the first, or has not grown past the second by the
# time that its data have trebled.
_UNSUPPORTED_Z_SQUARED, _UNGROWN_Z_SQUARED = 9.0, 22.0
# Past these log odds over every other shape, a diagnosis is not looked at again.
_DECISIVE_LOG_ODDS = 25.0
# What each further change must add to the likelihood, with its size paid for, to be believed at
# first and to be kept later. The gap between them stops one from coming and going.
_ADDED_LOG_ODDS, _KEPT_LOG_ODDS = 9.0, 3.0
# Changes this close, in detection delays, may be one that was misread.
_TRAIL_DELAYS, _LONGEST_TRAIL = 40, 4
_LEAP_SHARE = 0.3
_GEOMETRIC_ROWS = np.unique(np.round(1.08 ** np.arange(135)).astype(np.int64))


@dataclass
class Review:
    """A look back from the history's present row. It edits the ledger's changes in place."""

    history: History
    noise: Noise
    ledger: Ledger
    limits: Floats
    has_tank: bool

    def explain_alarm(self) -> None:
        """Add the change that explains the alarm, unless revising recent ones does as well."""
        now, age_rows = self.history.now, oldest_alarming_age(self.history.bank, self.limits)
        onsets = self._onsets(now - 3 * age_rows - 8, now - 1)
        change = self._diagnose(onsets, self.ledger.changes, now, age_rows)
        change.found_row, change.review_row = now, now + 1
        if earlier := self._given_up_too_soon(change.row):
            self._adopt(earlier, change)
            earlier.review_row, change = now + 1, earlier
        else:
            self.ledger.changes.append(change)
        if not self._merge_trail(change, _ADDED_LOG_ODDS):
            self.history.replay(change.row, self.noise, self.ledger.changes)

    def revisit(self, change: Change) -> None:
        """Diagnose a change again, and plan its next review for when its data have doubled."""
        if change.review_row is None:
            return
        now, since_row = self.history.now, change.row
        self._adopt(change, self._one_in_place_of([change], change))
        waited, delay = now - change.found_row, change.found_row - change.row
        young = waited <= 8 * delay + 16
        if not (young and waited >= delay and self._merge_trail(change, _KEPT_LOG_ODDS)):
            self.history.replay(min(since_row, change.row), self.noise, self.ledger.changes)
        due = now + max(waited, delay // 8, 1)
        settled = (
            change.target == "nothing"
            or (change.target == "storage" and not young)
            or (change.shape_lead > _DECISIVE_LOG_ODDS and waited > delay + 8)
            or due - change.row > KEPT_ROWS
        )
        change.review_row = None if settled else due

    def measured(self, changes: list[Change]) -> dict[int, Change]:
        """Copies of these changes by id, with the sizes that all the data so far give them."""
        changes = [change for change in changes if change.target != "nothing" and not change.filed]
        if not changes:
            return {}
        onsets = np.unique([change.row for change in changes])
        hindsight, _ = self.history.hindsight(onsets[0], self.noise, self.ledger.changes, onsets)
        sized = {}
        for change in changes:
            index, opening = np.searchsorted(onsets, change.row), change.opening
            sized[id(change)] = replace(
                change,
                jump=opening @ hindsight.scores[index],
                jump_covariance=opening - opening @ hindsight.informations[index] @ opening,
            )
        return sized

    def resize(self, changes: list[Change]) -> None:
        sized = self.measured(changes)
        for change in changes:
            if copy := sized.get(id(change)):
                change.jump, change.jump_covariance = copy.jump, copy.jump_covariance

    def _given_up_too_soon(self, onset_row: int) -> Change | None:
        """The withdrawn alarm, if any, whose onset was about this one."""
        for earlier in self.ledger.changes:
            withdrawn = earlier.withdrawn_s and earlier.target == "nothing" and not earlier.filed
            delay = earlier.found_row - earlier.row
            if withdrawn and earlier.row - 2 * delay < onset_row < earlier.found_row:
                return earlier
        return None

    def _merge_trail(self, change: Change, log_odds_each: float) -> bool:
        """A change that was misread leaves a trail of others. Try one in place of the last few."""
        trail = [
            other
            for other in self.ledger.changes
            if other.found_row <= change.found_row
            and not (other.filed or other.target == "nothing")
            and change.row - other.found_row < _TRAIL_DELAYS * (other.found_row - other.row + 8)
        ][-_LONGEST_TRAIL:]
        if len(trail) < 2 or trail[-1] is not change:
            return False
        return any(
            self._merge(trail[-count:], log_odds_each)
            for count in sorted({len(trail), 2}, reverse=True)
        )

    def _merge(self, trail: list[Change], log_odds_each: float) -> bool:
        history, changes = self.history, self.ledger.changes
        keeper = next((change for change in trail if change.raised_s is not None), trail[0])
        single = self._one_in_place_of(trail, keeper)
        merged = [*_without(changes, trail), single]
        first = min(single.row, *(change.row for change in trail))
        gain = history.log_likelihood(first, self.noise, changes)
        gain -= history.log_likelihood(first, self.noise, merged)
        if gain / self._spread(history.now - first) > log_odds_each * (len(trail) - 1):
            return False
        history.replay(first, self.noise, merged)
        if lane_scores(history.bank, self.limits).max() > 0.8:
            history.replay(first, self.noise, changes)
            return False
        for change in trail:
            change.forget()
        self._adopt(keeper, single)
        keeper.review_row = history.now + max((history.now - keeper.found_row) // 2, 1)
        return True

    def _one_in_place_of(self, trail: list[Change], keeper: Change) -> Change:
        """The best single change, given all but these, that began before `keeper` was found."""
        first = min(change.row for change in trail)
        earliest = first - 2 * (keeper.found_row - first) - 8
        onsets = self._onsets(earliest, keeper.found_row - 1, near=first)
        found = self._diagnose(
            onsets, _without(self.ledger.changes, trail), first, self.history.now - first
        )
        first = min(first, found.row)
        trebled = self.history.now - first > 3 * (keeper.found_row - first) + 8
        should_grow = trebled and found.target != "storage"
        if found.z_squared < (_UNGROWN_Z_SQUARED if should_grow else _UNSUPPORTED_Z_SQUARED):
            found.forget()
        return found

    def _adopt(self, change: Change, found: Change) -> None:
        vars(change).update(
            vars(found),
            found_row=change.found_row,
            review_row=change.review_row,
            raised_s=change.raised_s,
            withdrawn_s=change.withdrawn_s,
        )

    def _diagnose(self, onsets: Integers, given: list[Change], row: int, age_rows: int) -> Change:
        history = self.history
        hindsight, intervals = history.hindsight(onsets[0], self.noise, given, onsets)
        usual_m3 = self.noise.flow_m3h * self.noise.step_h
        leapt = intervals["leap_m3"][onsets - history.now] > _LEAP_SHARE * usual_m3
        jumps_often = sum(change.target == "storage" for change in given) > 2
        context = self._context(given, row, leapt | jumps_often)
        change = diagnose(hindsight, onsets, history.now, self._spread(age_rows), context)
        change.onset, change.reviewed_row = history.moment(change.row), history.now
        return change

    def _spread(self, age_rows: int) -> float:
        return float(np.interp(age_rows, AGES_ROWS, excess_spread(self.history.bank.history)[:, 0]))

    def _context(self, given: list[Change], row: int, may_jump: Flags) -> Context:
        earlier = [change for change in given if change.row <= row]
        stories = self.ledger.stories(earlier, self.history.moment(row))
        running = [story for story in stories if story.ended_s is None]
        rates = np.zeros(STATES)
        for story in running:
            if story.growing:
                rates += direction(story.first.target, ramp=True) * story.rate_per_h
        before = self.history.belief_before(row - 1)
        standing_m3h = before.mean[LOSS_LOW] + 3 * np.sqrt(before.covariance[LOSS_LOW, LOSS_LOW])
        leaks_m3h = sum(story.size + 3 * story.sd for story in running if story.is_leak)
        return Context(
            frozenset(story.first.target for story in running),
            rates,
            max(standing_m3h, 0) + 1.5 * leaks_m3h,
            self.has_tank,
            self.noise.flow_m3h,
            may_jump,
        )

    def _onsets(self, earliest: int, latest: int, near: int | None = None) -> Integers:
        """Candidates: every row close to `latest` and to `near`, and fewer further off."""
        onsets = [latest + 1 - _GEOMETRIC_ROWS]
        if near is not None:
            onsets += [near - _GEOMETRIC_ROWS[::2], np.array([near]), near + _GEOMETRIC_ROWS[::2]]
        rows = np.unique(np.concatenate(onsets))
        return rows[(rows >= max(earliest, self.history.oldest + 1)) & (rows <= latest)]


def _without(changes: list[Change], dropped: list[Change]) -> list[Change]:
    return [change for change in changes if all(change is not one for one in dropped)]
