"""The rays under `sky_view` on a mesh."""

import numpy as np
import pytest
from bench.workloads import terrain
from numpy.testing import assert_allclose, assert_array_equal
from oracles.rays import first_hits, tregenza_directions
from scipy.spatial.transform import Rotation
from support.client import refused
from support.shapes import cube

DIRECTIONS = tregenza_directions()
PATCHES = {"directions": DIRECTIONS, "radiation": np.ones(145)}


def bits(answer):
    return np.unpackbits(answer["visible"], axis=-1, count=145, bitorder="little").astype(bool)


@pytest.mark.parametrize("reach", [1e9, 4.0])
def test_matches_brute_force(geomd, reach):
    mesh = terrain(16)
    at = mesh["vertices"][::11].astype("f8") + np.array([0.1, 0.2, 1])
    distance, face, clear = first_hits(mesh, at[:, None] + [0, 0, 0.25], DIRECTIONS, most=reach)
    call = {"scene": mesh, "at": at, "patches": PATCHES, "lift": 0.25, "max_distance": reach}
    hits = geomd.sky_view(**call, outputs=["visible", "hit_distance", "hit_index"])
    assert_array_equal(hits["hit_index"][clear], face[clear])
    assert_allclose(hits["hit_distance"][clear], distance[clear], atol=2e-4)
    assert_array_equal(bits(hits), hits["hit_index"] < 0)
    assert_array_equal(bits(geomd.sky_view(**call, outputs=["visible"])), bits(hits))


@pytest.mark.parametrize(("dtype", "shift"), [("f8", 0), ("f8", [5e5, 5e6, 0]), ("f4", 0), ("f4", [5e3, 5e4, 0])])
def test_samples_do_not_shade_themselves(geomd, dtype, shift):
    turn = Rotation.from_rotvec([0.5, 0.3, 0])
    vertices = turn.apply([[0, 0, 0], [100, 0, 0], [0, 100, 0]]) + shift
    slope = {"vertices": vertices.astype(dtype), "faces": [[0, 1, 2]]}
    got = geomd.sky_view(scene=slope, at={"spacing": 2}, patches=PATCHES, outputs=["visible"])
    assert len(got["points"]) == len(got["visible"]) > 1000
    assert bits(got)[:, DIRECTIONS @ turn.apply([0, 0, 1]) > 0].all()


def test_bare_points_on_a_wall_see_what_is_before_it(geomd):
    got = geomd.sky_view(scene=cube(), at=[[1, 0.4, 0.3]], patches=PATCHES, outputs=["visible"])
    off_the_wall = abs(DIRECTIONS[:, 0]) > 1e-6
    assert_array_equal(bits(got)[0, off_the_wall], DIRECTIONS[off_the_wall, 0] > 0)


def test_a_mesh_lends_its_vertices_normals(geomd):
    wall = {"vertices": [[0, 0, 0], [1, 0, 0], [0, 0, 1]], "faces": [[0, 1, 2]]}
    assert_allclose(geomd.sky_view(scene=wall, at=wall, orientation="surface")["sky_view"], 0.5, atol=0.015)
    with refused(field="at", saying="normals"):
        geomd.sky_view(scene=wall, at=wall["vertices"], orientation="surface")


def test_chunks_parts_and_the_plan(geomd, tight):
    call = {"scene": terrain(16), "at": {"spacing": 0.25}, "patches": PATCHES, "outputs": ["sky_view", "hit_index"]}
    whole, chunked = geomd.sky_view(**call), tight.sky_view(**call)
    assert chunked.usage["chunks"] > 1
    assert whole.usage["peak_device_bytes"] <= geomd.sky_view(**call, estimate=True).summary["full_device_bytes"]
    *parts, _ = geomd.parts("sky_view", **call | {"outputs": ["sky_view"]}, parts={"size": 5000})
    for name in ["sky_view", "points"]:
        assert_array_equal(whole[name], chunked[name])
        assert_array_equal(whole[name], np.concatenate([part["result"][name] for part in parts]))


def scattered_shards(rng):
    """Triangles of all sizes and shapes that cross one another, and a fan of many around one vertex."""
    corners = rng.uniform(0, 10, (300, 1, 3)) + rng.normal(0, 1, (300, 3, 3)) * 10 ** rng.uniform(-3, 0.3, (300, 3, 1))
    rim = np.exp(2j * np.pi * np.arange(41) / 40)
    rim = 5 + np.c_[rim.real, rim.imag, 0.3 * rim.real * rim.imag]
    corners = np.r_[corners, np.stack([np.full((40, 3), 5.0), rim[:-1], rim[1:]], 1)]
    return {"vertices": corners.reshape(-1, 3), "faces": np.arange(corners.size // 3).reshape(-1, 3)}


def blocks(rng):
    """Upright boxes, whose faces lie in the planes of the tree's boxes and of many rays."""
    box, corners = cube(), [(x, y, 0) for x in range(0, 8, 2) for y in range(0, 8, 2)]
    vertices = [np.asarray(box["vertices"]) * [1, 2, rng.integers(1, 4)] + corner for corner in corners]
    faces = [np.asarray(box["faces"]) + len(box["vertices"]) * i for i in range(len(corners))]
    return {"vertices": np.concatenate(vertices), "faces": np.concatenate(faces)}


def hills(rng):
    return terrain(24)


@pytest.mark.parametrize(
    ("make", "off_the_faces", "options"),
    [
        (make, 1e-4, options)
        for make in (hills, scattered_shards, blocks)
        for options in ({}, {"lift": 0, "max_distance": 1.37})
    ]
    + [(make, 0, {"lift": 1e-4}) for make in (hills, scattered_shards)],
)
def test_shortcuts_agree_with_the_nearest_hit(geomd, make, off_the_faces, options):
    """`visible` alone is found by cones and beams; with `hit_distance`, by tracing each ray."""
    rng = np.random.default_rng(3)
    mesh = make(rng)
    corners = mesh["vertices"][mesh["faces"][rng.integers(len(mesh["faces"]), size=700)]].astype("f8")
    on_faces = np.einsum("nk,nkd->nd", rng.dirichlet([1, 1, 1], len(corners)), corners)
    around = on_faces[:100] + rng.normal(0, 1, (100, 3)) * 10 ** rng.uniform(-6, 2, (100, 1))
    at = np.r_[corners[:, 0], corners[:, :2].mean(1), on_faces, around]
    at += off_the_faces * rng.choice([-1, 1], at.shape)
    directions = np.r_[DIRECTIONS[::4], np.eye(3), -np.eye(3), [[1, 1, 0], [1, -1, 1]], rng.normal(0, 1, (9, 3))]
    call = {"scene": mesh, "at": at, "patches": {"directions": directions, "radiation": np.ones(len(directions))}}
    traced = geomd.sky_view(**call, **options, outputs=["visible", "hit_distance"])
    clear = ~(traced["hit_distance"] < 1e-5).any(1)  # a site right on a face hits it or not as rounding has it
    assert clear.mean() > 0.9
    assert_array_equal(
        geomd.sky_view(**call, **options, outputs=["visible"])["visible"][clear], traced["visible"][clear]
    )
