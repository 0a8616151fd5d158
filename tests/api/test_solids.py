"""offset, thickness, a mesh's description, faces that cross, and rays that start on a face."""

import numpy as np
import pytest
from oracles.winding import crossing_faces
from scipy.spatial.transform import Rotation
from support.client import Upload, refused
from support.shapes import box, cube, cube_distance, joined, tube
from support.surfaces import is_closed, volume

TURN = Rotation.from_rotvec([0.3, 0.4, 0.5])


def turned(mesh):
    return mesh | {"vertices": TURN.apply(mesh["vertices"])}


def inside_out(mesh):
    return mesh | {"faces": mesh["faces"][:, ::-1].copy()}


@pytest.mark.parametrize("distance", [2, 0, -2])
def test_a_cube_is_offset(geomd, distance):
    grown = geomd.offset(mesh=box([20] * 3), distance=distance, spacing=0.5).result
    exact = 8000 + 2400 * distance + 60 * np.pi * distance**2 + 4 / 3 * np.pi * distance**3 if distance > 0 else None
    assert is_closed(grown) and volume(grown) == pytest.approx(exact or (20 + 2 * distance) ** 3, rel=0.01)
    assert np.abs(20 * cube_distance(grown["vertices"] / 20) - distance).max() < 0.2
    assert geomd.describe(object=grown).summary["bodies"] == 1


def test_offset_picks_its_grid_and_works_in_little_memory(tight):
    answer = tight.offset(mesh=inside_out(box([20] * 3)), distance=2)
    assert volume(answer.result) == pytest.approx(13587, rel=0.002) and answer.summary["spacing"] < 0.5


def test_buried_faces_do_not_count(geomd):
    shrunk = geomd.offset(mesh=joined(box([20] * 3), box([20] * 3, [10, 0, 0])), distance=-2, spacing=0.5).result
    assert volume(shrunk) == pytest.approx(26 * 16 * 16, rel=0.01)
    assert geomd.describe(object=shrunk).summary["bodies"] == 1


@pytest.mark.parametrize("distance", [3, -3])
def test_a_hole_moves_with_the_surface_around_it(geomd, distance):
    rings = tube(10, 20, 48, ends=[False, False])
    mesh = geomd.offset(mesh=rings, distance=distance, spacing=0.5).result
    on_axis = mesh["vertices"][np.hypot(*mesh["vertices"].T[:2]) < 1, 2]
    film = geomd.offset(mesh=rings, distance=0, spacing=0.5)["vertices"]
    assert is_closed(mesh)
    assert np.ptp(on_axis) == pytest.approx(np.ptp(film[np.hypot(*film.T[:2]) < 1, 2]) + 2 * distance, abs=1.3)


def test_a_sheet_grows_into_a_slab(geomd):
    sheet = box([10, 10, 0]) | {"faces": cube()["faces"][:2]}
    slab = geomd.offset(mesh=sheet, distance=1, spacing=0.2).result
    assert volume(slab) == pytest.approx(200 + 20 * np.pi + 4 / 3 * np.pi, rel=0.02)


def test_offsets_that_cannot_be_made(geomd):
    with refused(field="distance", saying="leaves nothing"):
        geomd.offset(mesh=cube(), distance=-0.6, spacing=0.1)
    with refused("resource_exhausted", saying="spacing"):
        geomd.offset(mesh=cube(), distance=1, spacing=1e-5)


def pipe():
    """With a wall of 2, between faces that are parallel."""
    apothem = np.cos(np.pi / 40)
    return joined(tube(10 / apothem, 30, 40), inside_out(tube(8 / apothem, 30, 40)))


@pytest.mark.parametrize("wind", [lambda mesh: mesh, inside_out])
def test_the_thickness_of_a_plate(geomd, tight, wind):
    plate = turned(wind(box([30, 20, 3])))
    found = geomd.get(object=geomd.thickness(mesh=plate, at={"spacing": 0.5}, keep=True)["handle"])
    across = np.abs(TURN.inv().apply(found["normals"])).argmax(1)
    np.testing.assert_allclose(found["thickness"], np.array([30, 20, 3])[across], atol=1e-4)
    assert tight.thickness(mesh=plate).summary["thickness"]["min"] == pytest.approx(3, abs=1e-4)
    assert set(geomd.thickness(mesh=plate, at=plate)["thickness"].round(3)) <= {3, 20, 30}


