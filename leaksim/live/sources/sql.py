"""A read-only SQL query, read on from a watermark."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from leaksim.estimators.arrays import Floats
from leaksim.live.extras import import_extra
from leaksim.live.secrets import expand, redact
from leaksim.live.sources.source import Batch, Source
from leaksim.live.watermark import CLOCK_SKEW_S, newest_credible
from leaksim.logs.picking import find_times
from leaksim.logs.read import open_log, read_samples
from leaksim.logs.times.clock import clock_of
from leaksim.model.channels import TimeColumn
from leaksim.model.errors import InputError
from leaksim.model.live_settings import LiveSettings

_ROWS_AT_ONCE = 50_000
_READ_ONLY = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "mysql": "SET TRANSACTION READ ONLY",
    "mariadb": "SET TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = ON",
}


@dataclass
class SqlSource(Source):
    """Rows may be committed out of order, so those within the allowance for lateness are asked
    for again at every look. The bookmark is a value of the watermark column, in its own type.
    """

    _recent: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        assert self.settings.sql and self.settings.query and self.settings.watermark
        self._address, self._column = self.settings.sql, self.settings.watermark
        self._sql = sql = import_extra("sqlalchemy")
        url = expand(self._address)
        try:
            self._engine = sql.create_engine(url, poolclass=sql.NullPool)
        except ImportError as error:
            raise InputError(f"This database needs a driver: pip install {error.name}.") from None
        except (sql.exc.ArgumentError, ValueError):
            # The library's own words could quote a part of the password.
            raise InputError(
                f"The address of source {self.settings.label} must be a SQLAlchemy URL, "
                "like postgresql+psycopg://user:${PASSWORD}@host/database."
            ) from None
        text = self.settings.query.strip().removesuffix(";").replace(":", r"\:") + "\n"
        self._rows = sql.text(text).columns(sql.column(self._column)).subquery("readings")

    def batches(self) -> Iterator[Batch]:
        try:
            with self._engine.connect() as connection:  # which never commits
                if read_only := _READ_ONLY.get(self._engine.dialect.name):
                    connection.exec_driver_sql(read_only)
                result = connection.execute(
                    self._query().execution_options(yield_per=_ROWS_AT_ONCE)
                )
                for rows in result.partitions():
                    yield from self._batch(list(map(tuple, rows)), list(result.keys()))
        except (self._sql.exc.SQLAlchemyError, InputError) as error:
            cause = redact(getattr(error, "orig", None) or error, self._address)
            self.problems["query"] = f"Source {self.settings.label}: {cause}."
        else:
            self.problems.clear()

    def _query(self) -> Any:
        column = self._rows.c[self._column]
        query = self._sql.select(self._sql.text("*")).select_from(self._rows).order_by(column)
        if (mark := self.bookmarks.get(self._column)) is None:
            return query.where(column.is_not(None))
        value = datetime.fromisoformat(mark["time"]) if "time" in mark else mark["value"]
        return query.where(column >= value)

    def _batch(self, rows: list[tuple[Any, ...]], names: list[str]) -> Iterator[Batch]:
        fresh = [row for row in rows if repr(row) not in self._recent]
        if not fresh:
            return
        samples = read_samples(_frame(fresh, names), self.site, partial=True)
        at = [name.lower() for name in names].index(self._column.lower())
        settled = self._last_settled(self._stamps_s(_frame(rows, names)))
        marks = {} if settled is None else {self._column: _bookmark(rows[settled][at])}
        yield Batch([samples], marks)
        again = rows if settled is None else [row for row in rows if row[at] >= rows[settled][at]]
        self._recent = set(map(repr, again))

    def _stamps_s(self, frame: pd.DataFrame) -> Floats:
        settings, timezone = self.site.time or TimeColumn(), self.site.timezone
        ((table, times),) = find_times(open_log(frame), settings, timezone).items()
        return clock_of(table, times[0], settings, timezone).time_s

    def _last_settled(self, time_s: Floats) -> int | None:
        """The last row that is older than the allowance, with none before it that is not."""
        time_s = np.where(time_s <= time.time() + CLOCK_SKEW_S, time_s, np.nan)
        newest_s = newest_credible(-np.inf, np.unique(time_s[np.isfinite(time_s)]))
        allowed_s = newest_s - (self.site.live or LiveSettings()).lateness_s
        is_open = (time_s >= allowed_s) & (time_s <= newest_s)
        settled = np.flatnonzero(time_s[: is_open.argmax()] < allowed_s)
        return int(settled[-1]) if len(settled) else None


def _frame(rows: Sequence[tuple[Any, ...]], names: list[str]) -> pd.DataFrame:
    return pd.DataFrame.from_records(rows, columns=names, coerce_float=True)


def _bookmark(value: Any) -> dict[str, Any]:
    if isinstance(value, date):
        return {"time": value.isoformat()}
    return {"value": float(value) if isinstance(value, Decimal) else value}
