"""Real problems, against the costs that Ceres 2.1 finds."""

import io
import tarfile

import numpy as np
import pytest
from oracles.bundles import centres
from support.places import public_file

INITIAL_COSTS = {
    "bal/problem-16-22106-pre.txt.gz": 4185659.518,
    "bal/problem-21-11315-pre.txt.gz": 4413239.314,
    "bal/problem-49-7776-pre.txt.gz": 850912.4607,
    "bal/dubrovnik-3-7-pre.txt": 2764.219984,
    "bundler/Balbianello.out": 126.9283,
    "bundler/kermit.out": 247.9434,
    "nvm/model.nvm": 2533.720,
    "colmap/crane_mast": 5841.335,
    "colmap/astrovision": 0,
    "colmap/maupertuis": 403.4905,
    "colmap/maupertuis_rigs": 403.4905,
}
FINAL_COSTS = {
    "16-22106": {"none": 18033.903, "huber": 12336.691},
    "21-11315": {"none": 30378.636, "huber": 13697.952},
    "49-7776": {"none": 13344.244, "huber": 7648.130},
}


@pytest.mark.parametrize("name", INITIAL_COSTS)
def test_initial_cost(geomd, name):
    summary = geomd.bundle_adjust(bundle=public_file(f"bundles/{name}"), max_iterations=2).summary
    assert summary["initial_cost"] == pytest.approx(INITIAL_COSTS[name], rel=1e-6, abs=1e-6)
    assert summary["final_cost"] <= summary["initial_cost"]
    assert summary["behind_camera"] == (31 if "49-7776" in name else 0)


@pytest.mark.parametrize("name", FINAL_COSTS)
@pytest.mark.parametrize(("loss", "solver"), [("none", "auto"), ("huber", "auto"), ("none", "iterative")])
def test_final_cost(geomd, name, loss, solver):
    answer = geomd.bundle_adjust(bundle=public_file(f"bundles/bal/problem-{name}-pre.txt.gz"), loss=loss, solver=solver)
    assert answer.summary["final_cost"] <= 1.001 * FINAL_COSTS[name][loss]


def sizes_of(bundle):
    """The cameras' spread, and the points' distance from them."""
    middle = centres(bundle).mean(0)
    depth = np.median(np.linalg.norm(bundle["points"] - middle, axis=1))
    return np.array([np.linalg.norm(centres(bundle) - middle), depth])


def test_the_scale_does_not_drift(geomd):
    """Left to itself, the solver shrinks this one by 3 to 4%."""
    given = geomd.get(object=public_file("bundles/bal/problem-49-7776-pre.txt.gz")).result
    adjusted = geomd.bundle_adjust(bundle=given, max_iterations=25).result
    assert sizes_of(adjusted) == pytest.approx(sizes_of(given), rel=0.015)


def test_new_focal_lengths_change_the_proportions_but_not_the_scale(geomd):
    """At this one's optimum the cameras stand 19% further apart for their distance, which no similarity changes."""
    given = geomd.get(object=public_file("bundles/bal/problem-16-22106-pre.txt.gz")).result
    free, calibrated = geomd.bundle_adjust(bundle=given), geomd.bundle_adjust(bundle=given, refine=["poses", "points"])
    assert sizes_of(free.result) / sizes_of(given) == pytest.approx([1, 1 / 1.19], abs=0.005)
    assert sizes_of(calibrated.result) == pytest.approx(sizes_of(given), rel=0.015)


def test_more_unknowns_than_equations(geomd):
    assert geomd.bundle_adjust(bundle=public_file("bundles/bal/dubrovnik-3-7-pre.txt")).summary["final_cost"] < 1e-6


def test_unregistered_cameras_stay_rows_of_zeros(geomd):
    kermit, images = public_file("bundles/bundler/kermit.out"), [0, 1, 2, 4]
    position = centres(geomd.get(object=kermit).result)[images] + 5
    priors = {"image": images, "position": position, "sigma": 100, "looking": "level"}
    answer = geomd.bundle_adjust(bundle=kermit, camera_priors=priors, max_iterations=3)
    assert np.flatnonzero(~answer["cameras"].any(axis=1)).tolist() == [4, 6]


@pytest.mark.parametrize("name", ["crane_mast", "maupertuis_rigs"])
@pytest.mark.parametrize("file_format", ["colmap", "colmap_text"])
def test_colmap_finds_the_error_that_is_reported(geomd, tmp_path, name, file_format):
    pycolmap = pytest.importorskip("pycolmap")
    answer = geomd.bundle_adjust(bundle=public_file(f"bundles/colmap/{name}"), format=file_format)
    with tarfile.open(fileobj=io.BytesIO(answer.content)) as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    model, squares = pycolmap.Reconstruction(tmp_path), 0
    for point in model.points3D.values():
        track = [(model.images[seen.image_id], seen.point2D_idx) for seen in point.track.elements]
        errors = [image.project_point(point.xyz) - image.points2D[at].xy for image, at in track]
        assert point.error == pytest.approx(np.linalg.norm(errors, axis=1).mean(), abs=1e-7)
        squares += np.sum(np.square(errors))
    assert squares / 2 == pytest.approx(answer.summary["final_cost"], rel=1e-8)
