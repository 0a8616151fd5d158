"""merge, and the fields that join several objects."""

import io
import json
import subprocess

import numpy as np
import pytest
from support.client import Upload, refused
from support.places import GEOM
from support.programs import Oracle
from support.shapes import cube

laspy, pyproj = Oracle("laspy"), Oracle("pyproj")


def numbered(*objects):
    return {str(number): thing for number, thing in enumerate(objects)}


def tile(values, x, y, **more):
    return {"values": np.array(values), "origin": [x, y], "spacing": [2, -2], "crs": "EPSG:28992"} | more


def test_clouds_keep_every_field(geomd):
    first = {"points": np.eye(3, dtype="f4"), "class": np.array([1, 2, 200], "u1"), "tree": ["oak", None, "ash"]}
    first |= {"colors": np.full((3, 3), 255, "u1"), "id": np.full(3, 2**62 + 1)}
    second = {"points": np.full((2, 3), 0.1), "class": np.array([-1, 5], "i1"), "heat": np.array([0.5, 1], "f4")}
    second |= {"colors": np.full((2, 4), 300, "u2"), "crs": "EPSG:28992"}
    third = {"points": np.zeros((1, 3)), "tree": ["ash"]}
    joined = geomd.merge(objects=numbered(first, geomd.store(second), np.zeros((0, 2)), third))
    np.testing.assert_array_equal(joined["points"], np.r_[first["points"], second["points"], third["points"]])
    np.testing.assert_array_equal(joined["heat"], [np.nan] * 3 + [0.5, 1, np.nan])
    assert joined["class"].tolist() == [1, 2, 200, -1, 5, 0] and joined["id"].tolist() == [2**62 + 1] * 3 + [0] * 3
    assert joined["tree"] == ["oak", None, "ash", None, None, "ash"] and joined["crs"] == "EPSG:28992"
    assert joined["colors"].tolist() == [[65535] * 4] * 3 + [[300] * 4] * 2 + [[0] * 4]


def test_clouds_come_into_one_frame(geomd):
    first = {"points": [[84_900.0, 447_500, 1]], "crs": "EPSG:28992"}
    x, y = pyproj.Transformer.from_crs(25831, 25832).transform(593_000, 5_763_000)
    pair = [{"points": [[x, y, 1]], "crs": "EPSG:25832"}, {"points": [[593_000, 5_763_000, 2]], "crs": "EPSG:25831"}]
    answer = geomd.merge(objects=pair)
    np.testing.assert_allclose(answer["points"], [[x, y, 1], [x, y, 2]], rtol=0, atol=1e-4)
    assert answer["crs"] == "EPSG:25832" and answer.summary["reprojected"]["input"] == "objects"

    scans = [
        {"points": [[1, 2, 3]], "units": "m", "up": "z"},
        {"points": [[1000, 2000, 3000]], "units": "mm", "up": "y"},
    ]
    np.testing.assert_allclose(geomd.merge(objects=scans)["points"], [[1, 2, 3], [1, -3, 2]])
    np.testing.assert_allclose(geomd.merge(objects=scans[::-1])["points"], [[1e3, -3e3, 2e3], [1e3, 2e3, 3e3]])
    with refused(field="objects.crs", saying="input 1"):
        geomd.merge(objects=[first, {"points": [[0, 0, 0]]}])


def test_meshes_keep_their_faces_and_names(geomd):
    vertices, faces = cube()["vertices"], cube()["faces"]
    halves = np.arange(12, dtype="i4") // 6
    first = {"vertices": vertices, "faces": faces, "face_object": halves, "object_names": ["a", "b"]}
    first |= {"face_surface": halves, "surface_names": ["Roof", "Wall"]}
    second = first | {"vertices": vertices + 5, "object_names": ["b", "c"], "surface_names": ["Wall", "Floor"]}
    joined = geomd.merge(objects=numbered(first, second, {"vertices": vertices - 5, "faces": faces}))
    np.testing.assert_array_equal(
        joined["vertices"][joined["faces"]], np.concatenate([vertices[faces] + by for by in (0, 5, -5)])
    )
    assert joined["object_names"] == ["a", "b", "b", "c", "input 2"]
    assert joined["face_object"][::6].tolist() == [0, 1, 2, 3, 4, 4]
    assert [joined["surface_names"][i] for i in joined["face_surface"][::6]] == [
        "Roof",
        "Wall",
        "Wall",
        "Floor",
        "",
        "",
    ]


