"""align."""

import numpy as np
import pytest
from bench import workloads
from oracles.nearest import corners_of
from scipy.spatial.transform import Rotation
from support.client import refused
from support.places import facts, public_file
from support.shapes import cube, moved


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
    return answer.summary["rms"] / noise, answer.summary["inlier_share"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["fandisk.obj", "plate_holes_binary.STL", "bunny.ply"])
def test_a_scan_of_a_real_part_is_recovered(geomd, name, seed):
    read = geomd.get(object=public_file(f"meshes/{name}"))
    rms, inlier_share = check_recovery(geomd, {"vertices": read["vertices"], "faces": read["faces"]}, seed)
    assert rms == pytest.approx(1, abs=0.1)
    assert inlier_share > 0.99


def test_stray_points_do_not_pull_in_map_coordinates(geomd):
    mesh = workloads.blob(24)
    mesh["vertices"] = mesh["vertices"] + np.array([500000, 5000000, 100.0])
    assert check_recovery(geomd, mesh, 1, stray=900)[1] == pytest.approx(0.72, abs=0.04)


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


def test_nothing_in_reach_is_said(geomd):
    summary = geomd.align(target=cube(), at=np.eye(3) + 9, max_distance=1).summary
    assert (summary["converged"], summary["inlier_share"], summary["rms"]) == (False, 0, None)
    assert "max_distance" in summary["warnings"][0]


@pytest.mark.parametrize(("at", "saying"), [(np.zeros((0, 3)), "nothing to align"), (np.eye(2), "add z")])
def test_refusals(geomd, at, saying):
    with refused(field="at", saying=saying):
        geomd.align(target=cube(), at=at)
