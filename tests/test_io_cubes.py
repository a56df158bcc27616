"""Cubes, stacks of images and geometries, with the files that lie beside them."""

import json
import pickle
import struct

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxnorm.errors import InputError
from jaxnorm.io import attributes_of, layout_of, open_displacement, options, read_displacement

pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")

DATES = pd.date_range("2020-01-05", periods=4, freq="12D")
METRES = (np.arange(4)[:, None, None] * np.arange(1, 7).reshape(2, 3) / 1000).astype(np.float32)
KEPT = np.array([[1, 0, 0], [0, 0, 1]], bool)
PIXELS = [f"r{row}c{column}" for row in range(2) for column in range(3)]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(options, "PART_VALUES", 8)


def assert_pixels(frame, pixels):
    assert (list(frame.index.normalize()), sorted(frame)) == (list(DATES), pixels)
    expected = pd.DataFrame(1000 * METRES.reshape(4, -1), columns=PIXELS)[pixels]
    np.testing.assert_allclose(frame[pixels], expected, rtol=1e-6)
    assert layout_of(frame).unit == "mm"


def place(frame, pixel):
    layout = layout_of(frame)
    return attributes_of(frame).loc[pixel, [layout.x, layout.y]].tolist()


def hdf5(path, datasets, **said):
    path.parent.mkdir(exist_ok=True)
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(said)
    return path


LABELS = np.array(DATES.strftime("%Y%m%d"), "S8")
ANGLES = {"incidenceAngle": np.full((2, 3), 30.0), "azimuthAngle": np.full((2, 3), 90.0)}


def test_mintpy_in_radar_geometry_with_its_mask_and_coordinates(tmp_path):
    path = hdf5(tmp_path / "timeseries_demErr.h5", {"timeseries": METRES, "date": LABELS}, UNIT="m")
    hdf5(tmp_path / "maskTempCoh.h5", {"mask": KEPT})
    places = {"longitude": 9 + METRES[1].astype(float), "latitude": np.full((2, 3), 45.0)}
    hdf5(tmp_path / "inputs" / "geometryRadar.h5", places | ANGLES)
    frame = read_displacement(path, units="cm")
    assert_pixels(frame, ["r0c0", "r1c2"])
    assert place(frame, "r1c2") == pytest.approx([9.006, 45])
    assert attributes_of(frame).loc["r0c0", ["los_east", "los_up"]].tolist() == pytest.approx(
        [-0.5, 0.75**0.5]
    )
    assert "maskTempCoh.h5" in " ".join(layout_of(frame).notes)
    assert_pixels(read_displacement(path, bbox=(9.005, 44, 10, 46)), ["r1c2"])
    assert_pixels(read_displacement(path, points=["r0c1"]), ["r0c1"])


def test_the_radar_is_known_from_what_a_product_states(tmp_path):
    said = {"WAVELENGTH": "0.2384", "HEADING": "-168.5", "CENTER_INCIDENCE_ANGLE": "33.9"}
    path = hdf5(tmp_path / "timeseries.h5", {"timeseries": METRES, "date": LABELS}, **said)
    layout = open_displacement(path).layout
    assert (layout.wavelength, layout.heading, layout.incidence) == (0.2384, 191.5, 33.9)
    path = hdf5(tmp_path / "cum.h5", {"cum": METRES, "imdates": LABELS.astype(np.int32)})
    assert open_displacement(path).layout.wavelength is None
    (tmp_path / "info").mkdir()
    (tmp_path / "info" / "13parameters.txt").write_text("n_im:           4\nwavelength:     0.2360\n")
    assert open_displacement(path).layout.wavelength == 0.236


