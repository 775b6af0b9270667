"""Take a site's samples out of tables, and account for every row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from leaksim.estimators.arrays import Flags, Floats, Integers
from leaksim.logs import sources
from leaksim.logs.ledger import REASONS, Fate, Ledger
from leaksim.logs.quality import bad_quality, quality_column
from leaksim.logs.samples import Samples, Signal, add_provenances, first_at_each_stamp
from leaksim.logs.sources import Source
from leaksim.logs.tables.labels import folded
from leaksim.logs.tables.numbers import numbers_of
from leaksim.logs.tables.table import Column, Table
from leaksim.logs.times.clock import clock_of
from leaksim.logs.times.columns import NoTimeError, time_columns
from leaksim.logs.times.date_order import AmbiguousDatesError
from leaksim.model.channels import Channel, Role, TimeColumn
from leaksim.model.errors import InputError
from leaksim.model.events import iso_time
from leaksim.model.site import Site

# What loggers write for "no reading". A counter may pass through the positive ones.
_ERROR_CODES = np.ravel(
    [
        [-999, -999.9, -999.99, -9999, -9999.9, -99999, -999999],
        [-32767, -32768, 32767, 65535, 9999, 99999, 999999],
    ]
)
_LARGEST_READING = 1e15
_MOST_CONFLICTS = 0.2
_NO_SETTINGS = TimeColumn()


@dataclass
class _Pick:
    """One channel's readings in one table."""

    ledger: Ledger
    source: Source
    time_s: Floats
    values: Floats
    fates: np.ndarray

    def row(self, at: int) -> int:
        return at if isinstance(self.source.rows, slice) else int(self.source.rows[at])


def pick_samples(
    tables: Sequence[Table], site: Site, *, partial: bool, after_s: Sequence[float] = ()
) -> Samples:
    """`after_s` is each channel's last stamp in the earlier lines of a growing file."""
    settings = site.time or _NO_SETTINGS
    channels = list(site.channels.each())
    decimal = next((channel.decimal for _, channel in channels if channel.decimal), None)
    ledgers = [Ledger(table) for table in tables]
    timed = find_times(tables, settings, site.timezone, partial=partial)
    signals = []
    for index, (role, channel) in enumerate(channels):
        hints_s = (after_s[index], max(after_s)) if after_s else (-np.inf, -np.inf)
        picks = []
        for ledger in (one for one in ledgers if one.table in timed):
            times = timed[ledger.table]
            if source := sources.find_source(ledger.table, role, channel, times):
                values, fates = _readings(ledger, source, role, channel, decimal)
                clock = clock_of(
                    ledger.table,
                    _own_time(ledger.table, times, source.values),
                    settings,
                    site.timezone,
                )
                ledger.remarks += clock.remarks
                faults = clock.faults[source.rows]
                fates = np.where(faults, faults, fates) if faults.any() else fates
                picks.append(
                    _Pick(ledger, source, clock.of_channel(source.rows, hints_s), values, fates)
                )
        if not picks and not partial:
            raise sources.missing_error(list(timed), role, channel)
        signals.append(_joined(picks, channel))
        if not partial and not np.isfinite(signals[-1].values).any():
            raise _nothing_usable(picks[0], role, channel)
    if not partial:
        _check_overlap(signals, site)
    return Samples(tuple(signals), add_provenances([ledger.provenance() for ledger in ledgers]))


def find_times(
    tables: Sequence[Table], settings: TimeColumn, timezone: str, *, partial: bool = False
) -> dict[Table, list[Column]]:
    """The time columns of each table that has rows. A workbook may have sheets of other things."""
    timed, errors = {}, []
    for table in (one for one in tables if one.row_count):
        try:
            timed[table] = time_columns(table, settings)
        except NoTimeError as error:
            if table.name in table.sha256 or not table.sha256:
                raise
            errors.append(error)
    if not timed and not partial:
        names = ", ".join(table.name for table in tables[:5]) or "The workbook"
        raise (
            errors[0] if errors else InputError(f"{names}: found no rows with a time and a value.")
        )
    if len(timed) > 1:
        _share_date_order(timed, settings, timezone)
    return timed


def _share_date_order(timed: dict[Table, list[Column]], settings: TimeColumn, zone: str) -> None:
    """A file of one day may not tell day from month, but others with the same header may."""
    orders: dict[tuple[str, ...], set[str]] = {}
    headers = {table: tuple(column.name for column in table.columns) for table in timed}
    for table, times in timed.items():
        with suppress(AmbiguousDatesError):
            clock_of(table, times[0], settings, zone)
        if table.habits.date_order:
            orders.setdefault(headers[table], set()).add(table.habits.date_order)
    for table in timed:
        if not table.habits.date_order and len(orders.get(headers[table], ())) == 1:
            (table.habits.date_order,) = orders[headers[table]]


def _own_time(table: Table, times: list[Column], values: Column) -> Column:
    to_the_left = [one for one in times if table.columns.index(one) < table.columns.index(values)]
    return (to_the_left or times[:1])[-1]


