import numpy as np
import pytest
from bench.workloads import terrain
from numpy.testing import assert_allclose, assert_array_equal
from oracles.rays import area_vectors, corners, first_hits, unit
from scipy.spatial import ConvexHull
from support.client import refused
from support.shapes import cube

EVERYTHING = ["distance", "hit", "index", "weights", "normal"]
DOWN = [0, 0, -1]


def soup(rng, count):
    vertices = rng.uniform(-1, 1, (count, 1, 3)) + rng.normal(0, 0.2, (count, 3, 3))
    return {"vertices": vertices.reshape(-1, 3), "faces": np.arange(3 * count).reshape(-1, 3)}


@pytest.mark.parametrize("faces", [1, 2, 3, 9, 700])
def test_matches_brute_force(geomd, faces):
    rng = np.random.default_rng(faces)
    mesh, origins = soup(rng, faces), rng.uniform(-3, 3, (600, 3))
    directions = (rng.choice(corners(mesh).mean(1), 600) + rng.normal(0, 0.05, (600, 3)) - origins) * 7
    got = geomd.cast_rays(scene=mesh, at=origins, directions=directions, outputs=EVERYTHING)
    distance, face, clear = first_hits(mesh, origins, directions)
    hit = clear & (face >= 0)
    assert hit.sum() > 50
    assert_array_equal(got["index"][clear], face[clear])
    assert_allclose(got["distance"][clear], distance[clear], atol=2e-5)
    assert_allclose(got["hit"][clear], (origins + distance[:, None] * unit(directions))[clear], atol=2e-5)
    assert_allclose(np.einsum("nk,nkd->nd", got["weights"], corners(mesh)[face])[hit], got["hit"][hit], atol=3e-6)
    assert_allclose(got["normal"][hit], unit(area_vectors(mesh))[face[hit]], atol=1e-4)
    assert np.isnan(np.c_[got["weights"], got["normal"]][got["index"] < 0]).all()


@pytest.mark.parametrize(("least", "most"), [(0.7, 1.5), (-1.0, 0.4), (-1e30, 1e30)])
def test_limits(geomd, least, most):
    rng = np.random.default_rng(1)
    mesh, origins, directions = soup(rng, 200), rng.uniform(-1, 1, (300, 3)), rng.normal(size=(300, 3))
    got = geomd.cast_rays(scene=mesh, at=origins, directions=directions, min_distance=least, max_distance=most)
    distance, _, clear = first_hits(mesh, origins, directions, least, most)
    assert_allclose(got["distance"][clear], distance[clear], atol=2e-5)


def test_cube_edges_and_starts(geomd):
    assert geomd.cast_rays(scene=cube(), at=[[0, 0.5, 2]], directions=DOWN)["distance"] == [1]
    upwards = {"scene": cube(), "at": [[0.5, 0.5, 0]], "directions": [0, 0, 1]}
    assert_allclose(geomd.cast_rays(**upwards, min_distance=1e-4)["distance"], 1, atol=1e-6)
    assert geomd.cast_rays(**upwards, min_distance=0)["distance"] == [0]
    assert_allclose(geomd.cast_rays(**upwards)["distance"], 1, atol=1e-6)


def test_ties_go_to_the_lowest_face(geomd):
    along = np.linspace(0.01, 0.99, 99)
    mesh = cube()
    for faces in (mesh["faces"], mesh["faces"][::-1].copy()):
        got = geomd.cast_rays(
            scene=mesh | {"faces": faces}, at=np.c_[along, along, along + 1], directions=DOWN, outputs=["index"]
        )
        assert (got["index"] == np.flatnonzero((faces >= 4).all(1))[0]).all()


@pytest.mark.parametrize("seed", range(3))
def test_stacked_sheets_in_any_order(geomd, seed):
    heights = np.random.default_rng(seed).permutation(10)
    vertices = np.array([[x, y, z] for z in heights for x, y in [(0, 0), (3, 0), (0, 3)]], "f8")
    sheets = {"vertices": vertices, "faces": np.arange(30).reshape(10, 3)}
    got = geomd.cast_rays(scene=sheets, at=[[1, 1, 12]], directions=DOWN, outputs=["distance", "index"])
    assert (got["distance"][0], got["index"][0]) == (3, heights.argmax())