def test_bodies_that_touch_are_one_solid(geomd):
    stack = joined(box([20, 20, 4]), box([20, 20, 6], [0, 0, 4]))
    found = geomd.thickness(mesh=stack, at={"spacing": 1})
    buried = np.abs(found["points"][:, 2] - 4) < 1e-6
    assert np.isnan(found["thickness"][buried]).all() and set(found["thickness"][~buried].round(3)) == {10, 20}
    assert volume(geomd.offset(mesh=stack, distance=-1, spacing=0.5).result) == pytest.approx(18 * 18 * 8, rel=0.01)


def test_a_solid_that_is_wound_both_ways(geomd):
    mesh = box([20] * 3)
    mesh["faces"] = np.r_[mesh["faces"][:9], inside_out(mesh)["faces"][9:]]
    np.testing.assert_allclose(geomd.thickness(mesh=mesh, at={"spacing": 2})["thickness"], 20, atol=1e-4)
    assert volume(geomd.offset(mesh=mesh, distance=-2, spacing=0.5).result) == pytest.approx(16**3, rel=0.01)


def test_thickness_goes_through_overlapping_bodies_and_starts_at_the_surface(geomd):
    mesh = joined(box([4, 4, 4]), box([2, 2, 4], [1, 1, 3]))
    sites = np.array([[2, 2.1, -1], [2, 2.1, 9], [0.5, 0.5, 4], [np.nan, 0, 0]])
    np.testing.assert_allclose(geomd.thickness(mesh=mesh, at=sites)["thickness"], [7, 7, 4, np.nan], atol=1e-5)


@pytest.mark.parametrize(("dtype", "shift"), [("f4", 0), ("f4", 300), ("f8", 5e6)])
def test_a_ray_passes_the_face_that_it_starts_on(geomd, dtype, shift):
    mesh = turned(pipe())
    mesh["vertices"] = (mesh["vertices"] + shift).astype(dtype)
    samples = geomd.sample(mesh=mesh, spacing=0.7)
    rays = {"scene": mesh, "at": samples["points"], "directions": -samples["normals"]}
    distance = geomd.cast_rays(**rays)["distance"]
    assert distance.min() == pytest.approx(2, abs=1e-3) and np.median(distance) == pytest.approx(2, abs=1e-3)
    assert (geomd.cast_rays(**rays, min_distance=0)["distance"] < 1e-3).mean() > 0.3


@pytest.mark.parametrize(
    ("mesh", "expected"),
    [
        (box([1, 2, 3], [5e5, 5e6, 0]), (6, 1, True)),
        (inside_out(cube()), (-1, 1, True)),
        (joined(cube(), box([1, 1, 1], [2, 0, 0])), (2, 2, True)),
        (joined(cube(), box([1, 1, 1], [1, 1, 1])), (2, 1, False)),
        (joined(cube(), box([1, 1, 1], [1, 1, 0])), (2, 1, False)),
        (cube() | {"faces": cube()["faces"][1:]}, (None, 1, True)),
        (
            {"vertices": cube()["vertices"][cube()["faces"].ravel()], "faces": np.arange(36).reshape(-1, 3)},
            (1, 1, True),
        ),
    ],
)
def test_a_mesh_is_described(geomd, mesh, expected):
    summary = geomd.describe(object=mesh).summary
    assert (summary["volume"], summary["bodies"], summary["manifold"]) == pytest.approx(expected)


def bodies_and_manifold(faces):
    """By their definitions, for a welded mesh."""

    def count_groups(sets):
        groups = []
        for own in sets:
            groups = [g for g in groups if not g & own] + [own.union(*(g for g in groups if g & own))]
        return len(groups)

    edges = [(face[i - 1], face[i]) for face in faces for i in range(3)]
    is_sound = len(set(edges)) == len(edges) and all(a != b for a, b in edges)
    fans = (count_groups(set(face) - {v} for face in faces if v in face) for v in {a for a, _ in edges})
    return count_groups(map(set, faces)), is_sound and all(count == 1 for count in fans)


def test_bodies_and_manifold_follow_their_definitions(geomd):
    rng, seen = np.random.default_rng(11), set()
    for case in range(300):
        count = int(rng.choice([3, 6, 40]))
        if case % 2:  # one or two wheels about one hub, with some faces missing or turned over
            rims = np.split(np.arange(1, 2 * count + 1), rng.integers(1, 3))
            faces = np.concatenate([np.c_[0 * rim, rim, np.roll(rim, 1)] for rim in rims])
            faces = rng.permutation(faces)[rng.integers(3) :]
            faces[0] = faces[0, :: rng.choice([1, 1, 1, -1])]
        else:
            faces = rng.integers(0, 2 * count + 1, (rng.integers(1, 5), 3))
        vertices = rng.random((2 * count + 1, 3))
        unwelded = faces + len(vertices) * rng.integers(0, 2, faces.shape)
        summary = geomd.describe(object={"vertices": np.r_[vertices, vertices], "faces": unwelded}).summary
        expected = bodies_and_manifold(faces.tolist())
        assert (summary["bodies"], summary["manifold"]) == expected, faces
        seen.add((expected[0] > 1, expected[1]))
    assert len(seen) == 4


