"""The monitor with a state file: fed now and then, following its sources, or only read."""

import logging
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from leaksim.live.database import is_state, open_database
from leaksim.live.following import follow_sources
from leaksim.live.identity import check_identity, samples_in_state
from leaksim.live.intake import LATE, count_of
from leaksim.live.outbox import Outbox, destinations_of
from leaksim.live.session import Session, open_session, whole_result
from leaksim.live.sources.pieces import DATE_ORDER, PieceReader
from leaksim.live.status import FUTURE_PROBLEM, Status
from leaksim.live.stopping import stop_on_signals
from leaksim.live.store import Store
from leaksim.logs.read import Log
from leaksim.logs.samples import Samples
from leaksim.model.errors import InputError
from leaksim.model.live_settings import LiveSettings, SourceSettings
from leaksim.model.results import Result
from leaksim.model.site import Site
from leaksim.monitoring.strategies import StrategySource, load_strategy

_LOGGER = logging.getLogger("leaksim")
_EXPORTS = ""
"""The source under which logs that are given by hand keep their bookmarks."""


def monitor_live(
    logs: Sequence[Log],
    site: Site,
    *,
    state: str | PathLike | None = None,
    strategy: StrategySource = "adaptive",
    follow: bool = False,
    on_status: Callable[[Status], None] | None = None,
    stop: threading.Event | None = None,
) -> Result:
    """Add logs to a state, or follow them and the site's sources. The result is for all history.

    With neither logs nor `follow`, the state is only read. Without a state, one is kept for the
    length of the call. Following ends on SIGINT or SIGTERM, or when `stop` is set.
    """
    if state is not None and not logs and not follow:
        return saved_result(state, site, strategy)
    chosen, live = load_strategy(strategy), site.live or LiveSettings()
    followed = [Path(str(log)) for log in logs if follow and _is_followed(log)]
    sources = _sources(followed, live) if follow else []
    exports = [log for log in logs if not (follow and _is_followed(log))]
    destinations = destinations_of(live.alerts)
    with ExitStack() as stack:
        stopping = stack.enter_context(stop_on_signals(stop)) if follow else None
        path = Path(state or Path(stack.enter_context(tempfile.TemporaryDirectory()), "state"))
        reader = PieceReader(site)
        # A bad first log must leave no state behind, tied to a site file that may be the fault.
        first = [] if is_state(path) else _read(exports, site, reader, partial=follow)
        session = stack.enter_context(open_session(path, site, chosen))
        outbox = Outbox(session.store, destinations)
        if exports:
            _add_exports(session, exports, reader, first)
        if stopping:
            follow_sources(session, sources, outbox, on_status, stopping)
        outbox.send_due()
        for problem in outbox.problems() + [FUTURE_PROBLEM] * bool(session.rows_in_future):
            _LOGGER.warning(problem)
        return whole_result(session.store, site, chosen)


def saved_result(
    state: str | PathLike, site: Site, strategy: StrategySource = "adaptive"
) -> Result:
    """The result for all that a state holds. It only reads, so a monitor may be writing."""
    chosen = load_strategy(strategy)
    with open_database(Path(state), write=False) as connection:
        store = Store(connection, Path(state))
        check_identity(store, site, chosen)
        return whole_result(store, site, chosen)


def _is_followed(log: Log) -> bool:
    return isinstance(log, str | PathLike) and not _is_saved_state(log)


def _is_saved_state(log: Log) -> bool:
    return isinstance(log, str | PathLike) and is_state(Path(log))


def _sources(paths: Sequence[Path], live: LiveSettings) -> list[SourceSettings]:
    sources = list(live.sources)
    for path in paths:
        if any(path.absolute() in (source.file, source.folder) for source in sources):
            continue
        if not path.exists():
            raise InputError(
                f"Cannot read {path}: No such file or directory. To wait for it, name it in the "
                "site file under live.sources."
            )
        name = str(path) if any(source.label == path.name for source in sources) else None
        kind = "folder" if path.is_dir() else "file"
        sources.append(SourceSettings.model_validate({kind: path, "name": name}))
    if not sources:
        raise InputError(
            "There is nothing to follow. Give a log, or live.sources in the site file."
        )
    return sources


def _read(logs: Sequence[Log], site: Site, reader: PieceReader, *, partial: bool) -> list[Samples]:
    parts = [samples_in_state(Path(str(log)), site) for log in logs if _is_saved_state(log)]
    if others := [log for log in logs if not _is_saved_state(log)]:
        parts.append(reader.read_whole(others, partial=partial or bool(parts)))
    return parts


def _add_exports(
    session: Session, logs: Sequence[Log], reader: PieceReader, first: list[Samples]
) -> None:
    reader.date_order = reader.date_order or session.store.bookmarks(_EXPORTS).get(DATE_ORDER)
    parts = first or _read(logs, session.site, reader, partial=session.store.has_samples())
    marks = {DATE_ORDER: reader.date_order}
    arrival = session.add(parts, complete=True, source=_EXPORTS, bookmarks=marks)
    if late := count_of(LATE, arrival.rows):
        _LOGGER.warning(
            f"{late:,} row(s) came too late and were stored, but not used. To use them, start a "
            f"new state from this one: leaksim monitor {session.store.path} --site SITE --state NEW"
        )
