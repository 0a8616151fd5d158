import numpy as np
import pytest
from bench.workloads import blob, terrain
from numpy.testing import assert_allclose, assert_array_equal
from oracles.rays import corners, first_hits, unit
from scipy.spatial.transform import Rotation
from support.client import refused
from support.places import facts, public_file
from support.shapes import cube, grid_centres, moved

POSE = np.r_[np.c_[Rotation.from_rotvec([0.4, -0.7, 0.2]).as_matrix(), [0.1, -0.2, 3]], [[0, 0, 0, 1]]]
CAMERA = {"width": 37, "height": 26, "fx": 30, "fy": 33, "cx": 17.2, "cy": 14.1, "pose": POSE}


def test_straight_down_is_a_north_up_surface_model(geomd):
    shift = np.array([500000, 5000000, 100])
    ramp = {"vertices": np.array([[0, 0, 0], [8, 0, 4], [8, 6, 10], [0, 6, 6]]) + shift, "crs": "EPSG:32633"}
    got = geomd.distance_map(scene=ramp | {"faces": [[0, 1, 2], [0, 2, 3]]}, spacing=2, outputs=["height", "distance"])
    assert (got["shape"], got["origin"], got["spacing"]) == ([3, 4], [500001, 5000005], [2, -2])
    assert got["crs"] == "EPSG:32633"
    assert "axes" not in got.result
    x, y, _ = np.moveaxis(grid_centres(got.result) - shift, -1, 0)
    assert_allclose(got["height"], 100 + x / 2 + y, atol=1e-5)
    assert_allclose(got["distance"], 110 - got["height"], atol=1e-5)


@pytest.mark.parametrize("size", [{"spacing": 0.3}, {"spacing": [0.45, 0.1]}, {"shape": [7, 3]}, {"spacing": 5}])
def test_every_cell_is_over_the_mesh(geomd, size):
    assert_allclose(geomd.distance_map(scene=cube(), **size)["distance"], 0, atol=1e-7)


def test_a_face_in_the_starting_plane_is_seen(geomd):
    turn = Rotation.from_rotvec([0.3, 0.5, 0.1])
    mesh = cube()
    mesh["vertices"] = turn.apply(mesh["vertices"])
    got = geomd.distance_map(scene=mesh, direction=turn.apply([0, 0, -1]), shape=[50, 50])
    assert got.summary["distance"]["min"] >= 0
    assert got.summary["distance"]["max"] < 1e-6


@pytest.mark.parametrize("direction", [[1, 0, 0], [0, -2, 0], [1, 2, -3]])
def test_rays_start_at_the_cell_centres_of_a_covering_plane(geomd, direction):
    mesh = blob(10)
    got = geomd.distance_map(scene=mesh, direction=direction, shape=[21, 30], outputs=["distance", "index", "weights"])
    starts = grid_centres(got.result)
    distance, face, clear = first_hits(mesh, starts, direction)
    assert_allclose(got["distance"][clear], distance[clear], atol=2e-5)
    assert_array_equal(got["index"][clear], face[clear])
    hits = np.einsum("...k,...kd->...d", got["weights"], corners(mesh)[face])
    assert_allclose(hits[clear], (starts + distance[..., None] * unit(direction))[clear], atol=2e-5)
    assert_allclose(starts @ unit(direction), (mesh["vertices"] @ unit(direction)).min(), atol=1e-6)
    for step, cells in [(starts[0, 1] - starts[0, 0], 30), (starts[1, 0] - starts[0, 0], 21)]:
        along = (mesh["vertices"] - starts[0, 0]) @ step / (step @ step)
        assert_allclose([along.min(), along.max()], [-0.5, cells - 0.5], atol=1e-4)


