"""Plain tables: every layout and every way of saving one gives the same frame, or a clear refusal."""

import csv
import gzip
import io
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnorm.errors import InputError
from jaxnorm.io import (
    attributes_of,
    check_points,
    layout_of,
    open_displacement,
    options,
    read_displacement,
    read_environment,
)

EPOCHS = pd.date_range("2020-01-03", periods=9, freq="12D")
CLEAN = pd.DataFrame(
    np.random.default_rng(0).normal(size=(9, 3)).round(3) * [1, 10, 1000],
    EPOCHS,
    ["007", "000001e3", "Süd 2"],
).round(3)
CLEAN.iloc[2, 2] = np.nan
LAYOUTS = ["epochs", "points", "long"]


def cells(frame, layout, dates="%Y-%m-%d"):
    labels = list(frame.index.strftime(dates))
    values = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    if layout == "epochs":
        return [["date", *frame.columns], *([d, *row] for d, row in zip(labels, values, strict=True))]
    series = list(zip(frame.columns, zip(*values, strict=True), strict=True))
    if layout == "points":
        return [["point", *labels], *([point, *row] for point, row in series)]
    body = [[point, d, value] for point, row in series for d, value in zip(labels, row, strict=True)]
    return [["point", "date", "value"], *body]


def save(path, rows, encoding="utf-8", decimal=".", **dialect):
    text = io.StringIO()
    rows = [[str(c).replace(".", decimal) if isinstance(c, float) else c for c in row] for row in rows]
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    path.write_bytes(text.getvalue().encode(encoding))
    return path


def save_xlsx(path, rows):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    book.save(path.with_suffix(".xlsx"))
    return path.with_suffix(".xlsx")


def save_packed(path, rows, suffix):
    content, packed = save(path, rows).read_bytes(), path.with_suffix(suffix)
    if suffix == ".gz":
        packed.write_bytes(gzip.compress(content))
    else:
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("inner.csv", content)
    return packed


def assert_same(frame, expected):
    assert list(frame.index) == list(expected.index)
    assert sorted(frame.columns) == sorted(expected.columns)
    np.testing.assert_array_equal(frame[expected.columns], expected)


TITLE = [["Bridge A, north"], ["From", "2020-01-01"], ["To", "2020-12-31"], ["Points", 3], []]
WAYS = {
    "clean": save,
    "semicolons and decimal commas": lambda p, r: save(p, r, decimal=",", delimiter=";"),
    "quoted decimal commas": lambda p, r: save(p, r, decimal=","),
    "tabs": lambda p, r: save(p, r, delimiter="\t"),
    "bom and crlf": lambda p, r: save(p, r, "utf-8-sig", lineterminator="\r\n"),
    "windows": lambda p, r: save(p, r, "cp1252", lineterminator="\r\n"),
    "unicode text": lambda p, r: save(p, r, "utf-16", delimiter="\t"),
    "all quoted": lambda p, r: save(p, r, quoting=csv.QUOTE_ALL),
    "padded": lambda p, r: save(p, [[f" {cell} " for cell in row] for row in r]),
    "trailing separator": lambda p, r: save(p, [r[0], *([*row, ""] for row in r[1:])]),
    "empty rows": lambda p, r: save(p, [[], r[0], [], r[1], [""] * len(r[0]), ["  "], *r[2:], [], []]),
    "title": lambda p, r: save(p, TITLE + r),
    "padded title": lambda p, r: save(p, [row + [""] * (len(r[0]) - len(row)) for row in TITLE] + r),
    "unsorted": lambda p, r: save(p, [r[0], *r[:0:-1]]),
    "columns reversed": lambda p, r: save(p, [row[::-1] for row in r]),
    "capitals": lambda p, r: save(
        p, [[c.upper() if c in ("date", "point", "value") else c for c in r[0]], *r[1:]]
    ),
    "gaps spelled": lambda p, r: save(p, [["#N/A" if cell == "" else cell for cell in row] for row in r]),
    "xlsx": lambda p, r: save_xlsx(p, TITLE + r),
    "zip": lambda p, r: save_packed(p, r, ".zip"),
    "gzip": lambda p, r: save_packed(p, r, ".gz"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("way", WAYS)
def test_displacement_however_it_was_saved(tmp_path, layout, way):
    frame = read_displacement(WAYS[way](tmp_path / "d.csv", cells(CLEAN, layout)))
    assert_same(frame, CLEAN)
    assert layout_of(frame).orientation == layout


@pytest.mark.parametrize("way", WAYS)
def test_environment_however_it_was_saved(tmp_path, way):
    clean = CLEAN.set_axis(["Temperature (°C)", "rain", "level"], axis=1)
    frame = read_environment(WAYS[way](tmp_path / "e.csv", cells(clean, "epochs")))
    assert_same(frame, clean[["Temperature (°C)"]])


SPELLINGS = ["%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y", "%d%b%Y"]


@pytest.mark.parametrize(
    ("layout", "dates"),
    [(layout, dates) for layout in LAYOUTS for dates in [*SPELLINGS, "%Y-%m-%dT%H:%M:%S"]]
    + [("points", f"{prefix}%Y%m%d") for prefix in ("D", "D_", "X", "d")],
)
def test_date_spellings(tmp_path, layout, dates):
    assert_same(read_displacement(save(tmp_path / "d.csv", cells(CLEAN, layout, dates))), CLEAN)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 1), (2, 2)])