def _readings(
    ledger: Ledger, source: Source, role: Role, channel: Channel, decimal: str | None
) -> tuple[Floats, np.ndarray]:
    """A channel's values, NaN unless they are good, and their fates so far."""
    table = ledger.table
    if source.values.kind == "stamp":
        raise InputError(f"{table.name}: {channel.column!r}, the site's {role}, holds times.")
    numbers = numbers_of(table, source.values, decimal)
    stated = sources.stated_units(table, source)
    if isinstance(source.rows, slice):
        stated += numbers.units
    sources.check_units(table, role, channel, stated)

    values = numbers.values[source.rows]
    fates = np.full(len(values), Fate.USED, dtype=np.int8)
    fates[np.isnan(values)] = Fate.EMPTY
    fates[numbers.bad[source.rows]] = Fate.NOT_A_NUMBER
    fates[_error_codes(values, channel)] = Fate.NOT_A_NUMBER
    if (marked := _marked_bad(ledger, source.values, channel)) is not None:
        fates[marked[source.rows] & ~(isinstance(source.rows, slice) & (fates == Fate.EMPTY))] = (
            Fate.BAD_QUALITY
        )
    return (
        values if (fates == Fate.USED).all() else np.where(fates == Fate.USED, values, np.nan)
    ), fates


def _error_codes(values: Floats, channel: Channel) -> Integers:
    counter = channel.reading == "total"
    large = np.flatnonzero((values <= -999) | (values >= (_LARGEST_READING if counter else 9999)))
    suspects = values[large]
    return large[
        (suspects[:, None] == _ERROR_CODES).any(axis=1) | (abs(suspects) > _LARGEST_READING)
    ]


def _marked_bad(ledger: Ledger, values: Column, channel: Channel) -> Flags | None:
    table, named = ledger.table, channel.quality_column
    if named and folded(named) == "none":
        return None
    column = (
        sources.named_column(table, named, "quality_column")
        if named
        else quality_column(table, values)
    )
    if column is None:
        return None
    marked, remarks = bad_quality(table, column, channel.good_quality)
    ledger.remarks += remarks
    return marked


def _joined(picks: list[_Pick], channel: Channel) -> Signal:
    """One channel's readings from all tables in time order, the first at each stamp."""
    if not picks:
        return Signal(np.empty(0), np.empty(0))
    parts = ([getattr(pick, name) for pick in picks] for name in ("time_s", "values", "fates"))
    time_s, values, fates = (one[0] if len(one) == 1 else np.concatenate(one) for one in parts)
    is_sample = fates >= Fate.NOT_A_NUMBER
    if not is_sample.all():
        time_s, values = time_s[is_sample], values[is_sample]
    kept = first_at_each_stamp(time_s, values)
    signal = Signal(time_s[kept], values[kept])
    if len(signal.time_s) < len(time_s):
        again = np.isfinite(values)
        again[kept] = False
        first = signal.values[np.searchsorted(signal.time_s, time_s[again])]
        same = np.isclose(values[again], first, rtol=1e-6, atol=0)
        fates[np.flatnonzero(is_sample)[again]] = np.where(same, Fate.REPEAT, Fate.CONFLICT)
    start = 0
    for pick in picks:
        own_fates = fates[start : start + len(pick.fates)]
        start += len(pick.fates)
        _check_conflicts(pick, own_fates, channel)
        pick.ledger.enter(channel.column, pick.source.rows, own_fates)
    return signal


def _check_conflicts(pick: _Pick, fates: np.ndarray, channel: Channel) -> None:
    """A few corrections are normal. Many mean that several sensors are being read as one."""
    conflicts = np.flatnonzero(fates == Fate.CONFLICT)
    if len(conflicts) <= max(15, _MOST_CONFLICTS * len(fates)):
        return
    table = pick.ledger.table
    tags = [one for one in sources.tag_columns(table, []) if len(one.encoded[0]) > 2]
    cause = (
        f"If {tags[0].name!r} tells sensors apart, give one of its entries as the column, such as "
        f"{tags[0].encoded[0][0]!r}."
        if tags and isinstance(pick.source.rows, slice)
        else "The stamps may have lost their seconds, time of day or AM and PM, or the logs may be "
        "of different sensors."
    )
    raise InputError(
        f"{table.place(pick.row(conflicts[0]))}: {channel.column!r} has another value at the time "
        f"of an earlier row, here and in {len(conflicts) - 1:,} more rows. {cause}"
    )


def _check_overlap(signals: list[Signal], site: Site) -> None:
    """Without a common period there is no balance, and a report of no leak would mislead."""
    needed = [
        (channel.column, signal.time_s)
        for (role, channel), signal in zip(site.channels.each(), signals, strict=True)
        if role != "pressure" and len(signal.time_s) > 1
    ]
    if not needed:
        return
    early, early_s = min(needed, key=lambda one: one[1][-1])
    late, late_s = max(needed, key=lambda one: one[1][0])
    if early_s[-1] < late_s[0]:
        raise InputError(
            f"The logs have no period in common: {early!r} ends at "
            f"{iso_time(early_s[-1], site.timezone)}, before {late!r} begins at "
            f"{iso_time(late_s[0], site.timezone)}. Give logs of the same dates."
        )


def _nothing_usable(pick: _Pick, role: Role, channel: Channel) -> InputError:
    fate = int(np.bincount(pick.fates).argmax())
    row = pick.row(int((pick.fates == fate).argmax()))
    advice = " If the codes are misjudged, set good_quality." if fate == Fate.BAD_QUALITY else ""
    return InputError(
        f"{pick.ledger.table.place(row)}: {channel.column!r}, the site's {role}, has no usable "
        f"reading. Here it is {pick.source.values.text_at(row)[:40]!r}: {REASONS[fate]}.{advice}"
    )
