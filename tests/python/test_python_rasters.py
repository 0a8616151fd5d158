"""xarray and rasterio in, and xarray out, against the same data in a file."""

import geomd
import numpy as np
import pytest
from support import scenes
from support.places import public_file

rasterio = pytest.importorskip("rasterio")
rioxarray = pytest.importorskip("rioxarray")
xr = pytest.importorskip("xarray")
pyproj = pytest.importorskip("pyproj")

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:(rioxarray|rasterio)")

HEIGHTS = scenes.town(20, 26)["values"]
NORTH_UP = rasterio.Affine(0.3, 0, 476000.1, 0, -0.7, 4206000.2)
WITH_HOLE = np.where(np.arange(26) == 4, -9999, HEIGHTS * 10)
COLORS = np.random.default_rng(0).integers(0, 3, (3, 20, 26), "u1")
FILES = {
    "plain": (HEIGHTS, {}),
    "nodata": (WITH_HOLE.astype("f4"), {"nodata": -9999}),
    "lowest": (np.where(WITH_HOLE == -9999, np.finfo("f4").min, HEIGHTS), {"nodata": -3.40282e38}),
    "scaled": (WITH_HOLE.astype("i2"), {"nodata": -9999, "scales": [0.1], "offsets": [200]}),
    "turned": (HEIGHTS, {"transform": rasterio.Affine(0.8, 1.2, 476000, 0.6, -1.6, 4206000)}),
    "degrees": (HEIGHTS, {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-5, 0, 18, 0, -1e-5, 69)}),
    "feet": (HEIGHTS, {"units": ["ft"]}),
    "bands": (np.stack([HEIGHTS, 2 * HEIGHTS]), {}),
    "colors": (COLORS, {"nodata": 0, "photometric": "rgb"}),
    "one row": (HEIGHTS[:1], {}),
}


def write_tif(path, values, **profile):
    bands, later = values.reshape(-1, *values.shape[-2:]), ("scales", "offsets", "units")
    options = {"crs": "EPSG:2100", "transform": NORTH_UP} | {k: v for k, v in profile.items() if k not in later}
    with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], dtype=bands.dtype, **options) as file:
        file.write(bands)
        for name in profile.keys() & later:
            setattr(file, name, profile[name])
    return path


def steps_of(grid):
    return np.reshape(dict(grid).get("axes", np.eye(3)), (3, 3))[:2, :2] * grid.spacing[:2]


def assert_same_grid(found, expected):
    np.testing.assert_allclose(found.values, expected.values, 1e-6)
    np.testing.assert_allclose(found.origin, expected.origin, 1e-14)
    np.testing.assert_allclose(steps_of(found), steps_of(expected), 1e-9)


@pytest.fixture
def dem(tmp_path):
    return write_tif(tmp_path / "dem.tif", WITH_HOLE.astype("f4"), nodata=-9999)


@pytest.mark.parametrize("case", FILES)
def test_a_raster_is_what_its_file_is(client, tmp_path, case):
    path = write_tif(tmp_path / "in.tif", FILES[case][0], **FILES[case][1])
    expected = client.get(path)
    with rasterio.open(path) as dataset, rioxarray.open_rasterio(path) as array:
        for given in (dataset, array, array.transpose("x", "band", "y"), expected.to_xarray()):
            assert_same_grid(client.get(given), expected)
            if expected.values.ndim == 2:
                sky = client.sky_view(given, azimuths=4)
                np.testing.assert_allclose(sky.sky_view, client.sky_view(path, azimuths=4).sky_view, atol=1e-6)
                assert sky.crs[:9] == expected.crs[:9] or case == "feet"


def test_decoded_cut_and_sorted_arrays_keep_their_place(client, dem):
    whole = client.sky_view(dem, azimuths=8).to_xarray()
    with (
        xr.open_dataset(dem, engine="rasterio") as dataset,
        rioxarray.open_rasterio(dem, masked=True, chunks=8) as lazy,
    ):
        for given in (dataset, lazy, lazy.sortby("y"), lazy.rename(x="easting", y="northing").squeeze().T):
            sky = client.sky_view(given, azimuths=8).to_xarray().sky_view
            both = xr.align(sky, given, join="exact")[0]
            both = both.rename(easting="x", northing="y") if "easting" in both.dims else both
            np.testing.assert_allclose(both.sortby("y", ascending=False), whole.sky_view, atol=1e-5)
            assert sky.rio.crs.to_epsg() == 2100
        part = client.get(lazy[0, 3::2, 5:])
    np.testing.assert_allclose(part.origin[:2], NORTH_UP @ (5.5, 3.5), 1e-14)
    np.testing.assert_allclose(part.spacing[:2], [0.3, -1.4], 1e-9)


