"""Each product's units, dates and missing values, on small files and on real ones."""

import struct
import zipfile

import numpy as np
import pandas as pd
import pytest

from jaxnorm.errors import InputError
from jaxnorm.io import (
    attributes_of,
    layout_of,
    open_displacement,
    options,
    read_displacement,
    read_environment,
)

NAN = np.nan


def write(tmp_path, text, name="file.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def assert_holds(frame, times, values):
    assert list(frame.index) == list(map(pd.Timestamp, times))
    np.testing.assert_allclose(frame.to_numpy().squeeze(), values, rtol=1e-6)


TOA5 = (
    '"TOA5","site","CR1000"\n"TIMESTAMP","RECORD","Joint","AirTC","Flag"\n"TS","RN","m","Deg F",""\n'
    '"","","Avg","Avg","Smp"\n"2020-01-01 00:00:00",0,0.002,50,"ok"\n'
    '"2020-01-01 01:00:00",1,"INF","NAN","ok"\n'
    '"2020-01-01 02:00:00",2,-7999,-7999,"ok"\n'
)
HOURS = ["2020-01-01 00:00", "2020-01-01 01:00", "2020-01-01 02:00"]
DAYS = ["2020-01-03", "2020-01-09"]


@pytest.mark.parametrize(
    ("text", "product", "values"),
    [
        ("pid,easting,northing,mean_velocity,20200109,20200103\na,4e6,2e6,0,2,1\n", "EGMS L3", [1, 2]),
        ("ID,LAT,LON,SVET,SIGMA VEL.,20200103,20200109\n1,45,9,7,0.1,1,2\n", "SARPROZ", [1, 2]),
        (
            "export_res_ 1,export_res_ 2,export_res_ 3,export_res_ 4,export_res_ 5\n"
            "9,45,NaN,737792,737798\n9.1,45.1,0.3,1,2\n",
            "StaMPS-Visualizer",
            [1, 2],
        ),
        (
            ",pnt_id,pnt_lat,pnt_lon,pnt_line,d_20200103,d_20200109,a_20200103,h2ph_20200103\n"
            "0,L1,52,4,3,0.001,0.002,7,8\n",
            "TU Delft",
            [1, 2],
        ),
    ],
)
def test_insar_tables(tmp_path, text, product, values):
    frame = read_displacement(write(tmp_path, text))
    assert_holds(frame, DAYS, values)
    layout = layout_of(frame)
    assert (layout.format, layout.unit) == (product, "mm")
    assert layout.crs == ("EPSG:3035" if product == "EGMS L3" else "EPSG:4326")
    assert ("damped" in " ".join(layout.notes)) == (product == "EGMS L3")


def test_egms_zip_gives_the_pass_time(tmp_path):
    path = tmp_path / "EGMS_L2a_001.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "a.csv", "pid,latitude,longitude,easting,northing,20200103,20200109\nx,45,9,1,2,1,2\n"
        )
        archive.writestr(
            "a.xml", "<product_id>S1A_IW_SLC__1SDV_20200109T171230_20200109T171257_0</product_id>"
        )
    frame = read_displacement(path)
    assert_holds(frame, [f"{day} 17:12:30" for day in DAYS], [1, 2])
    assert layout_of(frame).format == "EGMS L2a"
    assert layout_of(frame).wavelength == pytest.approx(0.05547, abs=1e-5)


def test_logger_holds_responses_and_drivers(tmp_path):
    path = write(tmp_path, TOA5, "logger.dat")
    chunk = open_displacement(path, exclude=["airtc"]).parts[0].read()
    assert list(chunk.points) == ["Joint"]
    np.testing.assert_array_equal(chunk.values[:, 0], [2, NAN, NAN])
    assert_holds(read_environment(path), HOURS, [10, NAN, NAN])


