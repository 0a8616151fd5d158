"""pandas, GeoPandas and laspy in, and the first two out, against the same data in a file."""

import io

import geomd
import numpy as np
import pytest
from support import scenes
from support.places import public_file
from support.shapes import cube, cube_distance

pd = pytest.importorskip("pandas")
gpd = pytest.importorskip("geopandas")
shapely = pytest.importorskip("shapely")
laspy = pytest.importorskip("laspy")

POINTS = np.random.default_rng(3).normal(0.5, 1, (6, 3))
X, Y, Z = POINTS.T
NAMES = ["a", None, "c, d", 'e"', "é", "f"]
SCENE = scenes.town(20, 26, origin=[85000.5, 447019.5], spacing=[1, -1], crs="EPSG:28992")


def assert_same_object(found, expected):
    assert found.keys() - {"meta"} == expected.keys() - {"meta"}
    for name in expected.keys() - {"meta"}:
        if isinstance(expected[name], np.ndarray):
            np.testing.assert_allclose(found[name], expected[name], 1e-15, err_msg=name)
        else:
            assert found[name] == expected[name], name


@pytest.mark.parametrize(
    "columns",
    [
        {"z": Z, "y": Y, "x": X},
        {"id": range(6), "Northing": Y, "Easting": X, "name": NAMES, "Ortho Height": Z, "kind": pd.Categorical(NAMES)},
        {"easting_m": X, "northing_m": Y, "height (ft)": Z, "a.b": pd.array([1, None, 3, 4, 5, 6], "Int64")},
        {"lat": Y, "lon": X},
        {"x": X, "y": Y, "z": Z, "nz": X, "ny": Y, "nx": Z, "red": range(6), "green": 200, "blue": 9, "note": Z},
        {"X": X, "Y": Y, "Z": Z, "w[0]": X, "w[1]": Y, "when": pd.date_range("2025-01-01", periods=6)},
        {0: X, 1: Y, 2: Z},
    ],
    ids=lambda columns: " ".join(map(str, columns)),
)
def test_a_frame_is_what_its_csv_is(client, tmp_path, columns):
    frame = pd.DataFrame(columns)
    frame.to_csv(tmp_path / "in.csv", index=False)
    found, expected = client.get(frame), client.get(tmp_path / "in.csv")
    assert_same_object(found, expected)
    assert dict(found).get("meta") == dict(expected).get("meta")
    assert "colors" not in found or found.colors.dtype == expected.colors.dtype


def test_results_line_up_with_the_frame(client):
    frame = pd.DataFrame({"z": Z, "y": Y, "x": X, "name": NAMES}, pd.Index([9, 3, 7, 1, 5, 2], name="id"))
    result = client.project_points(cube(), frame, sign="normal", mask=frame.z < 9, outputs=["distance", "closest"])
    frame["distance"] = result.to_pandas().distance
    np.testing.assert_allclose(frame.distance, cube_distance(POINTS), atol=1e-6)
    chained = client.project_points(cube(), client.get(client.put(frame)), sign="normal").to_pandas()
    np.testing.assert_allclose(frame.assign(again=chained.distance).again, frame.distance)
    masked = client.project_points(cube(), frame, mask=(frame.name == "a").sort_index()).distance
    assert np.isfinite(masked).tolist() == [name == "a" for name in NAMES]
    assert list(result.to_pandas())[:3] == ["x", "y", "z"] and result.to_pandas().name.tolist()[2] == NAMES[2]
    np.testing.assert_array_equal(result.to_xarray().closest, result.closest)
    np.testing.assert_array_equal(client.get(frame.set_index(["x", "y"])).points, POINTS)
    np.testing.assert_array_equal(client.get(frame[["x", "y", "z"]].set_axis([1, 2, 3], axis=1)).points, POINTS)


def test_to_pandas_has_the_rows_and_columns_of_the_csv(client):
    days = {"start": "2025-06-01", "end": "2025-06-03", "every": "day", "utc_offset": 1, "step": 60}
    cloud = {"points": POINTS, "normals": POINTS, "colors": np.ones((6, 4), "u1"), "pair": POINTS[:, :2]}
    for result in [
        client.put(cloud),
        client.get(cube() | {"face_area": np.ones(12), "weight": np.arange(8)}),
        client.sky_view(SCENE, azimuths=2, outputs=["sky_view", "horizon"]),
        client.sunlight(SCENE, **days),
        client.sunlight(SCENE, at=POINTS[:, :2] + [85009, 447009], **days),
    ]:
        found = result.to_pandas()
        without_faces = {name: value for name, value in dict(result).items() if name != "face_area"}
        given = without_faces if result.kind == "mesh" else result
        expected = pd.read_csv(io.BytesIO(client.get(given, format="csv").content))
        if "period" in expected:
            assert (found.pop("period") == pd.to_datetime(expected.pop("period"))).all()
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_like=True)
        assert len(result.to_geopandas()) == len(client.get(given).to_pandas())


