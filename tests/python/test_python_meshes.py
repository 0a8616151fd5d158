"""trimesh, Open3D, PyVista and (vertices, faces) in, and trimesh out, against the same data in a file."""

import subprocess
import sys

import geomd
import numpy as np
import pytest
from support.places import ROOT
from support.shapes import cube, cube_distance

POINTS = np.random.default_rng(4).normal(0.5, 1, (50, 3))
VERTICES, FACES = cube()["vertices"], cube()["faces"]
FIELDS = {"normals": (VERTICES - 0.5) / 0.75**0.5, "colors": np.arange(24, dtype="u1").reshape(8, 3) * 10}


def assert_same(found, expected):
    assert found.kind == expected.kind
    for name in (name for name in expected if isinstance(expected[name], np.ndarray)):
        np.testing.assert_allclose(found[name], expected[name], 1e-6, err_msg=name)


@pytest.fixture
def files(client, tmp_path):
    client.get(cube() | FIELDS).save(tmp_path / "mesh.ply")
    client.get({"points": VERTICES, "intensity": np.arange(8, dtype="f4")} | FIELDS).save(tmp_path / "cloud.ply")
    return tmp_path / "mesh.ply", tmp_path / "cloud.ply"


def test_vertices_and_faces(client):
    for target in [(VERTICES, FACES), [VERTICES.astype("f4"), FACES], (VERTICES.astype(int).tolist(), FACES.tolist())]:
        found = client.project_points(target, POINTS, sign="winding").distance
        np.testing.assert_allclose(found, cube_distance(POINTS), atol=1e-5)
    assert client.merge([(VERTICES, FACES), (VERTICES + 2.0, FACES)]).faces.shape == (24, 3)
    assert client.merge((POINTS, POINTS + 1)).points.shape == (100, 3)
    with pytest.raises(geomd.InvalidArgument, match=r"\(vertices, faces\) alone"):
        client.project_points((VERTICES.astype(float), FACES, FIELDS["normals"]), POINTS)


def test_open3d(client, files):
    o3d = pytest.importorskip("open3d")
    mesh, cloud = map(client.get, files)
    assert_same(client.get(o3d.io.read_triangle_mesh(files[0])), mesh)
    assert_same(client.get(o3d.t.io.read_triangle_mesh(files[0])), mesh)
    assert_same(client.get(o3d.t.io.read_point_cloud(files[1])), cloud)
    assert_same(client.get(o3d.io.read_point_cloud(files[1])), client.get({"points": VERTICES} | FIELDS))
    np.testing.assert_array_equal(client.get(o3d.utility.Vector3dVector(POINTS)).points, POINTS)
    edges = client.get(o3d.geometry.LineSet.create_from_triangle_mesh(o3d.io.read_triangle_mesh(files[0])))
    assert edges.segments.shape == (18, 2)
    with pytest.raises(geomd.InvalidArgument, match="cannot be sent"):
        client.get(o3d.geometry.VoxelGrid())


