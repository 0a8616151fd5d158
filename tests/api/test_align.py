"""align."""

import numpy as np
import pytest
from bench import scans, workloads
from oracles.nearest import corners_of
from scipy.spatial.transform import Rotation
from support.client import refused
from support.places import facts, public_file
from support.shapes import box, cube, joined, moved, tube


def scan_of(mesh, count, rng):
    corners = corners_of(mesh)
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    chosen = corners[rng.choice(len(areas), count, p=areas / areas.sum())]
    return np.einsum("nk,nkd->nd", rng.dirichlet([1, 1, 1], count), chosen)


def displacement(points, degrees, shift, rng):
    axis, direction = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(np.radians(degrees) * axis).as_matrix()
    matrix[:3, 3] = points.mean(0) - matrix[:3, :3] @ points.mean(0) + shift * direction
    return matrix


def check_recovery(geomd, mesh, seed, target=None, stray=0):
    """A noisy scan of two thirds of the part, moved by 10° and 5% of its size, comes back to within the noise."""
    rng = np.random.default_rng(seed)
    size = np.linalg.norm(np.ptp(mesh["vertices"], axis=0))
    surface, noise = scan_of(mesh, 4500, rng), 1e-3 * size
    surface = surface[np.argsort(surface @ rng.normal(size=3))[:3000]]
    scan = surface + rng.normal(0, noise, surface.shape)
    scan[:stray] += rng.normal(0, 0.1 * size, (stray, 3))
    displaced = moved(scan, displacement(scan, 10, 0.05 * size, rng))
    answer = geomd.align(target=mesh if target is None else target, at=displaced)
    assert answer.summary["converged"]
    assert np.linalg.norm(answer["points"] - scan, axis=1).max() < 1.5 * noise
    np.testing.assert_allclose(
        moved(displaced, answer.summary["transform"]), answer["points"], rtol=0, atol=1e-6 * size
    )
    if target is None:
        near = geomd.project_points(target=mesh, at=scan)["distance"] <= answer.summary["inlier_distance"]
        assert answer.summary["inlier_share"] == pytest.approx(near.mean(), abs=0.005)
    return answer.summary["rms"] / noise, answer.summary["inlier_share"]


@pytest.mark.parametrize("seed", range(1))
@pytest.mark.parametrize("name", ["fandisk.obj", "plate_holes_binary.STL", "bunny.ply"])
def test_a_scan_of_a_real_part_is_recovered(geomd, name, seed):
    read = geomd.get(object=public_file(f"meshes/{name}"))
    rms, inlier_share = check_recovery(geomd, {"vertices": read["vertices"], "faces": read["faces"]}, seed)
    assert rms == pytest.approx(1, abs=0.1)
    assert inlier_share > 0.99


def test_stray_points_do_not_pull_in_map_coordinates(geomd):
    mesh = workloads.blob(24)
    mesh["vertices"] = mesh["vertices"] + np.array([500000, 5000000, 100.0])
    assert 0.7 < check_recovery(geomd, mesh, 1, stray=900)[1] < 0.8


def test_a_cloud_without_normals_as_the_target(geomd):
    mesh = workloads.blob(24)
    check_recovery(geomd, mesh, 1, target=scan_of(mesh, 30000, np.random.default_rng(9)))


def test_the_two_bunny_scans(geomd):
    answer = geomd.align(target=public_file("points/bun000.ply"), at=public_file("points/bun045.ply"))
    error = np.array(answer.summary["transform"]) @ np.linalg.inv(facts("points/bun045.ply")["transform_to_bun000"])
    assert answer.summary["converged"]
    assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < 0.5
    assert np.linalg.norm(error[:3, 3]) < 1e-3


def test_a_guess_is_part_of_the_answer_and_a_mesh_stays_a_mesh(geomd):
    rng, mesh = np.random.default_rng(1), workloads.blob(16)
    away = displacement(mesh["vertices"], 120, 50, rng)
    at = mesh | {"vertices": moved(mesh["vertices"], away), "label": np.arange(len(mesh["vertices"]))}
    request = {
        "target": mesh,
        "at": at,
        "transform": displacement(mesh["vertices"], 3, 0.02, rng) @ np.linalg.inv(away),
    }
    answer = geomd.align(**request)
    assert answer.summary["converged"]
    np.testing.assert_allclose(answer.summary["transform"], np.linalg.inv(away), atol=1e-4)
    np.testing.assert_allclose(answer["vertices"], mesh["vertices"], atol=1e-5)
    np.testing.assert_array_equal(answer["label"], at["label"])
    assert answer.usage["peak_device_bytes"] <= geomd.align(**request, estimate=True).summary["full_device_bytes"]


