"""Covariances, against a dense inverse and by Monte Carlo."""

from itertools import product

import numpy as np
import pytest
from oracles import bundles
from oracles.bundles import NOISE, centres, residuals, true_scene
from scipy.spatial.transform import Rotation
from scipy.stats import chi2
from support.client import refused

OUTPUTS = ["point_covariance", "pose_covariance", "centre_covariance"]


def jacobian(function, values):
    steps = 1e-6 * np.eye(len(values))
    return np.transpose([function(values + step) - function(values - step) for step in steps]) / 2e-6


def blocks(matrix, first, count, size):
    return np.array([matrix[at : at + size, at : at + size] for at in first + size * np.arange(count)])


def assert_close(found, expected, tolerance=2e-3):
    sizes = np.sqrt(np.einsum("nii->ni", expected))
    assert np.abs((found - expected) / (sizes[:, :, None] * sizes[:, None])).max() < tolerance


@pytest.mark.parametrize(
    ("models", "gauge", "count"),
    [
        *product([None, ["SIMPLE_RADIAL"], ["OPENCV", "RADIAL_FISHEYE"]], ["cameras", "priors", "free"], [14]),
        (["SIMPLE_RADIAL"], "free", 46),
    ],
)
def test_against_a_dense_inverse(geomd, models, gauge, count):
    """With 14 cameras the matrix has several tiles, and with 46 two supernodes."""
    given, name = true_scene(models, cameras=count, points=32 + 2 * count), "poses" if models else "cameras"
    weights = np.random.default_rng(0).uniform(0.5, 2, len(given["observations"]))
    priors = {"image": np.arange(count), "position": centres(given), "sigma": 0.05}
    fields = {"cameras": {"fixed_cameras": [0, 1]}, "priors": {"camera_priors": priors}, "free": {}}[gauge]
    answer = geomd.bundle_adjust(
        bundle=given, weights=weights, outputs=OUTPUTS, refine=["poses", "points", "focal"], tolerance=1e-12, **fields
    )
    result, held = answer.result, 2 if gauge == "cameras" else 0
    lens = "lenses" if models else "cameras"
    focals = (
        [(0, 0), (0, 1), (1, 0)]
        if models and len(models) > 1
        else [(0, 0)]
        if models
        else [(i, 6) for i in range(held, count)]
    )
    rows, first_point = 6 * (count - held), 6 * (count - held) + len(focals)

    def at(values):
        bundle = (
            result | {key: result[key].copy() for key in (name, lens)} | {"points": values[first_point:].reshape(-1, 3)}
        )
        bundle[name][held:, :6] = values[:rows].reshape(-1, 6)
        bundle[lens][tuple(np.transpose(focals))] = values[rows:first_point]
        return bundle

    values = np.r_[result[name][held:, :6].ravel(), result[lens][tuple(np.transpose(focals))], result["points"].ravel()]
    by_pixels = jacobian(lambda x: (residuals(at(x)) * np.sqrt(weights)[:, None]).ravel(), values)
    by_centres = jacobian(lambda x: centres(at(x))[held:].ravel(), values)
    spare = len(by_pixels) - len(values) + (0 if held else 7)
    noise = np.sqrt(np.sum(weights[:, None] * residuals(result) ** 2) / spare)
    assert answer.summary["sigma0"] == pytest.approx(noise, rel=1e-6)

    normal = by_pixels.T @ by_pixels / noise**2 + (by_centres.T @ by_centres / 0.05**2 if gauge == "priors" else 0)
    if gauge == "free":  # the guide's gauge, as seven conditions on the cameras

        def conditions(x):
            before, after = (
                centres(result) - centres(result).mean(axis=0),
                centres(at(x)) - centres(result).mean(axis=0),
            )
            turns = Rotation.from_rotvec(at(x)[name][:, :3]).inv() * Rotation.from_rotvec(result[name][:, :3].copy())
            turn = np.cross(before, after).sum(axis=0) / np.sum(before**2) + turns.as_rotvec().mean(axis=0)
            return np.r_[after.mean(axis=0), np.sum(after**2), turn]

        rules = jacobian(conditions, values)
        normal = np.block([[normal, rules.T], [rules, np.zeros((7, 7))]])
    dense = np.linalg.inv(normal)[: len(values), : len(values)]
    assert_close(answer["point_covariance"], blocks(dense, first_point, len(given["points"]), 3))
    assert_close(answer["pose_covariance"][held:], blocks(dense, 0, count - held, 6))
    assert_close(answer["centre_covariance"][held:], blocks(by_centres @ dense @ by_centres.T, 0, count - held, 3))
    assert not answer["pose_covariance"][:held].any()


