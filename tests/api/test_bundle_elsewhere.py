"""Bundles in the methods that are not about bundles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles.bundles import centres, residuals, scene
from scipy.spatial.transform import Rotation
from support.client import refused
from support.shapes import cube


def similarity(scale, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = scale * Rotation.from_rotvec([0.3, -2, 1]).as_matrix(), shift
    return matrix


def kept_after(geomd, bundle, matrix):
    handle = geomd.project_points(target=cube(), at=bundle, transform=matrix, keep=True)["handle"]
    return geomd.get(object=handle).result


@pytest.mark.parametrize("models", [None, ["OPENCV", "PINHOLE"]])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("matrix", [similarity(0.01, 0), similarity(3, [500_000, 5_000_000, 100])])
def test_the_cameras_move_with_the_points(geomd, models, dtype, matrix):
    given = scene(models)
    given |= {name: given[name].astype(dtype) for name in ("points", "poses", "cameras") if name in given}
    moved = kept_after(geomd, given, matrix)
    assert_allclose(centres(moved), centres(given) @ matrix[:3, :3].T + matrix[:3, 3], 0, 1e-6)
    assert_allclose(residuals(moved), residuals(given), 0, 2e-3 if moved["points"].dtype == "f4" else 1e-5)


def test_an_unregistered_camera_stays_a_row_of_zeros(geomd):
    given = scene()
    given["cameras"] = np.r_[given["cameras"], np.zeros((1, 9))]
    assert not kept_after(geomd, given, similarity(2, 5).round(5))["cameras"][-1].any()


@pytest.mark.parametrize("diagonal", [[1, 1, -1, 1], [-1, -1, -1, 1], [1, 1, 1.01, 1]])
def test_no_camera_follows_a_mirror_or_a_stretch(geomd, diagonal):
    given = scene()
    with refused(field="transform", saying="as a cloud"):
        kept_after(geomd, given, np.diag(diagonal))
    answer = geomd.project_points(target=cube(), at=given, transform=np.diag(diagonal))
    assert len(answer["distance"]) == len(given["points"])


def test_residuals_have_statistics_but_no_picture(geomd):
    handle = geomd.bundle_adjust(bundle=scene(), outputs=["residuals"], keep=True)["handle"]
    errors = residuals(geomd.get(object=handle).result)
    figures = geomd.statistics(object=handle, field="residuals", tolerance=0.5).summary["residuals"]
    assert figures["count"] == errors.size and figures["std"] == pytest.approx(errors.std())
    assert figures["within"] == pytest.approx(np.mean(np.abs(errors) <= 0.5))
    assert "error" in geomd.statistics(object=handle).summary
    with refused(field="field", saying="`error`"):
        geomd.picture(object=handle, field="residuals")