def test_the_smallest_tables(tmp_path, layout, shape):
    small = CLEAN.iloc[: shape[0], : shape[1]]
    assert_same(read_displacement(save(tmp_path / "d.csv", cells(small, layout))), small)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_point_without_values_is_kept(tmp_path, layout):
    frame = CLEAN.rename(columns={"007": "P"}).assign(P=np.nan)
    assert_same(read_displacement(save(tmp_path / "d.csv", cells(frame, layout))), frame)


@given(
    layout=st.sampled_from(LAYOUTS),
    days=st.sets(st.integers(0, 9000), min_size=3, max_size=12),
    ids=st.lists(
        st.from_regex(r"[A-Z0-9]{1,3}[,;\"é]?[0-9]", fullmatch=True), min_size=1, max_size=5, unique=True
    ),
    exponent=st.integers(-9, 6),
    way=st.sampled_from(["clean", "semicolons and decimal commas", "tabs", "unsorted", "title"]),
)
def test_any_table_reads_back(tmp_path, layout, days, ids, exponent, way):
    epochs = pd.Timestamp("2000-01-01") + pd.to_timedelta(sorted(days), unit="D")
    values = np.random.default_rng(len(days)).normal(size=(len(days), len(ids))) * 10.0**exponent
    frame = pd.DataFrame(values, epochs, ids)
    assert_same(read_displacement(WAYS[way](tmp_path / "d.csv", cells(frame, layout))), frame)


def test_parquet_and_native_dates(tmp_path):
    table = pl.DataFrame({"when": EPOCHS.to_numpy(), **{name: CLEAN[name].to_numpy() for name in CLEAN}})
    table.write_parquet(tmp_path / "d[1].parquet")
    assert_same(read_displacement(tmp_path / "d[1].parquet"), CLEAN)
    rows = [table.columns, *table.fill_nan(None).rows()]
    assert_same(read_displacement(save_xlsx(tmp_path / "d", rows)), CLEAN)


def read(tmp_path, text, **given):
    (tmp_path / "d.csv").write_text(text, encoding="utf-8")
    return read_displacement(tmp_path / "d.csv", **given)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("date,a\n", "no rows of data"),
        ("a,b\n1,2\n3,4\n", "no dates among its columns 'a', 'b'.*--start.*--interval"),
        ("date,a\n01/02/2020,1\n03/02/2020,2\n", "line 2: '01/02/2020' could be day-first or month-first"),
        ("id,01/02/2020,03/02/2020\np,1,2\n", "column 2: '01/02/2020' could be day-first"),
        ("date,a\n13/01/2020,1\n14/01/2020,1\n01/15/2020,2\n", "line 4: '01/15/2020' is not a day-first"),
        ("date,a\n2020-01-01,1\n2020-02-30,2\n", "line 3: '2020-02-30' is not a date"),
        ("date,a\n43833,1\n43834,2\nx,2\n", "line 4: 'x' is not a date"),
        ("name,lon,,20200101,20200102\np,1,0.5,1,2\n", "column 3 has values but no name"),
        ("date,a\n2020-01-01,1\n,2\n", "line 3: the date is missing"),
        ("t\n\ndate,a\n2020-01-01,1\n\n2020-01-02,broken\n", "line 6, column 'a': 'broken' is not a number"),
        ("id,20200101,20200102\np,1,2\nq,1,<0.1\n", "line 3, column '20200102': '<0.1' is not a number"),
        ("id,lon,lat,20200101\np,1,2,0\nq,1,2,0\nr,?,2,0\n", "line 4, column 'lon'"),
        ("date;a\n2020-01-01;0,5\n2020-01-02;1.234\n", "line 3, column 'a': '1.234'"),
        ('date,a\n2020-01-01,"1,234"\n', "decimals or thousands"),
        ("date,a\n2020-01-01,1\n2020-01-02,1\n2020-01-01,2\n", "line 4: the epoch 2020-01-01 is a duplicate"),
        ("id,20200101,20200101\np,1,2\n", "2020-01-01 is a duplicate, and 'p'"),
        ("id,date,value\np,2020-01-01,1\nq,2020-01-01,1\np,2020-01-01,2\n", "line 4: .* duplicate, and 'p'"),
        ("id,date,up,east\np,2020-01-01,1,2\nq,2020-01-01,1,2\np,2020-01-02,2,3\n", "'up', 'east'"),
        ("date,a,a\n2020-01-01,1,2\n", "'a' is a duplicate"),
        ("id,20200101,20200102\np,1,2\np,3,4\n", "'p' is a duplicate"),
        ("id,20200101,20200102,20201301\np,1,2,3\n", "column 4: '20201301' is not a date"),
        ("id,a_20200101,b_20200101\np,1,2\n", "several blocks"),
        ("date,a,b\n2020-01-01,1,2\n2020-01-02,1\n", "line 3: the header has 3 columns, but this row has 2"),
        ("date,a\n2020-01-01,1\n2020-01-02,1,5\n", "line 3: the header has 2 columns, but this row has 3"),
        ("date,a,\n2020-01-01,1,2\n", "column 3 has values but no name"),
        ("date,a\n2020-01-01 10:00Z,1\n2020-01-01 11:00,2\n", "line 3: this time has no zone"),
        ("date,a\n2020-01-01,1\n2020-01-02,\x1b[2Jx\n", r"'\\x1b\[2Jx'"),
    ],
)
def test_refusals_name_the_file_and_the_place(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"^d\.csv.*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize("suffix", ["csv", "zip", "gz", "xlsx", "parquet", "gpkg", "shp", "h5", "nc", "xls"])
def test_damaged_and_absent_files(tmp_path, suffix):
    path = tmp_path / f"d.{suffix}"
    with pytest.raises(InputError, match="does not exist"):
        read_displacement(path)
    path.write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(InputError, match=rf"d\.{suffix}"):
        read_displacement(path)


def test_missing_extra_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / "d.h5").touch()
    with pytest.raises(InputError, match="pip install h5py"):
        read_displacement(tmp_path / "d.h5")


