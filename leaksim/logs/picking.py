"""Take a site's samples out of tables, and account for every row."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from leaksim.estimators.arrays import Flags, Floats
from leaksim.logs import checks, sources
from leaksim.logs.checks import Pick
from leaksim.logs.ledger import Fate, Ledger
from leaksim.logs.quality import bad_quality, quality_column
from leaksim.logs.samples import Samples, Signal, add_provenances, first_at_each_stamp
from leaksim.logs.sources import Source
from leaksim.logs.tables.labels import folded
from leaksim.logs.tables.numbers import numbers_of, units_after_numbers
from leaksim.logs.tables.table import Column, Table
from leaksim.logs.times.clock import clock_of
from leaksim.logs.times.columns import NoTimeError, time_columns
from leaksim.logs.times.date_order import AmbiguousDatesError
from leaksim.model.channels import Channel, Role, TimeColumn
from leaksim.model.errors import InputError
from leaksim.model.site import Site

# What loggers write for "no reading". A counter may pass through the positive ones.
_ERROR_CODES = np.ravel(
    [
        [-999, -999.9, -999.99, -9999, -9999.9, -99999, -999999],
        [-32767, -32768, 32767, 65535, 9999, 99999, 999999],
    ]
)
_LARGEST_READING = 1e15
_NO_SETTINGS = TimeColumn()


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
                if clock.faults.any():
                    faults = clock.faults[source.rows]
                    fates = np.where(faults, faults, fates)
                picks.append(
                    Pick(ledger, source, clock.of_channel(source.rows, hints_s), values, fates)
                )
        if not picks and not partial:
            raise sources.missing_error(list(timed), role, channel)
        signals.append(_joined(picks, channel))
        if not partial and not any((pick.fates == Fate.USED).any() for pick in picks):
            raise checks.nothing_usable(picks[0], role, channel)
    if not partial:
        checks.check_overlap(signals, site)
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
        no_rows = InputError(
            f"{names}: found no rows with a time and a value. A log is a table whose fields are "
            "separated by commas, semicolons, tabs or bars."
        )
        raise errors[0] if errors else no_rows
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
    if numbers.units:
        stated += units_after_numbers(table, source.values, source.rows, decimal)
    sources.check_units(table, role, channel, stated)

    values = numbers.values[source.rows]
    fates = np.full(len(values), Fate.USED, dtype=np.int8)
    lowest, highest = -999, _LARGEST_READING if channel.reading == "total" else 9999
    if not lowest < values.min() <= values.max() < highest:
        odd = np.flatnonzero(~((values > lowest) & (values < highest)))
        is_code = np.isin(values[odd], _ERROR_CODES) | (abs(values[odd]) > _LARGEST_READING)
        fates[odd[np.isnan(values[odd])]] = Fate.EMPTY
        fates[odd[is_code | numbers.bad[source.rows][odd]]] = Fate.NOT_A_NUMBER
    marked = _marked_bad(ledger, source.values, channel)
    if marked is not None and marked.any():
        # In a wide table an empty cell is no sample, whatever the row's quality.
        is_blank = isinstance(source.rows, slice) & (fates == Fate.EMPTY)
        fates[marked[source.rows] & ~is_blank] = Fate.BAD_QUALITY
    used = fates == Fate.USED
    return values if used.all() else np.where(used, values, np.nan), fates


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


def _joined(picks: list[Pick], channel: Channel) -> Signal:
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
        checks.check_conflicts(pick, own_fates, channel)
        checks.check_one_sensor(pick, channel)
        checks.check_mostly_timed(pick, channel)
        pick.ledger.enter(channel.column, pick.source.rows, own_fates)
    return signal
