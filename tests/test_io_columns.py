"""What each column of a logger's or a surveyor's table is taken for, and how its time is found."""

import numpy as np
import pandas as pd
import pytest

from jaxnorm.errors import InputError
from jaxnorm.io import (
    Unclear,
    attributes_of,
    drivers_of,
    layout_of,
    open_displacement,
    read_displacement,
    read_environment,
)

WEEKS = pd.date_range("2019-03-03", periods=60, freq="7D", name="date")
RANDOM = np.random.default_rng(0)
GAUGE = RANDOM.normal(size=60).round(3)
AIR = (10 - 9 * np.cos(WEEKS.day_of_year.to_numpy() / 58.1) + RANDOM.normal(size=60)).round(1)
DAYS = (WEEKS - WEEKS[0]).days.to_numpy()


def logger(tmp_path, columns):
    pd.DataFrame(columns, WEEKS).to_csv(tmp_path / "log.csv")
    return tmp_path / "log.csv"


def write(tmp_path, text, name="file.txt"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


NO_POINTS = {
    "Jour num": DAYS + 43527,
    "X1": DAYS + 737487.0,
    "age": DAYS,
    "heures": 24 * DAYS,
    "an déc": (2019.167 + DAYS / 365.25).round(2),
    "quantième": WEEKS.day_of_year,
    "ligne": np.arange(60) + 17,
    "season": np.sin(2 * np.pi * WEEKS.day_of_year / 365.25),
    "gauge_std": abs(GAUGE),
    "Sigma (mm)": abs(GAUGE),
    "BattV_Min": 12 + GAUGE / 10,
    "Quality flag": GAUGE > 0,
    "Température": AIR,
    "T": AIR,
    "probe [°F]": AIR * 1.8 + 32,
    "AirTC_Avg": AIR,
    "Wasserstand": 120 + GAUGE,
    "Reservoir level (m)": 120 + GAUGE,
    "RH (%)": 60 + GAUGE,
    "rainfall_mm": abs(GAUGE),
}


@pytest.mark.parametrize("name", NO_POINTS)
def test_columns_that_are_no_points_are_named_and_can_be_asked_for(tmp_path, name):
    path = logger(tmp_path, {"gauge": GAUGE, name: np.asarray(NO_POINTS[name], float)})
    frame = read_displacement(path)
    assert list(frame) == ["gauge"]
    assert f"'{name}'" in " ".join(layout_of(frame).notes)
    assert read_displacement(path, points=[name]).shape == (60, 1)


@pytest.mark.parametrize(
    "name",
    [
        "Windsor pier",
        "Drain 3",
        "Temple",
        "Level 2",
        "SD1",
        "SE",
        "Pier 2 (C)",
        "T4",
        "temp. corrected",
        "Battery Rd 1 (mm)",
    ],
)
def test_points_whose_names_resemble_other_things(tmp_path, name):
    assert list(read_displacement(logger(tmp_path, {"E": GAUGE, name: abs(GAUGE)}))) == ["E", name]


def test_steady_movement_is_no_clock(tmp_path):
    columns = {"slide": DAYS + GAUGE, "creep": 0.01 * DAYS, "P1": np.arange(60), "stuck": np.ones(60)}
    assert list(read_displacement(logger(tmp_path, columns))) == list(columns)


def test_sigmas_beside_their_components(tmp_path):
    columns = {f"d{axis}": GAUGE for axis in "NEU"} | {f"S{axis}": abs(GAUGE) for axis in "neu"}
    assert list(read_displacement(logger(tmp_path, columns | {"Rne": GAUGE / 9}))) == ["dN", "dE", "dU"]


def test_what_could_be_a_thermometer_is_asked_about(tmp_path):
    path = logger(tmp_path, {"P1": GAUGE, "T1": AIR})
    with pytest.raises(Unclear, match=r"'T1' could be points or temperatures.*--points") as refusal:
        read_displacement(path)
    assert refusal.value.choice == {"points": ["P1"], "drivers": ["T1"]}
    assert list(open_displacement(path, exclude=["T1"]).parts[0].read().points) == ["P1"]
    assert list(read_displacement(logger(tmp_path, {"T1": AIR, "T2": AIR}))) == ["T1", "T2"]


def test_what_moves_when_nothing_else_does(tmp_path):
    assert list(read_displacement(logger(tmp_path, {"level": GAUGE, "temp": AIR}))) == ["level"]
    columns = {"water level 1": GAUGE, "water level 2": GAUGE}
    assert list(read_displacement(logger(tmp_path, columns))) == list(columns)
    with pytest.raises(InputError, match=r"no column of numbers to analyze.*--points"):
        read_displacement(logger(tmp_path, {"temp": AIR}))


def test_a_logger_brings_its_drivers(tmp_path):
    sparse = np.where(DAYS < 70, 120, np.nan)
    columns = {"joint": GAUGE, "rain": abs(GAUGE), "PTemp": AIR + 3, "temp (°F)": AIR * 1.8 + 32}
    frame = read_displacement(logger(tmp_path, columns | {"lake level": 120 + GAUGE, "tide level": sparse}))
    assert layout_of(frame).drivers == ("temp (°F)", "lake level")
    np.testing.assert_allclose(drivers_of(frame), np.c_[AIR, 120 + GAUGE])
    assert drivers_of(read_displacement(logger(tmp_path, {"joint": GAUGE}))) is None


@pytest.mark.parametrize("names", ["crack 1,crack 1 temp,crack 2,Temp_crack 2", "D1,Temp1,D2,Temp2"])
def test_a_thermistor_belongs_to_its_channel(tmp_path, names):
    first, own, second, other = names.split(",")
    path = logger(tmp_path, {first: GAUGE, own: AIR, second: GAUGE, other: AIR + 1})
    assert attributes_of(read_displacement(path))["thermometer"].to_dict() == {first: own, second: other}
    assert layout_of(read_displacement(path, points=[second])).drivers == (other,)


def test_headers_that_span_columns(tmp_path):
    text = "Date/time,Temp.,Ch A,,Ch B,\n,,(),(°C),(),(°C)\n2024-03-13 06:00,4,2900,5,Not av.,6\n"
    frame = read_displacement(write(tmp_path, text))
    np.testing.assert_array_equal(frame, [[2900, np.nan]])
    assert drivers_of(frame).iloc[0].to_dict() == {"Ch A temperature": 5, "Ch B temperature": 6}
    assert list(read_environment(tmp_path / "file.txt")) == ["Temp."]
    text = "date,Prism 1,,Prism 2,\n,dx,dy,dx,dy\n2024-03-13,1,2,3,4\n"
    assert list(read_displacement(write(tmp_path, text))) == [f"Prism {i} d{a}" for i in "12" for a in "xy"]


def test_the_value_of_a_long_table_is_told_from_its_sigma(tmp_path):
    rows = [f"{p},2020-01-0{d},{d * i},0.{d},1{d}\n" for i, p in enumerate("ab", 1) for d in (1, 2)]
    frame = read_displacement(write(tmp_path, "sensor,date,opening,sigma,temp\n" + "".join(rows)))
    np.testing.assert_array_equal(frame, [[1, 2], [2, 4]])


THREE_DAYS = ["2020-02-28", "2020-02-29", "2020-03-01"]
SIX_HOURS = [f"{day} 06:00" for day in THREE_DAYS]


@pytest.mark.parametrize("separator", [",", ";", "\t", "   "])
@pytest.mark.parametrize(
    ("names", "cells", "times"),
    [
        ("date", "43889 43890 43891", THREE_DAYS),
        ("Datum", "43889.25 43890.25 43891.25", SIX_HOURS),
        ("MJD", "58907 58908 58909", THREE_DAYS),
        ("when", "737849 737850 737851", THREE_DAYS),
        (None, "7.3784900e+05 7.3785000e+05 7.3785100e+05", THREE_DAYS),
        ("jd", "2458907.75 2458908.75 2458909.75", SIX_HOURS),
        ("year", "2020.1598 2020.1626 2020.1653", THREE_DAYS),
        ("time", "2020.1585 2020.1612 2020.1639", THREE_DAYS),
        ("timestamp", "1582869600000 1582956000000 1583042400000", SIX_HOURS),
        ("Jahr,Monat,Tag", "2020,2,28 2020,2,29 2020,3,1", THREE_DAYS),
        ("DD,MM,YY", "28,2,20 29,2,20 1,3,20", THREE_DAYS),
        ("yyyy,mm,dd,hh,mm", "2020,2,28,6,0 2020,2,29,6,0 2020,3,1,6,0", SIX_HOURS),
        ("year,doy,hhmm", "2020,59,600 2020,60,600 2020,61,600", SIX_HOURS),
        ("year,month", "2020,1 2020,2 2020,3", ["2020-01", "2020-02", "2020-03"]),
        ("date", "202001 202002 202003", ["2020-01", "2020-02", "2020-03"]),
        (None, "2020,1,15,6,30 2020,2,15,6,30 2020,3,15,6,30", [f"2020-0{m}-15 06:30" for m in "123"]),
        ("date,time", "43889,6:00 43890,6:00 43891,6:00", SIX_HOURS),
        ("date,time", "28.02.2020,06:00 29.02.2020,06:00 01.03.2020,06:00", SIX_HOURS),
        (None, "2020-02-28 2020-02-29 2020-03-01", THREE_DAYS),
        (None, "2020-02-28,06:00 2020-02-29,06:00 2020-03-01,06:00", SIX_HOURS),
        (None, "2020,2,28 2020,2,29 2020,3,1", THREE_DAYS),
        (None, "2020,59 2020,60 2020,61", THREE_DAYS),
        (None, "58907 58908 58909", THREE_DAYS),
    ],
)
def test_ways_to_write_the_time(tmp_path, names, cells, times, separator):
    rows = [f"{when},{value}" for when, value in zip(cells.split(), (1.5, -2, 0.25), strict=True)]
    text = "\n".join([f"{names},gauge"] * bool(names) + rows).replace(",", separator) + "\n"
    frame = read_displacement(write(tmp_path, text))
    assert list(frame.index) == list(map(pd.Timestamp, times))
    assert frame.to_numpy().tolist() == [[1.5], [-2], [0.25]]


@pytest.mark.parametrize(
    "header",
    [
        "date time P1 (m) P2",
        "# timestamp P1 (m) P2",
        "Survey of May\nDate and time   P1 (m)   P2",
        "time P1(m) P2",
    ],
)
@pytest.mark.parametrize("mark", [".", ","])
def test_tables_separated_by_spaces(tmp_path, header, mark):
    body = " 2020-02-28 06:00:00  0.5   NaN\n 2020-02-29 06:00:00 -0.25  2.5 \n".replace(".", mark)
    frame = read_displacement(write(tmp_path, f"{header}\n{body}"))
    assert (list(frame), list(frame.index)) == (["P1 (mm)", "P2"], list(map(pd.Timestamp, SIX_HOURS[:2])))
    np.testing.assert_array_equal(frame, [[500, np.nan], [-250, 2.5]])


def test_names_that_only_look_like_parts_of_the_time(tmp_path):
    for text in ("date,HR,temp\n2020-01-01,80,5\n", "year,month,day,hour,min,max,temp\n2020,1,1,0,2,9,5\n"):
        assert read_environment(write(tmp_path, text))["temp"].to_dict() == {pd.Timestamp("2020-01-01"): 5}
    frame = read_displacement(write(tmp_path, "point,date,H\na,2020-01-01,2\nb,2020-01-01,3\n"))
    assert frame.loc["2020-01-01"].to_dict() == {"a": 2, "b": 3}


def test_a_blank_among_spaces_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 3: the header has 3 columns, but this row has 2"):
        read_displacement(write(tmp_path, "date a b\n2020-01-01 1 2\n2020-01-02   2\n"))


def test_a_block_of_metadata_instead_of_a_header(tmp_path):
    text = (
        "+Sensor: 7\n+DataScale : {}\n+DataStart\n2020-02-28 06:00:00;50\n2020-02-29 06:00:00;41\n+DataEnd\n"
    )
    assert read_environment(write(tmp_path, text.format("°F"))).iloc[:, 0].tolist() == [10, 5]
    assert read_displacement(write(tmp_path, text.format("cm")), units="m").iloc[:, 0].tolist() == [500, 410]
    text = "JOINT, '2020-02-28-00:00:00'\n737849.0,1\n737850.0,2\n737851.0,3\n"
    assert read_displacement(write(tmp_path, text))["JOINT"]["2020-03-01"] == 3


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("point,lon,lat,0,6,18\n1,9,45,1,2,4\n", {}),
        ("point,lon,lat,0,6,18\n1,9,45,1,2,4\n", {"interval": "6D"}),
        ("mode,Run_1,Run_2,Run_4\nf1,1,2,4\n", {"interval": 6}),
        ("days,a\n10,1\n16,2\n28,4\n", {}),
        ("Time (h),a\n0,1\n144,2\n432,4\n", {"interval": "1D"}),
        ("a\n1\n2\nNaN\n4\n", {"interval": "6d"}),
        ("a;b\n1;0,5\n2;0,5\n;0,5\n4;0,5\n", {"interval": "144h"}),
    ],
)
def test_undated_tables_take_a_start_and_an_interval(tmp_path, text, given):
    with pytest.raises(InputError, match=r"has no dates.*--start.*--interval"):
        read_displacement(write(tmp_path, text))
    series = read_displacement(tmp_path / "file.txt", start="2020-01-01", **given).iloc[:, 0].dropna()
    assert dict(zip(series.index.day, series, strict=True)) == {1: 1, 7: 2, 19: 4}