@pytest.mark.parametrize("stretch", [[1, 1, 1], [1, 1e-3, 1], [1, 1e-3, 1e-3]])
def test_no_ray_slips_through_an_edge_or_a_vertex(geomd, stretch):
    rng = np.random.default_rng(2)
    vertices = unit(rng.normal(size=(2000, 3)))
    faces = ConvexHull(vertices).simplices
    ends = vertices[faces[rng.integers(len(faces), size=100_000), :2]]
    share = rng.choice([0, 0.5, *rng.random(8)], (len(ends), 1))
    aims, origins = (ends[:, 0] * (1 - share) + ends[:, 1] * share) * stretch, rng.uniform(-0.5, 0.5, (len(ends), 3))
    origins *= stretch
    got = geomd.cast_rays(scene={"vertices": vertices * stretch, "faces": faces}, at=origins, directions=aims - origins)
    assert got.summary["distance"]["missing"] == 0
    assert np.median(abs(got["distance"] - np.linalg.norm(aims - origins, axis=1))) < 1e-6


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, [500000, 5000000, 100])])
def test_any_scale_and_place(geomd, scale, shift):
    mesh = cube()
    mesh["vertices"] = mesh["vertices"] * scale + shift
    at = np.array([[0.3, 0.6, 1.1], [0.3, 0.6, 1e6 + 1]]) * scale + shift
    got = geomd.cast_rays(scene=mesh, at=at, directions=[0, 0, -1e-200], outputs=["distance", "hit"])
    assert_allclose(got["distance"] / scale, [0.1, 1e6], rtol=1e-6, atol=1e-6)
    assert_allclose((got["hit"] - shift) / scale, [[0.3, 0.6, 1]] * 2, atol=1e-6)


def test_copies_of_a_triangle_and_faces_without_area(geomd):
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [2, 2, 2]], "f4")
    faces = np.r_[[[3, 3, 4], [0, 4, 5]], np.tile([[1, 2, 0], [0, 2, 1]], (500_000, 1))].astype("i4")
    at = np.c_[np.random.default_rng(3).random((20_000, 2)), np.full(20_000, 3)]
    got = geomd.cast_rays(scene={"vertices": vertices, "faces": faces}, at=at, directions=DOWN, outputs=["index"])
    assert_array_equal(got["index"], np.where(at[:, 0] + at[:, 1] < 1, 2, -1))
    nothing = geomd.cast_rays(scene={"vertices": vertices, "faces": faces[:1]}, at=[[0, 0, 3]], directions=DOWN)
    assert np.isnan(nothing["distance"]).all()


def test_a_fan_of_slivers(geomd):
    angles = np.linspace(0, 2 * np.pi, 100_001)
    vertices = np.r_[np.c_[np.cos(angles), np.sin(angles), 0 * angles], [[0, 0, 1]]]
    faces = np.c_[np.arange(100_000), np.arange(1, 100_001), np.full(100_000, 100_001)]
    at = np.c_[np.random.default_rng(4).uniform(-0.7, 0.7, (200, 2)), np.full(200, 2)]
    got = geomd.cast_rays(scene={"vertices": vertices, "faces": faces}, at=at, directions=DOWN)
    assert_allclose(got["distance"], 1 + np.hypot(at[:, 0], at[:, 1]), atol=3e-6)


def test_sizes_that_span_a_million(geomd):
    sizes = np.geomspace(1e-6, 1, 2000)
    vertices = sizes[:, None, None] * np.array([[0, 0, -1], [1, 0, -1], [0, 1, -1]])
    mesh = {"vertices": vertices.reshape(-1, 3), "faces": np.arange(6000).reshape(-1, 3)}
    at = np.c_[np.geomspace(1e-5, 0.4, 50)[:, None] * [1, 1], np.ones(50)]
    got = geomd.cast_rays(scene=mesh, at=at, directions=DOWN)
    assert_allclose(got["distance"], first_hits(mesh, at, DOWN)[0], atol=2e-6)


def test_sites_without_an_answer(geomd):
    at = np.array([[0.5, 0.5, 2]] * 4 + [[np.nan, 0, 0]])
    directions = np.array([DOWN, DOWN, [0, 0, 0], [np.nan, 0, 1], DOWN])
    got = geomd.cast_rays(scene=cube(), at=at, directions=directions, mask=[1, 0, 1, 1, 1], outputs=EVERYTHING)
    assert_array_equal(got["index"], [2, -1, -1, -1, -1])
    assert np.isnan(got["hit"][1:]).all()
    assert geomd.cast_rays(scene=cube(), at=np.zeros((0, 3)), directions=DOWN)["distance"].shape == (0,)


def test_chunks_and_the_plan(geomd, tight):
    rng = np.random.default_rng(5)
    at = rng.uniform([0, 0, 100], [64, 64, 200], (150_000, 3)).astype("f4")
    call = {"scene": terrain(64), "at": at, "directions": rng.normal(size=at.shape), "outputs": EVERYTHING}
    whole, chunked = geomd.cast_rays(**call), tight.cast_rays(**call)
    assert chunked.usage["chunks"] > 1
    assert whole["hit"].dtype == "f4"
    assert whole.usage["peak_device_bytes"] <= geomd.cast_rays(**call, estimate=True).summary["full_device_bytes"]
    for name in EVERYTHING:
        assert_array_equal(whole[name], chunked[name])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("directions", [0, 0, 0]),
        ("directions", [DOWN, DOWN]),
        ("max_distance", -1),
        ("scene", {"vertices": np.zeros((3, 3)), "faces": np.zeros((0, 3), "i4")}),
    ],
)
def test_refusals(geomd, field, value):
    with refused(field=field):
        geomd.cast_rays(**{"scene": cube(), "at": np.ones((3, 3)), "directions": DOWN} | {field: value})
