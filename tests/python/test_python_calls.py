"""What the Python client takes, and the errors that it raises."""

import datetime
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from geomd import Client, DaemonWarning, Error, InvalidArgument, NotFound, ResourceExhausted, Unimplemented
from oracles import bundles
from support import scenes
from support.shapes import cube, cube_distance

POINTS = np.random.default_rng(3).normal(0.5, 1, (200, 3))


@pytest.mark.filterwarnings("ignore::geomd.DaemonWarning")
def test_the_first_example(client, no_daemon, tmp_path, monkeypatch):
    import geomd

    monkeypatch.chdir(tmp_path)
    client.get(cube()).save("part.stl")
    points = POINTS

    client = geomd.Client()
    part = client.put("part.stl")
    distance = client.project_points(target=part, at=points).distance
    volume = client.project_points(target=part, at={"spacing": 0.5}, margin=3, sign="winding", keep=True)
    client.isosurface(grid=volume, level=2.0).save("offset.stl")

    np.testing.assert_allclose(distance, np.abs(cube_distance(points)), atol=1e-5)
    offset = client.get("offset.stl").vertices
    assert len(offset) > 0 and np.allclose(cube_distance(offset), 2, atol=0.05)
    client.close()


@pytest.mark.parametrize(
    "given",
    [
        np.asfortranarray,
        lambda points: np.repeat(points, 2, 0)[::2],
        lambda points: points.astype(">f8"),
        lambda points: points.astype("f2"),
        lambda points: points.astype(np.longdouble),
        lambda points: points.astype("u8"),
        lambda points: points.astype(object),
        lambda points: points.tolist(),
        lambda points: list(points),
        lambda points: {"points": points, "meta": {"note": [1, 2]}},
    ],
)
def test_points_in_any_layout(client, given):
    points = np.random.default_rng(0).integers(0, 5, (40, 3)).astype("f8")
    np.testing.assert_allclose(client.project_points(cube(), given(points)).distance, cube_distance(points), atol=1e-5)


def test_missing_values_and_no_sites(client):
    masked = np.ma.masked_equal([[0, 0, 3], [-9, 0, 0]], -9)
    for at in (masked, [[0, 0, 3], [np.nan, 0, 0]], [[0, 0, np.float32(3)], [None, np.nan, 0]]):
        np.testing.assert_equal(client.project_points(cube(), at).distance, [2, np.nan])
    assert client.project_points(cube(), np.empty((0, 3)), outputs=["closest"]).closest.shape == (0, 3)


def test_files_handles_and_arrays_mix(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = 'a "pièce"; 1\n.STL'
    client.get(cube()).save(name)
    mask = POINTS[:, 0] > 0.5
    np.save("mask.npy", mask)
    stored = client.put(cube())
    expected = np.where(mask, cube_distance(POINTS), np.nan)
    for target in (name, tmp_path / name, stored, stored.handle):
        for given_mask in (mask, "mask.npy"):
            at = {"points": POINTS, "crs": "EPSG:2100"}
            result = client.project_points(target, at, mask=given_mask, sign="normal", max_distance=np.float32(9))
            np.testing.assert_allclose(result.distance, expected, atol=1e-5)


def test_trimesh_objects(client):
    trimesh = pytest.importorskip("trimesh")
    box, scene = trimesh.Trimesh(**cube()), trimesh.Scene()
    scene.add_geometry(trimesh.creation.box(), transform=trimesh.transformations.translation_matrix([0.5] * 3))
    for target in (box, scene):
        distance = client.project_points(target, trimesh.PointCloud(POINTS), sign="winding").distance
        np.testing.assert_allclose(distance, cube_distance(POINTS), atol=1e-5)
    box.visual.vertex_colors = [10, 20, 30, 255]
    assert (client.get(box).colors == [10, 20, 30, 255]).all()


def test_names_and_dates(client):
    bundle = bundles.scene(["PINHOLE"])
    bundle["image_names"] = np.array(bundle["image_names"])
    refined = client.bundle_adjust(bundle, fixed_cameras=[np.int64(0), "image 1.jpg"], max_iterations=2)
    assert (refined.poses == bundle["poses"]).all(1).tolist() == [True] * 2 + [False] * 6

    end = datetime.datetime(2025, 3, 21, tzinfo=datetime.UTC)
    for start in (datetime.date(2025, 3, 20), np.datetime64("2025-03-20")):
        sun = client.sunlight(scenes.plain(1), start=start, end=end, utc_offset=0, latitude=0, longitude=0)
        np.testing.assert_allclose(sun.sun_hours, 12, atol=0.2)


def test_arrays_are_not_copied(client):
    """Memory stays near the answer's own size, whichever way the points are sent."""
    points, target = np.full((1 << 20, 3), np.nan, "f4"), client.put(cube())
    tracemalloc.start()
    distance = client.project_points(target, points).distance
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert distance.flags.writeable and distance.flags.aligned and peak < 1.2 * distance.nbytes


@pytest.mark.parametrize(
    ("kind", "field", "saying", "fields"),
    [
        (InvalidArgument, "max_distanse", "max_distance", {"max_distanse": 1}),
        (InvalidArgument, "threshold", "number", {"threshold": float("nan")}),
        (InvalidArgument, "at", "complex", {"at": POINTS + 0j}),
        (InvalidArgument, "at", "ragged", {"at": [[0, 0, 0], [0, 0]]}),
        (InvalidArgument, "at", "cannot be sent", {"at": iter(POINTS)}),
        (InvalidArgument, "target", "COLMAP", {"target": os.path.dirname(__file__)}),
        (NotFound, "target", "mesh-0", {"target": "mesh-0"}),
        (ResourceExhausted, None, "", {"at": {"spacing": 1e-4}}),
    ],
)
def test_errors(client, kind, field, saying, fields):
    with pytest.raises(kind, match=saying or None) as raised:
        client.project_points(**{"target": cube(), "at": POINTS} | fields)
    again = pickle.loads(pickle.dumps(raised.value))
    assert (type(again), str(again), again.field) == (kind, raised.value.message, field or again.field)


def test_other_errors(client, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.stl"):
        client.put(tmp_path / "absent.stl")
    (tmp_path / "empty.stl").touch()
    with pytest.raises(InvalidArgument, match="empty.stl"):
        client.put(tmp_path / "empty.stl")
    with pytest.raises(Unimplemented, match="project_points"):
        client.call("project_point")
    with pytest.raises(InvalidArgument, match="URL"):
        Client("ftp://nowhere")
    assert len({kind.code for kind in Error.__subclasses__()}) == 12


def test_the_daemons_warnings_point_at_the_call(client):
    with pytest.warns(DaemonWarning) as caught:
        result = client.isosurface({"values": np.zeros((2, 2, 2))}, level=1)
    assert [(str(w.message), w.filename) for w in caught] == [(result.summary["warnings"][0], __file__)]
