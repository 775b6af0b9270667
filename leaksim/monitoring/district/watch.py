"""The watch on a zone's outflow: it feeds the two horizons and reviews what they have learned."""

import math
from copy import deepcopy

import numpy as np

from leaksim.estimators.arrays import Floats, Integers
from leaksim.model.events import Z_95, Estimate, Event, Note
from leaksim.model.readings import Readings
from leaksim.model.site import Site
from leaksim.model.units import DAY_S, HOUR_S, WEEK_S
from leaksim.monitoring.district.bursts import Bursts
from leaksim.monitoring.district.demand_model import LEVEL, SCALE, Bins
from leaksim.monitoring.district.levels import Levels
from leaksim.monitoring.district.outflow import Binner, Flows, Outflow
from leaksim.monitoring.district.week import WeekClock
from leaksim.monitoring.sensors import Screening
from leaksim.monitoring.watch import State

FALSE_ALARMS_PER_YEAR = 3.0
"""The budget of a zone with no supply meter, unless its site file sets another."""
_LEARNING_S = 14 * DAY_S - 2 * HOUR_S
_HOURLY_COLUMNS = (
    "outflow_m3h",
    "expected_outflow_m3h",
    "new_leak_m3h",
    "new_leak_m3h_low",
    "new_leak_m3h_high",
    "score",
)
_SHORT_BIN_S = 300.0
# Beside a balance this watch is a second line, with few alarms to spend. It has no short horizon
# there, and reviews less often.
_LONGEST_METERED_WAIT_S = 4 * WEEK_S


def alarm_limit(false_alarms_per_year: float) -> float:
    """The z² to alarm at. Gaussian noise would ask 2 more for each e-fold; real tails ask more."""
    return max(16 + 5 * math.log(FALSE_ALARMS_PER_YEAR / false_alarms_per_year), 6.0)


