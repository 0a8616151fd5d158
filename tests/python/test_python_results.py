"""Results: saving them, passing them on, and showing them."""

import pickle

import numpy as np
import pytest
from geomd import FailedPrecondition, InvalidArgument
from oracles import bundles
from support import scenes
from support.shapes import cube

pytestmark = pytest.mark.filterwarnings("ignore::geomd.DaemonWarning")  # of formats that round

RNG = np.random.default_rng(4)
SCAN = {"points": RNG.normal(0.5, 1, (60, 3)), "normals": np.tile(np.float32([0, 0, 1]), (60, 1))}
SCAN |= {"distance": np.zeros(60, "f4"), "scan.angle": np.arange(60, dtype="i2"), "crs": "EPSG:2100"}
MIRROR = [[0, 1, 0, 5], [1, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]]
VOLUME = {"values": RNG.random((6, 7, 8), "f4"), "origin": [-3, -3, -3], "spacing": 1.5}
CALLS = {
    "cloud": ("project_points", {"target": cube(), "at": SCAN, "outputs": ["distance", "closest"]}),
    "bare points": ("winding_number", {"mesh": cube(), "at": SCAN["points"]}),
    "moved cloud": ("project_points", {"target": cube(), "at": SCAN, "transform": MIRROR}),
    "moved mesh": ("project_points", {"target": SCAN, "at": cube(), "transform": MIRROR}),
    "moved grid": ("project_points", {"target": cube(), "at": VOLUME, "transform": MIRROR}),
    "probes": ("resample", {"grid": VOLUME, "at": SCAN, "transform": MIRROR}),
    "normals": ("estimate_normals", {"cloud": SCAN}),
    "faces": ("self_intersections", {"mesh": cube()}),
    "aligned": ("align", {"target": cube(), "at": SCAN, "transform": MIRROR, "max_iterations": 2, "min_overlap": 0}),
    "raster": ("sky_view", {"scene": scenes.town(9, 8), "azimuths": 4}),
    "samples": ("sky_view", {"scene": cube(), "at": {"spacing": 0.5}, "rays": 8}),
    "surface": ("isosurface", {"grid": {"values": np.pad(np.zeros((2, 2, 2)), 1, constant_values=1)}, "level": 0.5}),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_result_is_saved_as_the_daemon_would_write_it(client, tmp_path, name):
    method, fields = CALLS[name]
    expected = dict(client.get(client.call(method, **fields, keep=True)))
    for options in ({}, {"keep": True}, {"format": "safetensors"}):
        client.call(method, **fields, **options).save(tmp_path / "result.safetensors")
        np.testing.assert_equal(dict(client.get(tmp_path / "result.safetensors")), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["result.safetensors"]


def test_saving_writes_the_arrays_as_they_are_now_from_any_folder(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client.get(SCAN).save("scan.las")
    result = client.project_points(cube(), "scan.las")
    result.distance[:] = 7
    monkeypatch.chdir("..")
    for name in ("out.PLY", "out.txt", "out.las.gz"):
        result.save(tmp_path / name)
        written = client.get(tmp_path / name)
        np.testing.assert_allclose(written.points, SCAN["points"], atol=1e-3)
        assert (written.distance == 7).all()
    assert (tmp_path / "out.las.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert client.statistics(result, field="distance").summary["distance"]["mean"] == 7


def test_a_bundle_goes_to_a_folder_in_the_form_it_came_in(client, tmp_path):
    client.get(bundles.scene(["PINHOLE"])).save(tmp_path / "text", "colmap_text")
    refined = client.bundle_adjust(tmp_path / "text")
    refined.save(f"{tmp_path}/v1.0/sparse.0/")
    assert {"cameras.txt", "images.txt", "points3D.txt"} == {path.name for path in tmp_path.glob("v1.0/sparse.0/*")}
    again = client.bundle_adjust(tmp_path / "v1.0/sparse.0", max_iterations=0)
    assert again.summary["initial_cost"] == pytest.approx(refined.summary["final_cost"])

    refined.save(tmp_path / "binary", "colmap")
    with pytest.raises(FailedPrecondition, match="cameras.bin"):
        refined.save(tmp_path / "binary")


def test_what_cannot_be_saved_says_why(client, tmp_path):
    part = next(client.project_points(cube(), SCAN, parts=10))
    for result, name, kind, saying in [
        (client.get(cube()), "folder", InvalidArgument, "extension"),
        (client.get(cube()), "cube.docx", InvalidArgument, "docx"),
        (client.list(), "list.ply", FailedPrecondition, "no object"),
        (part, "part.ply", FailedPrecondition, "sites"),
    ]:
        with pytest.raises(kind, match=saying):
            result.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_pictures(client, tmp_path):
    fields = {"mesh": cube(), "at": SCAN}
    kept = client.winding_number(**fields, keep=True)
    expected = client.picture(kept, field="winding").content  # not the `distance` that the scan came with
    for result in (kept, client.winding_number(**fields), client.picture(kept, field="winding")):
        result.save(tmp_path / "picture.png")
        assert result._repr_png_() == (tmp_path / "picture.png").read_bytes() == expected
    client.delete(kept)
    assert kept._repr_png_() is client.list()._repr_png_() is client.get(cube(), format="stl")._repr_png_() is None

    image = RNG.integers(0, 255, (4, 5, 3), "u1")
    client.get({"shape": [4, 5], "values": image}).save(tmp_path / "image.png")
    np.testing.assert_array_equal(client.get(tmp_path / "image.png").values, image)


def test_members(client):
    result = client.project_points(cube(), SCAN["points"])
    assert repr(result) == "<geomd.Result kind='cloud', distance=float32[60]>"
    assert result["distance"] is result.distance and "distance" in result and "distance" in dir(result)
    assert result.summary["distance"]["count"] == 60 and result.usage["chunks"] >= 1 and result.handle is None
    assert "'rms'" in repr(client.statistics(result, field="distance"))
    with pytest.raises(AttributeError, match="outputs"):
        _ = result.closest
    np.testing.assert_equal(dict(client.get(pickle.loads(pickle.dumps(result))))["points"], SCAN["points"])
    np.testing.assert_equal(client.get(SCAN)["scan.angle"], SCAN["scan.angle"])