@pytest.mark.parametrize(
    "given", [{"start": "1/2/2020"}, {"interval": "often"}, {"interval": "-1D"}, {"start": "2020-01-01"}]
)
def test_a_start_or_an_interval_that_will_not_do(tmp_path, given):
    with pytest.raises(InputError, match=r"start|interval"):
        read_displacement(write(tmp_path, "a,b\n1,2\n3,4\n"), **given)


def test_day_numbers_as_column_names(tmp_path):
    frame = read_displacement(write(tmp_path, "id,43889,43890,43891\np,1,2,3\nq,4,5,6\n"))
    assert (list(frame.index), frame["q"].tolist()) == (list(map(pd.Timestamp, THREE_DAYS)), [4, 5, 6])


def gnss_rows(format):
    for day, east in ((0, 0.998), (1, 1.003)):
        north, up, year, mjd = 0.002, -0.004, 2020.1598 + day / 366, 58907 + day
        ngl, sigmas = f"AB01 20FEB{28 + day} {year:.4f} {mjd} 2094 5", "0.001 0.001 0.003"
        whole = f"{day - 7} {east - day:.3f} 5000000 {north} 30 {up}"
        earth = f"1 2 3 {sigmas} 0 0 0 45.5 358.0 30"
        stamp = f"{636163200 + 86400 * day}.00 2020 2 {28 + day} 12 0 0"
        yield {
            "tenv3": f"{ngl} -2.0 {whole} 0 {sigmas} 0 0 0 45.5 -2.0 30",
            "tenv": f"{ngl} {east} {north} {up} 0 {sigmas} 0 0 0",
            "pos": f" 202002{28 + day} 120000 {mjd}.5 {earth} {north} {east} {up} {sigmas} 0 0 0 final",
            "series": f"{year:.6f} {east} {north} {up} {sigmas} 0 0 0 {stamp}",
            "neu": f"{year:.4f} 2020 {59 + day} {north} {east} {up} {sigmas}",
            "mm.neu": f"{year:.4f} 2020 {58 + day:03} 2.0 {east * 1000:.1f} -4.0 1.0 1.0 3.0",
        }[format]