def test_what_would_lose_its_meaning_is_refused(client):
    class Quantity(np.ndarray):
        units = "mm"

    frame = pd.DataFrame({"z": Z, "y": Y, "x": X})
    for at, saying in [
        (pd.DataFrame(POINTS, columns=list("abc")), "cannot be told among the columns"),
        (frame.rename(columns={"z": "level"}).iloc[:, ::-1], "cannot be told"),
        (frame.assign(x="text"), "cannot be told"),
        (frame.set_axis(["1.5", "2.5", "0.1"], axis=1), "cannot be told"),
        (pd.DataFrame(np.ones((3, 12))), "shape"),
        ({"points": frame}, "the names of its columns"),
        (frame.x, "at"),
        ((frame.x, frame.y, frame.z), "give a DataFrame"),
        (np.meshgrid(X, Y[:4]), "an array for each coordinate"),
        (frame.to_records(), "give real numbers"),
        (POINTS.view(Quantity), "its unit"),
        (list(POINTS.view(Quantity)), "its unit"),
        (object(), "cannot be sent"),
    ]:
        with pytest.raises(geomd.InvalidArgument, match=saying):
            client.project_points(cube(), at)
    with pytest.raises(geomd.InvalidArgument, match="order x, y, z"):
        client.estimate_normals(POINTS, viewpoint=frame.mean())
    masked = np.ma.masked_less(POINTS, 0)
    for at in (masked, list(masked)):
        np.testing.assert_array_equal(np.isnan(client.project_points(cube(), at).distance), masked.mask.any(1))


@pytest.fixture
def roofs():
    hole = shapely.box(85002, 447002, 85010, 447010) - shapely.box(85004, 447004, 85006, 447006)
    parts = shapely.MultiPolygon([shapely.box(85012, 447002, 85015, 447005), shapely.box(85018, 447012, 85022, 447018)])
    return gpd.GeoDataFrame({"name": ["é", None], "floors": [2.5, np.nan]}, geometry=[hole, parts], crs=28992)


def test_features_are_what_their_file_is(client, roofs, tmp_path):
    points = roofs.set_geometry(roofs.centroid).rename(columns={"floors": "height"})
    for number, frame in enumerate([roofs, roofs.to_crs(4326), roofs.boundary, points, points.force_3d(4)]):
        frame.to_file(tmp_path / f"{number}.gpkg", promote_to_multi=False)
        numbered = frame.set_axis(pd.Index([1, 2], name="fid"))
        assert_same_object(client.get(numbered), client.get(tmp_path / f"{number}.gpkg"))
    assert client.project_points(roofs.geometry[0], [[85005, 447005]]).distance == pytest.approx(1)


def test_zones_and_points_come_back_as_geopandas(client, roofs):
    table = client.summarize(client.sky_view(SCENE, azimuths=4), roofs.to_crs(4326))
    found = table.to_geopandas()
    np.testing.assert_allclose(found["area"], roofs.area, 1e-3)
    assert (found.to_crs(28992).symmetric_difference(roofs).area < 0.1).all() and found.name[0] == "é"
    np.testing.assert_allclose(table.to_pandas().sky_view_mean, found.sky_view_mean, 1e-6)
    assert client.get(roofs).to_geopandas().geom_equals(roofs).all()

    sites = gpd.GeoSeries([*roofs.centroid, None], index=list("abc"), crs=28992).to_crs(4326)
    found = client.sky_view(SCENE, at=sites, azimuths=4).to_geopandas()
    expected = client.sky_view(SCENE, at=roofs.centroid.get_coordinates(), azimuths=4).sky_view
    np.testing.assert_allclose(found.sky_view, [*expected, np.nan], atol=1e-3)
    assert found.crs == 4326 and found.geometry[:2].geom_equals(sites[:2]).all()


@pytest.mark.filterwarnings("ignore::geomd.DaemonWarning")
def test_a_table_lines_up_with_its_zones(client, roofs):
    zones = pd.concat([roofs.set_geometry([None, roofs.centroid[0]], crs=roofs.crs), roofs]).set_axis([0, 3, 2, 1])
    table = client.summarize(SCENE, zones)
    for found in (table.to_pandas(), table.to_geopandas()):
        np.testing.assert_allclose(zones.assign(found=found["area"]).found, [np.nan, np.nan, *roofs.area], 1e-3)
    days = {"start": "2025-06-01", "end": "2025-06-03", "every": "day", "utc_offset": 1, "step": 60}
    table = client.summarize(client.sunlight(SCENE, **days), zones)
    for found in (table.to_pandas(), table.to_geopandas()):
        np.testing.assert_allclose(found["area"].groupby(level=0).mean(), zones.area[[1, 2]], 1e-3)


def test_laspy_data_is_what_its_file_is(client, tmp_path):
    las = laspy.create(point_format=7)
    las.header.add_crs(pytest.importorskip("pyproj").CRS(28992))
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "f4"))
    las.x, las.y, las.z = POINTS.T * 100
    las.echo, las.classification, las.withheld = Z, [2, 2, 6, 6, 7, 1], [0, 1, 0, 0, 0, 0]
    las.write(tmp_path / "in.laz")
    assert_same_object(client.get(las), client.get(tmp_path / "in.laz"))
    assert client.get(las[las.classification == 6]).points.shape == (2, 3)
    with pytest.raises(geomd.InvalidArgument):
        client.get(las.points)


@pytest.mark.parametrize("name", ["points/simple.copc.laz", "points/autzen_bmx_1_4.las", "lidar/delft_footprints.gpkg"])
def test_public_files(client, name):
    path = public_file(name)
    opened = gpd.read_file(path, fid_as_index=True) if "gpkg" in name else laspy.read(path)
    assert_same_object(client.get(opened), client.get(path))