def test_a_rectangle_and_limits(geomd):
    call = {"scene": cube(), "corner": [-1, 0, 0.25], "x_range": [2, 0, 0], "y_range": [0, 1, 0], "spacing": 1}
    assert_allclose(geomd.distance_map(**call)["distance"], [[np.nan, 0.25]])
    assert_allclose(geomd.distance_map(**call, min_distance=-5)["distance"], [[np.nan, -0.75]])
    assert np.isnan(geomd.distance_map(**call, max_distance=0.2)["distance"]).all()


def test_pinhole_depths_and_back(geomd):
    mesh, to_world = blob(10), np.linalg.inv(POSE)
    u, v = np.meshgrid(np.arange(37) + 0.5, np.arange(26) + 0.5)
    one_deep = np.stack([(u - 17.2) / 30, (v - 14.1) / 33, np.ones_like(u)], -1)
    distance, _, clear = first_hits(mesh, to_world[:3, 3], one_deep @ to_world[:3, :3].T)
    depth = geomd.distance_map(scene=mesh, camera=CAMERA)["depth"]
    assert_allclose(depth[clear], (distance / np.linalg.norm(one_deep, axis=-1))[clear], atol=2e-5)

    kept = geomd.distance_map(scene=mesh, camera=CAMERA, outputs=["depth", "index"], keep=True)["handle"]
    points = geomd.back_project(grid=kept, camera=CAMERA)["points"]
    assert len(points) > 200
    assert_allclose(points, moved((one_deep * depth[..., None])[np.isfinite(depth)], to_world), atol=1e-9)


@pytest.mark.parametrize("view", [{"shape": [700, 900]}, {"camera": CAMERA | {"width": 900, "height": 700}}])
def test_chunks_parts_and_the_plan(geomd, tight, view):
    call = {"scene": terrain(40) if "shape" in view else blob(10), "outputs": ["height", "normal"]} | view
    whole, chunked = geomd.distance_map(**call), tight.distance_map(**call)
    assert chunked.usage["chunks"] > 1
    assert whole.usage["peak_device_bytes"] <= geomd.distance_map(**call, estimate=True).summary["full_device_bytes"]
    assert_array_equal(whole["normal"], chunked["normal"])
    *parts, _ = geomd.parts("distance_map", **call, parts={"size": 13 if "camera" in view else 300})
    assert_array_equal(np.concatenate([part["result"]["height"] for part in parts]), whole["height"])


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("spacing", {}),
        ("spacing", {"spacing": 1, "shape": [2, 2]}),
        ("direction", {"spacing": 1, "direction": [0, 0, 0]}),
        ("x_range", {"spacing": 1, "corner": [0, 0, 0]}),
        ("y_range", {"spacing": 1, "corner": [0, 0, 0], "x_range": [1, 0, 0], "y_range": [2, 0, 0]}),
        ("outputs", {"spacing": 1, "outputs": ["depth"]}),
        ("shape", {"camera": CAMERA, "shape": [2, 2]}),
        ("camera.pose", {"camera": CAMERA | {"pose": np.diag([1, 1, 0, 1])}}),
        ("camera.width", {"camera": {"fx": 1, "fy": 1, "cx": 0, "cy": 0}}),
    ],
)
def test_refusals(geomd, field, fields):
    with refused(field=field):
        geomd.distance_map(scene=cube(), **fields)


@pytest.mark.parametrize("size", [{"spacing": 1e-300}, {"spacing": 1e-7}, {"shape": [2**31 - 1, 2**31 - 1]}])
def test_absurd_sizes(geomd, size):
    with refused("resource_exhausted"):
        geomd.distance_map(scene=cube(), **size)


def test_back_project_drops_pixels_without_a_reading(geomd):
    camera = {"fx": 2, "fy": 4, "cx": 1.5, "cy": 0.5}
    got = geomd.back_project(grid=np.array([[0, 4, np.nan], [-1, np.inf, 8]], "f4"), camera=camera, scale=0.5)
    assert_array_equal(got["points"], np.array([[0, 0, 2], [2, 1, 4]], "f4"), strict=True)
    assert geomd.back_project(grid=np.zeros((4, 4)), camera=camera)["points"].shape == (0, 3)
    with refused(field="camera", saying="4 wide"):
        geomd.back_project(grid=np.ones((5, 4)), camera=camera | {"width": 5, "height": 4})
    with refused(field="grid"):
        geomd.back_project(grid=np.ones((2, 4, 4)), camera=camera)


