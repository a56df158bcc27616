"""A driver's quantity, unit, zone and period, and how it is joined to the epochs."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from jaxnorm.core.alignment import align, as_environment
from jaxnorm.core.record import as_record
from jaxnorm.errors import InputError
from jaxnorm.io import Quantity, layout_of, quantities_of, read_displacement, read_environment

NAN = np.nan


def write(tmp_path, text, name="file.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def as_dict(frame):
    return {f"{time:%Y-%m-%d %H:%M}": value for time, value in frame.iloc[:, 0].dropna().items()}


def joined(frame, *epochs):
    """The first driver at the epochs, from a plain copy of the frame, as a saved model has."""
    plain = pd.DataFrame(frame.to_numpy(), frame.index)
    displacement = as_record(pd.Series(0.0, pd.to_datetime(epochs, format="ISO8601")))
    return align(as_environment(plain), displacement)[:, 0]


POWER = "-BEGIN HEADER-\nNASA/POWER Hourly\nDates: 01/01/2020 through 01/02/2020 in {}\n{}-END HEADER-\n"
POWER += "YEAR,MO,DY,HR,T2M\n2020,1,13,13,5\n2020,1,13,14,-999\n"
CANADA = '"Climate ID","Date/Time (LST)","Time (LST)","Temp (°C)","Dew Point Temp (°C)"\n'
CANADA += '"61","2020-07-13 13:00","13:00","5","1"\n'


@pytest.mark.parametrize(
    ("text", "zone", "utc"),
    [
        (
            '"Plot"\n"#","Date Time, GMT-05:00","Temp, °F (LGR S/N: 1)"\n1,01/13/20 01:00:00 PM,41\n',
            "+09:00",
            "01-13 18:00",
        ),
        ("Date-Time (UTC+1),Temp (*F)\n2020-01-13 13:00,41\n", "+09:00", "01-13 12:00"),
        ("time_utc,air temp degF\n2020-01-13 13:00,41\n", "+09:00", "01-13 13:00"),
        (
            "Time zone: Europe/Rome\nTemperatures in °F\ntime,temp\n2020-07-13 13:00,41\n",
            "+09:00",
            "07-13 11:00",
        ),
        ("time (CET),temp\n2020-07-13 13:00,5\n", "+09:00", "07-13 12:00"),
        ("time (CET),temp\n2020-07-13 13:00,5\n", "Europe/Rome", "07-13 11:00"),
        ("Date-Time (PST/PDT),temp\n2020-07-13 13:00,5\n", None, "07-13 20:00"),
        ("time,AirTF\n2020-01-13 13:00,41\n", "+09:00", "01-13 04:00"),
        (POWER.format("LST", "Location: Latitude 33 Longitude -97.04\n"), "+09:00", "01-13 19:00"),
        (POWER.format("UTC", ""), "+09:00", "01-13 13:00"),
        (POWER.format("LST", ""), None, "01-13 13:00"),
        (CANADA, "America/Toronto", "07-13 18:00"),
        ("# STN,YYYYMMDD,    H,    T\n  260,20200113,   24,   50\n", None, "01-14 00:00"),
        ("year,month,temp,tmin,tmax,prcp\n2020,3,5.0,0,9,1\n", None, "03-01 00:00"),
    ],
)
def test_what_a_header_states_wins(tmp_path, text, zone, utc):
    assert as_dict(read_environment(write(tmp_path, text), timezone=zone)) == {f"2020-{utc}": 5}


def test_a_stated_zone_and_unit_win_for_displacement_too(tmp_path):
    path = write(tmp_path, "Unit: cm\nTime (GMT+2),a\n2020-01-13 13:00,1\n")
    frame = read_displacement(path, timezone="Asia/Tokyo", units="m")
    assert as_dict(frame) == {"2020-01-13 11:00": 10}
    assert layout_of(frame).time_label == "time"


def daily(tmp_path, header, values, before=""):
    days = pd.date_range("2021-01-01", periods=len(values))
    rows = [
        f"{before}{day:%Y-%m-%d},{value:g}{',0' * (header.count(',') - 1 - bool(before))}\n"
        for day, value in zip(days, values, strict=True)
    ]
    return write(tmp_path, f"{header}\n" + "".join(rows))


def seasons(mean=9, amplitude=9, weather=2.5):
    noise = np.convolve(np.random.default_rng(0).normal(size=735), np.ones(6) / 6**0.5, "valid")
    return (mean - amplitude * np.cos(np.arange(730) / 58.1) + weather * noise).round(1)


@pytest.mark.parametrize(
    ("header", "before"), [("STATION,DATE,TAVG", "USW1,"), ("date,tavg,tmin,tmax,prcp", "")]
)
def test_a_unit_that_names_suggest_is_checked_against_the_values(tmp_path, header, before):
    cold = seasons(-8)
    assert read_environment(daily(tmp_path, header, cold, before)).iloc[:, 0].tolist() == cold.tolist()
    path = daily(tmp_path, header, (cold * 1.8 + 32).round(), before)
    with pytest.raises(InputError, match=r"whole numbers only.*--temperature-units"):
        read_environment(path)
    np.testing.assert_allclose(read_environment(path, units="F").iloc[:, 0], cold, atol=0.3)
    with pytest.raises(InputError, match="--temperature-units"):
        read_environment(daily(tmp_path, header, seasons() * 1.8 + 32, before))


@pytest.mark.parametrize("header", ["STN,YYYYMMDD,TG", "STATION,DATE,TEMP,DEWP"])
def test_a_product_that_was_converted_by_hand_is_not_converted_again(tmp_path, header):
    with pytest.raises(InputError, match="--temperature-units"):
        read_environment(daily(tmp_path, header, seasons(), "260,"))


@pytest.mark.parametrize(
    ("days", "change", "mean"),
    [
        (slice(365, 396), lambda t: t * 10, 14),
        (slice(365, 396), lambda t: t * 10 * (-1) ** np.arange(31), 9),
        (slice(365, 396), lambda t: t * 1.8 + 32, 12),
        (slice(365, None), lambda t: t + 273.15, 9),
    ],
)
def test_a_unit_that_changes_part_way_is_refused(tmp_path, days, change, mean):
    values = seasons(mean, weather=1.5)
    values[days] = change(values[days])
    with pytest.raises(InputError, match=r"change its unit.*January 2022"):
        read_environment(daily(tmp_path, "date,temperature", values))


def test_a_harsh_climate_is_no_change_of_unit(tmp_path):
    values = seasons(-3, 22, 6)
    values[380:390] += 30
    assert len(read_environment(daily(tmp_path, "date,temperature", values))) == 730


def test_each_column_has_its_own_codes(tmp_path):
    text = (
        "STATION,DATE,TEMP,DEWP,SLP,PRCP\n1,2020-01-01,41,32,999.9,99.99\n1,2020-01-02,50,9999.9,9999.9,0.5\n"
    )
    frame = read_environment(write(tmp_path, text), drivers=["TEMP", "DEWP", "SLP", "PRCP"])
    np.testing.assert_array_equal(frame, [[5, 0, 999.9, NAN], [10, NAN, NAN, 0.5]])
    cells = ["+0050,1", "+9999,9", "-0123,5", "+0400,3", "+0010,1", "+0020,1"]
    rows = [f'1,2020-01-01T0{min(i, 4)}:00:00,4,52.47,"{cell}"\n' for i, cell in enumerate(cells)]
    frame = read_environment(write(tmp_path, "STATION,DATE,SOURCE,LATITUDE,TMP\n" + "".join(rows)))
    np.testing.assert_allclose(frame["TMP"], [5, NAN, -12.3, NAN, 1.5])


def toa5(tmp_path, step, columns):
    names, units, statistics, values = zip(*columns, strict=True)
    times = pd.date_range("2020-01-05", periods=len(values[0]), freq=step)
    rows = [
        ["TOA5", "site"],
        ["TIMESTAMP", *names],
        ["TS", *units],
        ["", *statistics],
        *zip(times, *values, strict=True),
    ]
    return write(tmp_path, "".join(",".join(map(str, row)) + "\n" for row in rows), "logger.dat")


def test_a_logger_marks_overrange(tmp_path):
    path = toa5(tmp_path, "h", [("Joint", "mm", "Smp", [6000, 7999, -7999, 2**31 - 1, -(2**31)])])
    assert as_dict(read_displacement(path)) == {"2020-01-05 00:00": 6000}


def test_a_loggers_mean_is_stamped_at_the_end_of_its_period(tmp_path):
    air, joint = ("AirTC_Avg", "Deg C", "Avg", [1, 2]), ("Joint", "mm", "Avg", [3, 4])
    assert joined(read_environment(toa5(tmp_path, "D", [air])), "2020-01-05 17:00") == [2]
    assert joined(read_environment(toa5(tmp_path, "h", [air])), "2020-01-05 00:15") == [1.75]
    assert joined(read_environment(toa5(tmp_path, "D", [(*air[:2], "Smp", [1, 2])])), "2020-01-05") == [1]
    for step, first in (("D", "2020-01-04"), ("h", "2020-01-05")):
        path = toa5(tmp_path, step, [air, joint])
        assert read_displacement(path).index.equals(read_environment(path).index)
        assert read_displacement(path).index[0] == pd.Timestamp(first)


@pytest.mark.parametrize("hours", [-10, -8, 0, 1, 5.5, 12])
def test_a_local_day_is_joined_by_its_period(tmp_path, hours):
    text = f"latitude,utc_offset_seconds\n1,{hours * 3600:.0f}\n\ntime,temperature_2m_mean (°C)\n"
    frame = read_environment(write(tmp_path, text + "".join(f"2020-01-0{d},{d}\n" for d in range(3, 7))))
    local = pd.to_datetime(["2020-01-03 00:10", "2020-01-04 23:50", "2020-01-05 00:10", "2020-01-07 01:00"])
    np.testing.assert_array_equal(joined(frame, *(local - pd.Timedelta(hours=hours))), [3, 4, 5, NAN])
    np.testing.assert_array_equal(joined(frame, "2020-01-03", "2020-01-06", "2020-01-07"), [3, 6, NAN])


def test_local_days_across_summer_time(tmp_path):
    days = pd.date_range("2020-03-07", periods=3, tz="America/Denver")
    for stamps, zone in ((days.strftime("%Y-%m-%d"), "America/Denver"), (days, None)):
        text = "date,temp\n" + "".join(f"{stamp},{i}\n" for i, stamp in enumerate(stamps))
        frame = read_environment(write(tmp_path, text), timezone=zone)
        assert joined(frame, "2020-03-08 01:50", "2020-03-08 13:00", "2020-03-10 01:50").tolist() == [0, 1, 2]


@pytest.mark.parametrize("stamp", ["MS", "ME"])
def test_a_monthly_mean_stands_for_its_month(stamp):
    months = pd.DataFrame([1.0, 2, 3, NAN, 5], pd.date_range("2020-01-01", periods=5, freq=stamp))
    epochs = ["2019-12-31", "2020-01-01", "2020-02-29 17:00", "2020-04-10", "2020-05-31"]
    np.testing.assert_array_equal(joined(months, *epochs), [NAN, 1, 2, NAN, 5])


def test_dwd_changed_its_clock_in_2000(tmp_path):
    stamps = ["199912312350", *(f"2000010100{m}0" for _ in "12" for m in range(6)), "200001010100"]
    text = "MESS_DATUM;TT_10\n" + "".join(f"{stamp};{i}\n" for i, stamp in enumerate(stamps))
    frame = read_environment(write(tmp_path, text))
    assert list(frame.index) == list(pd.date_range("1999-12-31 22:50", "2000-01-01 01:00", freq="10min"))
    assert frame["TT_10"].tolist() == list(range(14))


def test_open_meteo_gives_the_air_and_its_credit(tmp_path):
    soil = "time,soil_temperature_0_to_7cm (°C)\n2020-01-01T00:00,3\n2020-01-01T01:00,3\n"
    text = f"latitude,utc_offset_seconds\n1,0\n\n{soil}\ntime,temperature_2m_mean (°C)\n2020-01-01,8\n"
    frame = read_environment(write(tmp_path, text))
    assert as_dict(frame) == {"2020-01-01 00:00": 8}
    assert "CC BY 4.0" in frame.attrs["notes"][-1]


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@pytest.mark.parametrize("name", ["era5.zip", "era5.nc"])
def test_era5_comes_as_two_files_in_a_zip(tmp_path, name):
    xarray = pytest.importorskip("xarray")
    hours = {"valid_time": pd.date_range("2020-01-01", periods=2, freq="h")}
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        for variable, unit, value in (("tp", "m", 0.5), ("t2m", "K", 278.15)):
            data = xarray.Dataset({variable: ("valid_time", [value] * 2, {"units": unit})}, hours)
            data.to_netcdf(tmp_path / "part.nc")
            archive.write(tmp_path / "part.nc", f"{variable}.nc")
    assert read_environment(tmp_path / name)["t2m"].tolist() == [5, 5]
    assert read_environment(tmp_path / name, drivers="all").iloc[0].to_dict() == {"t2m": 5, "tp": 0.5}


def test_only_a_temperature_is_converted_and_checked(tmp_path):
    path = write(tmp_path, "date,Cote retenue (m),rain,Zufluss (m3/s),Q,Tb\n2020-01-01,120,200,300,400,50\n")
    frame = read_environment(path, drivers=["Cote retenue", "rain", "Zufluss", "Tb"], units="F")
    assert frame.iloc[0].tolist() == [120, 200, 300, 10]
    assert list(quantities_of(frame).values()) == [
        ("water level", "m"),
        ("precipitation", None),
        ("other", "m3/s"),
        ("temperature", "°C"),
    ]
    with pytest.raises(InputError, match="'none' if the column is no temperature"):
        read_environment(path, drivers="Q")
    assert quantities_of(read_environment(path, drivers="Q", units="none")) == {"Q": Quantity("other", None)}


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        ([0, 1], ["temperature", "other"]),
        (["sensor 4", "Water_Level", "T_deck"], ["temperature", "water level", "temperature"]),
        (["Rainfall", "x"], ["precipitation", "other"]),
        (["head (m)"], ["other"]),
    ],
)
def test_the_quantities_of_a_frame_that_a_user_built(names, kinds):
    quantities = quantities_of(pd.DataFrame(np.ones((2, len(names))), columns=names))
    assert (list(quantities), [quantity.kind for quantity in quantities.values()]) == (names, kinds)
    assert quantities_of(np.ones(3)) == {0: ("temperature", "°C")}
