"""winding_number, self_intersections, and the sign of project_points that rests on them."""

import numpy as np
import pytest
from bench.workloads import blob, terrain
from oracles.winding import centroid_winding, crossing_faces, winding_number
from scipy.spatial.transform import Rotation
from support.client import refused
from support.places import public_file
from support.shapes import cube, cube_distance, grid_centres, joined, moved

CENTRE = np.full((1, 3), 0.5)


def without(mesh, faces):
    return mesh | {"faces": np.delete(mesh["faces"], faces, 0)}


def shifted(mesh, by):
    return mesh | {"vertices": mesh["vertices"] + by}


def with_area(mesh):
    a, b, c = mesh["vertices"][mesh["faces"].T]
    return without(mesh, np.linalg.norm(np.cross(b - a, c - a), axis=1) < 1e-9)


def soup(mesh, jitter):
    """No two faces share a position, so every edge is on the boundary."""
    corners = mesh["vertices"][mesh["faces"]].reshape(-1, 3)
    corners = corners + np.random.default_rng(1).normal(0, jitter, corners.shape)
    return {"vertices": corners, "faces": np.arange(len(corners), dtype="i4").reshape(-1, 3)}


MESHES = {
    "closed": lambda: blob(14),
    "holes": lambda: without(blob(14), np.r_[100:160, 400:420, 600]),
    "many holes": lambda: without(blob(14), np.arange(0, 784, 3)),
    "soup": lambda: soup(blob(14), 1e-3),
    "sheet": lambda: terrain(16),
    "overlapping": lambda: joined(blob(8), shifted(blob(8), 0.4)),
}


def sites_around(mesh, count=500):
    rng = np.random.default_rng(2)
    low, high = mesh["vertices"].min(0), mesh["vertices"].max(0)
    near = mesh["vertices"][mesh["faces"][rng.integers(len(mesh["faces"]), size=count)]].mean(1)
    near = near + rng.normal(0, 0.01 * (high - low), (count, 3))
    return np.concatenate([near, rng.uniform(1.3 * low - 0.3 * high, 1.3 * high - 0.3 * low, (count, 3))])


@pytest.mark.parametrize("name", MESHES)
def test_matches_brute_force(geomd, name):
    mesh = MESHES[name]()
    sites = sites_around(mesh)
    expected = winding_number(mesh, sites)
    for beta, error in [(2, 0.1), (8, 0.005), (1e30, 2e-4)]:
        assert np.abs(geomd.winding_number(mesh=mesh, at=sites, beta=beta)["winding"] - expected).max() < error


def test_the_expansion_is_of_second_order(geomd):
    """Twice as far from a cluster, the solid angle is a quarter, and the third-order error a thirty-second."""
    mesh = soup(without(blob(16), np.arange(500)), 1e-2)
    directions = Rotation.random(200, random_state=1).apply([1, 0, 0])
    near, far = (
        np.abs(geomd.winding_number(mesh=mesh, at=at, beta=1)["winding"] - winding_number(mesh, at)).mean()
        for at in (5 * directions, 10 * directions)
    )
    assert near / far > 25


@pytest.mark.parametrize(
    ("mesh", "winding"),
    [
        (cube(), 1),
        (without(cube(), [2, 3]), 5 / 6),
        (cube() | {"faces": cube()["faces"][:, ::-1]}, -1),
        (joined(cube(), cube()), 2),
    ],
    ids=["whole", "without its top", "reversed", "twice"],
)
def test_the_centre_of_a_cube(geomd, mesh, winding):
    assert geomd.winding_number(mesh=mesh, at=CENTRE)["winding"] == pytest.approx([winding], abs=1e-6)
    for at in (CENTRE, {"shape": [1, 1, 1], "origin": [0.5] * 3}):
        assert geomd.project_points(target=mesh, at=at, sign="winding")["distance"].ravel() == pytest.approx([-0.5])


@pytest.mark.parametrize("missing", [[], [2, 3], [0], [4, 5, 8, 9], [10, 11]])
def test_lines_through_vertices_and_along_edges(geomd, missing):
    mesh = without(cube(), missing)
    grid = {"shape": [9, 9, 9], "origin": [-0.5] * 3, "spacing": [0.25] * 3}
    sites = grid_centres(grid).reshape(-1, 3)
    off = cube_distance(sites) != 0
    expected = winding_number(mesh, sites[off])
    found = geomd.winding_number(mesh=mesh, at=grid)["winding"].ravel()
    assert np.isfinite(found).all()
    assert np.abs(found[off] - expected).max() < 1e-5
    distance = geomd.project_points(target=mesh, at=grid, sign="winding", threshold=0.45)["distance"].ravel()
    assert np.array_equal(distance[off] < 0, np.abs(expected) > 0.45)


