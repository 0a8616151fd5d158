import numpy as np
import pytest
from bench.workloads import blob
from numpy.testing import assert_allclose, assert_array_equal
from oracles.rays import area_vectors, corners, unit
from scipy.spatial import KDTree
from support.client import refused
from support.shapes import cube


def areas(mesh):
    return np.linalg.norm(area_vectors(mesh), axis=1)


def random_points_on(mesh, count):
    rng = np.random.default_rng(0)
    faces = rng.choice(len(mesh["faces"]), count, p=areas(mesh) / areas(mesh).sum())
    return np.einsum("nk,nkd->nd", rng.dirichlet([1, 1, 1], count), corners(mesh)[faces])


def shuffled(mesh):
    return mesh | {"faces": np.random.default_rng(0).permutation(mesh["faces"])}


@pytest.mark.parametrize(
    ("mesh", "spacing"),
    [(cube(), 0.1), (cube(), 0.037), (blob(24), 0.02), (blob(24), 0.1), (shuffled(blob(100)), 0.15)],
)
def test_points_are_spread_evenly_on_their_faces(geomd, mesh, spacing):
    got = geomd.sample(mesh=mesh, spacing=spacing)
    points, face = got["points"].astype("f8"), got["index"]
    assert abs(len(points) - areas(mesh).sum() / spacing**2) < 2
    assert_allclose(got["area"].sum(dtype="f8"), areas(mesh).sum(), rtol=1e-6)
    large = areas(mesh) >= spacing**2
    assert_allclose(np.bincount(face, got["area"], len(large))[large], areas(mesh)[large], rtol=1e-6)

    assert_allclose(got["normals"], unit(area_vectors(mesh)[face]), atol=1e-6)
    spokes = corners(mesh)[face] - points[:, None]
    assert abs(np.einsum("nkd,nd->nk", spokes, got["normals"])).max() < 1e-6
    assert (np.einsum("nkd,nd->nk", np.cross(spokes, np.roll(spokes, -1, 1)), got["normals"]) > 0).all()

    gaps = KDTree(points).query(random_points_on(mesh, 20_000))[0] / spacing
    assert gaps.max() < 1.5  # points thrown at random leave gaps of 1.7, and 0.5 on average
    assert gaps.mean() < 0.46


def test_slivers_side_by_side_leave_no_wide_gaps(geomd):
    vertices = np.array([[x, y, 0] for x in np.linspace(0, 30, 301) for y in (0, 30)])
    strips = {"vertices": vertices, "faces": np.arange(600)[:, None] + [0, 1, 2]}
    points = geomd.sample(mesh=strips, spacing=1)["points"]
    assert KDTree(points).query(random_points_on(strips, 20_000))[0].max() < 2.5


def test_far_from_the_origin(geomd):
    shift, mesh = [500000, 5000000, 100], cube()
    far = geomd.sample(mesh=mesh | {"vertices": mesh["vertices"] + shift, "crs": "EPSG:32633"}, spacing=0.1)
    assert far["crs"] == "EPSG:32633"
    assert_allclose(far["points"] - shift, geomd.sample(mesh=mesh, spacing=0.1)["points"], atol=1e-8)


def test_a_spacing_larger_than_the_mesh(geomd):
    assert_allclose(geomd.sample(mesh=cube(), spacing=1e200)["area"], [6])


def test_chunks_keeping_and_the_plan(geomd, tight):
    call = {"mesh": blob(30), "spacing": 0.007}
    kept, chunked = geomd.sample(**call, keep=True), tight.sample(**call)
    assert kept.usage["peak_device_bytes"] <= geomd.sample(**call, estimate=True).summary["full_device_bytes"]
    whole = geomd.get(object=kept["handle"])
    for name in ["points", "normals", "area", "index"]:
        assert_array_equal(whole[name], chunked[name])


def test_refusals(geomd):
    with refused("resource_exhausted", saying="larger spacing"):
        geomd.sample(mesh=cube(), spacing=1e-6)
    with refused(field="mesh", saying="no area"):
        geomd.sample(mesh={"vertices": [[0, 0, 0], [1, 0, 0], [2, 0, 0]], "faces": [[0, 1, 2]]}, spacing=1)


def test_outputs_may_be_named(geomd):
    answer = geomd.sample(mesh=cube(), spacing=0.5, outputs=["normals", "area"])
    assert answer.result.keys() == {"kind", "points", "normals", "area", "index"}


def test_an_estimate_counts_the_samples_that_a_sky_method_returns(geomd):
    call = {"scene": cube(), "at": {"spacing": 0.5}}
    returned = sum(array.nbytes for name, array in geomd.sky_view(**call).result.items() if name != "kind")
    assert geomd.sky_view(**call, estimate=True).summary["result_bytes"] == returned