def inside(errors, covariances):
    return np.einsum("ni,nij,nj->n", errors, np.linalg.inv(covariances), errors) < chi2.ppf(0.95, errors.shape[1])


@pytest.mark.parametrize("gauge", ["free", "priors", "huber"])
def test_95_percent_ellipsoids_hold_the_truth(geomd, gauge):
    truth, rng = true_scene(["SIMPLE_RADIAL"], points=60, noise=0), np.random.default_rng(1)
    points, poses = [], []
    for _ in range(150):
        given = truth | {"observations": rng.normal(truth["observations"], NOISE)}
        priors = {"image": np.arange(8), "position": rng.normal(centres(truth), 0.02), "sigma": 0.02}
        fields = {"free": {}, "priors": {"camera_priors": priors}, "huber": {"loss": "huber"}}[gauge]
        answer = geomd.bundle_adjust(bundle=given, outputs=OUTPUTS, **fields)
        points.append(inside(answer["points"] - truth["points"], answer["point_covariance"]))
        poses.append(inside(answer["poses"] - truth["poses"], answer["pose_covariance"]))
    assert np.mean(points) == pytest.approx(0.95, abs=0.025) and np.mean(poses) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_outliers_hardly_raise_sigma0(geomd, loss):
    given = bundles.flight()
    given["observations"][::30] += 50
    assert geomd.bundle_adjust(bundle=given, loss=loss).summary["sigma0"] == pytest.approx(NOISE, rel=0.2)


def test_what_is_held_or_unseen(geomd):
    given = true_scene(points=30)
    given = bundles.pick_observations(given, (given["point_index"] != 5) & (given["camera_index"] != 7))
    answer = geomd.bundle_adjust(bundle=given, fixed_points=[0, 1, 2], outputs=OUTPUTS)
    assert not answer["point_covariance"][:3].any()
    assert np.flatnonzero(np.isnan(answer["point_covariance"][:, 0, 0])).tolist() == [5]
    assert np.flatnonzero(np.isnan(answer["pose_covariance"][:, 0, 0])).tolist() == [7]
    assert "pose_covariance" not in geomd.bundle_adjust(bundle=answer.result).result
    assert "no place for covariances" in geomd.get(object=answer.result, format="bal").summary["warnings"][0]
    with refused(field="outputs", saying="fixed_cameras"):
        geomd.bundle_adjust(bundle=given, fixed_cameras=[0], outputs=OUTPUTS)


@pytest.mark.parametrize("models", [None, ["RADIAL"]])
def test_transform_moves_a_bundle_with_its_covariances(geomd, models):
    matrix = np.eye(4)
    matrix[:3] = np.c_[3 * Rotation.from_rotvec([0.3, -2, 1]).as_matrix(), [50, -20, 7]]
    adjusted = geomd.bundle_adjust(bundle=true_scene(models), outputs=OUTPUTS).result
    moved = geomd.transform(object=adjusted, transform=matrix).result
    np.testing.assert_allclose(residuals(moved), residuals(adjusted), atol=1e-8)
    anew = geomd.bundle_adjust(bundle=moved, outputs=OUTPUTS, max_iterations=0)
    for name in OUTPUTS:
        assert_close(moved[name], anew[name])
