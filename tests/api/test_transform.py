import numpy as np
import pytest
from support.client import refused
from support.shapes import cube, moved
from support.surfaces import volume

SHEAR = np.array([[2, 0.5, 0, 500_000], [0, 1, 0.3, 5_000_000], [0.1, 0, 3, 100], [0, 0, 0, 1]])


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_mesh_keeps_its_inside_and_its_fields(geomd, mirror):
    transform = SHEAR * [mirror, 1, 1, 1]
    mesh = cube() | {"face_id": np.arange(12, dtype="i4"), "heat": np.arange(8.0)}
    found = geomd.transform(object=mesh, transform=transform).result
    np.testing.assert_allclose(found["vertices"], moved(mesh["vertices"], transform), rtol=1e-15)
    assert volume(found) == pytest.approx(np.linalg.det(SHEAR))
    assert np.array_equal(found["face_id"], mesh["face_id"]) and np.array_equal(found["heat"], mesh["heat"])


def test_normals_stay_normal(geomd):
    cloud = {"points": np.eye(3), "normals": np.full((3, 3), 3**-0.5)}
    found = geomd.transform(object=cloud, transform=SHEAR)
    normal = np.cross(*(found["points"][1:] - found["points"][0]))
    np.testing.assert_allclose(found["normals"], np.tile(normal / np.linalg.norm(normal), (3, 1)), atol=1e-6)


def test_float32_points_moved_far_lose_nothing(geomd):
    points = np.random.default_rng(0).random((5, 3), "f4")
    np.testing.assert_allclose(
        geomd.transform(object=points, transform=SHEAR)["points"], moved(points, SHEAR), rtol=1e-15
    )


def test_a_flat_polyline(geomd):
    line = {"vertices": np.array([[0.0, 0], [1, 0]]), "segments": np.array([[0, 1]], "i4")}
    turn = [[0, -1, 0, 5], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    assert geomd.transform(object=line, transform=turn)["vertices"].tolist() == [[5, 0], [5, 1]]


def test_bad_requests(geomd):
    for transform in (np.diag([1.0, 1, 0, 1]), np.ones((4, 4)), np.eye(3), np.diag([1, np.nan, 1, 1])):
        with refused(field="transform"):
            geomd.transform(object=cube(), transform=transform)
    with refused(field="object"):
        geomd.transform(object={"values": np.zeros((4, 4))}, transform=np.eye(4))


def test_a_mirror_keeps_each_corners_texture_coordinates(geomd):
    vertices, faces = np.random.default_rng(0).random((4, 3)), np.array([[0, 1, 2], [1, 3, 2]])
    mesh = {"vertices": vertices, "faces": faces, "face_texcoord": vertices[faces, :2].reshape(-1, 6)}
    mirrored = geomd.transform(object=mesh, transform=np.diag([1, 1, -1, 1]))
    np.testing.assert_array_equal(mirrored["face_texcoord"], vertices[mirrored["faces"], :2].reshape(-1, 6))


def test_the_estimate_allows_for_wider_points_and_for_text(geomd):
    cloud = {"points": np.ones((100, 2), "f4"), "name": ["a long name" * 10] * 100}
    summary = geomd.transform(object=cloud, transform=np.eye(4), estimate=True).summary
    assert summary["result_bytes"] >= 100 * (24 + 110)