@pytest.mark.parametrize("name", MESHES)
@pytest.mark.parametrize("turned", [False, True])
def test_the_sign_on_a_grid(geomd, name, turned):
    mesh = MESHES[name]()
    low, high = mesh["vertices"].min(0).astype("f8"), mesh["vertices"].max(0)
    grid = {"shape": [5, 7, 41], "origin": low.tolist(), "spacing": ((high - low) / [40, 6, 4] * 0.99).tolist()}
    transform = np.eye(4)
    if turned:
        transform[:3, :3] = Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix() @ np.diag([-1, 1, 1.2])
        transform[:3, 3] = (np.eye(3) - transform[:3, :3]) @ (low + high) / 2
    expected = np.abs(winding_number(mesh, moved(grid_centres(grid), transform)))
    handle = geomd.store(mesh)
    for threshold in (0.5, 0.2):
        found = geomd.project_points(target=handle, at=grid, transform=transform, sign="winding", threshold=threshold)
        distance = found["distance"].ravel()
        sure = (np.abs(expected - threshold) > (0.1 if name == "soup" else 1e-4)) & (np.abs(distance) > 1e-4)
        assert sure.mean() > 0.6
        assert np.array_equal(distance[sure] < 0, expected[sure] > threshold)


def test_a_row_along_an_unwelded_seam(geomd):
    grid = {"shape": [9, 1, 50], "origin": [-1.3, 0, -0.8], "spacing": [0.053, 1, 0.2]}
    expected = winding_number(blob(14), grid_centres(grid)) > 0.5
    distance = geomd.project_points(target=blob(14), at=grid, sign="winding")["distance"]
    assert np.array_equal(distance.ravel() < 0, expected)


def test_the_sign_of_heights_masks_and_limits(geomd):
    heights = np.random.default_rng(3).uniform(-0.5, 1.5, (12, 13))
    grid = {"values": heights, "shape": [12, 13], "origin": [-0.15, -0.15], "spacing": [0.1, 0.1]}
    sites = grid_centres(grid)
    sites[..., 2] = heights
    mask = heights < 1.3
    expected = np.where(mask & (np.abs(cube_distance(sites)) < 0.3), cube_distance(sites), np.nan)
    found = geomd.project_points(target=cube(), at=grid, sign="winding", mask=mask, max_distance=0.3)
    np.testing.assert_allclose(found["distance"], expected, atol=3e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, [500_000, 5_000_000, 100])])
def test_scale_and_place_do_not_matter(geomd, scale, shift):
    mesh = without(cube(), [2, 3])
    sites = sites_around(mesh, 50)
    found = geomd.winding_number(mesh=mesh | {"vertices": mesh["vertices"] * scale + shift}, at=sites * scale + shift)
    assert np.abs(found["winding"] - winding_number(mesh, sites)).max() < 1e-4


@pytest.mark.parametrize("name", ["holes", "soup"])
def test_far_masked_and_missing_sites(geomd, name):
    sites = np.array([[1e6, 0, 0], [0, 0, -1e6], [0, -1e25, 0], [1e300, 1, 1], [np.nan, 0, 0], [0, 0, 0]])
    found = geomd.winding_number(mesh=MESHES[name](), at=sites, mask=np.arange(6) < 5)["winding"]
    np.testing.assert_allclose(found, [0, 0, 0, 0, np.nan, np.nan], atol=1e-5)


def test_copies_add_up_and_reversed_ones_cancel(geomd):
    one = {"vertices": np.eye(3), "faces": np.array([[0, 1, 2]], "i4")}
    copies = one | {"faces": np.tile(np.array([[0, 1, 2], [1, 2, 0], [2, 0, 1], [0, 2, 1]], "i4"), (250_000, 1))}
    sites = sites_around(one, 5000)
    found = geomd.winding_number(mesh=copies, at=sites)["winding"]
    assert np.abs(found / 500_000 - winding_number(one, sites)).max() < 1e-4
    nothing = one | {"faces": np.array([[0, 1, 2], [2, 1, 0], [0, 0, 1]], "i4")}
    assert not geomd.winding_number(mesh=nothing, at=sites)["winding"].any()