def test_withheld_points_keep_their_places(geomd):
    points, files = np.arange(27.0).reshape(3, 3, 3), []
    for part, withheld in zip(points, ([0, 0, 0], [1, 0, 0], [0, 1, 1]), strict=True):
        las, content = laspy.create(point_format=6), io.BytesIO()
        las.xyz = part
        las.withheld = np.array(withheld)
        las.write(content)
        files.append(Upload("a.las", content.getvalue()))
    joined = laspy.read(io.BytesIO(geomd.merge(objects=files, format="las").content))
    np.testing.assert_allclose(joined.xyz, points.reshape(-1, 3))
    assert np.flatnonzero(joined.withheld).tolist() == [3, 7, 8]


def test_tiles_make_a_mosaic(geomd):
    joined = geomd.merge(objects=numbered(tile([[1, 2], [3, 4]], 11, 21), tile([[5, 6], [7, np.nan]], 9, 23)))
    np.testing.assert_array_equal(joined["values"], [[5, 6, np.nan], [7, 1, 2], [np.nan, 3, 4]])
    assert (joined["origin"], joined["spacing"], joined["crs"]) == ([9, 23], [2, -2], "EPSG:28992")
    whole = np.array([[1, 2]], "i2")
    assert geomd.merge(objects=numbered(tile(whole, 1, 1), tile(whole, 5, 1)))["values"].dtype == "i2"
    np.testing.assert_array_equal(
        geomd.merge(objects=numbered(tile(whole, 1, 1), tile(whole, 7, 1)))["values"], [[1, 2, np.nan, 1, 2]]
    )


def test_a_field_joins_files_each_with_its_sidecars(geomd):
    image = geomd.get(object={"values": np.full((2, 2), 9, "u1")}, format="png").content
    files = [Upload("b.pgw", b"1 0 0 -1 12.5 5.5"), Upload("a.png", image), Upload("b.png", image)]
    joined = geomd.merge(objects=[*files, Upload("a.pgw", b"1 0 0 -1 10.5 5.5")])
    assert joined["origin"] == [10.5, 5.5] and joined["values"].tolist() == [[9] * 4] * 2

    tables = [Upload("a.csv", b"x,y,z\n0.5,0.5,1\n"), Upload("b.xyz", b"1.5 0.5 2\n")]
    grid = geomd.rasterize(cloud=tables, spacing=1, **{"cloud.crs": "EPSG:28992"})
    assert grid["values"].tolist() == [[1, 2]] and grid["crs"] == "EPSG:28992"
    handles = [geomd.store(table) for table in tables]
    assert geomd.project_points(target=handles, at=[[1.5, 0.5, 3]], outputs=["index"])["index"].tolist() == [1]


@pytest.mark.parametrize(
    ("saying", "objects"),
    [
        ("cannot be joined to a cloud", [np.eye(3), cube()]),
        ("`points` has 2 numbers", [np.eye(3), np.eye(2)]),
        ("text in one input", [{"points": np.eye(2), "a": [1, 2]}, {"points": np.eye(2), "a": ["b", "c"]}]),
        ("do not line up", [tile([[1]], 1, 1), tile([[1]], 4, 1)]),
        ("do not line up", [tile([[1]], 1, 1), tile([[1]], 3, 1, spacing=[1, -1])]),
        ("not reprojected", [tile([[1]], 5e5, 5e6, crs="EPSG:25832"), tile([[1]], 5e5, 5e6, crs="EPSG:25831")]),
        ("have no place", [{"values": np.ones((4, 4))}] * 2),
    ],
)
def test_what_cannot_be_joined(geomd, saying, objects):
    with refused(field="objects", saying=saying):
        geomd.merge(objects=numbered(*objects))


def test_geom_joins_what_follows_a_field(geomd, tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.xyz").write_text(f"{number} 0 0\n")
    handle = geomd.store(tmp_path / "1.xyz")
    for words in (
        ["merge", "0.xyz", handle, "2.xyz"],
        ["merge", "--objects", "0.xyz", "--objects", "1.xyz", "2.xyz", "--objects.crs", "EPSG:28992"],
        [
            "select",
            "--zones",
            '{"vertices": [[-1,-1],[9,-1],[-1,9]], "segments": [[0,1],[1,2],[2,0]]}',
            "0.xyz",
            "1.xyz",
            "2.xyz",
        ],
    ):
        printed = subprocess.check_output([GEOM, *words, "--json", "--server", geomd.url], cwd=tmp_path)
        assert json.loads(printed)["result"]["points"] == [[0, 0, 0], [1, 0, 0], [2, 0, 0]]