@pytest.mark.parametrize(("name", "crs"), [("d.gpkg", "EPSG:32632"), ("d.shp", "EPSG:4326")])
def test_gis_layers(tmp_path, monkeypatch, name, crs):
    raw = pytest.importorskip("pyogrio.raw")
    monkeypatch.setattr(options, "PART_VALUES", 6)
    shapes = np.array([struct.pack("<BIdd", 1, 1, x, 45) for x in (9, 10)], dtype=object)
    fields = {
        "CODE": np.array(["007", "8"], object),
        "VEL": [0.1, 0.2],
        "D20200103": [1, 3.0],
        "D20200109": [2, NAN],
    }
    raw.write(
        str(tmp_path / name),
        shapes,
        list(map(np.array, fields.values())),
        list(fields),
        geometry_type="Point",
        crs=crs,
    )
    frame = read_displacement(tmp_path / name)
    assert_holds(frame, DAYS, [[1, 3], [2, NAN]])
    layout = layout_of(frame)
    assert (layout.crs, layout.degrees, layout.unit) == (crs, crs == "EPSG:4326", "mm")
    assert attributes_of(frame)[layout.x].to_dict() == {"007": 9, "8": 10}
    assert list(read_displacement(tmp_path / name, bbox=(9.5, 0, 11, 50))) == ["8"]


def grid():
    values = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    values[:, 0, 0], values[:, 1, 1] = 0, NAN
    return values


@pytest.mark.parametrize("geometry", ["degrees", "utm", "radar"])
def test_mintpy(tmp_path, monkeypatch, geometry):
    h5py = pytest.importorskip("h5py")
    monkeypatch.setattr(options, "PART_VALUES", 4)
    corner = {"X_FIRST": "10", "Y_FIRST": "50", "X_STEP": "0.2", "Y_STEP": "-0.2"}
    said = {
        "degrees": corner | {"CENTER_LINE_UTC": "3661.5"},
        "utm": corner | {"X_UNIT": "meters", "UTM_ZONE": "33S"},
        "radar": {},
    }[geometry]
    with h5py.File(tmp_path / "timeseries.h5", "w") as file:
        file["timeseries"], file["date"] = grid() / 1000, np.array([b"20200103", b"20200109"])
        file.attrs.update(said)
    frame = read_displacement(tmp_path / "timeseries.h5")
    time = " 01:01:01" if geometry == "degrees" else ""
    assert_holds(frame, [day + time for day in DAYS], [[1, 2, 3, 5], [7, 8, 9, 11]])
    layout = layout_of(frame)
    assert layout.crs == {"degrees": "EPSG:4326", "utm": "EPSG:32733", "radar": None}[geometry]
    if said:
        assert attributes_of(frame).loc["r1c2", [layout.x, layout.y]].tolist() == [10.5, 49.7]


def test_licsbas(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "cum.h5", "w") as file:
        file.update(cum=grid(), imdates=np.array([20200103, 20200109], np.int32))
        file.update(corner_lon=10.0, corner_lat=50.0, post_lon=0.2, post_lat=-0.2)
    frame = read_displacement(tmp_path / "cum.h5", bbox=(10.3, 49, 11, 49.9))
    assert_holds(frame, DAYS, [5, 11])
    assert attributes_of(frame).loc["r1c2", ["longitude", "latitude"]].tolist() == [10.4, 49.8]


