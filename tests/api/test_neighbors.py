import numpy as np
import pytest
from scipy.spatial import KDTree
from support.client import refused
from support.shapes import grid_centres


def ranked(target, sites, k):
    squared = ((sites[:, None] - target) ** 2).sum(2)
    return np.argsort(squared, axis=1, kind="stable")[:, :k]


@pytest.mark.parametrize(("columns", "k"), [(3, 1), (3, 16), (2, 33), (3, 1024)])
def test_matches_scipy(geomd, columns, k):
    rng = np.random.default_rng(k)
    target = rng.uniform(0, 100, (5000, columns)) + 5e6
    sites = np.r_[target[:20], rng.uniform(-20, 120, (40_000 // (k + 12), columns)) + 5e6]
    answer = geomd.neighbors(target=target, at=sites, k=k)
    distance, index = KDTree(target).query(sites, list(range(1, k + 1)))
    np.testing.assert_array_equal(answer["index"], index)
    np.testing.assert_allclose(answer["distance"], distance, rtol=2e-7)


def test_points_closer_than_float32_resolves_are_ranked(geomd):
    rng = np.random.default_rng(0)
    target = (rng.uniform(0, 1000, (100, 1, 3)) + rng.normal(0, 2e-4, (100, 20, 3))).reshape(-1, 3)
    np.testing.assert_array_equal(geomd.neighbors(target=target, at=target, k=5)["index"], ranked(target, target, 5))


@pytest.mark.parametrize("k", [4, 40])
def test_ties_go_to_the_lowest_index(geomd, k):
    target = np.random.default_rng(0).integers(0, 7, (3000, 3)).astype("f8")
    sites = np.r_[target[:100], target[:100] + 0.5, target[:20] + [1000, 0, 0]]
    np.testing.assert_array_equal(geomd.neighbors(target=target, at=sites, k=k)["index"], ranked(target, sites, k))


@pytest.mark.parametrize("k", [2, 17, 18, 32])
@pytest.mark.parametrize("jitter", [0, 1e-9, 1e-5])
def test_a_lattice_has_few_or_many_near_ties_for_the_last_place(geomd, k, jitter):
    rng = np.random.default_rng(k)
    lattice = rng.permutation(np.indices((12, 12, 6)).reshape(3, -1).T)
    target, sites = lattice + rng.normal(0, jitter, lattice.shape), rng.integers(-6, 28, (300, 3)) / 2
    np.testing.assert_array_equal(geomd.neighbors(target=target, at=sites, k=k)["index"], ranked(target, sites, k))


def test_sites_that_lie_far_apart_or_equally_near_to_all(geomd):
    rng = np.random.default_rng(0)
    sphere = rng.normal(size=(20_000, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True) * rng.uniform(1, 1.002, (len(sphere), 1))
    sites = np.r_[rng.normal(size=(40, 3)), sphere[:40], np.zeros((1, 3))]
    np.testing.assert_array_equal(geomd.neighbors(target=sphere, at=sites, k=8)["index"], ranked(sphere, sites, 8))


def test_heaps_of_copies_among_scattered_points(geomd):
    rng = np.random.default_rng(0)
    target = rng.permutation(np.r_[rng.random((1500, 3)), rng.random((150, 3)).repeat(12, axis=0)])
    sites = rng.random((1000, 3))
    np.testing.assert_array_equal(geomd.neighbors(target=target, at=sites, k=3)["index"], ranked(target, sites, 3))


def test_a_heap_of_copies_is_not_searched_whole(geomd):
    target = np.r_[np.random.default_rng(0).random((100, 3)), np.full((100_000, 3), 2.0)]
    assert (geomd.neighbors(target=target, at=target, k=3)["index"][100:] == [100, 101, 102]).all()


def test_far_points_on_either_side(geomd):
    points = np.random.default_rng(0).random((3000, 3)) + [5e5, 5e6, 0]
    target = np.r_[points, [[0, 0, 0], [1, 0, 0], [5e5, 5e6, 300]]]
    sites = np.r_[target, [[5e5, 4e6, 0], [0.4, 0, 0]]]
    answer = geomd.neighbors(target=target, at=sites, k=6)
    distance, index = KDTree(target).query(sites, 6)
    np.testing.assert_array_equal(answer["index"], index)
    np.testing.assert_allclose(answer["distance"], distance, rtol=2e-7)


def test_entries_without_a_neighbour(geomd):
    target, sites = np.array([[0.0, 0], [np.nan, 0], [3, 4]]), np.array([[0.0, 0], [np.nan, 1], [6, 8]])
    answer = geomd.neighbors(target=target, at=sites, k=3)
    assert answer["index"].tolist() == [[0, 2, -1], [-1, -1, -1], [2, 0, -1]]
    np.testing.assert_array_equal(answer["distance"], [[0, 5, np.nan], [np.nan] * 3, [5, 10, np.nan]])
    assert "only 2 points" in answer.summary["warnings"][0]
    assert geomd.neighbors(target=target, at=sites, k=2, max_distance=5)["index"].tolist() == [
        [0, 2],
        [-1, -1],
        [2, -1],
    ]
    assert geomd.neighbors(target=target, at=np.zeros((0, 2)), k=2)["index"].shape == (0, 2)
    with refused(field="target", saying="no finite points"):
        geomd.neighbors(target=np.zeros((0, 3)), at=np.eye(3))
    with refused(field="k"):
        geomd.neighbors(target=target, at=sites, k=1025)


def test_a_grid_against_a_meshs_vertices_in_chunks(geomd, tight):
    vertices = np.random.default_rng(0).uniform(0, 30, (900, 3))
    request = {"target": {"vertices": vertices, "faces": [[0, 1, 2]]}, "at": {"shape": [25, 26, 27]}, "k": 40}
    answer = tight.neighbors(**request)
    assert answer.usage["chunks"] > 1
    np.testing.assert_array_equal(answer["index"], KDTree(vertices).query(grid_centres(answer.result), 40)[1])


def test_heights_in_feet_are_measured_in_metres(geomd):
    cloud = {"points": [[5e5, 4e6, 0], [5e5, 4e6, 10], [5e5 + 4, 4e6, 0]], "crs": "EPSG:26918+8228"}
    answer = geomd.neighbors(target=cloud, at=cloud, k=3)
    np.testing.assert_allclose(answer["distance"][0], [0, 3.048, 4], rtol=1e-6)
