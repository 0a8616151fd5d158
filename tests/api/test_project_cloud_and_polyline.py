"""project_points against clouds and polylines."""

import json

import numpy as np
import pytest
from oracles.nearest import assert_accurate, corners_of, distance_table
from scipy.spatial import cKDTree
from support.client import Upload, refused
from support.shapes import grid_centres


def scattered(count, columns=3, seed=1):
    return np.random.default_rng(seed).normal(size=(count, columns))


def rings(*outlines):
    vertices = np.concatenate(outlines).astype("f8")
    each = np.split(np.arange(len(vertices)), np.cumsum([len(outline) for outline in outlines[:-1]], dtype=int))
    return {"vertices": vertices, "segments": np.concatenate([np.c_[ring, np.roll(ring, -1)] for ring in each])}


def square(half):
    return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half


def star_radius(angles):
    return 1 + 0.6 * np.sin(9 * angles)


def star(count=400):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return rings(star_radius(angles)[:, None] * np.c_[np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize("columns", [2, 3])
def test_nearest_point(geomd, columns):
    shift = [500000, 5000000, 100][:columns]
    cloud, sites = scattered(5000, columns) + shift, scattered(3000, columns, 2) ** 5 + shift
    answer = geomd.project_points(target=cloud, at=sites, outputs=["distance", "index", "closest"])
    expected = cKDTree(cloud).query(sites)[0]
    assert_accurate(answer["distance"], expected, cloud)
    assert_accurate(np.linalg.norm(cloud[answer["index"]] - sites, axis=1), expected, cloud)
    np.testing.assert_array_equal(answer["closest"], cloud[answer["index"]])


def test_a_million_sites_with_a_few_far_off(geomd):
    cloud, sites = scattered(1000).astype("f4"), scattered(1_100_000, seed=2).astype("f4")
    sites[::9973] *= 1000
    found = geomd.project_points(target=geomd.store(cloud), at=geomd.store(sites))["distance"]
    assert_accurate(found, cKDTree(cloud).query(sites)[0], cloud)


def test_sites_as_near_to_every_point_as_to_any(geomd):
    cloud, sites = scattered(50000), 1e-5 * scattered(64, seed=2)
    cloud /= np.linalg.norm(cloud, axis=1)[:, None]
    assert_accurate(geomd.project_points(target=cloud, at=sites)["distance"], cKDTree(cloud).query(sites)[0], cloud)


def test_nan_points_keep_their_index_and_never_match(geomd):
    cloud = [[np.nan, 0, 0], [np.inf, 0, 0], [3, 0, 0], [0, np.nan, 0]]
    answer = geomd.project_points(target=np.array(cloud), at=[[0, 0, 0]], outputs=["distance", "index"])
    assert (answer["distance"][0], answer["index"][0]) == (3, 2)


def test_skip_same_index_finds_neighbours_and_twins_across_chunks(tight):
    cloud = scattered(60000)
    cloud[[7, 20000, 59999]] = cloud[3]
    answer = tight.project_points(
        target=cloud, at=cloud, skip_same_index=True, outputs=["distance", "index", "closest"]
    )
    assert answer.usage["chunks"] > 1
    assert_accurate(answer["distance"], cKDTree(cloud).query(cloud, 2)[0][:, 1], cloud)
    assert answer["index"][[3, 7, 20000, 59999]].tolist() == [7, 3, 3, 3]


def test_a_lone_point_has_no_neighbour(geomd):
    answer = geomd.project_points(target=[[1, 2, 3]], at=[[1, 2, 3]], skip_same_index=True, outputs=["index"])
    assert answer["index"].tolist() == [-1]


def test_a_million_copies_of_one_point(geomd):
    sites = scattered(50000)
    answer = geomd.project_points(target=np.ones((1_000_000, 3), "f4"), at=sites, outputs=["distance", "index"])
    assert_accurate(answer["distance"], np.linalg.norm(sites - 1, axis=1), np.ones((1, 3)))
    assert not answer["index"].any()


@pytest.mark.parametrize("stretch", [(1, 1, 1), (-1, 1, 1), (1, -2, 3)])
def test_sign_by_a_clouds_normals(geomd, stretch):
    sphere = scattered(20000)
    sphere /= np.linalg.norm(sphere, axis=1)[:, None]
    radii = np.resize([0.7, 1.4], 200)
    answer = geomd.project_points(
        target={"points": sphere, "normals": 5 * sphere},
        at=sphere[:200] * radii[:, None] * stretch,
        target_transform=np.diag([*stretch, 1.0]),
        sign="normal",
        outputs=["distance", "index", "normal"],
    )
    np.testing.assert_array_equal(answer["distance"] < 0, radii < 1)
    normals = sphere[answer["index"]] / stretch
    np.testing.assert_allclose(answer["normal"], normals / np.linalg.norm(normals, axis=1)[:, None], atol=1e-6)


@pytest.mark.parametrize("columns", [2, 3])
def test_nearest_segment(geomd, columns):
    line = {"vertices": scattered(600, columns).cumsum(0), "segments": np.c_[:599, 1:600]}
    sites = line["vertices"] + 3 * scattered(600, columns, 2) ** 5
    answer = geomd.project_points(target=line, at=sites, outputs=["distance", "closest", "index", "weights"])
    expected = distance_table(line, sites).min(1)
    assert_accurate(answer["distance"], expected, line["vertices"])
    assert_accurate(np.linalg.norm(answer["closest"] - sites, axis=1), expected, line["vertices"])
    rebuilt = np.einsum("nk,nkd->nd", answer["weights"], corners_of(line)[answer["index"]])
    np.testing.assert_allclose(rebuilt, answer["closest"], atol=1e-4)


def test_offsets_count_before_the_nearest_is_chosen(geomd):
    line, sites = star(), scattered(800, 2)
    offsets = np.random.default_rng(4).uniform(-0.2, 0.5, 400).astype("f4")
    table = distance_table(line, sites) - offsets
    answer = geomd.project_points(target=line, at=sites, offsets=offsets, outputs=["distance", "index"])
    assert_accurate(answer["distance"], table.min(1), line["vertices"])
    assert_accurate(table[np.arange(800), answer["index"]], table.min(1), line["vertices"])
    limited = geomd.project_points(target=line, at=sites, offsets=offsets, max_distance=0.1)["distance"]
    np.testing.assert_array_equal(np.isnan(limited), table.min(1) > 0.1)


def test_an_offset_grows_a_signed_outline(geomd):
    sites = [[0, 0], [1.25, 0], [3, 0]]
    answer = geomd.project_points(target=rings(square(1)), at=sites, offsets=[0.5] * 4, sign="winding")
    assert answer["distance"] == pytest.approx([-1.5, -0.25, 1.5])


@pytest.mark.parametrize("sign", ["winding", "normal"])
def test_signed_distance_map_of_a_star(geomd, sign):
    grid = geomd.project_points(target=star(), at={"spacing": 0.07}, sign=sign).result
    x, y = grid_centres(grid).reshape(-1, 3)[:, :2].T
    assert_accurate(abs(grid["distance"].ravel()), distance_table(star(), np.c_[x, y]).min(1), star()["vertices"])
    beyond = np.hypot(x, y) - star_radius(np.arctan2(y, x))
    clear = abs(beyond) > 0.005
    np.testing.assert_array_equal(grid["distance"].ravel()[clear] < 0, beyond[clear] < 0)


@pytest.mark.parametrize("sign", ["winding", "normal"])
@pytest.mark.parametrize(("outer", "hole"), [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_a_ring_with_a_hole_from_geojson(geomd, outer, hole, sign):
    outlines = [square(3)[[0, 1, 2, 3, 0]][::outer].tolist(), square(1)[[0, 1, 2, 3, 0]][::hole].tolist()]
    file = Upload("ring.geojson", json.dumps({"type": "Polygon", "coordinates": outlines}).encode())
    answer = geomd.project_points(target=file, at=[[2, 0], [0, 0], [-2, 1], [-5, 3], [-5, -1]], sign=sign)
    assert answer["distance"] == pytest.approx([-1, 1, -1, 2, 2])


def test_rings_that_share_segments_all_count(geomd):
    both = rings(square(1), np.array([[0, -1], [1, -1], [1, 1], [0, 1]]))
    sites = [[-0.5, 0], [0.5, 0], [-2, 0]]
    assert geomd.project_points(target=both, at=sites, sign="winding")["distance"].tolist() == [-0.5, -0.5, 1]
    twice = geomd.project_points(target=both, at=sites, sign="winding", threshold=1.5)
    assert twice["distance"].tolist() == [0.5, -0.5, 1]


def test_a_rings_normal_points_out(geomd):
    answer = geomd.project_points(target=rings(square(1)), at=[[0.8, 0], [0, -4]], outputs=["normal"])
    np.testing.assert_allclose(answer["normal"], [[1, 0], [0, -1]], atol=1e-7)


@pytest.mark.parametrize("sign", ["winding", "normal"])
@pytest.mark.parametrize("stretch", [(2, 2, 1), (-1, 1, 1), (-2, 3, 1), (2, -3, -1)])
def test_a_mirrored_ring_keeps_its_inside(geomd, stretch, sign):
    answer = geomd.project_points(
        target=rings(square(1)),
        at=[[0.25, 0], [5, 0]],
        target_transform=np.diag([*stretch, 1.0]),
        sign=sign,
        outputs=["distance", "normal"],
    )
    assert answer["distance"] == pytest.approx(np.array([0.25, 5]) - abs(stretch[0]))
    np.testing.assert_allclose(answer["normal"], [[1, 0], [1, 0]], atol=1e-7)


OPEN = {"vertices": square(1.0), "segments": [[0, 1], [1, 2], [2, 3]]}
IN_SPACE = {"vertices": np.eye(3), "segments": [[0, 1], [1, 2], [2, 0]]}


@pytest.mark.parametrize(
    ("target", "fields", "field", "saying"),
    [
        (np.eye(3), {"sign": "normal"}, "target", "estimate_normals"),
        (np.eye(3), {"outputs": ["normal"]}, "target", "estimate_normals"),
        (np.eye(3), {"sign": "winding"}, "sign", "normal"),
        (np.eye(3), {"outputs": ["weights"]}, "outputs", "index"),
        (np.eye(3), {"skip_same_index": True}, "skip_same_index", "same cloud"),
        (np.full((2, 3), np.nan), {}, "target", "no finite points"),
        (OPEN, {"at": [[0, 0]], "sign": "winding"}, "sign", "open"),
        (OPEN, {"at": [[0, 0]], "offsets": [1, 2]}, "offsets", "3 segments"),
        (OPEN, {"at": [[0, 0]], "target_transform": np.eye(4)[[2, 1, 0, 3]]}, "target_transform", "plane"),
        (OPEN, {}, "at", "2D"),
        (IN_SPACE, {"sign": "winding"}, "sign", "3D"),
        (IN_SPACE, {"outputs": ["normal"]}, "outputs", "closest"),
    ],
)
def test_refusals(geomd, target, fields, field, saying):
    with refused(field=field, saying=saying):
        geomd.project_points(**{"target": target, "at": [[0, 0, 2]]} | fields)