WEATHER = {
    "Open-Meteo": (
        "latitude,longitude,utc_offset_seconds,timezone\n52.5,13.4,7200,Europe/Berlin\n\n"
        "time,temperature_2m (°F)\n2020-06-01T12:00,70\n\n"
        "time,apparent_temperature (°F),temperature_2m (°F)\n"
        "2020-01-01T02:00,0,50\n2020-01-01T03:00,0,NaN\n2020-01-01T04:00,0,32\n\n"
        "time,temperature_2m_max (°F)\n2020-01-01,60\n"
    ),
    "Meteostat": (
        "year,month,day,hour,temp,temp_source,rhum\n2020,1,1,0,10,a,1\n2020,1,1,1,,,1\n2020,1,1,2,0,a,1\n"
    ),
    "DWD": (
        "STATIONS_ID;MESS_DATUM;QN_9;TT_TU;RF_TU;eor\n   44;2020010100; 3;  10.0; 5;eor\n"
        "   44;2020010101; 3;  -999; 5;eor\n   44;2020010102; 3;   0.0; 5;eor\n"
    ),
    "KNMI": (
        "# T : Temperatuur (in 0.1 graden Celsius), op 1.50 m\n# STN,YYYYMMDD,   HH,    T,   TD\n#\n"
        "  260,20191231,   24,  100,    1\n  260,20200101,    1,     ,    1\n"
        "  260,20200101,    2,    0,    1\n"
    ),
    "ERA5": (
        "valid_time,u10,t2m\n2020-01-01 00:00:00,1,283.15\n2020-01-01 01:00:00,1,\n"
        "2020-01-01 02:00:00,1,273.15\n"
    ),
}


@pytest.mark.parametrize("product", WEATHER)
def test_weather_services_come_in_celsius_and_utc(tmp_path, product):
    frame = read_environment(write(tmp_path, WEATHER[product]), timezone="Asia/Tokyo")
    assert_holds(frame, HOURS, [10, NAN, 0])
    assert frame.attrs["format"] == product


def test_dwd_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "dwd.zip", "w") as archive:
        archive.writestr("Metadaten_Geographie.txt", "Stationshöhe;Name\n44;Großenkneten".encode("latin-1"))
        archive.writestr("produkt_zehn_min.txt", "MESS_DATUM;TT_10\n202001010000;1.5\n202001010010;2\n")
    assert_holds(read_environment(tmp_path / "dwd.zip"), ["2020-01-01", "2020-01-01 00:10"], [1.5, 2])


def test_gsod(tmp_path):
    rows = [
        f'"10384099999","{day}","BERLIN, GM","{t}","24"\n'
        for day, t in zip(DAYS, ["  41.0", 9999.9], strict=True)
    ]
    path = write(tmp_path, '"STATION","DATE","NAME","TEMP","TEMP_ATTRIBUTES"\n' + "".join(rows))
    assert_holds(read_environment(path), DAYS, [5, NAN])


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@pytest.mark.parametrize("axis", ["time", "valid_time"])
def test_era5_netcdf(tmp_path, axis):
    xarray = pytest.importorskip("xarray")
    kelvin = np.array([[282.15, 284.15], [NAN, NAN], [273.15, 273.15]])
    data = xarray.Dataset(
        {"t2m": ((axis, "latitude"), kelvin, {"units": "K"})}, {axis: pd.to_datetime(HOURS)}
    )
    data.assign_coords(latitude=[45, 45.25]).to_netcdf(tmp_path / "site.nc")
    assert_holds(read_environment(tmp_path / "site.nc"), HOURS, [10, NAN, 0])
    data.assign_coords(latitude=[35, 55]).to_netcdf(tmp_path / "europe.nc")
    with pytest.raises(InputError, match="not one site"):
        read_environment(tmp_path / "europe.nc")


def table(tmp_path, names, value=5):
    return write(
        tmp_path,
        f"date,{names}\n" + "".join(day + f",{value}" * (names.count(",") + 1) + "\n" for day in DAYS),
    )


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        ("rain,Air Temp.", "Air Temp."),
        ("TP,temperature,Tair", "temperature"),
        ("temp_min,temp_mean,temp_max,dew point (°C)", "temp_mean"),
        ("wind,T", "T"),
        ("sensor 4", "sensor 4"),
        ("T2M,level", "T2M"),
    ],
)
def test_the_temperature_column_is_found(tmp_path, names, chosen):
    frame = read_environment(table(tmp_path, names))
    assert frame.iloc[0].to_dict() == {chosen: 5}
    assert f"'{chosen}'" in frame.attrs["notes"][1]


