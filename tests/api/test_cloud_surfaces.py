"""estimate_normals and cloud_to_volume."""

import numpy as np
import pytest
from oracles.nearest import blended_distances, plane_normals
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support.client import refused
from support.geometry_files import read
from support.places import public_file
from support.shapes import grid_centres


def sphere(count, columns=3, seed=1):
    points = np.random.default_rng(seed).normal(size=(count, columns))
    return points / np.linalg.norm(points, axis=1)[:, None]


def torus(count):
    """Points and their outward normals, which on the inner side point at the centre."""
    around, across = np.random.default_rng(1).uniform(0, 2 * np.pi, (2, count, 1))
    spokes = np.c_[np.cos(around), np.sin(around), 0 * around]
    normals = np.cos(across) * spokes + np.sin(across) * [0, 0, 1]
    return spokes + 0.3 * normals, normals


def cosines(a, b):
    return np.einsum("nd,nd->n", a, b)


@pytest.mark.parametrize(("columns", "neighbors"), [(3, 16), (3, 5), (3, 100), (2, 16)])
def test_normals_are_those_of_the_fitted_planes(geomd, columns, neighbors):
    points = sphere(2000, columns) * np.random.default_rng(2).normal(1, 0.002, (2000, 1)) + 5e6
    found = geomd.estimate_normals(cloud=points, neighbors=neighbors)["normals"]
    assert abs(cosines(found, plane_normals(points, neighbors))).min() > 1 - 1e-5


def test_each_piece_faces_outward(geomd):
    ring, ring_normals = torus(8000)
    points, normals = (
        np.r_[ring, 0.2 * sphere(500) + 3, sphere(2000) - 4],
        np.r_[ring_normals, sphere(500), sphere(2000)],
    )
    answer = geomd.estimate_normals(cloud=points)
    assert cosines(answer["normals"], normals).min() > 0.9
    planned = geomd.estimate_normals(cloud=points, estimate=True).summary["full_device_bytes"]
    assert answer.usage["peak_device_bytes"] <= planned


def test_a_circle_faces_outward(geomd):
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    np.testing.assert_allclose(geomd.estimate_normals(cloud=circle)["normals"], circle, atol=0.02)


@pytest.mark.parametrize("name", ["bunny.ply", "fandisk.obj"])
def test_real_shapes_face_outward(geomd, name):
    mesh = geomd.store(public_file(f"meshes/{name}"))
    points = geomd.get(object=mesh)["vertices"]
    expected = geomd.project_points(target=mesh, at=points, outputs=["normal"])["normal"]
    assert np.mean(cosines(geomd.estimate_normals(cloud=points)["normals"], expected) > 0) > 0.995


def test_flat_ground_faces_up(geomd):
    x, y = np.mgrid[:100, :100].reshape(2, -1)
    normals = geomd.estimate_normals(cloud=np.c_[x, y, -0.5 * x])["normals"]
    np.testing.assert_allclose(normals, np.tile([0.5, 0, 1] / np.hypot(0.5, 1), (10000, 1)), atol=1e-5)


def test_trees_do_not_turn_the_ground_over(geomd):
    cloud = geomd.get(object=public_file("points/warsaw_1_2.las"))
    normals = geomd.estimate_normals(cloud=cloud["points"])["normals"]
    assert np.mean(normals[cloud["classification"] == 2, 2] > 0) > 0.99


def test_noise_in_the_air_does_not_turn_the_ground_over(geomd):
    """Its scan lines lie far apart."""
    cloud = read(geomd, "a.laz", public_file("points/classified_1_4.laz").read_bytes())
    normals = geomd.estimate_normals(cloud=cloud["points"])["normals"]
    assert np.mean(normals[cloud["classification"] == 2, 2] < -0.5) < 0.01


def test_a_town_from_the_air_faces_up(geomd):
    cloud = geomd.get(object=public_file("lidar/delft_2.laz"))
    upward = geomd.estimate_normals(cloud=cloud["points"])["normals"][:, 2]
    assert np.mean(upward < -0.2) < 0.02
    assert np.mean(upward[cloud["classification"] == 2] < -0.2) < 0.002


