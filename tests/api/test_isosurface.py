import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support.client import refused
from support.places import public_file
from support.shapes import cube, cube_distance, grid_centres
from support.surfaces import is_closed, open_edges, volume


def ball(radius=0.8, **grid):
    grid = {"shape": [30, 41, 64], "origin": [-1, -1, -1], "spacing": [2 / 63, 2 / 40, 2 / 29]} | grid
    centres = grid_centres(grid)
    return grid | {"values": (np.linalg.norm(centres - centres.mean((0, 1, 2)), axis=-1) - radius).astype("f4")}


def noise(shape, seed=0):
    """Outside all round, so that its surface is closed."""
    return np.pad(np.random.default_rng(seed).normal(size=shape), 1, constant_values=1).astype("f4")


def crossings(values):
    """Where the edges of the cubes without a NaN cross 0, as (x, y, z)."""
    known = ~np.isnan(np.lib.stride_tricks.sliding_window_view(values, (2, 2, 2))).any((3, 4, 5))
    found = []
    for axis, step in enumerate(np.eye(3, dtype=int)):
        around = np.pad(known, [(1 - along, 1 - along) for along in step])
        used = np.lib.stride_tricks.sliding_window_view(around, 2 - step).any((3, 4, 5))
        low, high = np.delete(values, -1, axis).astype("f8"), np.delete(values, 0, axis)
        cut = used & ((low < 0) != (high < 0))
        found.append(np.argwhere(cut) + np.outer(low[cut] / (low[cut] - high[cut]), step))
    return np.concatenate(found)[:, ::-1]


def assert_same_points(found, expected):
    assert len(found) == len(expected)
    assert KDTree(found).query(expected)[0].max() < max(
        2e-6, 2**-21 * np.abs(expected).max()
    )  # float32 tells them apart


def test_a_ball(geomd):
    mesh = geomd.isosurface(grid=ball())
    assert is_closed(mesh.result)
    assert len(mesh["vertices"]) - len(mesh["faces"]) / 2 == 2
    assert np.abs(np.linalg.norm(mesh["vertices"], axis=1) - 0.8).max() < 1e-3
    assert volume(mesh.result) == pytest.approx(4 / 3 * np.pi * 0.8**3, rel=0.005)
    assert (mesh.summary["vertices"], mesh.summary["faces"]) == (len(mesh["vertices"]), len(mesh["faces"]))


@pytest.mark.parametrize("width", [1, 27, 28, 29, 30, 59, 95])
def test_noise_is_closed_whatever_the_cases(geomd, width):
    values = noise((20, 21, width), width)
    mesh = geomd.isosurface(grid={"values": values}).result
    assert is_closed(mesh)
    assert_same_points(mesh["vertices"], crossings(values))
    assert np.array_equal(np.unique(mesh["faces"]), np.arange(len(mesh["vertices"])))


def test_every_sample_is_on_its_own_side(geomd):
    values = noise((14, 14, 14))
    mesh = geomd.isosurface(grid={"values": values}).result
    winding = geomd.winding_number(mesh=mesh, at={"shape": list(values.shape)})["winding"]
    assert np.array_equal(winding, values < 0)


def test_values_equal_to_the_level(geomd):
    values = np.round(noise((12, 13, 14))).astype("i2")
    mesh = geomd.isosurface(grid={"values": values}).result
    assert is_closed(mesh)
    assert len(np.unique(mesh["vertices"], axis=0)) == len(mesh["vertices"])
    assert_same_points(mesh["vertices"], crossings(values))


def test_cells_that_touch_a_nan_are_skipped(geomd):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(13, 14, 65))
    values[rng.random(values.shape) < 0.1] = np.nan
    mesh = geomd.isosurface(grid={"values": values}).result
    assert_same_points(mesh["vertices"], crossings(values))
    assert np.array_equal(np.unique(mesh["faces"]), np.arange(len(mesh["vertices"])))
    centroids = mesh["vertices"][mesh["faces"]].mean(1)
    assert not np.isnan(ndimage.map_coordinates(values, centroids.T[::-1], order=1)).any()


def test_a_narrow_band_is_enough(geomd):
    whole = ball()
    band = whole | {"values": np.where(np.abs(whole["values"]) < 0.1, whole["values"], np.float32("nan"))}
    assert np.array_equal(geomd.isosurface(grid=band)["faces"], geomd.isosurface(grid=whole)["faces"])


def test_infinities_are_values(geomd):
    values = noise((8, 8, 8))
    values[np.abs(values) > 0.7] *= np.inf
    mesh = geomd.isosurface(grid={"values": values}).result
    assert is_closed(mesh)
    assert np.isfinite(mesh["vertices"]).all()


def test_it_is_open_only_at_the_edge_of_the_grid_and_says_so(geomd):
    assert not geomd.isosurface(grid=ball(0.99)).summary["warnings"]
    mesh = geomd.isosurface(grid=ball(1.2))
    assert "margin" in mesh.summary["warnings"][0]
    ends = mesh["vertices"][open_edges(mesh.result)]
    assert len(ends) and np.allclose(np.abs(ends).max(-1), 1)