@pytest.mark.parametrize("case", ["plain", "turned", "bands"])
def test_rioxarray_writes_a_result_where_it_belongs(client, tmp_path, case):
    path = write_tif(tmp_path / "in.tif", FILES[case][0], **FILES[case][1])
    client.get(client.put(path)).to_xarray()["values"].rio.to_raster(tmp_path / "out.tif")
    assert_same_grid(client.get(tmp_path / "out.tif"), client.get(path))
    assert client.get(tmp_path / "out.tif").crs == "EPSG:2100"
    with rasterio.open(tmp_path / "out.tif") as written:
        assert np.isnan(written.nodata)


def test_unsigned_numbers_in_a_signed_type(client):
    stored = np.array([[40000, 65535], [1, 2]], "u2").astype("i2")
    array = xr.DataArray(stored, dims=("y", "x"), attrs={"_Unsigned": "true", "_FillValue": -1, "scale_factor": 0.5})
    np.testing.assert_array_equal(client.get(array).values, [[20000, np.nan], [0.5, 1]])


def test_a_raster_as_a_mask_and_as_tiles(client, dem):
    with rioxarray.open_rasterio(dem, masked=True) as array:
        mask = (array[0] > 0).sortby("y").T
        found = client.sky_view(array, mask=mask, azimuths=4).sky_view
        np.testing.assert_array_equal(np.isfinite(found), WITH_HOLE > 0)
        assert_same_grid(client.merge([array[:, :9], array[:, 9:]]), client.get(dem))


def test_longitudes_volumes_and_periods(client):
    coordinates = {"lat": (69 + 1e-3 * np.arange(20)).astype("f4"), "lon": (18 + 1e-3 * np.arange(26)).astype("f4")}
    globe = xr.DataArray(HEIGHTS, coordinates)
    days = {"start": "2025-06-01", "end": "2025-06-03", "every": "day", "utc_offset": 1, "step": 60}
    sun = client.sunlight(globe, **days)
    hours = sun.to_xarray().sun_hours
    assert sun.crs == "EPSG:4326" and hours.dims == ("period", "lat", "lon") and (hours.lon == globe.lon).all()
    np.testing.assert_array_equal(hours.sel(period="2025-06-02"), sun.sun_hours[..., 1])

    values, along = np.random.default_rng(1).random((3, 4, 5)), {"units": "microns"}
    steps = {"x": ("x", 2.0 * np.arange(3), along), "y": ("y", 7 - np.arange(4), along), "z": np.arange(5) / 2}
    volume = client.get(xr.DataArray(values, steps, ["x", "y", "z"]))
    np.testing.assert_array_equal(volume.values, values.T)
    assert (list(volume.origin), list(volume.spacing), volume.units) == ([0, 7, 0], [2, -1, 0.5], "um")
    assert dict(client.get(volume.to_xarray())).keys() == dict(volume).keys()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_what_has_no_clear_place_is_refused(client, tmp_path):
    y, x = np.arange(20.0), np.arange(26.0)
    grid, path = xr.DataArray(HEIGHTS, {"y": y, "x": x}), tmp_path / "bare.tif"
    write_tif(path, HEIGHTS, crs=None, transform=None)
    with rasterio.open(path) as dataset, rioxarray.open_rasterio(path) as array:
        for given, saying in [
            (dataset, "spacing"),
            (array, "spacing"),
            (xr.DataArray(HEIGHTS, dims=["y", "x"]), "spacing"),
            (grid.assign_coords(x=x**1.1), "`x` is not evenly spaced"),
            (grid.rename(x="column"), "needs x and y"),
            (grid.expand_dims(depth=3), "further dimensions"),
            (grid.assign_attrs(grid_mapping="lambert"), "did not come with it"),
            (grid.assign_coords(x=("x", x, {"units": "km"})).assign_attrs(units="m"), "is in km"),
            (grid.drop_vars(["x", "y"]).assign_coords(lon=(("y", "x"), HEIGHTS)), "has the coordinates"),
            ({"values": grid}, "would lose its coordinates"),
            ({"values": grid.to_dataset(name="height")}, "would lose its coordinates"),
        ]:
            with pytest.raises(geomd.InvalidArgument, match=saying):
                client.sky_view(given)
    with pytest.raises(geomd.InvalidArgument, match="closed"):
        client.sky_view(dataset)


def test_the_file_behind_a_raster_is_not_overwritten(client, dem):
    with rasterio.open(dem) as dataset, rioxarray.open_rasterio(dem) as array:
        for given in (dataset, array):
            with pytest.raises(geomd.InvalidArgument, match="overwrite"):
                client.gradient(given).save(dem)


@pytest.mark.parametrize("name", ["bilbao_dem_int16.tif", "luxembourg_degrees.tif", "vinschgau_nodata.tif"])
def test_public_rasters(client, name):
    path = public_file(f"terrain/{name}")
    expected = client.get(path)
    with rasterio.open(path) as dataset, rioxarray.open_rasterio(path) as array:
        for found in map(client.get, (dataset, array)):
            assert_same_grid(found, expected)
            assert pyproj.CRS(found.crs).equals(expected.crs, ignore_axis_order=True)