def test_a_mask_of_another_grid_is_not_used(tmp_path):
    corner = {"X_FIRST": "9", "Y_FIRST": "45", "X_STEP": "0.1", "Y_STEP": "-0.1"}
    path = hdf5(tmp_path / "geo_timeseries.h5", {"timeseries": METRES, "date": LABELS}, **corner)
    hdf5(tmp_path / "maskTempCoh.h5", {"mask": ~KEPT})
    assert "another grid" in " ".join(layout_of(read_displacement(path)).notes)
    assert_pixels(read_displacement(path), PIXELS)
    hdf5(tmp_path / "geo_maskTempCoh.h5", {"mask": KEPT}, **corner)
    assert_pixels(read_displacement(path), ["r0c0", "r1c2"])


def test_hdf_eos5(tmp_path):
    datasets = {"observation/displacement": METRES, "observation/date": LABELS, "quality/mask": KEPT}
    datasets["geometry/height"] = np.full((2, 3), 12.0)
    path = hdf5(tmp_path / "S1.he5", {f"HDFEOS/GRIDS/timeseries/{name}": v for name, v in datasets.items()})
    assert_pixels(read_displacement(path), ["r0c0", "r1c2"])
    assert attributes_of(read_displacement(path))["height"].tolist() == [12, 12]


def test_licsbas_has_its_mask_among_its_results(tmp_path):
    path = hdf5(tmp_path / "cum.h5", {"cum": METRES * 1000, "imdates": LABELS.astype(np.int32)})
    (tmp_path / "results").mkdir()
    KEPT.astype(np.float32).tofile(tmp_path / "results" / "mask")
    assert_pixels(read_displacement(path), ["r0c0", "r1c2"])


def test_an_empty_cube_of_terabytes_is_refused(tmp_path):
    path = hdf5(tmp_path / "timeseries.h5", {"date": LABELS})
    with pytest.importorskip("h5py").File(path, "a") as file:
        file.create_dataset("timeseries", (4, 10**6, 10**6), "f4", chunks=(1, 9, 9))
    with pytest.raises(InputError, match="limit"):
        open_displacement(path)


def saved(data, path):
    if path.suffix == ".zarr":
        pytest.importorskip("zarr")
        data.to_zarr(path, consolidated=False)
    else:
        data.to_netcdf(path)
    return path


@pytest.mark.parametrize("name", ["cube.nc", "cube.zarr"])
def test_a_cube_through_xarray(tmp_path, name):
    xarray = pytest.importorskip("xarray")
    axes = ("x", "time", "y")
    variables = {
        "displacement": (axes, METRES.transpose(2, 0, 1), {"units": "meters", "grid_mapping": "crs"}),
        "coherence": (axes, np.ones((3, 4, 2))),
        "bperp": ("time", np.arange(4.0)),
        "velocity": (("y", "x"), METRES[1]),
        "crs": ((), 0, {"crs_wkt": "EPSG:32611"}),
    }
    data = xarray.Dataset(variables, {"time": DATES, "x": [10.0, 20, 30], "y": [5.0, 4]}).transpose(
        "time", "y", "x"
    )
    frame = read_displacement(path := saved(data, tmp_path / name))
    assert_pixels(frame, PIXELS)
    assert (place(frame, "r1c2"), layout_of(frame).crs) == ([30, 4], "EPSG:32611")
    assert attributes_of(frame).loc["r1c2", "velocity"] == pytest.approx(0.006)
    assert (read_displacement(path, sheet="coherence") == 1).all(axis=None)
    assert len(pickle.loads(pickle.dumps(open_displacement(path).parts[0])).read().points) == 2
    masked = saved(data.assign(mask=(("y", "x"), KEPT)), tmp_path / f"masked_{name}")
    assert_pixels(read_displacement(masked), ["r0c0", "r1c2"])
    with pytest.raises(InputError, match=r"--sheet.*'up', 'coherence'|--sheet.*'coherence', 'up'"):
        read_displacement(saved(data.rename(displacement="up"), tmp_path / f"two_{name}"))