def test_a_fan_of_slivers(geomd):
    angles = np.linspace(0, 2 * np.pi, 100_001)
    rim = np.arange(1, 100_001)
    fan = {
        "vertices": np.r_[[[0, 0, 0]], np.c_[np.cos(angles), np.sin(angles), 0 * angles]],
        "faces": np.c_[0 * rim, rim, rim + 1].astype("i4"),
    }
    depths = np.array([0.01, 0.5, 3])
    found = geomd.winding_number(mesh=fan, at=np.outer(depths, [0, 0, -1]), beta=8)["winding"]
    assert found == pytest.approx((1 - depths / np.hypot(1, depths)) / 2, abs=0.005)


def test_the_bunny_with_its_holes(geomd):
    bunny = geomd.get(object=public_file("meshes/bunny.ply")).result
    sites = sites_around(bunny, 20)
    assert np.abs(geomd.winding_number(mesh=bunny, at=sites)["winding"] - winding_number(bunny, sites)).max() < 1e-4


@pytest.mark.parametrize("name", ["holes", "soup"])
def test_a_tight_budget_gives_the_same(geomd, tight, name):
    mesh, grid = MESHES[name](), {"shape": [100, 101, 102], "origin": [-1.3] * 3, "spacing": [0.026] * 3}
    fields = {"target": mesh, "at": grid, "sign": "winding", "max_distance": 0.02}
    whole, chunked = geomd.project_points(**fields), tight.project_points(**fields)
    assert chunked.usage["chunks"] > 1
    assert np.array_equal(whole["distance"], chunked["distance"], equal_nan=True)
    assert (
        whole.usage["peak_device_bytes"] <= geomd.project_points(**fields, estimate=True).summary["full_device_bytes"]
    )


@pytest.mark.parametrize("mesh", [cube(), blob(40), soup(blob(40), 1e-3)], ids=["cube", "closed", "soup"])
def test_the_estimates_cover_the_runs(geomd, mesh):
    for method, fields in [("winding_number", {"at": sites_around(mesh)}), ("self_intersections", {})]:
        estimate = geomd.call(method, mesh=mesh, **fields, estimate=True).summary
        assert geomd.call(method, mesh=mesh, **fields).usage["peak_device_bytes"] <= estimate["full_device_bytes"]


@pytest.mark.parametrize("jitter", [0, 1e-2])
def test_self_intersections_match_brute_force(geomd, jitter):
    mesh = soup(without(with_area(MESHES["overlapping"]()), [5, 6, 7]), jitter)
    expected = (np.abs(centroid_winding(mesh) - 0.5) > 0.5) | crossing_faces(mesh)
    found = geomd.self_intersections(mesh=mesh)
    assert 50 < expected.sum() == found.summary["intersecting"]
    assert np.array_equal(found["face_intersecting"], expected)


def test_sound_surfaces_do_not_intersect_themselves(geomd):
    turn = Rotation.from_rotvec([0.3, 0.4, 0.5])
    flat = [terrain(n) | {"vertices": turn.apply(terrain(n)["vertices"] * [1, 1, 0])} for n in (10, 140)]
    for mesh in [cube(), blob(40), soup(with_area(blob(20)), 1e-8), joined(cube(), shifted(cube(), [1, 0, 0])), *flat]:
        assert geomd.self_intersections(mesh=mesh).summary["intersecting"] == 0


def test_kept_self_intersections_have_the_mesh(geomd):
    mesh = joined(cube(), cube() | {"vertices": cube()["vertices"] / 2 + 0.2})
    kept = geomd.get(object=geomd.self_intersections(mesh=mesh, keep=True)["handle"])
    assert np.array_equal(kept["faces"], mesh["faces"])
    assert kept["face_intersecting"].tolist() == [False] * 12 + [True] * 12


def test_bad_requests(geomd):
    empty = cube() | {"faces": np.zeros((0, 3), "i4")}
    with refused(field="mesh", saying="no faces"):
        geomd.winding_number(mesh=empty, at=CENTRE)
    with refused(field="mesh", saying="no faces"):
        geomd.self_intersections(mesh=empty)
    with refused(field="mesh"):
        geomd.winding_number(mesh={"points": CENTRE}, at=CENTRE)
    with refused(field="beta"):
        geomd.winding_number(mesh=cube(), at=CENTRE, beta=0.5)
    assert geomd.winding_number(mesh=cube(), at=np.zeros((0, 3)))["winding"].shape == (0,)