@pytest.mark.parametrize("format", ["tenv3", "tenv", "pos", "series", "neu", "mm.neu"])
def test_gnss_positions(tmp_path, format):
    text = "\n".join(["# A station", *gnss_rows(format)]) + "\n"
    frame = read_displacement(write(tmp_path, text, f"AB01.{format}"))
    assert (list(frame), list(frame.index)) == (
        ["east", "north", "up"],
        list(map(pd.Timestamp, THREE_DAYS[:2])),
    )
    np.testing.assert_allclose(frame, [[998, 2, -4], [1003, 2, -4]])
    assert layout_of(frame).unit == "mm"
    if format in ("tenv3", "pos"):
        assert attributes_of(frame).loc["up"].to_dict() == {"longitude": -2, "latitude": 45.5}
    with pytest.raises(InputError, match="line 4: this is not a row"):
        read_displacement(write(tmp_path, text + text.split("\n")[1][:30], f"AB01.{format}"))


@pytest.mark.parametrize(("end", "unfinished"), [("", True), ("\n", False), ("\r\n", False)])
@pytest.mark.parametrize("text", ["date,a\n2020-01-01,1\n2020-01-02,0", "id,20200101,20200102\np,1,0"])
def test_a_last_line_without_an_end_may_be_cut(tmp_path, text, end, unfinished):
    assert layout_of(read_displacement(write(tmp_path, text + end))).unfinished is unfinished


