"""One log, which runs through the autumn clock change, written as each system exports it."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from leaksim.logs.draft import draft_site
from leaksim.logs.read import read_logs

ISO = "%Y-%m-%d %H:%M:%S"


def local(log, pattern=ISO):
    return log.index.tz_convert("Europe/Madrid").strftime(pattern)


def epoch_ms(log):
    return log.index.as_unit("ms").asi8


def serial(log):
    wall = log.index.tz_convert("Europe/Madrid").tz_localize(None)
    return (wall - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)


def tall(log, on_change=False):
    """One row for each tag and time, tag after tag."""
    kept = (log[tag][log[tag].diff() != 0] if on_change else log[tag] for tag in log)
    return pd.concat(pd.DataFrame({"tag": one.name, "value": one}) for one in kept)


def csv(columns, **options):
    return pd.DataFrame(
        {name: np.asarray(one) if np.ndim(one) else one for name, one in columns.items()}
    ).to_csv(index=False, **options)


def plain(log):
    return csv({"Time": local(log), **log})


def offsets(log):
    return csv({"Time": local(log, "%Y-%m-%dT%H:%M:%S%z"), **log})


def newest_first(log):
    return plain(log[::-1])


def shuffled_with_repeats(log):
    return offsets(pd.concat([log, log[:100]]).sample(frac=1, random_state=0))


def spanish_spreadsheet(log):
    ends_day = local(log, "%H:%M") == "00:00"
    dates = np.where(ends_day, local(log.shift(-1, "h"), "%d/%m/%Y"), local(log, "%d/%m/%Y"))
    columns = {"Fecha": dates, "Hora": np.where(ends_day, "24:00", local(log, "%H:%M"))}
    columns |= {"FI (m³/h)": log.FI, "FC (m³/h)": log.FC, "h (m)": log.h, "Presión": "1.234,56"}
    return ("Depósito El Cañón\n\n" + csv(columns, sep=";", decimal=",")).encode("cp1252")


def pi_historian(log):
    titles = "PI DataLink export,,,\nStart,23-Oct-25 02:00:00,,\nInterval,5m,,\n,,,\n"
    columns = {"Timestamp": local(log, "%d-%b-%y %H:%M:%S"), **log}
    late = "29-Oct-25 02:00:00,[-11059] No Good Data For Calculation,Bad Input,I/O Timeout\n"
    return titles + csv(columns) + late


def pi_paired_columns(log):
    return "Time,FI,Time,FC,Time,h\n" + csv(
        {f"{tag}{n}": one for tag in log for n, one in enumerate((local(log), log[tag]))},
        header=False,
    )


def one_file_a_tag(log):
    return {f"{tag}.csv": csv({"Timestamp": local(log), "Value": log[tag]}) for tag in log}


def overlapping_periods(log):
    return {"late.csv": plain(log[1000:]), "early.csv": plain(log[:1100])}


def ignition(log):
    rows = tall(log, on_change=True).sort_index(kind="stable")
    columns = {"tagpath": rows.tag, "intvalue": "", "floatvalue": rows.value, "dataintegrity": 192}
    return csv(columns | {"t_stamp": epoch_ms(rows)}) + f"FI,,777.0,0,{epoch_ms(log)[9]}\n"


def aveva(log):
    rows = tall(log)
    columns = {"DateTime": local(rows, ISO + ".0000000"), "TagName": rows.tag, "Value": rows.value}
    columns |= {"vValue": rows.value, "Quality": 0, "QualityDetail": 192, "OPCQuality": 192}
    return csv(columns) + f"{local(log)[9]},FI,777,777,1,24,24\n"


def wincc(log):
    rows = tall(log).sort_index(kind="stable")
    columns = {"VarName": rows.tag, "TimeString": local(rows, "%d.%m.%Y %H:%M:%S")}
    columns |= {"VarValue": rows.value, "Validity": 1, "Time_ms": serial(rows) * 1e6}
    text = csv(columns, sep=";", decimal=",", quoting=2)
    return text + '"$RT_OFF$";"29.10.2025 01:00:00";0;2;45959041666,67\n"$RT_COUNT$";5190;;;\n'


def campbell(log):
    header = (
        '"TOA5","Hilltop","CR1000","1234","CR1000.Std.32","CPU:tank.CR1","5678","Table5"\n'
        '"TIMESTAMP","RECORD","FI","FC","h"\n"TS","RN","m3/h","m3/h","m"\n"","","Smp","Smp","Smp"\n'
    )
    rows = csv({"t": local(log), "n": range(len(log)), **log}, header=False, quoting=2)
    return header + rows + '"2025-10-29 01:05:00",1729,"NAN","NAN","NAN"\n'


def influx(log):
    annotations = (
        "#group,false,false,true,true,false,false,true,true\n"
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,"
        "string\n#default,_result,,,,,,,\n"
    )
    stamps = log.index.strftime("%Y-%m-%dT%H:%M:%SZ")
    span = {"_start": stamps[0], "_stop": stamps[-1], "_time": stamps}
    blocks = (
        {
            "": "",
            "result": "",
            "table": n,
            **span,
            "_value": log[tag],
            "_field": tag,
            "_measurement": "tank",
        }
        for n, tag in enumerate(log)
    )
    return "\n".join(annotations + csv(block) for block in blocks)


def grafana_utf16(log):
    return csv({"Time": local(log), **log}, sep="\t").encode("utf-16")


def grafana_epochs(log):
    with_units = {"FI": log.FI.astype(str) + " m³/h", "FC": log.FC, "h": log.h.astype(str) + " m"}
    return "sep=,\r\n" + csv({"Time": epoch_ms(log), **with_units}, lineterminator="\r\n")


def home_assistant(log):
    rows = tall(log, on_change=True)
    stamps = rows.index.strftime("%Y-%m-%dT%H:%M:%S.000Z")
    text = csv({"entity_id": rows.tag, "state": rows.value, "last_changed": stamps})
    return text + "FC,unavailable,2025-10-29T00:05:00.000Z\n"


def uk_logger(log):
    rows = tall(log)
    columns = {"DMA": rows.tag, "Date": local(rows, "%d/%m/%Y"), "Time": local(rows, "%H:%M:%S")}
    text = csv(columns | {"Flow": rows.value, "Flow Validity Code": "V"})
    return text + "FI,23/10/2025,03:00:00,777,I\n"


def american(log):
    return csv({"Time": local(log, "%-m/%-d/%Y %-I:%M %p"), **log})


def excel_serials(log):
    return csv({"Date": np.round(serial(log), 6), **log})


def gzipped(log):
    return gzip.compress(plain(log).encode())


def parquet(log):
    return log.to_parquet()


def workbook(log):
    content = io.BytesIO()
    wall = log.index.tz_convert("Europe/Madrid").tz_localize(None)
    with pd.ExcelWriter(content) as book:
        pd.DataFrame({"Notes": ["Exported for the leakage team"]}).to_excel(
            book, sheet_name="Cover"
        )
        split = pd.DataFrame({"Date": wall.date, "Time": wall.time, **log.reset_index(drop=True)})
        split.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    return content.getvalue()


EXACT = [
    *(plain, offsets, newest_first, shuffled_with_repeats, spanish_spreadsheet, pi_historian),
    *(pi_paired_columns, one_file_a_tag, overlapping_periods, aveva, wincc, campbell, influx),
    *(grafana_utf16, grafana_epochs, uk_logger, american, excel_serials, gzipped, parquet),
    workbook,
]
ON_CHANGE = [ignition, home_assistant]


@pytest.fixture(scope="module")
def log(zone_log):
    return zone_log()


def files_of(layout, log, write):
    content = layout(log)
    named = content if isinstance(content, dict) else {"export.dat": content}
    return [write(one, name) for name, one in named.items()]


def expected_volumes(log):
    trapezoid = ((log + log.shift()) / 2).sum() / 12
    change_m3 = 150 * (log.h.iloc[-1] - log.h.iloc[0])
    return {
        "inflow": trapezoid.FI,
        "supply": trapezoid.FC,
        "export": 0,
        "storage_change": change_m3,
    }


@pytest.mark.parametrize("layout", EXACT + ON_CHANGE)
def test_every_layout_gives_the_same_readings(layout, log, write, zone_site):
    site = zone_site()
    readings = read_logs(files_of(layout, log, write), site)

    assert readings.total_volumes_m3(site.tanks) == pytest.approx(expected_volumes(log), rel=1e-3)
    origin = readings.provenance
    assert origin.rows_read == origin.rows_used + sum(one.count for one in origin.rejections)
    if layout in EXACT:
        assert_array_equal(readings.time_s[: len(log)], epoch_ms(log) / 1000)
        assert_allclose(np.transpose([one.values[: len(log)] for one in readings.series]), log)


@pytest.mark.parametrize("layout", EXACT + ON_CHANGE)
def test_a_drafted_site_reads_every_layout(layout, log, write):
    files = files_of(layout, log, write)
    site = draft_site(files, timezone="Europe/Madrid").site

    volumes = read_logs(files, site).total_volumes_m3(site.tanks)
    assert volumes == pytest.approx(expected_volumes(log), rel=0.02)


@pytest.mark.parametrize("layout", ON_CHANGE)
def test_logging_on_change_gives_the_same_events(layout, zone_log, write, zone_site):
    from leaksim.monitoring.monitor import monitor_readings

    log, site = zone_log(days=30, burst=3.0), zone_site()
    (periodic,) = monitor_readings(read_logs(log, site), site).events
    (held,) = monitor_readings(read_logs(files_of(layout, log, write), site), site).events

    assert (held.kind, held.where) == (periodic.kind, periodic.where) == ("leak", "between_meters")
    assert held.onset_s == pytest.approx(periodic.onset_s, abs=1800)
    assert held.flow_m3h.value == pytest.approx(periodic.flow_m3h.value, rel=0.02)
