"""File options and sidecars through each client, fields of strings, and arrays that could be points or a grid."""

import json
import os

import numpy as np
import pytest
from geomd import Client, File, InvalidArgument
from numpy.testing import assert_allclose, assert_array_equal
from support.daemon import Daemon
from support.places import GEOM
from support.programs import output_of
from support.shapes import cube, grid_centres

rasterio = pytest.importorskip("rasterio")

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
NAMES = ["oak", None, "Zürich", "", "oak"]


def geom(geomd, *arguments):
    return json.loads(output_of(GEOM, *map(os.fspath, arguments), "--json", GEOMD_SERVER=geomd.url))


def image(path, **options):
    with rasterio.open(path, "w", width=4, height=3, count=1, dtype="uint8", **options) as file:
        file.write(np.arange(12, dtype="u1").reshape(3, 4), 1)
    return path


@pytest.mark.parametrize(("name", "world"), [("a.b.tif", "tfw"), ("A.TIF", "TFW"), ("a.png", "pgw"), ("a.tif", "wld")])
@pytest.mark.parametrize("steps", [(0.5, 0, 0, -0.5), (2, 0.3, 0.2, -1)])
def test_a_world_file_places_a_raster_as_gdal_does(geomd, client, tmp_path, name, world, steps):
    path = image(tmp_path / name)
    path.with_suffix(f".{world}").write_bytes("".join(f"{n}\r\n" for n in (*steps, 477000.25, 4205999.75)).encode())
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(2100).to_wkt(version="WKT1_ESRI"))
    with rasterio.open(path) as file:
        expected = np.stack(file.xy(*np.indices((3, 4)).reshape(2, -1)), axis=1)
    for grid in (dict(client.get(path)), geom(geomd, "get", path)["result"]):
        assert_allclose(grid_centres(grid).reshape(12, -1)[:, :2], expected, rtol=0, atol=1e-8)
        assert grid["crs"] == "EPSG:2100" and "has_spacing" not in grid.get("meta", {})


def test_the_file_outranks_its_sidecars_and_options_outrank_both(geomd, client, tmp_path):
    path = image(tmp_path / "a.tif", crs="EPSG:2100", transform=rasterio.Affine(2, 0, 100, 0, -2, 50))
    path.with_suffix(".tfw").write_text("1 0 0 -1 7 7")
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(3857).to_wkt())
    grid = client.get(path)
    assert (grid.crs, grid.origin, grid.spacing) == ("EPSG:2100", [101, 49], [2, -2])
    by_geom = geom(geomd, "get", "--object.crs", "28992", "--object", path, "--object.spacing", "4")["result"]
    for grid in (client.get(File(path, crs=28992, spacing=4)), by_geom):
        assert (grid["crs"], grid["origin"], grid["spacing"]) == ("EPSG:28992", [102, 48], [4, -4])


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_an_image_has_no_cell_size_until_it_is_given_one(client, tmp_path, name):
    grid = client.get(image(tmp_path / name))
    assert grid.meta["has_spacing"] is False
    assert "has_spacing" not in dict(client.get(dict(grid) | {"spacing": 2})).get("meta", {})
    grid = client.get(File(tmp_path / name, spacing=0.5))
    assert (grid.origin, grid.spacing) == ([0.25, 1.25], [0.5, -0.5]) and "has_spacing" not in dict(grid).get(
        "meta", {}
    )


@pytest.mark.parametrize("name", ["a.csv", "a.npy"])
def test_columns_units_and_up(geomd, client, tmp_path, name):
    path, rows = tmp_path / name, np.array([[1, 20.5, 10.5, 3], [2, 21.5, 11.5, 4]])
    np.save(path, rows) if name == "a.npy" else np.savetxt(path, rows, delimiter=",")
    by_geom = geom(geomd, "get", path, "--object.columns", "id,y,x,z", "--object.units", "ft", "--object.up", "y")
    for cloud in (client.get(File(path, columns=["id", "y", "x", "z"], units="ft", up="y")), by_geom["result"]):
        assert_array_equal(cloud["points"], rows[:, [2, 1, 3]])
        assert (list(cloud["id"]), cloud["units"], cloud["up"]) == ([1, 2], "ft", "y")


def test_options_that_do_not_fit_are_refused(client, tmp_path):
    client.get(cube()).save(path := tmp_path / "a.stl")
    for options in ({"columns": "x,y,z"}, {"spacing": 1}, {"units": "furlong"}):
        with pytest.raises(InvalidArgument) as error:
            client.get(File(path, **options))
        assert error.value.field == f"object.{next(iter(options))}"
    with pytest.raises(InvalidArgument, match="did you mean `crs`"):
        client.get({"file": path, "crss": "EPSG:2100"})
    (tmp_path / "a.csv").write_text("a,b,c,d\n1,2,3,4\n")
    with pytest.raises(InvalidArgument, match=r"geomd\.File\(path, columns=…\)"):
        client.get(tmp_path / "a.csv")


@pytest.mark.parametrize("shape", [(20, 4), (20, 9), (3, 10), (2, 50), (1, 20, 3)])
def test_arrays_that_could_be_points_are_no_grid_of_sites(client, shape):
    with pytest.raises(InvalidArgument, match='"points": array'):
        client.project_points(target=cube(), at=np.ones(shape))
    assert client.project_points(target=cube(), at={"values": np.ones(shape)}).distance.shape == shape


def test_normals_that_are_all_zero_count_as_absent(client):
    cloud = {"points": np.eye(3), "normals": np.zeros((3, 3))}
    assert "normals" in client.get(client.put(cloud))
    assert "normals" not in client.transform(object=cloud, transform=np.eye(4))


def test_text_stays_with_its_sites(geomd, client):
    cloud = {"points": np.arange(15.0).reshape(5, 3), "name": NAMES, "up": np.ones(5), "object_names": ["a"]}
    assert client.describe(cloud).summary["arrays"]["name"] == {"dtype": "string", "shape": [5]}
    moved = client.get(client.transform(object=cloud, transform=np.eye(4), keep=True))
    assert moved.name == NAMES and moved.object_names == ["a"] and moved.up.tolist() == [1] * 5
    assert client.get(client.project_points(target=cube(), at=cloud, keep=True)).name == NAMES
    assert "no place for the text in name" in geomd.get(object=cloud, format="ply").summary["warnings"][0]
    with pytest.raises(InvalidArgument, match="holds text"):
        client.statistics(object=cloud, field="name")


def test_text_is_stored(tmp_path):
    cloud = {"points": np.ones((5, 3)), "name": NAMES}
    with Daemon("--state-dir", str(tmp_path)) as daemon, Client(daemon.url) as client:
        handle = client.put(cloud).handle
    with Daemon("--state-dir", str(tmp_path)) as daemon, Client(daemon.url) as client:
        assert client.get(handle).name == NAMES


def test_a_list_of_objects_is_joined(geomd, tmp_path):
    for folder, row in {"a": "1 2 3", "b": "6 5 4"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "scan.xyz").write_text(f"{row}\n")
    with Client(geomd.url) as client:
        parts = [str(tmp_path / "a/scan.xyz"), File(tmp_path / "b/scan.xyz", columns="z,y,x"), client.put([[7, 8, 9]])]
        assert_array_equal(
            client.merge([*parts, np.zeros((1, 3))])["points"], [[1, 2, 3], [4, 5, 6], [7, 8, 9], [0] * 3]
        )
        assert client.neighbors([np.eye(3), np.ones((2, 3))], at=[[1, 1, 1]])["index"].tolist() == [[3]]