def test_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit of 10"):
        read(tmp_path, "date,a\n2020-01-01,1\n")


def test_options_say_what_the_file_cannot(tmp_path):
    text = "date,a\n01/02/2020,1\n03/02/2020,2\n"
    assert read(tmp_path, text, dayfirst=False).index[1] == pd.Timestamp("2020-03-02")
    frame = read(tmp_path, text, dayfirst=True, units="cm", pass_time="17:30", timezone="Asia/Tokyo")
    assert frame["a"].to_dict() == {
        pd.Timestamp("2020-02-01 17:30"): 10,
        pd.Timestamp("2020-02-03 17:30"): 20,
    }
    assert layout_of(frame).unit == "mm"
    for bad in ({"pass_time": "25:00"}, {"timezone": "Mars"}, {"bbox": "1,2"}, {"bbox": (0, 0, 1, 1)}):
        with pytest.raises(InputError):
            read(tmp_path, text, dayfirst=True, **bad)


def test_time_zones_and_summer_time(tmp_path):
    text = "time,a\n2020-10-25 01:30,1\n2020-10-25 02:30,2\n2020-10-25 02:30,3\n2020-10-25 03:30,4\n"
    expected = list(pd.date_range("2020-10-24 23:30", periods=4, freq="h"))
    assert list(read(tmp_path, text, timezone="Europe/Rome").index) == expected
    offsets = "time,a\n2020-10-25T01:30+02:00,1\n2020-10-25T02:30+0200,2\n2020-10-25 01:30:00 UTC,3\n"
    assert list(read(tmp_path, offsets).index) == expected[:3]
    with pytest.raises(InputError, match="line 2: this time does not exist"):
        read(tmp_path, "time,a\n2020-03-29 02:30,1\n", timezone="Europe/Rome")


def test_date_and_time_in_two_columns(tmp_path):
    frame = read(tmp_path, "Date;Time;a\n13.01.2020;9:05;1\n13.01.2020;24:00;2\n")
    assert list(frame.index) == [pd.Timestamp("2020-01-13 09:05"), pd.Timestamp("2020-01-14")]


@pytest.mark.parametrize("name", ["ε", "Süd €", "Łódź", "桥墩"])
def test_names_in_any_script(tmp_path, name):
    assert list(read(tmp_path, f"date,{name}\n2020-01-01,1\n")) == [name]


def test_ids_that_look_the_same_are_the_same(tmp_path):
    text = "point,date,value\nSüd 2,2020-01-01,1\nSu\u0308d\u00a02,2020-01-02,2\nb,2020-01-01,3\n"
    assert read(tmp_path, text)["Süd 2"].tolist() == [1, 2]