def test_gaps_in_a_cube_that_declares_no_fill_value(tmp_path):
    xarray, axes = pytest.importorskip("xarray"), ("time", "y", "x")
    values, valid = METRES.copy(), np.ones(METRES.shape, np.uint8)
    values[:, 0, 0], values[2, 0, 1], valid[1, 0, 1] = -9999, -9999, 0
    variables = {"timeseries": (axes, values), "recommended_mask": (axes, valid)}
    data = xarray.Dataset(variables, {"time": DATES}, {"UNIT": "m", "CENTER_LINE_UTC": "18720.4"})
    frame = read_displacement(saved(data, tmp_path / "cube.nc"))
    assert (sorted(frame), layout_of(frame).pass_time) == (PIXELS[1:], "05:12:00")
    np.testing.assert_allclose(frame["r0c1"], [0, np.nan, np.nan, 6], rtol=1e-6)


@pytest.mark.parametrize("axis", ["point", "space"])
def test_named_points_in_netcdf(tmp_path, axis):
    xarray = pytest.importorskip("xarray")
    places = {axis: ["a", "b", "c"], "lon": (axis, [1.0, 2, 3]), "lat": (axis, [7.0, 8, 9]), "time": DATES}
    data = xarray.Dataset({"d": ((axis, "time"), METRES[:, 0].T, {"units": "m"})}, places)
    frame = read_displacement(saved(data, tmp_path / "points.nc"), bbox=(1.5, 0, 4, 10))
    np.testing.assert_allclose(frame[["b", "c"]], 1000 * METRES[:, 0, 1:], rtol=1e-6)
    assert (place(frame, "c"), layout_of(frame).degrees) == ([3, 9], True)


def tiff(path, *bands, labels=None):
    rasterio = pytest.importorskip("rasterio")
    grid = {
        "height": 2,
        "width": 3,
        "crs": "EPSG:32611",
        "transform": rasterio.Affine(30, 0, 600, 0, -30, 900),
    }
    with rasterio.open(path, "w", count=len(bands), dtype="float32", nodata=-9999, **grid) as image:
        image.write(np.array(bands))
        image.units = ["meters"] * len(bands)
        image.descriptions = labels or [None] * len(bands)
    return path


@pytest.mark.parametrize("references", [(0, 0, 0), (0, 1, 1), (0, 1, 2)])
def test_a_folder_of_dated_geotiffs(tmp_path, references):
    for epoch, since in enumerate(references, 1):
        name = f"{DATES[since]:%Y%m%d}_{DATES[epoch]:%Y%m%d}.tif"
        tiff(tmp_path / name, np.where(METRES[1] == METRES[1, 0, 1], -9999, METRES[epoch] - METRES[since]))
        tiff(tmp_path / f"residuals_{name}", METRES[1])
    tiff(tmp_path / "velocity.tif", METRES[1])
    frame = read_displacement(tmp_path)
    assert_pixels(frame, [pixel for pixel in PIXELS if pixel != "r0c1"])
    assert (place(frame, "r1c2"), layout_of(frame).crs) == ([675, 855], "EPSG:32611")
    with pytest.raises(InputError, match="Give the folder"):
        read_displacement(tmp_path / name)
    tiff(tmp_path / f"20191201_{DATES[2]:%Y%m%d}.tif", METRES[1])
    with pytest.raises(InputError, match="network of interferograms"):
        read_displacement(tmp_path)


def test_a_geotiff_with_dated_bands(tmp_path):
    assert_pixels(
        read_displacement(tiff(tmp_path / "a.tif", *METRES, labels=list(map(str, DATES.date)))), PIXELS
    )


