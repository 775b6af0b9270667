import pandas as pd
import pytest
import sqlalchemy

from leaksim.live.intake import FUTURE, count_of
from leaksim.live.secrets import expand


@pytest.fixture
def address(postgres, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", postgres.password)
    return f"postgresql+psycopg://scada:${{DB_PASSWORD}}@127.0.0.1:{postgres.port}/postgres"


@pytest.fixture
def database(address):
    engine = sqlalchemy.create_engine(expand(address), poolclass=sqlalchemy.NullPool)
    yield engine
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE IF EXISTS log")


def site_of(zone, address, query="SELECT * FROM log", watermark="time"):
    return zone.site(
        sources={"sql": address, "query": query, "watermark": watermark, "every": "0.05 s"}
    )


def insert(rows, database):
    rows.to_sql("log", database, if_exists="append", index=False)


def test_it_reads_on_over_restarts_and_stragglers(zone, following, postgres, address, database):
    site = site_of(zone, address)
    insert(zone.log[:1000].drop(index=997), database)
    with following(site) as monitor:
        monitor.until_rows(999)
        insert(zone.log[997:998], database)
        monitor.until_rows(1000)
        postgres.stop()
        monitor.until(lambda status: status.problems)
        postgres.start()
        insert(zone.log[1000:2000], database)
        monitor.until(lambda status: status.rows_used == 2000 and not status.problems)
    insert(zone.log[2000:], database)
    with following(site) as monitor:
        monitor.until_rows(len(zone.log))

    zone.check(monitor.result)
    assert monitor.result.readings.provenance.rows_read < len(zone.log) + 20
    assert postgres.password.encode() not in monitor.state.read_bytes()


def test_a_row_from_the_future_hides_no_later_one(zone, following, address, database):
    log = zone.recent_log()
    insert(log[-50:-20], database)
    insert(log[-1:].assign(time=log["time"] + pd.Timedelta(days=2)), database)
    with following(site_of(zone, address)) as monitor:
        monitor.until_rows(30)
        insert(log[-20:], database)
        monitor.until_rows(50)

    assert count_of(FUTURE, monitor.result.readings.provenance) == 1


def test_tags_and_a_serial_number_in_sqlite(zone, following, tmp_path):
    address = f"sqlite:///{tmp_path}/historian.db"
    database = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
    long = zone.log.melt("time", var_name="tag").dropna().sort_values("time", ignore_index=True)
    long = long.reset_index(names="serial")
    insert(long[:4000], database)
    query = "SELECT * FROM log WHERE tag NOT LIKE '%:spare' -- all but the spares"
    with following(site_of(zone, address, query, "serial")) as monitor:
        monitor.until_rows(4000)
        insert(long[4000:], database)

    zone.check(monitor.result)


def test_a_query_cannot_write(zone, following, address, database):
    insert(zone.log[:10], database)
    with database.begin() as connection:
        connection.exec_driver_sql("CREATE SEQUENCE calls")
    with following(site_of(zone, address, "SELECT *, nextval('calls') FROM log")) as monitor:
        monitor.until(lambda status: "read-only transaction" in str(status.problems))


def test_a_wrong_password_is_reported_but_not_shown(zone, following, address, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "wr0ng")
    with following(site_of(zone, address)) as monitor:
        monitor.until(lambda status: "authentication failed" in str(status.problems))

    assert "wr0ng" not in repr(monitor.status) + repr(monitor.result)