def test_a_large_scan_with_gaps_does_not_slide_along_a_plane(geomd):
    patch = np.c_[np.random.default_rng(1).uniform(0.3, 0.7, (300_000, 2)), np.full(300_000, 1.05)]
    patch[::3] = np.nan
    request = {"target": cube(), "at": patch}
    answer = geomd.align(**request)
    np.testing.assert_allclose(answer["points"], patch - [0, 0, 0.05], atol=1e-4)
    assert answer.usage["peak_device_bytes"] <= geomd.align(**request, estimate=True).summary["full_device_bytes"]


def test_no_iterations_only_measure(geomd):
    sites = [[0.5, 0.5, 1.3], [0.5, 0.5, -0.4], [9, 9, 9], [0.5, 0.5, 2]]
    summary = geomd.align(target=cube(), at=sites, max_iterations=0, max_distance=0.5).summary
    np.testing.assert_array_equal(summary["transform"], np.eye(4))
    assert (summary["rms"], summary["inlier_share"]) == pytest.approx((0.125**0.5, 0.5))
    assert (summary["iterations"], summary["converged"]) == (0, False)


def test_nothing_in_reach_is_no_fit(geomd):
    with refused("failed_precondition", saying="min_overlap"):
        geomd.align(target=cube(), at=np.eye(3) + 9, max_distance=1, start="given")


@pytest.mark.parametrize(("at", "saying"), [(np.zeros((0, 3)), "nothing to align"), (np.eye(2), "add z")])
def test_refusals(geomd, at, saying):
    with refused(field="at", saying=saying):
        geomd.align(target=cube(), at=at)


@pytest.mark.parametrize(("name", "free"), [("bracket", 0), ("shaft", 1)])
def test_a_part_on_a_table_is_found_from_anywhere(geomd, name, free):
    rng, part = np.random.default_rng(1), scans.PARTS[name](geomd)
    scan, pose = scans.scan_from_one_side(geomd, part, rng), scans.random_pose(rng)
    request = {"target": part, "at": moved(scan.points, pose)}
    answer = geomd.align(**request)
    assert scans.misfit(geomd, part, scan, answer.summary["transform"] @ pose) < 0.05
    assert answer.summary["inlier_share"] == pytest.approx(scan.on_part.mean(), abs=0.03)
    assert answer.summary["unconstrained"] == free
    assert answer.usage["peak_device_bytes"] <= geomd.align(**request, estimate=True).summary["full_device_bytes"]


@pytest.mark.parametrize(("scanned", "designed"), [("smooth", "plate"), ("shaft", "flange")])
def test_another_part_is_no_fit(geomd, scanned, designed):
    scan = scans.scan_from_one_side(geomd, scans.PARTS[scanned](geomd), np.random.default_rng(0), 10_000)
    with refused("failed_precondition"):
        geomd.align(target=scans.PARTS[designed](geomd), at=scan.points + 200)


def test_a_part_that_shares_some_faces_is_no_fit(geomd):
    """The block's top and two of its sides lie on the bracket, but they go on past it."""
    scan = scans.scan_from_one_side(geomd, box([130, 80, 60]), np.random.default_rng(0), 10_000)
    with refused("failed_precondition"):
        geomd.align(target=scans.PARTS["bracket"](geomd), at=scan.points + 200)


@pytest.mark.parametrize("given", ["anywhere", "turned in place"])
def test_small_holes_decide_the_pose_of_a_plate(geomd, given):
    rng, part = np.random.default_rng(12), scans.PARTS["holed plate"](geomd)
    scan = scans.scan_from_one_side(geomd, part, rng, 8000)
    pose = scans.random_pose(rng) if given == "anywhere" else np.diag([-1.0, -1, 1, 1])
    found = geomd.align(target=part, at=moved(scan.points, pose)).summary["transform"] @ pose
    np.testing.assert_allclose(found, np.eye(4), atol=0.1)


def test_a_near_symmetry_loses_to_the_pose_that_fits_to_the_noise(geomd):
    """Half a turn brings this part to within 0.5 of itself, so every point is an inlier in either pose."""
    rng, part = np.random.default_rng(44), scans.PARTS["smooth"](geomd)
    scan, pose = scans.scan_from_one_side(geomd, part, rng), scans.random_pose(rng)
    found = geomd.align(target=part, at=moved(scan.points, pose)).summary["transform"]
    assert scans.misfit(geomd, part, scan, found @ pose) < 0.05


def test_a_plate_is_not_laid_on_the_table_beside_its_scan(geomd):
    rng, part = np.random.default_rng(85), scans.PARTS["plate"](geomd)
    scan, pose = scans.scan_from_one_side(geomd, part, rng), scans.random_pose(rng)
    found = geomd.align(target=part, at=moved(scan.points, pose)).summary["transform"]
    assert scans.misfit(geomd, part, scan, found @ pose) < 0.1