@pytest.mark.parametrize("flip", [1, -1])
@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("inside", ["below", "above"])
def test_it_faces_outward_in_world_coordinates(geomd, flip, mirror, inside):
    axes = Rotation.from_rotvec([0.2, 0.5, -1]).as_matrix() * [1, 1, mirror]
    grid = ball(
        origin=[500_000, 5_000_000, 100], spacing=[0.04, 0.06 * flip, 0.07], axes=axes.tolist(), crs="EPSG:2100"
    )
    grid["values"] = 3 + grid["values"] * (1 if inside == "below" else -1)
    mesh = geomd.isosurface(grid=grid, level=3, inside=inside).result
    assert volume(mesh) == pytest.approx(4 / 3 * np.pi * 0.8**3, rel=0.01)
    assert np.abs(np.linalg.norm(mesh["vertices"] - grid_centres(grid).mean((0, 1, 2)), axis=1) - 0.8).max() < 1e-3
    assert mesh["crs"] == "EPSG:2100"


@pytest.mark.parametrize("dtype", ["bool", "u1", "i2", "i8", "f8"])
def test_a_mask_of_any_type(geomd, dtype):
    mask = np.pad(np.ones((3, 4, 5), dtype), 1)
    mesh = geomd.isosurface(grid={"shape": [5, 6, 7], "mask": mask}, level=0.5, inside="above").result
    assert is_closed(mesh)
    assert (mesh["vertices"].min(0).tolist(), mesh["vertices"].max(0).tolist()) == ([0.5] * 3, [5.5, 4.5, 3.5])


@pytest.mark.parametrize("shape", [(40, 50, 60), (100, 150, 160)], ids=["large mesh", "large grid"])
def test_a_tight_budget_gives_the_same_mesh(geomd, tight, shape):
    values = noise(shape)
    values[:, :, 60:] = 1
    values[::7, ::5, ::3] = np.nan
    if shape[0] == 100:
        values[:, 20:] = 1
    whole, slabs = geomd.isosurface(grid={"values": values}), tight.isosurface(grid={"values": values})
    assert np.array_equal(whole["vertices"], slabs["vertices"])
    assert np.array_equal(whole["faces"], slabs["faces"])
    assert_same_points(whole["vertices"], crossings(values))
    estimate = geomd.isosurface(grid={"values": values}, estimate=True).summary
    assert whole.usage["peak_device_bytes"] <= estimate["full_device_bytes"]


@pytest.mark.parametrize("spacing", [0.011, 0.008], ids=["fits", "larger than the device"])
def test_a_kept_grid_under_a_tight_budget(tight, spacing):
    field = tight.winding_number(mesh=cube(), at={"spacing": spacing}, keep=True)["handle"]
    mesh = tight.isosurface(grid=field, level=0.5, inside="above").result
    tight.delete(object=field)
    assert is_closed(mesh)
    assert np.abs(cube_distance(mesh["vertices"])).max() < spacing * 1.001


def test_a_kept_grid_stays_on_the_device(geomd):
    mesh = geomd.isosurface(grid=ball()).result
    field = geomd.winding_number(mesh=mesh, at={"spacing": 0.1}, keep=True)["handle"]
    surface = geomd.isosurface(grid=field, level=0.5, inside="above", keep=True)["handle"]
    resident = {entry["handle"]: entry["resident"] for entry in geomd.list()["objects"]}
    assert resident[field] == resident[surface] == ["device"]
    assert volume(geomd.get(object=surface).result) == pytest.approx(volume(mesh), rel=0.03)


@pytest.mark.parametrize("shape", [(4, 4, 4), (1, 5, 5), (5, 5, 1)])
def test_no_surface_is_an_empty_mesh_and_a_warning(geomd, shape):
    values = np.ones(shape) if min(shape) > 1 else np.random.default_rng(0).normal(size=shape)
    mesh = geomd.isosurface(grid={"values": values})
    assert mesh["vertices"].shape == mesh["faces"].shape == (0, 3)
    assert "empty" in mesh.summary["warnings"][0]


def test_a_real_scan_agrees_with_scikit_image(geomd):
    measure = pytest.importorskip("skimage.measure")
    values = np.pad(geomd.get(object=public_file("volumes/mni_anatomy.nii.gz"))["values"], 1)
    vertices, faces = measure.marching_cubes(values, 40.3)[:2]
    mesh = geomd.isosurface(grid={"values": values}, level=40.3, inside="above").result
    assert is_closed(mesh)
    assert volume(mesh) == pytest.approx(abs(volume({"vertices": vertices.astype("f8"), "faces": faces})), rel=0.01)


def test_bad_requests(geomd):
    with refused(field="grid", saying="2D"):
        geomd.isosurface(grid={"values": np.zeros((4, 4))})
    with refused(field="field", saying="one value a cell"):
        geomd.isosurface(grid={"shape": [4, 4, 4], "values": np.zeros((4, 4, 4, 3))})
    with refused(field="field", saying="no fields"):
        geomd.isosurface(grid={"shape": [4, 4, 4]})
    with refused(field="field", saying="values"):
        geomd.isosurface(grid=ball(), field="distance")