@pytest.mark.parametrize("up", ["z", "y"])
@pytest.mark.parametrize(
    "height",
    [
        lambda x, y: -15 * np.exp(-(x * x + y * y) / 1200),
        lambda x, y: (x * x + y * y) / 40,
        lambda x, y: 3 * abs(x % 40 - 20),
        lambda x, y: 60.0 * (x > 0) + x * y / 100,
    ],
    ids=["pit", "bowl", "ridges", "cliff"],
)
def test_a_height_field_faces_up(geomd, height, up):
    x, y = np.random.default_rng(0).uniform(-50, 50, (2, 8000))
    axes = [0, 1, 2] if up == "z" else [0, 2, 1]
    normals = geomd.estimate_normals(cloud={"points": np.c_[x, y, height(x, y)][:, axes], "up": up})["normals"]
    upward, in_a_crease = normals[:, axes[2]], abs((x + 10) % 20 - 10) < 2
    assert upward[~in_a_crease].min() > 0 and upward.min() > -0.1


def test_a_ball_above_a_table_keeps_its_underside(geomd):
    table = np.random.default_rng(0).uniform([-6, -6, -1.3], [6, 6, -1.3], (20_000, 3))
    normals = geomd.estimate_normals(cloud=np.r_[sphere(3000), table])["normals"]
    assert cosines(normals[:3000], sphere(3000)).min() > 0.9 and normals[3000:, 2].min() > 0.9


def test_a_scan_from_one_side_agrees_with_itself_in_any_pose(geomd):
    """Except for one ear, 3% of it, which is a piece of its own."""
    points = geomd.get(object=public_file("points/bun000.ply"))["points"]
    facing_scanner = geomd.estimate_normals(cloud=points, viewpoint=[0, 0, 100])["normals"]
    for turn in Rotation.random(6, random_state=0):
        agreeing = np.mean(
            cosines(geomd.estimate_normals(cloud=turn.apply(points))["normals"], turn.apply(facing_scanner)) > 0
        )
        assert max(agreeing, 1 - agreeing) > 0.96


def cap(count, angle):
    """Of the unit sphere, around x."""
    points = sphere(count)
    return points[points[:, 0] > np.cos(np.radians(angle))]


def test_shallow_pieces_of_a_scan_face_as_the_largest_does(geomd):
    bump, hollow = cap(8000, 60), -cap(20_000, 15)
    sheet = hollow * [0, 1, 1]
    points = np.r_[bump, hollow + [1.5, 2, 0], sheet + [0.5, 0, 2]]
    for turn in Rotation.from_euler("yx", [[a, b] for a in (-25, 25, 155, 205) for b in (0, 20)], degrees=True):
        assert (geomd.estimate_normals(cloud=turn.apply(points))["normals"] @ turn.apply([1, 0, 0])).min() > 0


def test_the_back_of_an_object_faces_away_from_its_front(geomd):
    points = np.r_[cap(8000, 60), -cap(8000, 22)]
    assert cosines(geomd.estimate_normals(cloud=points)["normals"], points).min() > 0.9


@pytest.mark.parametrize("gap", [20, 150])
def test_scan_lines_are_fitted_across(geomd, gap):
    x, y = np.mgrid[:400, :5].reshape(2, -1) * [[1], [gap]]
    points = np.c_[x, y, 0.3 * y] + np.random.default_rng(0).normal(0, 0.2, (2000, 3))
    normals = geomd.estimate_normals(cloud=points)["normals"]
    assert (normals @ [0, -0.3, 1] / np.hypot(0.3, 1)).min() > np.cos(np.radians(5))