@pytest.mark.parametrize(
    "names", ["Tb,Ta,level", "temperature,temperature_2", "temp_air,T_deck", "rainfall", "a,b"]
)
def test_the_temperature_column_is_never_guessed(tmp_path, names):
    with pytest.raises(InputError, match=f"--drivers.*'{names.split(',')[-1]}'"):
        read_environment(table(tmp_path, names))


def test_named_drivers(tmp_path):
    path = table(tmp_path, "Level,Ta,Tb (K)", 280)
    frame = read_environment(path, drivers=["tb", "LEVEL"])
    assert list(frame.iloc[0].items()) == [("Tb (K)", 6.85), ("Level", 280)]
    assert list(read_environment(path, drivers="all", units="kelvin")) == ["Ta", "Level", "Tb (K)"]
    with pytest.raises(InputError, match="no column is named 'Tc'"):
        read_environment(path, drivers="Tc")


@pytest.mark.parametrize(
    ("value", "units", "celsius"), [(283.15, "K", 10), (155, "0.1C", 15.5), (68, "°F", 20)]
)
def test_other_temperature_scales_must_be_stated(tmp_path, value, units, celsius):
    path = table(tmp_path, "temperature", value)
    with pytest.raises(InputError, match=rf"line 2, column 'temperature': '{value}"):
        read_environment(path)
    assert_holds(read_environment(path, units=units), DAYS, celsius)


def test_a_sentinel_temperature_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 3, column 'temp': '-999"):
        read_environment(write(tmp_path, "date,temp\n2020-01-01,3\n2020-01-02,-999\n"))


def test_real_egms(data):
    (path,) = (data / "egms").glob("*.zip")
    frame = read_displacement(path)
    with zipfile.ZipFile(path) as archive:
        expected = pd.read_csv(archive.open(path.stem + ".csv"), index_col="pid")
    dates = expected.filter(regex=r"^\d{8}$")
    np.testing.assert_array_equal(frame.T, dates)
    assert list(frame.index.strftime("%Y%m%d %H:%M")) == [f"{date} 05:12" for date in dates]
    pd.testing.assert_frame_equal(
        attributes_of(frame), expected.drop(columns=dates.columns), check_names=False
    )


def test_real_displacement(data):
    folder = data / "formats"
    stamps = read_displacement(folder / "stamps.csv")
    np.testing.assert_allclose(stamps.T, pd.read_csv(folder / "stamps.csv").iloc[1:, 3:])
    assert stamps.index[0] == pd.Timestamp("2014-11-26")
    delft = pd.read_csv(folder / "tudelft.csv").filter(regex="^d_")
    np.testing.assert_allclose(read_displacement(folder / "tudelft.csv").T, delft * 1000)
    logger = pd.read_csv(folder / "toa5.dat", skiprows=[0, 2, 3], index_col=0, parse_dates=True)
    frame = read_displacement(folder / "toa5.dat")
    assert_holds(frame[["TiltX_Avg"]], logger.index, logger["TiltX_Avg"])
    assert "RECORD" not in frame


@pytest.mark.parametrize(
    ("name", "column", "divisor", "span", "how"),
    [
        ("dwd-daily.txt", "TMK", 1, ["2005-01-01", "2006-02-03"], {"sep": ";", "na_values": [-999]}),
        ("knmi-hourly.txt", "T", 10, ["2000-01-01 01:00", "2000-01-08"], {"skiprows": 31}),
        ("meteostat.csv", "tavg", 1, ["2024-01-01", "2025-12-31"], {}),
        ("open-meteo.csv", "temperature_2m (°C)", 1, ["2025-05-16", "2025-05-30 23:00"], {"skiprows": 3}),
    ],
)
def test_real_weather(data, name, column, divisor, span, how):
    frame = read_environment(data / "formats" / name)
    expected = pd.read_csv(data / "formats" / name, skipinitialspace=True, **how)[column] / divisor
    assert_holds(frame, pd.date_range(*span, periods=len(expected)), expected)