class DistrictWatch:
    """Finds leaks in the supply reading or, where there is none, in the zone's net outflow.

    The budget puts the alarm at a score of 1, and `threshold` moves it.
    With `alarms` off, it only scores.
    """

    def __init__(
        self,
        site: Site,
        false_alarms_per_year: float = FALSE_ALARMS_PER_YEAR,
        alarms: bool = True,
        threshold: float | None = None,
    ) -> None:
        self._limit = alarm_limit(false_alarms_per_year)
        self._alarm_z2 = self._limit * (1.0 if threshold is None else threshold)
        self._threshold = self._alarm_z2 if alarms else math.inf
        self._metered = bool(site.channels.supply)
        self._clock, self._outflow = WeekClock(site), Outflow(site)
        self._hour_binner, self._burst_binner = Binner(HOUR_S), Binner(_SHORT_BIN_S)
        self._levels = Levels(site, self._threshold)
        self._bursts = Bursts(site, self._threshold)
        self._review_s: float | None = None
        """When the next review is due. None until the first has learned the zone."""
        self._held = np.array([np.nan] * (len(_HOURLY_COLUMNS) - 1) + [0.0, 0.0])
        """The latest value of each hourly column, then of the short horizon's score."""

    def update(self, readings: Readings, screening: Screening) -> dict[str, Floats]:
        if not len(readings):
            return {name: np.empty(0) for name in _HOURLY_COLUMNS}
        flows = self._outflow.of(readings, screening.suspect | screening.spiked)
        hours, hour_rows = self._bins(self._hour_binner, flows)
        shorts, short_rows = (
            (Bins.empty(), hour_rows[:0])
            if self._metered
            else self._bins(self._burst_binner, flows)
        )
        hourly, short_scores = (
            np.full((len(_HOURLY_COLUMNS), hours.size), np.nan),
            np.zeros(shorts.size),
        )
        hourly[0], hourly[-1] = hours.flow_m3h, 0.0
        hour = short = 0
        while hour < hours.size or short < shorts.size:
            due = self._hours_until_review(hours.part(hour))
            hour_stop, short_stop = hours.size, shorts.size
            if due is not None:
                hour_stop = hour + due
                short_stop = int(short_rows.searchsorted(hour_rows[hour_stop - 1], side="right"))
            self._watch(
                hours.part(hour, hour_stop),
                shorts.part(short, short_stop),
                hourly[:, hour:hour_stop],
                short_scores[short:short_stop],
            )
            if due is not None:
                self._review()
            hour, short = hour_stop, short_stop

        columns = _held_over(self._held[:-1], hourly, hour_rows, len(readings))
        short_score = _held_over(self._held[-1:], short_scores[None], short_rows, len(readings))[0]
        self._held = np.append(columns[:, -1], short_score[-1])
        columns[-1] = np.maximum(columns[-1], short_score) / self._limit
        return dict(zip(_HOURLY_COLUMNS, columns, strict=True))

    def _bins(self, binner: Binner, flows: Flows) -> tuple[Bins, Integers]:
        binned, rows = binner.close(flows)
        week_h, upset = self._clock.place(binned.end_s - binned.span_s / 2)
        return Bins(*binned, week_h, upset, *np.zeros((3, len(rows)))), rows

    def _hours_until_review(self, hours: Bins) -> int | None:
        """How many of these bins come before the next review, if it falls among them."""
        if self._review_s is None:
            spans_s = np.append(self._levels.horizon.bins.span_s, hours.span_s)
            last = np.cumsum(spans_s).searchsorted(_LEARNING_S) - self._levels.horizon.bins.size
        else:
            last = hours.end_s.searchsorted(self._review_s)
        return int(last) + 1 if last < hours.size else None

    def _review(self) -> None:
        hourly, first = self._levels.horizon, self._review_s is None
        if first:
            self._levels.begin()
        else:
            self._levels.review()
        if self._metered:
            wait_s = min(max(hourly.bins.size * HOUR_S / 2, WEEK_S), _LONGEST_METERED_WAIT_S)
        else:
            wait_s = WEEK_S
            (self._bursts.begin if first else self._bursts.review)(
                hourly.habits, self._levels.caution()
            )
        self._review_s = hourly.now_s + wait_s

    def _watch(self, hours: Bins, shorts: Bins, hourly: Floats, short_scores: Floats) -> None:
        """Take the bins between two reviews, filling in their columns."""
        levels, short = self._levels, self._bursts
        if self._review_s is None:
            levels.horizon.bins = levels.horizon.bins.followed_by(hours)
            short.horizon.bins = short.horizon.bins.followed_by(shorts)
            return
        short_scores[:], steps = short.scan(shorts)
        done = 0
        for step in steps:
            stop = int(hours.end_s.searchsorted(step.seen_s, side="right"))
            self._watch_hours(hours.part(done, stop), hourly[:, done:stop])
            levels.take_burst(step)
            done = stop
        self._watch_hours(hours.part(done), hourly[:, done:])

    def _watch_hours(self, hours: Bins, hourly: Floats) -> None:
        levels, done = self._levels, 0
        while done < hours.size:
            due_s = min(levels.follow_ups_s, default=math.inf)
            bins = hours.part(done, max(int(hours.end_s.searchsorted(due_s)), done) + 1)
            trace = levels.horizon.advance(bins, levels.ledger.changes(), self._threshold)
            taken = levels.horizon.bins.part(-len(trace.scores))
            leak_m3h, sd_m3h = levels.ledger.flow_m3h(taken.end_s)
            flow_m3h = trace.means[:, LEVEL] + trace.means[:, SCALE] * taken.profile_m3h
            hourly[1:, done : done + taken.size] = (
                flow_m3h - leak_m3h,
                leak_m3h,
                leak_m3h - Z_95 * sd_m3h,
                leak_m3h + Z_95 * sd_m3h,
                trace.scores,
            )
            done += taken.size
            if trace.scores[-1] > self._threshold:
                levels.answer_alarm()
            elif taken.end_s[-1] >= due_s:
                levels.follow_up()

    def events(self) -> list[Event]:
        ledger, now_s = self._levels.latest_ledger(), float(self._outflow.last[0])
        events = [leak.event(now_s) for leak in ledger.past + ledger.leaks]
        return sorted(events, key=lambda event: event.raised_s or 0.0)

    def estimates(self) -> dict[str, Estimate]:
        if self._review_s is None:
            return {}
        flow_m3h, sd_m3h = self._levels.latest_ledger().flow_m3h(self._outflow.last[:1])
        return {"new_leak_m3h": Estimate.normal(flow_m3h[0], sd_m3h[0])}

    def notes(self) -> list[Note]:
        if self._metered or self._review_s is not None:
            return []
        days = self._levels.horizon.bins.span_s.sum() / DAY_S
        text = (
            "With no supply meter, leaks are found against the zone's weekly pattern. Learning it "
            f"takes 14 days of readings at most an hour apart, and there are {days:.1f} so far, "
            "so no leak can be raised yet."
        )
        return [Note("setup", text)]

    def smallest_daily_leak_m3h(self) -> float | None:
        if self._review_s is None:
            return None
        return math.sqrt(self._alarm_z2) * self._levels.daily_sd_m3h()

    def state(self) -> State:
        return deepcopy(
            {
                "last_row": self._outflow.last,
                "open_hour": self._hour_binner.open,
                "open_short": self._burst_binner.open,
                "levels": self._levels.state(),
                "bursts": self._bursts.state(),
                "review_s": self._review_s,
                "held": self._held,
            }
        )

    def restore(self, state: State) -> None:
        state = deepcopy(state)
        self._outflow.last, self._held = state["last_row"], state["held"]
        self._hour_binner.open, self._burst_binner.open = state["open_hour"], state["open_short"]
        self._levels.restore(state["levels"])
        self._bursts.restore(state["bursts"])
        self._review_s = state["review_s"]


def _held_over(before: Floats, values: Floats, rows: Integers, count: int) -> Floats:
    """Columns over `count` rows that take each new value at its row, and keep it until the next."""
    lengths = np.diff(rows, prepend=0, append=count)
    return np.repeat(np.column_stack([before, values]), lengths, axis=1)