def test_rings_around_a_sphere_face_outward(geomd):
    latitude, longitude = np.radians(np.mgrid[-80:81:8, 0:360:0.5].reshape(2, -1))
    points = np.c_[np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    assert cosines(geomd.estimate_normals(cloud=points)["normals"], points).min() > np.cos(np.radians(6))


@pytest.mark.parametrize("strays", [[[0, 0, 0]], [[0, 0, 0]] * 3000, [[-3e38, 0, 1], [9e5, 5e6, 0], [5e5, 5e6, 999]]])
def test_stray_points_change_no_other_answer(geomd, strays):
    points = torus(4000)[0] + [5e5, 5e6, 100]
    spoiled, sites = np.r_[strays, points], points[:500] + 0.01
    normals = geomd.estimate_normals(cloud=spoiled)["normals"][len(strays) :]
    np.testing.assert_allclose(normals, geomd.estimate_normals(cloud=points)["normals"], atol=1e-5)
    found = geomd.project_points(target=spoiled, at=np.r_[sites, strays])["distance"]
    np.testing.assert_allclose(found[:500], KDTree(points).query(sites)[0], atol=1e-6)
    assert not found[500:].any()


def test_a_sphere_with_a_sparse_cap_faces_outward(geomd):
    dense, sparse = sphere(20000), sphere(500)
    points = np.r_[dense[dense[:, 2] > -0.5], sparse[sparse[:, 2] <= -0.5]]
    assert cosines(geomd.estimate_normals(cloud=points)["normals"], points).min() > 0.9


def test_normals_face_a_viewpoint(geomd):
    normals = geomd.estimate_normals(cloud=sphere(2000) + 9, viewpoint=[9, 9, 9])["normals"]
    assert cosines(normals, sphere(2000)).max() < -0.99


def test_nan_points_and_heaps_of_copies_have_no_normal(geomd):
    points = np.r_[sphere(1000), [[np.nan, 0, 0]], np.full((200_000, 3), 5.0)]
    normals = geomd.estimate_normals(cloud=points)["normals"]
    assert cosines(normals[:1000], sphere(1000)).min() > 0.98
    assert np.isnan(normals[1000:]).all()


def test_few_points(geomd):
    np.testing.assert_allclose(geomd.estimate_normals(cloud=np.eye(3))["normals"], np.full((3, 3), 3**-0.5), atol=1e-6)
    assert geomd.estimate_normals(cloud=np.zeros((0, 3)))["normals"].shape == (0, 3)
    with refused(field="cloud", saying="too few"):
        geomd.estimate_normals(cloud=np.eye(3)[:2])
    with refused(field="viewpoint", saying="3 coordinates"):
        geomd.estimate_normals(cloud=np.eye(3), viewpoint=[0, 0])


@pytest.mark.parametrize("min_weight", [0, 1, 4])
def test_a_volume_follows_the_formula(geomd, min_weight):
    points, normals = torus(1500)
    points, normals = np.r_[points, points[:200]] + 5e6, np.r_[normals, normals[:200]]
    cloud = {
        "points": np.r_[points, [[np.nan] * 3], points[:1]],
        "normals": np.r_[3 * normals, [[1] * 3, [np.nan] * 3]],
    }
    grid = geomd.cloud_to_volume(cloud=cloud, at={"spacing": 0.17}, sigma=0.1, min_weight=min_weight).result
    expected = blended_distances(points, normals, grid_centres(grid).reshape(-1, 3), 0.1, min_weight)
    assert 100 < np.isfinite(expected).sum() < len(expected) / 2
    np.testing.assert_allclose(grid["distance"].ravel(), expected, atol=2e-6)


def test_a_volume_in_chunks(geomd, tight):
    request = {"cloud": {"points": sphere(5000), "normals": sphere(5000)}, "at": {"spacing": 0.017}, "sigma": 0.02}
    whole, chunked = geomd.cloud_to_volume(**request), tight.cloud_to_volume(**request)
    assert chunked.usage["chunks"] > 1
    np.testing.assert_array_equal(whole["distance"], chunked["distance"])
    planned = geomd.cloud_to_volume(**request, estimate=True).summary["full_device_bytes"]
    assert whole.usage["peak_device_bytes"] <= planned


def test_bare_points_become_a_surface_within_a_cell(geomd):
    cloud = geomd.estimate_normals(cloud=torus(20000)[0], keep=True)["handle"]
    volume = geomd.cloud_to_volume(cloud=cloud, at={"spacing": 0.04}, sigma=0.04, keep=True)["handle"]
    x, y, z = geomd.isosurface(grid=volume)["vertices"].T
    assert len(x) > 5000
    assert abs(np.hypot(np.hypot(x, y) - 1, z) - 0.3).max() < 0.04


def test_a_volume_needs_normals(geomd):
    with refused(field="cloud", saying="estimate_normals"):
        geomd.cloud_to_volume(cloud=sphere(10), at={"spacing": 1}, sigma=1)