def test_back_project_a_kinect_image(tight):
    known = facts("images/tum_depth.png")
    camera = {"fx": known["fx"], "fy": known["fy"], "cx": known["cx"] + 0.5, "cy": known["cy"] + 0.5}
    points = tight.back_project(grid=public_file("images/tum_depth.png"), camera=camera, scale=1 / 5000)["points"]
    assert len(points) == known["valid_pixels"]
    assert_allclose([points.min(0), points.max(0)], [known["points_min"], known["points_max"]], rtol=1e-12)


def test_back_project_a_colmap_map(geomd):
    name = "images/colmap_depth.geometric.bin"
    known = facts(name)
    camera = {key: known[key] for key in ["width", "height", "fx", "fy", "cx", "cy"]}
    depths = geomd.back_project(grid=public_file(name), camera=camera)["points"][:, 2].astype("f8")
    assert len(depths) == known["valid_pixels"]
    assert_allclose([depths.min(), depths.mean(), depths.max()], [known["min"], known["mean"], known["max"]])


@pytest.mark.parametrize("direction", [[0, 0, -1], [1, 2, -3]])
@pytest.mark.parametrize("limits", [{}, {"min_distance": 0.9, "max_distance": 1.8}])
def test_rasterized_and_traced_pixels_have_the_same_bits(geomd, direction, limits):
    """A whole map of small triangles is rasterised, and a single row is traced."""
    outputs = ["distance", "index", "weights"]
    call = {"scene": blob(40), "direction": direction, "shape": [131, 257], "outputs": outputs} | limits
    whole = geomd.distance_map(**call, profile=True)
    assert "rasterize" in [stage["name"] for stage in whole.usage["stages"]]
    *rows, _ = geomd.parts("distance_map", **call, parts={"size": 1})
    for name in outputs:
        assert_array_equal(np.concatenate([row["result"][name] for row in rows]), whole[name])


@pytest.mark.parametrize("turn", [0, 1e-7, 1e-3, np.pi / 4])
@pytest.mark.parametrize("thinness", [1, 1e-5])
def test_rasterized_pixels_on_edges_and_slivers(geomd, turn, thinness):
    """Pixel centres lie on the edges, or nearly. Every other row of squares may be squeezed into slivers."""
    mesh = terrain(33)
    mesh["vertices"][:, 1] -= mesh["vertices"][:, 1] % 2 * (1 - thinness)
    across, down = 20.5 * np.array([[np.cos(turn), np.sin(turn), 0], [-np.sin(turn), np.cos(turn), 0]])
    call = {"scene": mesh, "corner": [7.75, 1.75, 500], "x_range": across, "y_range": down, "shape": [41, 41]}
    whole = geomd.distance_map(**call, profile=True)
    assert "rasterize" in [stage["name"] for stage in whole.usage["stages"]]
    *rows, _ = geomd.parts("distance_map", **call, parts={"size": 1})
    assert_array_equal(np.concatenate([row["result"]["distance"] for row in rows]), whole["distance"])


def test_one_large_triangle_among_small_ones(geomd):
    mesh = blob(40)
    count = len(mesh["vertices"])
    mesh["vertices"] = np.r_[mesh["vertices"], [[-2, -2, -2], [2, -2, -2], [0, 2, -2]]]
    mesh["faces"] = np.r_[mesh["faces"], [[count, count + 1, count + 2]]]
    got = geomd.distance_map(scene=mesh, shape=[300, 300], outputs=["height"])
    assert_allclose(got["height"][-1, 5:-5], -2, atol=1e-6)
    assert got["height"][150, 150] > 0.7