def test_units_in_names_and_rows(tmp_path):
    frame = read(tmp_path, "date,a (m),b [mm],c (M),d (in)\n2020-01-01,1,1,1,1\n")
    assert frame.iloc[0].to_dict() == {"a (mm)": 1000, "b [mm]": 1, "c (M)": 1, "d (in)": 1}
    assert read(tmp_path, "date,a,b\n,cm,Hz\n2020-01-01,1,1\n").iloc[0].to_dict() == {"a": 10, "b": 1}


def test_what_is_left_out_is_said(tmp_path):
    frame = read(tmp_path, "date,a,who\n2020-01-01,1,Ann\n2020-01-01,1,Ann\n2020-01-02,-9999,Bo\n")
    np.testing.assert_array_equal(frame, [[1], [np.nan]])
    notes = " ".join(layout_of(frame).notes)
    assert "'who'" in notes and "-9999" in notes


def test_sheets(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    path = save_xlsx(tmp_path / "d", [["Read me"], ["Surveyed by", "the county"]])
    book = openpyxl.load_workbook(path)
    for title, frame in (("North", CLEAN), ("South", CLEAN * 2)):
        page = book.create_sheet(title)
        for row in cells(frame, "epochs"):
            page.append(row)
        book.save(path)
        if title == "North":
            assert_same(read_displacement(path), CLEAN)
    with pytest.raises(InputError, match="--sheet: 'North', 'South'"):
        read_displacement(path)
    assert_same(read_displacement(path, sheet="south"), CLEAN * 2)
    assert_same(read_displacement(path, sheet=2), CLEAN)


@pytest.fixture
def stack(tmp_path, monkeypatch):
    """300 points with coordinates, in a file that takes many parts."""
    monkeypatch.setattr(options, "PART_BYTES", 2000)
    values = np.random.default_rng(1).normal(size=(9, 300)).round(2)
    frame = pd.DataFrame(values, EPOCHS, [f"p{i}" for i in range(300)])
    header, *rows = cells(frame, "points", "%Y%m%d")
    return frame, [[*header, "Lon", "Lat"], *([*row, i / 100, 45.5] for i, row in enumerate(rows))]


@pytest.mark.parametrize("way", ["clean", "zip", "bom and crlf", "semicolons and decimal commas", "title"])
def test_parts_add_up_to_the_file(tmp_path, stack, way):
    frame, rows = stack
    source = open_displacement(WAYS[way](tmp_path / "d.csv", rows), scratch=tmp_path)
    chunks = [pickle.loads(pickle.dumps(part)).read() for part in source.parts]
    check_points(source, [chunk.hashes() for chunk in chunks])
    assert len(chunks) > 5 and all(chunk.values.flags.c_contiguous for chunk in chunks)
    assert [point for chunk in chunks for point in chunk.points] == list(frame.columns)
    np.testing.assert_array_equal(np.hstack([chunk.values for chunk in chunks]), frame)


def test_selection_and_faults_across_parts(tmp_path, stack):
    frame, rows = stack
    path = save(tmp_path / "d.csv", rows)
    assert_same(read_displacement(path, points=["p7", "p299"]), frame[["p7", "p299"]])
    assert_same(read_displacement(path, bbox=(1, 45, 1.02, 46)), frame[["p100", "p101", "p102"]])
    with pytest.raises(InputError, match="no point 'p300'"):
        read_displacement(path, points=["p7", "p300"])
    with pytest.raises(InputError, match="no points inside the box"):
        read_displacement(path, bbox="45,1,46,2")
    with pytest.raises(InputError, match="'p0' is a duplicate"):
        read_displacement(save(path, [*rows, rows[1]]))
    assert read_displacement(save(path, [row[1:] for row in rows])).columns[-1] == "300"
    rows[250][3] = "oops"
    with pytest.raises(InputError, match="line 251, column '20200127'"):
        read_displacement(save(path, rows))


def test_coordinates_travel_with_the_frame(tmp_path, stack):
    frame = read_displacement(save(tmp_path / "d.csv", stack[1]))
    for later in (
        frame.loc[:"2020-02"],
        pickle.loads(pickle.dumps(frame)),
        pd.concat([frame[:2], frame[2:]]),
    ):
        assert attributes_of(later[["p50", "p3"]])["Lon"].tolist() == [0.5, 0.03]
        assert (layout_of(later).x, layout_of(later).degrees) == ("Lon", True)
    assert frame.copy().attrs["origin"] is frame.attrs["origin"]
    pytest.importorskip("pyarrow")
    frame.to_parquet(tmp_path / "d.parquet")
    assert_same(read_displacement(tmp_path / "d.parquet"), frame)
    assert attributes_of(pd.read_parquet(tmp_path / "d.parquet")).shape == (300, 0)


def test_reading_does_not_import_jax():
    subprocess.run(
        [sys.executable, "-c", "import sys, jaxnorm.io; assert 'jax' not in sys.modules"], check=True
    )