def test_small_files_cannot_take_gigabytes(tmp_path):
    stamps = pd.date_range("2020-01-01", periods=20_000, freq="min")
    path = write(tmp_path, "point,time,value\n" + "".join(f"p{i // 2},{t},1\n" for i, t in enumerate(stamps)))
    with pytest.raises(InputError, match=r"200,000,000 epochs x points.*--points"):
        read_displacement(path)
    assert read_displacement(path, points=["p1", "p5"]).shape == (4, 2)
    names = ",".join(f"P{i}" for i in range(5000))
    text = f"date,{names}\n2020-01-01{',1' * 5000}\n" + "\n" * 200_000 + "2020-01-02,1\n"
    with pytest.raises(InputError, match="line 200003"):
        read_displacement(write(tmp_path, text))


def test_a_workbook_is_as_large_as_its_values(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    for row in (
        ["date", 7, "b"],
        [pd.Timestamp("2020-01-01"), 1, "#NUM!"],
        [pd.Timestamp("2020-01-02"), 2, 3],
    ):
        book.active.append(row)
    book.active["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "d.xlsx")
    frame = read_displacement(tmp_path / "d.xlsx")
    assert list(frame) == ["7", "b"]
    np.testing.assert_array_equal(frame, [[1, np.nan], [2, 3]])
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "d.xlsx")
    with pytest.raises(InputError, match="column XFD and row 1048576"):
        read_displacement(tmp_path / "d.xlsx")


def test_a_few_new_rows_are_read_with_the_roles_of_the_first_file(tmp_path):
    path = logger(tmp_path, {"gauge": GAUGE, "age": DAYS, "serial day": DAYS + 43527})
    roles = layout_of(read_displacement(path)).roles
    pd.read_csv(path).tail(2).to_csv(path, index=False)
    assert list(read_displacement(path)) == ["gauge", "age"]
    assert list(open_displacement(path, roles=roles).parts[0].read().points) == ["gauge"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2020-01-01;1 ?\n2020-01-02;2\n2020-01-03;3\n", "line 1.*not a number"),
        ("date,a,level\n2020-01-01,1 mm,1\n2020-01-02,2 mm,1\n2020-01-03,3 mm,2\n", "units in its cells"),
        ("id,2.02001E+07,20200102,20200103\np,1,2,3\n", "column 2: '2.02001E\\+07' is not a date"),
    ],
)
def test_faulty_cells_never_drop_a_row_or_a_column(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_displacement(write(tmp_path, text))


def test_gnss_formats_are_not_forced_on_other_tables(tmp_path):
    rows = "\n".join(gnss_rows("neu"))
    frame = read_displacement(write(tmp_path, f"decyear year doy E N U sE sN sU\n{rows}\n"))
    assert frame.iloc[0].to_dict() == {"E": 0.002, "N": 0.998, "U": -0.004}
    with pytest.raises(InputError, match="not those of a GNSS"):
        read_displacement(write(tmp_path, "2020.1 1 2\n2020.2 1 2\n2020.3 1 2\n", "a.neu"))