def test_opera_products_are_joined_across_their_reference_dates(tmp_path):
    xarray, pyproj = pytest.importorskip("xarray"), pytest.importorskip("pyproj")
    pytest.importorskip("rasterio")
    places = {
        axis: (axis, cells, {"standard_name": f"projection_{axis}_coordinate", "units": "m"})
        for axis, cells in (("x", [615.0, 645, 675]), ("y", [885.0, 855]))
    }
    for since, epoch in ((0, 1), (0, 2), (2, 3)):
        variables = {
            "displacement": (
                ("y", "x"),
                METRES[epoch] - METRES[since],
                {"units": "meters", "grid_mapping": "spatial_ref"},
            ),
            "recommended_mask": (("y", "x"), (KEPT | (epoch != 2)).astype(np.uint8)),
            "spatial_ref": ((), 0, pyproj.CRS(32611).to_cf()),
        }
        stamps = f"{DATES[since]:%Y%m%d}T140755Z_{DATES[epoch]:%Y%m%d}T14075{epoch}Z"
        xarray.Dataset(variables, places).to_netcdf(
            tmp_path / f"OPERA_L3_DISP-S1_IW_F1_VV_{stamps}_v1.0_2025040{epoch}T010101Z.nc"
        )
    frame = read_displacement(tmp_path)
    assert_pixels(frame[["r0c0", "r1c2"]], ["r0c0", "r1c2"])
    np.testing.assert_allclose(frame["r0c1"], [0, 2, np.nan, 6], rtol=1e-6)
    assert (layout_of(frame).pass_time, place(frame, "r1c2")) == ("14:07:52", [675, 855])
    assert layout_of(frame).wavelength == pytest.approx(0.05547, abs=1e-5)
    next(tmp_path.glob("*_20200129T140752Z_v*")).unlink()
    with pytest.raises(InputError, match="start on 2020-01-29, but none ends then"):
        read_displacement(tmp_path)


@pytest.mark.parametrize(("code", "native"), [(None, False), (3035, False), (4490, True)])
def test_geoparquet(tmp_path, code, native):
    import pyproj

    shapes = [
        {"x": x, "y": 45.0} if native else struct.pack("<BIddd", 1, 1001, x, 45, 0) for x in (9.0, 10.0)
    ]
    column = {"encoding": "point" if native else "WKB"} | (
        {"crs": pyproj.CRS(code).to_json_dict()} if code else {}
    )
    geo = json.dumps({"primary_column": "geometry", "columns": {"geometry": column}})
    table = pl.DataFrame({"id": ["a", "b"], "geometry": shapes, "20200105": [1, 2], "20200117": [3, 4]})
    table.write_parquet(tmp_path / "d.parquet", metadata={"geo": geo})
    frame = read_displacement(tmp_path / "d.parquet", bbox=(9.5, 0, 11, 50))
    assert (frame["b"].tolist(), place(frame, "b")) == ([2, 4], [10, 45])
    assert (layout_of(frame).crs, layout_of(frame).degrees) == (f"EPSG:{code or 4326}", code != 3035)


def test_sarvey_is_in_millimetres_and_pyproj_knows_degrees(tmp_path):
    raw = pytest.importorskip("pyogrio.raw")
    names = ["point_id", "velocity", "coherence", "omega", "dem_error", "D20200105", "D20200117"]
    shapes = np.array([struct.pack("<BIdd", 1, 1, 110, 30)], object)
    raw.write(
        str(tmp_path / "d.gpkg"), shapes, [np.array([7])] * 7, names, geometry_type="Point", crs="EPSG:4490"
    )
    layout = layout_of(read_displacement(tmp_path / "d.gpkg"))
    assert (layout.format, layout.unit, layout.degrees) == ("SARvey", "mm", True)


def test_the_xml_beside_an_egms_table_gives_the_pass(tmp_path):
    (tmp_path / "a.csv").write_text(
        "pid,latitude,longitude,easting,northing,mean_velocity,20200105\nx,45,9,1,2,0,1\n"
    )
    (tmp_path / "a.xml").write_text(
        "<product_id>S1A_IW_SLC__1SDV_20200105T171500_20200105T171527_0</product_id>"
    )
    assert read_displacement(tmp_path / "a.csv").index[0] == pd.Timestamp("2020-01-05 17:15")
