"""project_points against meshes."""

import numpy as np
import pytest
from bench import workloads
from oracles.nearest import assert_accurate, corners_of, distance_table, distances
from scipy.spatial.transform import Rotation
from support.client import refused
from support.places import public_file
from support.shapes import cube, cube_distance, grid_centres, moved

ALL_OUTPUTS = ["distance", "closest", "index", "weights", "normal"]


def around_cube(count=2000):
    return np.random.default_rng(1).uniform(-1, 2, (count, 3))


def soup(corners):
    return {"vertices": corners.reshape(-1, 3), "faces": np.arange(corners.size // 3, dtype="i4").reshape(-1, 3)}


def near_faces(mesh, count, spread):
    """Sites at distances from `spread` down to a millionth of it; many are by an edge or a vertex."""
    rng = np.random.default_rng(1)
    corners = corners_of(mesh)[rng.integers(len(mesh["faces"]), size=count)]
    on_faces = np.einsum("nk,nkd->nd", rng.dirichlet([0.2] * 3, count), corners)
    return on_faces + rng.normal(size=(count, 3)) * spread * 10 ** rng.uniform(-6, 0, (count, 1))


def check_distances(geomd, mesh, points):
    found = geomd.project_points(target=mesh, at=points)["distance"]
    assert_accurate(found, distances(mesh, points), mesh["vertices"])


@pytest.mark.parametrize(
    "name",
    [
        "bunny.ply",
        "fandisk.obj",
        "screwdriver_big_endian.ply",
        "quadknot.obj",
        "multibody_ascii.stl",
        "plate_holes_binary.STL",
        "delft_rd.obj",
    ],
)
def test_real_meshes_match_brute_force(geomd, name):
    read = geomd.get(object=public_file(f"meshes/{name}"))
    mesh = {"vertices": read["vertices"], "faces": read["faces"]}
    check_distances(geomd, mesh, near_faces(mesh, 150, 3 * np.ptp(mesh["vertices"], axis=0).max()))


@pytest.mark.parametrize("fields", [{}, {"max_distance": 20}])
def test_a_site_has_the_same_answer_in_any_company(geomd, fields):
    mesh = workloads.terrain(100)
    crowd = np.r_[near_faces(mesh, 30000, 100), workloads.queries(mesh, "uniform", 30000)]
    target, outputs = geomd.store(mesh), ["distance", "index"]
    together = geomd.project_points(target=target, at=crowd, outputs=outputs, **fields)
    apart = geomd.project_points(target=target, at=crowd[::31], outputs=outputs, **fields)
    for output in outputs:
        np.testing.assert_array_equal(together[output][::31], apart[output])


def test_outputs_describe_one_point(geomd):
    mesh = workloads.terrain(40)
    points = near_faces(mesh, 500, 3000)
    answer = geomd.project_points(target=mesh, at=points, outputs=ALL_OUTPUTS)
    corners = corners_of(mesh)[answer["index"]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    expected = distances(mesh, points)
    assert_accurate(answer["distance"], expected, mesh["vertices"])
    assert_accurate(np.linalg.norm(answer["closest"] - points, axis=1), expected, mesh["vertices"])
    assert answer["weights"].min() >= 0
    np.testing.assert_allclose(np.einsum("nk,nkd->nd", answer["weights"], corners), answer["closest"], atol=1e-4)
    np.testing.assert_allclose(answer["normal"], normals / np.linalg.norm(normals, axis=1)[:, None], atol=1e-4)


@pytest.mark.parametrize(("target", "at", "closest"), [("f4", "f4", "f4"), ("f4", "f8", "f8"), ("f8", "f4", "f8")])
def test_positions_are_float32_only_if_all_inputs_are(geomd, target, at, closest):
    mesh = cube() | {"vertices": cube()["vertices"].astype(target)}
    assert geomd.project_points(target=mesh, at=np.ones((1, 3), at), outputs=["closest"])["closest"].dtype == closest


def test_ties_at_edges_and_vertices_go_to_the_lowest_index(geomd):
    rng = np.random.default_rng(2)
    corners = rng.permutation(corners_of(workloads.blob(8)).round(3))
    mesh = soup(np.array([rng.permutation(triangle) for triangle in corners]))
    points = rng.normal(size=(600, 3)) * rng.choice([2, 50], (600, 1))
    table = distance_table(mesh, points)
    excess = table / table.min(1, keepdims=True) - 1
    clear = ~np.any((excess > 1e-13) & (excess < 1e-5), axis=1)
    found = geomd.project_points(target=mesh, at=points, outputs=["index"])["index"]
    assert np.sum((excess[clear] <= 1e-13).sum(1) > 1) > 200
    np.testing.assert_array_equal(found[clear], np.argmax(excess <= 1e-13, axis=1)[clear])


@pytest.mark.parametrize("sign", ["normal", "winding"])
@pytest.mark.parametrize("mesh", [cube(), soup(corners_of(cube()))], ids=["welded", "unwelded"])
def test_signed_cube(geomd, mesh, sign):
    lattice = np.stack(np.meshgrid(*[[-1, 0, 0.25, 0.5, 1, 2]] * 3), -1).reshape(-1, 3)
    points = np.r_[lattice, around_cube()]
    found = geomd.project_points(target=mesh, at=points, sign=sign)["distance"]
    assert_accurate(found, cube_distance(points), mesh["vertices"])
    assert np.all(found[cube_distance(points) == 0] == 0)


def test_winding_sign_sees_past_holes_and_reversed_faces(geomd):
    def at_centre(faces, **options):
        answer = geomd.project_points(target=cube() | {"faces": faces}, at=[[0.5] * 3], sign="winding", **options)
        return answer["distance"][0]

    without_top = np.delete(cube()["faces"], [2, 3], 0)
    assert at_centre(without_top) == at_centre(cube()["faces"][:, ::-1]) == -0.5
    assert at_centre(without_top, threshold=0.95) == 0.5


def test_normal_sign_around_a_sharp_unevenly_meshed_spike(geomd):
    """A face's own normal, or an unweighted mean of them, gives the wrong side by this tip and these edges."""
    base, tip = np.array([[0.2, 0, 0], [-0.1, 0.03, 0], [-0.1, -0.03, 0]]), np.array([0, 0, 1.0])
    rim = np.r_[np.linspace(base[0], base[1], 30), base[[2, 0]]]
    mesh = soup(np.array([[rim[i], rim[i + 1], tip] for i in range(len(rim) - 1)] + [base[::-1]]))
    points, corners = near_faces(mesh, 4000, 1.0), corners_of(mesh)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    inside = np.all(np.einsum("nfd,fd->nf", points[:, None] - corners[:, 0], normals) < 0, axis=1)
    expected = distance_table(mesh, points).min(1) * np.where(inside, -1, 1)
    assert inside.sum() > 100
    found = geomd.project_points(target=mesh, at=points, sign="normal")["distance"]
    assert_accurate(found, expected, mesh["vertices"])


def test_faces_without_area(geomd):
    line = soup(np.array([[[0.0, 0, 0], [1, 0, 0], [2, 0, 0]], [[5, 5, 5]] * 3]))
    answer = geomd.project_points(target=line, at=[[1, 1, 0], [5, 5, 7]], sign="normal", outputs=ALL_OUTPUTS)
    assert answer["distance"] == pytest.approx([1, 2])
    np.testing.assert_allclose(answer["closest"], [[1, 0, 0], [5, 5, 5]], atol=1e-6)
    assert all(np.isfinite(answer[name]).all() for name in ALL_OUTPUTS)


@pytest.mark.parametrize(("scale", "shift"), [(1, [500000, 5000000, 100]), (1e-6, 0), (1e6, 0)])
def test_place_and_size_do_not_matter(geomd, scale, shift):
    mesh = cube() | {"vertices": cube()["vertices"] * scale + shift}
    found = geomd.project_points(target=mesh, at=around_cube() * scale + shift, sign="normal")["distance"]
    assert_accurate(found, cube_distance(around_cube()) * scale, mesh["vertices"])


def test_distant_sites(geomd):
    points = [[1000001, 0.5, 0.5], [0.3, 0.6, -1e4], [0.5, 3e38, 0.5]]
    answer = geomd.project_points(target=cube(), at=points, sign="normal", outputs=["distance", "closest"])
    assert answer["distance"] == pytest.approx([1e6, 1e4, 3e38], rel=1e-6)
    np.testing.assert_allclose(answer["closest"][:2], [[1, 0.5, 0.5], [0.3, 0.6, 0]], atol=1e-6)


@pytest.mark.parametrize("aspect", [10, 1000, 100000])
def test_slivers(geomd, aspect):
    rng = np.random.default_rng(aspect)
    flat = np.zeros((40, 3, 3))
    flat[:, 1, 0], flat[:, 2, 0], flat[:, 2, 1] = 1, rng.choice([0.02, 0.5, 1], 40), 1 / aspect
    corners = flat @ Rotation.from_quat(rng.normal(size=(40, 4))).as_matrix() + rng.uniform(-0.5, 0.5, (40, 1, 3))
    past_tips = corners[:, 0] + np.geomspace(1e-6, 1e-2, 20)[:, None, None] * (corners[:, 0] - corners[:, 1])
    check_distances(geomd, soup(corners), np.r_[near_faces(soup(corners), 600, 0.1), past_tips.reshape(-1, 3)])


def test_a_million_copies_of_one_triangle(geomd):
    mesh = {"vertices": np.eye(3), "faces": np.tile(np.array([[0, 1, 2], [1, 2, 0]], "i4"), (500_000, 1))}
    points = around_cube(20000)
    answer = geomd.project_points(target=mesh, at=points, outputs=["distance", "index"])
    assert_accurate(answer["distance"], distance_table(soup(np.eye(3)), points)[:, 0], np.eye(3))
    assert not answer["index"].any()


def test_a_fan_of_slivers(geomd):
    angles, spokes = np.linspace(0, 2 * np.pi, 100_001), np.arange(1, 100_001, dtype="i4")
    vertices = np.r_[[[0, 0, 0.3]], np.c_[np.cos(angles), np.sin(angles), 0 * angles]]
    mesh = {"vertices": vertices, "faces": np.c_[0 * spokes, spokes, spokes + 1]}
    check_distances(geomd, mesh, np.r_[around_cube(6) - 0.5, [[0, 0, 1]]])


def test_sizes_that_span_a_million(geomd):
    corners = np.random.default_rng(3).uniform(0.5, 1, (3000, 3, 3)) * np.geomspace(1e-6, 1, 3000)[:, None, None]
    check_distances(geomd, soup(corners), near_faces(soup(corners), 200, 1.0))


def pose(linear):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix() @ linear, [7, -2e5, 3]
    return matrix


@pytest.mark.parametrize("sign", ["normal", "winding"])
@pytest.mark.parametrize("stretch", [(1, 1, 1), (3, 3, 3), (-2, 2, 2), (1, 2, 5), (1, -2, 5)])
def test_transforms_keep_the_inside_inside(geomd, stretch, sign):
    transform, points = pose(np.diag(stretch)), around_cube(300)
    placed, world = cube() | {"vertices": moved(cube()["vertices"], transform)}, moved(points, transform)
    answer = geomd.project_points(
        target=cube(), at=points, transform=transform, target_transform=transform, sign=sign, outputs=ALL_OUTPUTS
    )
    expected = distance_table(placed, world).min(1) * np.sign(cube_distance(points))
    assert_accurate(answer["distance"], expected, placed["vertices"])
    assert_accurate(np.linalg.norm(answer["closest"] - world, axis=1), abs(expected), placed["vertices"])
    rebuilt = np.einsum("nk,nkd->nd", answer["weights"].astype("f8"), corners_of(cube())[answer["index"]])
    np.testing.assert_allclose(moved(rebuilt, transform), answer["closest"], atol=1e-5, rtol=0)
    assert np.all(np.einsum("nd,nd->n", answer["normal"], answer["closest"] - placed["vertices"].mean(0)) > 0.4)


def test_a_grid_around_the_moved_target(geomd):
    corner = {"vertices": np.r_[np.eye(3), np.zeros((1, 3))], "faces": [[0, 1, 2], [3, 1, 0], [3, 2, 1], [3, 0, 2]]}
    placed = corner | {"vertices": moved(corner["vertices"], pose(np.eye(3)))}
    grid = geomd.project_points(target=corner, target_transform=pose(np.eye(3)), at={"spacing": 0.1}).result
    assert grid["shape"] == geomd.project_points(target=placed, at={"spacing": 0.1})["shape"]
    expected = distance_table(placed, grid_centres(grid).reshape(-1, 3)).min(1)
    assert_accurate(grid["distance"].ravel(), expected, placed["vertices"])


def test_sites_without_an_answer(geomd):
    points = np.array([[0.5, 0.5, 2], [0.5, 0.5, 2.001], [np.nan, 0, 0], [0.5, 0.5, 1.5], [0, 0, 1e5]])
    answer = geomd.project_points(target=cube(), at=points, max_distance=1, mask=[1, 1, 1, 0, 1], outputs=ALL_OUTPUTS)
    assert answer["distance"][0] == 1
    assert answer["index"].tolist() == [2, -1, -1, -1, -1]
    assert all(np.isnan(answer[name][1:]).all() for name in ALL_OUTPUTS if name != "index")


def test_min_distance_lets_any_near_point_do(geomd):
    mesh, points = workloads.blob(16), around_cube(300)
    found, exact = geomd.project_points(target=mesh, at=points, min_distance=0.5)["distance"], distances(mesh, points)
    near = exact < 0.5
    assert np.all((found[near] <= 0.5) & (found[near] >= exact[near] - 1e-5))
    assert_accurate(found[~near], exact[~near], mesh["vertices"])


@pytest.mark.parametrize("sign", ["normal", "winding"])
def test_chunks_agree_and_the_plan_holds(geomd, tight, sign):
    request = {"target": workloads.blob(64), "at": around_cube(120_000), "sign": sign, "outputs": ALL_OUTPUTS}
    whole, chunked = geomd.project_points(**request), tight.project_points(**request)
    planned = geomd.project_points(**request, estimate=True).summary["full_device_bytes"]
    assert whole.usage["peak_device_bytes"] <= planned
    assert chunked.usage["chunks"] > 1
    assert chunked.usage["peak_device_bytes"] <= 8 << 20
    for name in ALL_OUTPUTS:
        np.testing.assert_array_equal(whole[name], chunked[name])


def test_the_plan_covers_building_the_tree(geomd):
    request = {"target": workloads.terrain(150), "at": [[0, 0, 0]]}
    planned = geomd.project_points(**request, estimate=True).summary["full_device_bytes"]
    assert 0.6 * planned <= geomd.project_points(**request).usage["peak_device_bytes"] <= planned


@pytest.mark.parametrize(
    ("fields", "field", "saying"),
    [
        ({"target": cube() | {"faces": np.zeros((0, 3), "i4")}}, "target", "no faces"),
        ({"target_transform": np.diag([1.0, 1, 0, 1])}, "target_transform", "singular"),
        ({"offsets": [1.0]}, "offsets", "polyline"),
        ({"skip_same_index": True}, "skip_same_index", "cloud"),
        ({"at": [[0, 0]]}, "at", "add z"),
    ],
)
def test_refusals(geomd, fields, field, saying):
    with refused(field=field, saying=saying):
        geomd.project_points(**{"target": cube(), "at": [[0, 0, 2]]} | fields)
