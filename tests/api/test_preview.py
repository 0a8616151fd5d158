"""Light copies for the 3D view."""

import numpy as np
import pytest
from oracles import bundles
from scipy.spatial import cKDTree
from support.client import refused
from support.scenes import as_mesh, raster
from support.shapes import cube

UTM = np.array([476_000.123, 4_205_000.456, 100])


def test_a_cloud_keeps_an_even_share_of_its_own_points(geomd):
    rows = np.arange(40_000)
    points = UTM + np.c_[rows % 200, rows // 200, 0 * rows]  # scan lines, with which a stride of 20 would beat
    cloud = {"points": points, "row": rows, "label": [f"p{row}" for row in rows], "wide": np.zeros((40_000, 17), "u1")}
    light = geomd.preview(object=cloud, size=2000)
    assert (light.summary["shown"], light.summary["total"], len(set(light["row"]))) == (2000, 40_000, 2000)
    np.testing.assert_array_equal(light["points"], points[light["row"]])
    assert light["label"] == [f"p{row}" for row in light["row"]] and "wide" not in light.result
    assert np.bincount(light["row"] % 20).min() > 60
    np.testing.assert_array_equal(geomd.preview(object=cloud)["points"], points)


@pytest.mark.parametrize("is_welded", [True, False])
def test_a_thinned_mesh_is_the_same_surface_without_holes(geomd, is_welded):
    mesh = as_mesh(raster(lambda x, y: 9 * np.sin(x / 20) * np.cos(y / 30), (0, 150), (0, 150)))
    vertices, faces = mesh["vertices"] + UTM, mesh["faces"]
    if not is_welded:
        vertices, faces = vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3)
    fields = {"row": np.arange(len(vertices)), "face_row": np.arange(len(faces))}
    light = geomd.preview(object={"vertices": vertices, "faces": faces} | fields, size=5000)
    assert 4000 < len(light["faces"]) == light.summary["shown"] <= 5000
    np.testing.assert_array_equal(light["vertices"], vertices[light["row"]])

    corners, cube_diagonal = light["vertices"][light["faces"]], 150 / 45 * np.sqrt(3)
    assert np.linalg.norm(corners - vertices[faces[light["face_row"]]], axis=2).max() < cube_diagonal
    assert cKDTree(light["vertices"]).query(vertices)[0].max() < cube_diagonal
    edges = np.sort(light["faces"][:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2))
    distinct, uses = np.unique(edges, axis=0, return_counts=True)
    on_rim = light["vertices"][distinct[uses % 2 == 1].ravel(), :2] - UTM[:2]
    assert np.abs(on_rim - 75).max(axis=1).min() > 75 - cube_diagonal


def test_a_thinned_line_stays_in_one_piece(geomd):
    angles = np.linspace(0, 3, 5000)
    line = {"vertices": np.c_[np.cos(angles), np.sin(angles)], "segments": np.c_[0:4999, 1:5000]}
    segments = geomd.preview(object=line, size=200)["segments"]
    assert 150 < len(segments) <= 200 and np.array_equal(segments[1:, 0], segments[:-1, 1])


def test_what_cannot_be_simplified_still_keeps_to_its_size(geomd):
    assert len(geomd.preview(object=cube() | {"faces": np.tile([0, 1, 2], (500, 1))}, size=100)["faces"]) == 100
    speck = {"vertices": np.zeros((3, 3)), "faces": np.tile([0, 1, 2], (500, 1))}
    assert len(geomd.preview(object=speck, size=100)["faces"]) == 0
    assert geomd.preview(object=np.full((300, 3), np.nan), size=100).summary["shown"] == 100
    with refused(field="object", saying="empty"):
        geomd.preview(object={"points": np.zeros((0, 3))})


def test_the_view_is_upright_in_true_lengths_and_ignores_strays(geomd):
    def display(thing):
        return geomd.preview(object=thing).summary["display"]

    y_up = display(cube() | {"up": "y", "units": "mm"})
    assert y_up["unit"] == "mm" and np.array_equal(
        np.array(y_up["to_view"])[:3, :3], [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
    )
    degrees = display({"points": [[10, 60, 0], [10.001, 60.001, 5]], "crs": "EPSG:4326"})
    np.testing.assert_allclose(np.subtract(degrees["high"], degrees["low"]), [55.8, 111.41, 5], atol=0.01)
    assert degrees["unit"] == "m" and degrees["in_degrees"]
    points = UTM + np.random.default_rng(0).random((500, 3))
    assert display(np.r_[points, [[0, 0, 0]]])["low"] == points.min(axis=0).tolist()


def test_a_bundle_gives_its_points_and_where_its_cameras_stand(geomd):
    bundle = bundles.true_scene(["PINHOLE"])
    light = geomd.preview(object=bundle)
    np.testing.assert_array_equal(light["points"], bundle["points"])
    to_world = np.array([camera["to_world"] for camera in light.summary["display"]["cameras"]])
    np.testing.assert_allclose(to_world[:, :3, 3], bundles.centres(bundle), atol=1e-9)
    to_middle = bundle["points"].mean(axis=0) - to_world[:, :3, 3]
    assert np.all(np.sum(to_world[:, :3, 2] * to_middle, axis=1) > 0.9 * np.linalg.norm(to_middle, axis=1))


@pytest.mark.parametrize("thing", [{"values": np.eye(8)}, np.eye(3)])
def test_a_thumbnail_is_a_picture_without_its_legend(geomd, thing):
    whole, bare = (
        geomd.get(object=geomd.picture(object=thing, width=200, legend=legend, keep=True)["handle"])["values"]
        for legend in (True, False)
    )
    assert len(bare) < len(whole) - 30 and np.array_equal(bare, whole[: len(bare)])


def test_a_placed_flight_that_keeps_one_heading_has_its_ground_below(geomd):
    np.testing.assert_allclose(geomd.preview(object=bundles.flight()).summary["display"]["to_view"], np.eye(4))
