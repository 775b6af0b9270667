"""One channel from its logged samples to rows."""

import numpy as np

from leaksim.estimators.arrays import Flags, Floats
from leaksim.logs.samples import Signal
from leaksim.logs.tracks.cadence import Cadence, Pace
from leaksim.logs.tracks.counters import Counter
from leaksim.logs.tracks.glitches import GlitchFilter, plainly_sane
from leaksim.logs.tracks.holds import HoldEvidence
from leaksim.logs.tracks.memory import Remembering, running
from leaksim.logs.tracks.resample import Marks, Pieces
from leaksim.model.channels import METER_ROLES, Channel, Role
from leaksim.model.readings import Series
from leaksim.model.units import HOUR_S

# Where a tag's own beat is unknown, its change is spread over no longer a row than this.
_SCATTERED_RAMP_S = 20 * 60.0


def _no_sample(time_s: float) -> Floats:
    """Marks for the beginning or the end of time, so that every row has a sample on each side."""
    marks = np.zeros((len(Marks._fields), 1))
    marks[:2, 0] = time_s, np.nan
    return marks


class Track(Remembering):
    """A logged number x stands for `offset + scale * x` in inside units."""

    def __init__(
        self,
        role: Role,
        channel: Channel,
        scale: float,
        offset: float,
        *,
        interpolate: bool,
        alone: bool,
    ) -> None:
        self.role, self.channel = role, channel
        self.scale, self.offset, self.interpolate = scale, offset, interpolate
        self.alone = alone
        """Whether it is the site's only channel, so that the rows are its own stamps."""
        self.is_spot = channel.is_spot(role)
        self.counter = Counter(scale, channel.wraps_at) if channel.reading == "total" else None
        self.glitches = GlitchFilter()
        self.cadence = Cadence(channel.max_gap_s)
        self.holds = HoldEvidence(role, channel)
        self.first_s = np.full(1, np.inf)
        self.newest_s = np.full(1, -np.inf)
        self.last_sound = np.full(2, np.nan)
        self.buffer = np.hstack([_no_sample(-np.inf), _no_sample(np.inf)])
        self.bridged_m3 = np.zeros(1)
        self.held_rows = np.zeros(1, dtype=np.int64)

    @property
    def marks(self) -> Marks:
        """The samples from the last emitted row on, and one at the end of time."""
        return Marks(*self.buffer)

    def take(self, signal: Signal, *, final: bool) -> None:
        """Add the samples that are newer than any so far."""
        new = slice(np.searchsorted(signal.time_s, self.newest_s[0], side="right"), None)
        time_s, logged = signal.time_s[new], signal.values[new]
        if not len(time_s) and not self.glitches.waiting.size:
            return
        if len(time_s):
            self.first_s, self.newest_s = np.minimum(self.first_s, time_s[0]), time_s[-1:].copy()
        if self.counter:
            values, reach = self.counter.update(time_s, logged)
            self.glitches.doubted_s = self.counter.left_zero_s
        else:
            values, reach = self._in_inside_units(logged), np.ones(len(time_s))
        time_s, values, reach = self.glitches.update(np.array([time_s, values, reach]), final=final)
        if len(time_s):
            marks = self._marked(time_s, values, reach)
            buffer = np.empty((len(marks), self.buffer.shape[1] + len(time_s)))
            kept = self.buffer.shape[1] - 1
            buffer[:, :kept], buffer[:, -1] = self.buffer[:, :-1], self.buffer[:, -1]
            for row, column in zip(buffer, marks, strict=True):
                row[kept:-1] = column
            self.buffer = buffer

    def _marked(self, time_s: Floats, values: Floats, reach: Floats) -> Marks:
        pace = self.cadence.update(time_s)
        if self.channel.reading == "increment":
            values = values / self._covered_h(time_s, pace)
        sound = np.isfinite(values) & (reach == 1)
        hold_s, at_once, switches = self.holds.update(time_s, np.where(sound, values, np.nan), pace)
        hold_s[~sound] = 0.0
        near_s = np.where(at_once & (hold_s > 0), 0.0, pace.near_s)
        ramp_s = np.where(pace.regular, pace.far_s, _SCATTERED_RAMP_S)
        if self.alone or (self.channel.logged and self.is_spot):
            ramp_s *= np.logical_not(switches)
        values = self._with_stand_ins(time_s, values, sound, pace.far_s) * reach
        return Marks(time_s, values, sound, pace.step_s, near_s, pace.far_s, hold_s, ramp_s)

    def _covered_h(self, time_s: Floats, pace: Pace) -> Floats:
        """The time that each increment is for: after a missed sample, only the usual step."""
        last = Marks(*self.buffer[:, -2])
        interval_s = np.diff(time_s, prepend=last.time_s)
        on_time = interval_s <= np.append(last.near_s, pace.near_s[:-1])
        usual_s = np.append(last.step_s or np.nan, pace.step_s[:-1])
        return np.where(on_time, interval_s, usual_s) / HOUR_S

    def _with_stand_ins(
        self, time_s: Floats, values: Floats, sound: Flags, far_s: Floats
    ) -> Floats:
        """A bad reading soon after a sound one counts as that one towards the totals."""
        if sound.all():
            self.last_sound[:] = time_s[-1], values[-1]
            return values
        sound_s = np.append(self.last_sound[0], time_s[sound])
        stand_ins = np.append(self.last_sound[1], values[sound])
        self.last_sound[:] = sound_s[-1], stand_ins[-1]
        bad = np.flatnonzero(~sound)
        before = bad - np.arange(len(bad))
        fresh = np.isnan(values[bad]) & (time_s[bad] - sound_s[before] <= far_s[bad])
        values[bad[fresh]] = stand_ins[before[fresh]]
        return values

    def horizon_s(self, newest_s: float) -> float:
        """All of this channel's samples before this time are in `marks`."""
        return self.glitches.waiting[0, 0] if self.glitches.waiting.size else newest_s

    def settled_s(self, newest_s: float) -> float:
        """The latest row that no later sample can change."""
        last, horizon_s = Marks(*self.buffer[:, -2]), self.horizon_s(newest_s)
        if horizon_s - last.time_s > last.near_s:
            return np.nextafter(horizon_s, -np.inf)
        return float(last.time_s)

    def emit(self, edges_s: Floats, outage: Flags) -> Series:
        """The rows that end at `edges_s[1:]`. Samples that no later row needs are forgotten."""
        if self.alone:  # nothing else can show whether the log went on while a switch rested
            resting = self.marks.ramp_s[: len(outage)] == 0
            outage = np.where(resting, np.diff(edges_s) > self.holds.longest_s, outage)
        pieces = Pieces(self.marks, edges_s, outage)
        if self.is_spot:
            rows = pieces.spot_values(
                interpolate=self.interpolate, metered=self.role in METER_ROLES
            )
        else:
            rows = pieces.mean_values(counter=self.counter is not None)
        self.held_rows += rows.held_rows
        needed = np.searchsorted(self.buffer[0], edges_s[-1], side="right") - 1
        self.buffer = self.buffer[:, needed:].copy()
        running(np.add, self.bridged_m3, rows.unplaced_m3)
        return self.series(rows.values, rows.volume_m3)

    def tidy_series(self, logged: Floats, step_s: float) -> Series | None:
        """The rows of a whole, evenly stamped log; None if it might need mending."""
        channel = self.channel
        if channel.reading not in ("instant", "mean") or channel.logged or channel.max_gap_s:
            return None
        values = self._in_inside_units(logged)
        if not plainly_sane(values):
            return None
        if self.role not in METER_ROLES:
            return self.series(values, np.full(len(values), np.nan))
        volume_m3 = np.empty(len(values))
        volume_m3[0] = np.nan
        np.add(values[:-1] if self.is_spot else values[1:], values[1:], out=volume_m3[1:])
        volume_m3 *= step_s / HOUR_S / 2
        return self.series(values, volume_m3)

    def _in_inside_units(self, logged: Floats) -> Floats:
        if self.scale == 1 and not self.offset:
            return np.require(logged, float, ["C_CONTIGUOUS", "WRITEABLE"])
        return self.scale * logged + self.offset

    def series(self, values: Floats, volume_m3: Floats) -> Series:
        instant = self.channel.reading == "instant"
        return Series(self.role, self.channel.column, values, volume_m3, instant)

    def remarks(self) -> list[str]:
        """Sentences on what was mended so far."""
        zeros, wraps, resets = self.counter.mended if self.counter else (0, 0, 0)
        counted = (
            (zeros, "{} count(s) of zero were skipped as false"),
            (wraps, "the counter wrapped {} time(s), and counting went on"),
            (resets, "the counter was reset or fell back {} time(s); those intervals are unknown"),
            (self.glitches.dropped[0], "{} absurdly large reading(s) were dropped"),
            (self.held_rows[0], "taken as logged on change, its value was held in {} row(s)"),
        )
        sentences = [text.format(f"{count:,}") for count, text in counted if count]
        if self.bridged_m3[0]:
            rounded_m3 = float(f"{self.bridged_m3[0]:.4g}")
            sentences.append(
                f"{rounded_m3:,.12g} m³ from around missing readings counts towards the "
                "total volume, but not towards calibration or leaks"
            )
        return [f"{self.channel.column}: {sentence}." for sentence in sentences]