def test_cubes_that_overlap_at_a_corner_cross(geomd):
    mesh = turned(joined(cube(), box([1, 1, 1], [0.9, 0.85, 0.8])))
    expected = crossing_faces(mesh)
    assert expected.sum() >= 6
    assert np.array_equal(geomd.self_intersections(mesh=mesh)["face_intersecting"], expected)


@pytest.mark.parametrize("ends", [[False, False], [True, True]])
def test_a_tube_of_slivers_is_sound(geomd, ends):
    assert geomd.self_intersections(mesh=turned(tube(1, 10, 600, ends))).summary["intersecting"] == 0


def cone(sides, height, at=(0, 0, 0)):
    """An open fan, with its tip at `at`."""
    fan = tube(1, height, sides, [True, False])
    fan["vertices"][:sides, 2] = height
    return {"vertices": fan["vertices"] + at, "faces": fan["faces"][2 * sides :]}


def test_fans_cross_at_their_tips(geomd):
    """Two tips pierce each other, a speck cuts a third, which has copies, and two fans share their hub."""
    speck = {"vertices": np.array([[4.99, -0.01, 0.005], [5.02, 0, 0.004], [4.99, 0.01, 0.006]]), "faces": [[0, 1, 2]]}
    copies = cone(40, 1, [5, 0, 0]) | {"faces": cone(40, 1)["faces"][:5]}
    leaning = cone(30, 1) | {"vertices": TURN.apply(cone(30, 1)["vertices"]) + [9, 0, 0]}
    fans = cone(40, 1), cone(50, -1, [0.001, 0.002, 0.01]), cone(40, 1, [5, 0, 0]), cone(30, 1, [9, 0, 0])
    mesh = joined(*fans, copies, leaning, speck | {"faces": np.array(speck["faces"])})
    expected, found = crossing_faces(mesh), geomd.self_intersections(mesh=mesh)["face_intersecting"]
    assert expected[:130].sum() > 100 and expected[130:160].any() and expected[160:165].any()
    assert found[expected].all()


@pytest.mark.parametrize("height", [0, 0.5])
def test_a_tilted_fan_of_slivers_is_sound(geomd, height):
    """All of its faces touch, so to try every pair would take minutes."""
    assert geomd.self_intersections(mesh=turned(cone(30_000, height))).summary["intersecting"] == 0


def ball(inside, outside, dtype):
    radius = np.linalg.norm(np.mgrid[-7:8, -7:8, -7:8], axis=0)
    return np.interp(radius, [4, 6], [inside, outside]).astype(dtype)


@pytest.mark.parametrize(
    ("grid", "level"),
    [
        ({"values": ball(200, 0, "i2")}, 100),
        ({"values": ball(200, 0, "f4")}, 100.5),
        ({"values": ball(0, 200, "f4")}, 100),
        ({"values": ball(-1, 1, "f4")}, 0),
        ({"values": ball(200, 0, "f4"), "space": "LPS"}, 100),
    ],
)
def test_an_isosurface_finds_its_inside_and_is_manifold_as_float32(geomd, grid, level):
    stl = geomd.isosurface(grid=grid | {"origin": [100, -200, 300]}, level=level, format="stl").content
    summary = geomd.describe(object=Upload("ball.stl", stl)).summary
    assert summary["volume"] == pytest.approx(4 / 3 * np.pi * 125, rel=0.04)
    assert (summary["bodies"], summary["manifold"]) == (1, True)


def test_a_level_beyond_the_default_margin_is_refused(geomd):
    distances = geomd.project_points(target=box([20] * 3), at={"spacing": 0.5}, sign="winding", keep=True)["handle"]
    with refused(field="level", saying="`margin`, or use `offset`"):
        geomd.isosurface(grid=distances, level=2)
    stl = geomd.isosurface(grid=distances, format="stl").content
    assert geomd.describe(object=Upload("cube.stl", stl)).summary["bodies"] == 1