def test_pyvista(client, files):
    pv = pytest.importorskip("pyvista")
    assert_same(client.get(pv.read(files[0])), client.get(files[0]))
    assert_same(client.get(pv.PolyData(POINTS)), client.get(POINTS))
    quads, solid = pv.Box((0, 1) * 3), pv.ImageData(dimensions=(3, 3, 3), spacing=[0.5] * 3).cast_to_unstructured_grid()
    quads.cell_data["side"] = np.arange(6)
    for target in (quads, solid):
        found = client.project_points(target, POINTS, sign="winding").distance
        np.testing.assert_allclose(found, cube_distance(POINTS), atol=1e-5)
        np.testing.assert_array_equal(client.get(target).vertices, target.points)
    np.testing.assert_array_equal(client.get(quads).face_side, np.arange(12) // 2)
    assert client.get(pv.lines_from_points(POINTS[:4])).segments.tolist() == [[0, 1], [1, 2], [2, 3]]
    assert client.get(pv.MultipleLines(POINTS[:4])).segments.tolist() == [[0, 1], [1, 2], [2, 3]]
    assert client.describe(pv.MultiBlock([quads, pv.Box((2, 4) * 3)])).summary["area"] == pytest.approx(30)


@pytest.mark.parametrize(("dimensions", "of_cells"), [((3, 4, 5), False), ((3, 4, 5), True), ((3, 4, 1), True)])
def test_pyvista_images_have_their_values_in_the_same_places(client, dimensions, of_cells):
    pv = pytest.importorskip("pyvista")
    turn = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    image = pv.ImageData(
        dimensions=dimensions, spacing=(1, 2, 3), origin=(5, 6, 7), direction_matrix=turn, offset=(1, 2, 0)
    )
    places = image.cell_centers().points if of_cells else image.points
    image.point_data["other"] = np.zeros(image.n_points)
    image["density"] = np.arange(len(places), dtype="f4")
    image.set_active_scalars("density")
    found = client.get(image).to_pandas()
    np.testing.assert_allclose(found[["x", "y", "z"]], places)
    np.testing.assert_array_equal(found["values"], image["density"])


def test_trimesh_both_ways(client, files):
    trimesh = pytest.importorskip("trimesh")
    mesh = client.get(cube() | FIELDS | {"face_part": np.arange(12), "crs": "EPSG:28992"})
    made = client.project_points(POINTS, mesh).to_trimesh()
    assert isinstance(made, trimesh.Trimesh) and made.is_watertight and made.volume == pytest.approx(1)
    np.testing.assert_array_equal(made.vertex_attributes["distance"], client.project_points(POINTS, VERTICES).distance)
    again = client.get(made)
    for name in ("vertices", "faces", "face_part", "crs"):
        np.testing.assert_array_equal(again[name], mesh[name])
    np.testing.assert_array_equal(again.colors[:, :3], mesh.colors)
    np.testing.assert_array_equal(client.put(files[1]).to_trimesh().colors[:, :3], FIELDS["colors"])
    with pytest.raises(geomd.FailedPrecondition, match="this grid is neither"):
        client.get({"values": POINTS}).to_trimesh()


def test_none_of_the_libraries_is_imported(geomd):
    call = f"geomd.Client({geomd.url!r}).get(([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]]))"
    script = f"import sys, geomd; {call}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "client" / "python", text=True).split()
    assert not {"xarray", "pandas", "geopandas", "pyvista", "open3d", "laspy", "rasterio", "trimesh"} & set(loaded)


def test_trimesh_says_its_unit_and_that_gltf_has_y_up(client, tmp_path):
    trimesh = pytest.importorskip("trimesh")
    trimesh.Scene([trimesh.creation.box((4, 1, 2)), trimesh.creation.box((1, 3, 1))]).export(path := tmp_path / "a.glb")
    scene, expected = trimesh.load(path), client.sky_view(path, at=POINTS * 3, rays=64).sky_view
    for given in (scene, scene.copy(), trimesh.load_mesh(path), client.get(path).to_trimesh()):
        assert (client.get(given).up, client.get(given).units) == ("y", "m")
        np.testing.assert_array_equal(client.sky_view(given, at=POINTS * 3, rays=64).sky_view, expected)
    assert client.get(scene.convert_units("mm")).units == "mm"
    scene.metadata["up"] = "z"
    assert client.get(scene).up == "z" and not {"up", "units"} & client.get(trimesh.creation.box()).keys()
    with pytest.raises(geomd.InvalidArgument, match="would replace"):
        client.get(scene).save(path, "ply")


def test_a_trimesh_scene_of_clouds(client):
    trimesh = pytest.importorskip("trimesh")
    scene = trimesh.Scene(trimesh.PointCloud(POINTS))
    scene.add_geometry(trimesh.PointCloud(POINTS), transform=trimesh.transformations.translation_matrix([9, 0, 0]))
    np.testing.assert_allclose(np.sort(client.get(scene).points, 0), np.sort([*POINTS, *POINTS + [9, 0, 0]], 0))
    with pytest.raises(geomd.InvalidArgument, match="no mesh and no points"):
        client.get(trimesh.Scene())