def test_a_corner_that_the_target_has_twice_is_refused(geomd):
    rng, part = np.random.default_rng(0), joined(box([100, 60, 30]), box([40, 45, 50], [110, 0, 0]))
    corner = scan_of(part, 60_000, rng)
    corner = corner[np.linalg.norm(corner, axis=1) < 28]
    with refused("failed_precondition", saying="equally well"):
        geomd.align(target=part, at=moved(corner, scans.random_pose(rng, 1000)))


def hills(rng, low, high):
    x, y = rng.uniform([low, 0], [high, 100], (4000, 2)).T
    return np.c_[x, y, 5 * np.sin(x / 9) * np.cos(y / 13) + 3 * np.sin(x * y / 900) + rng.normal(0, 0.02, 4000)]


@pytest.mark.parametrize("stray", [False, True])
def test_scans_that_overlap_partly_stay_in_place(geomd, stray):
    rng, place = np.random.default_rng(0), [5e5, 5e6, 100]
    first, second = (np.r_[hills(rng, low, low + 100) + place, np.zeros((int(stray), 3))] for low in (0, 70))
    answer = geomd.align(target={"points": first, "crs": "EPSG:32633"}, at=second)
    assert np.abs(answer["points"] - second)[:4000].max() < 0.1
    assert answer.summary["inlier_share"] == pytest.approx(0.3, abs=0.04)
    assert answer["crs"] == "EPSG:32633"


def test_real_scans_that_barely_overlap_stay_in_place(geomd):
    rows = {words[1]: words[2:] for words in map(str.split, public_file("points/bun.conf").open()) if words}
    placed = []
    for name in ("bun090.ply", "chin.ply"):
        pose, points = np.array(rows[name], float), geomd.get(object=public_file(f"points/{name}"))["points"]
        placed.append(Rotation.from_quat(pose[3:]).inv().apply(points) + pose[:3])
    assert np.linalg.norm(geomd.align(target=placed[0], at=placed[1])["points"] - placed[1], axis=1).max() < 7e-4


def test_normals_keep_a_scan_on_its_own_side_of_a_plate(geomd):
    top = np.c_[np.random.default_rng(0).uniform(5, 55, (2000, 2)), np.full(2000, 3)]
    answer = geomd.align(target=box([100, 60, 3]), at={"points": top - [0, 0, 1.6], "normals": top * 0 + [0, 0, 1]})
    np.testing.assert_allclose(answer["points"], top, atol=0.01)
    assert answer.summary["unconstrained"] == 3


def test_a_symmetric_part_that_is_in_place_stays(geomd):
    rng, shaft = np.random.default_rng(0), tube(15, 100, 96, [True, True])
    scan = scans.scan_from_one_side(geomd, shaft, rng, 10_000).points
    assert np.abs(geomd.align(target=shaft, at=scan)["points"] - scan).max() < 0.5


@pytest.mark.parametrize("degrees", [3, 130])
@pytest.mark.parametrize("kind", ["2D", "at one height", "polyline"])
def test_outlines(geomd, kind, degrees):
    corners = np.array([[0, 0], [30, 0], [30, 8], [12, 8], [12, 20], [0, 20], [0, 0]], float)
    outline = np.concatenate(
        [np.linspace(a, b, 40, endpoint=False) for a, b in zip(corners, corners[1:], strict=False)]
    )
    outline = np.c_[outline, np.full(len(outline), 7)]
    at = Rotation.from_euler("z", degrees, degrees=True).apply(outline) + [1, 0.5, 0]
    outline, at = (points[:, : 3 if kind == "at one height" else 2].copy() for points in (outline, at))
    target = {"vertices": corners, "segments": np.c_[0:6, 1:7]} if kind == "polyline" else outline
    np.testing.assert_allclose(geomd.align(target=target, at=at)["points"], outline, atol=1e-3)


def test_picked_pairs_choose_among_symmetric_poses(geomd):
    rng, part = np.random.default_rng(0), box([100, 60, 30])
    scan, pose = scan_of(part, 3000, rng), scans.random_pose(rng)
    pairs = {"target": scan[:3] + rng.normal(0, 1, (3, 3)), "at": moved(scan[:3], pose)}
    np.testing.assert_allclose(geomd.align(target=part, at=moved(scan, pose), pairs=pairs)["points"], scan, atol=1e-3)
    with refused(field="pairs", saying="on a line"):
        geomd.align(target=part, at=scan, pairs=dict.fromkeys(["target", "at"], np.outer([1, 2, 3], [1, 1, 1])))


def test_a_scan_in_metres_is_refused_until_it_says_so(geomd):
    part = box([100, 60, 30])
    scan = scan_of(part, 3000, np.random.default_rng(0))
    with refused(field="at.units", saying='`at.units` as "m"'):
        geomd.align(target=part, at=scan / 1000)
    answer = geomd.align(target=part, at={"points": scan / 1000, "units": "m"})
    np.testing.assert_allclose(answer["points"], scan, atol=1e-3)
    assert answer["units"] == "mm"
