"""Put samples on one clock, causally: any split of a log in time order gives the same rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from leaksim.estimators.arrays import Floats, Integers
from leaksim.logs.samples import Samples, Signal
from leaksim.logs.tracks.cadence import ASSUMED_STEP_S, Cadence
from leaksim.logs.tracks.resample import merge
from leaksim.logs.tracks.track import Track
from leaksim.model.channels import METER_ROLES, Channel, Role
from leaksim.model.errors import InputError
from leaksim.model.readings import Provenance, Readings, Series, join_readings
from leaksim.model.site import Site
from leaksim.model.tank import Tank
from leaksim.model.units import unit_factor

_NO_SIGNAL = Signal(np.empty(0), np.empty(0))
_CLOCK_ORDER: tuple[Role, ...] = ("level", *METER_ROLES)
_CLOSE_STEPS = 0.75
_CLOSE_AT_MOST_S = 2700.0
_CLOSE_AT_FIRST_S = 225.0
# Where every tag is logged on change, all of them may rest together for this long.
_QUIET_STEPS, _QUIET_AT_MOST_S = 120, 3 * 3600.0
_BATCH = 50_000
"""Samples a channel that are aligned at once: the working arrays then stay in the cache."""


def align(samples: Samples, site: Site) -> Readings:
    """A whole log on one clock."""
    aligner = Aligner(site)
    if (tidy := aligner.tidy_rows(samples)) is not None:
        return tidy
    longest = max((signal.time_s for signal in samples.signals), key=len)
    cuts_s = np.concatenate([[-np.inf], longest[_BATCH::_BATCH], [np.inf]])
    cuts = [np.searchsorted(signal.time_s, cuts_s) for signal in samples.signals]
    parts = []
    for batch in range(len(cuts_s) - 1):
        spans = (slice(*at[batch : batch + 2]) for at in cuts)
        signals = tuple(
            Signal(signal.time_s[span], signal.values[span])
            for signal, span in zip(samples.signals, spans, strict=True)
        )
        final = batch == len(cuts_s) - 2
        parts.append(aligner.feed(replace(samples, signals=signals), final=final))
    return parts[0] if len(parts) == 1 else join_readings(parts)


class Aligner:
    """Rows fall on the level's stamps, since a level must not be interpolated, and on those of
    any meter that reports between them. Each meter's volume is shared out among the rows.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        tanks = iter(site.tanks)
        alone = len(list(site.channels.each())) == 1
        self._tracks: list[Track] = []
        for role, channel in site.channels.each():
            scale, offset = _conversion(role, channel, next(tanks) if role == "level" else None)
            # Further cells must be known at the first one's stamps for the storage to add up.
            leads = role == "level" and channel is site.channels.level[0]
            self._tracks.append(
                Track(role, channel, scale, offset, interpolate=not leads, alone=alone)
            )
        self._last_row_s = np.full(1, -np.inf)
        self._row_cadence = Cadence()
        self._outage_s = np.zeros(1)

    def feed(self, samples: Samples, *, final: bool = False) -> Readings:
        """Take samples, none older than the newest so far, and return the rows now settled.

        `final` says that no more will come, and so settles all rows.
        """
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            for track, signal in zip(self._tracks, samples.signals, strict=True):
                track.take(signal, final=final)
            newest_s = np.inf if final else max(track.newest_s[0] for track in self._tracks)
            time_s = self._settled_rows(newest_s)
            series = self._emit(time_s, final=final)
        return Readings(time_s, series, self._with_findings(samples.provenance))

    def tidy_rows(self, samples: Samples) -> Readings | None:
        """A shortcut to the rows of a whole log that is on one even clock and needs no mending."""
        time_s = samples.signals[0].time_s
        clocks = (one.time_s for one in samples.signals if one.time_s is not time_s)
        if len(time_s) < 2 or not all(np.array_equal(one, time_s) for one in clocks):
            return None
        step_s = time_s[1] - time_s[0]
        batches_s = (time_s[at : at + _BATCH + 1] for at in range(0, len(time_s), _BATCH))
        if step_s > ASSUMED_STEP_S or any((np.diff(one) != step_s).any() for one in batches_s):
            return None
        pairs = zip(self._tracks, samples.signals, strict=True)
        series = [track.tidy_series(signal.values, step_s) for track, signal in pairs]
        if None in series:
            return None
        return Readings(
            np.ascontiguousarray(time_s), tuple(filter(None, series)), samples.provenance
        )

    def flush(self) -> Readings:
        """The rows held back, as if the log ended here. This aligner can still be fed."""
        twin = Aligner(self._site)
        twin.restore(self.state())
        return twin.feed(Samples((_NO_SIGNAL,) * len(self._tracks)), final=True)

    def remarks(self) -> tuple[str, ...]:
        """Sentences on all that was mended so far."""
        return tuple(remark for track in self._tracks for remark in track.remarks())

    def bridged_m3(self) -> dict[str, float]:
        """By role, all metered water so far that could be put in no row."""
        by_role: dict[str, float] = {}
        for track in self._tracks:
            if track.bridged_m3[0]:
                by_role[track.role] = by_role.get(track.role, 0.0) + float(track.bridged_m3[0])
        return by_role

    def state(self) -> dict[str, Any]:
        """Nested dicts of small arrays."""
        return {
            "tracks": {str(index): track.state() for index, track in enumerate(self._tracks)},
            "last_row_s": self._last_row_s.copy(),
            "row_cadence": self._row_cadence.state(),
            "outage_s": self._outage_s.copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for index, track in enumerate(self._tracks):
            track.restore(state["tracks"][str(index)])
        self._last_row_s = np.array(state["last_row_s"], dtype=float)
        self._row_cadence.restore(state["row_cadence"])
        self._outage_s = np.array(state["outage_s"], dtype=float)

    def _with_findings(self, provenance: Provenance) -> Provenance:
        remarks = provenance.remarks + self.remarks()
        return replace(provenance, remarks=remarks, bridged_m3=self.bridged_m3())

    def _settled_rows(self, newest_s: float) -> Floats:
        """A stamp makes a row unless a channel of higher rank has one close to it."""
        until_s = min(track.settled_s(newest_s) for track in self._tracks)
        horizon_s = min(track.horizon_s(newest_s) for track in self._tracks)
        ranked = [track for role in _CLOCK_ORDER for track in self._tracks if track.role == role]
        rows_s = senior_s = ranked[0].marks.time_s[:-1]
        for track in ranked[1:]:
            stamps_s = track.marks.time_s[:-1]
            if np.array_equal(stamps_s, senior_s):
                continue
            all_s, seniors_so_far, own_so_far = merge(senior_s, stamps_s)
            # Only a stamp that no senior channel shares can add a row.
            extra = np.flatnonzero(np.diff(seniors_so_far, prepend=0) == 0)
            extra_s, close_s = all_s[extra], _close_s(track, own_so_far[extra] - 1)
            bounds_s, after = np.append(senior_s, np.inf), seniors_so_far[extra]
            alone = np.minimum(extra_s - bounds_s[after - 1], bounds_s[after] - extra_s) >= close_s
            undecided = alone & (extra_s > self._last_row_s) & (horizon_s - extra_s < close_s)
            if undecided.any():
                until_s = min(until_s, np.nextafter(extra_s[undecided][0], -np.inf))
            rows_s = np.sort(np.concatenate([rows_s, extra_s[alone]]), kind="stable")
            senior_s = all_s
        start, end = np.searchsorted(rows_s, [self._last_row_s[0], until_s], side="right")
        return rows_s[start:end].copy()

    def _emit(self, time_s: Floats, *, final: bool) -> tuple[Series, ...]:
        # A last row at the end of time gathers the water that was metered after the last real one.
        end_s = [np.inf] if final else []
        edges_s = np.concatenate([self._last_row_s, time_s, end_s])
        if len(edges_s) == 1:
            return tuple(track.series(np.empty(0), np.empty(0)) for track in self._tracks)
        self._last_row_s = edges_s[-1:].copy()
        # A held value does not outlast the whole log's silence.
        pace = self._row_cadence.update(time_s)
        quiet_s = pace.scattered * np.minimum(_QUIET_STEPS * pace.step_s, _QUIET_AT_MOST_S)
        limits_s = np.concatenate([self._outage_s, np.maximum(pace.far_s, quiet_s)])
        self._outage_s = limits_s[-1:].copy()
        row_s, kept = np.diff(edges_s), slice(len(time_s))
        emitted = (
            track.emit(edges_s, row_s > (track.channel.max_gap_s or limits_s[: len(row_s)]))
            for track in self._tracks
        )
        return tuple(
            replace(one, values=one.values[kept], volume_m3=one.volume_m3[kept]) for one in emitted
        )


def _close_s(track: Track, samples: Integers) -> Floats:
    """How near to these samples another channel's stamp must be to stand for them."""
    marks = track.marks
    close_s = np.minimum(_CLOSE_STEPS * marks.step_s[samples], _CLOSE_AT_MOST_S)
    return np.where(marks.time_s[samples] == track.first_s, _CLOSE_AT_FIRST_S, close_s)


def _conversion(role: Role, channel: Channel, tank: Tank | None) -> tuple[float, float]:
    """The scale and offset from the channel's unit to the inside one."""
    scale = unit_factor(channel.unit, channel.dimension(role))
    if tank is not None and channel.dimension(role) == "share":
        span_m = channel.span_m or tank.height_m or (tank.table[-1][0] if tank.table else None)
        if span_m is None:
            raise InputError(
                f"The level {channel.column!r} is in %, but the site file does not say of what. "
                "Add the level at 100% to that channel, like 'span: 4.5 m'."
            )
        scale *= span_m
    return (-scale, channel.down_from_m) if channel.down_from_m else (scale, 0.0)
