"""Large arrays through shared memory, and arrays on the GPU."""

import gc
import os
import pickle

import geomd
import numpy as np
import pytest
from support import scenes
from support.fake_driver import FakeDriver, OnFakeGpu
from support.shapes import cube, cube_distance

POINTS = np.random.default_rng(20).normal(0.5, 1, (100_000, 3))


def distances(client, at, **fields):
    return client.project_points(cube(), at, sign="normal", **fields)


def is_shared(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return array is not None


def test_results_in_shared_memory_are_ordinary_arrays_that_later_calls_leave_alone(client):
    opened = len(os.listdir("/proc/self/fd"))
    results = [distances(client, POINTS[:40_000] + shift).distance for shift in range(40)]
    assert is_shared(results[0]) and len(os.listdir("/proc/self/fd")) - opened < 120
    for shift, found in enumerate(results):
        np.testing.assert_allclose(found, cube_distance(POINTS[:40_000] + shift), 1e-6, 1e-5)
        found[:] = 0
    del results, found
    again = distances(client, POINTS)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(again)).distance, cube_distance(POINTS), atol=1e-5)
    assert is_shared(again.distance)


def test_blocks_serve_answers_that_grow_and_shrink(client):
    for count in (40_000, 40_000, 100_000, 100_000, 12_000, 100_000, 100_000, 100_000):
        points = POINTS[:count] + count % 7
        result = distances(client, points, outputs=["distance", "closest"])
        np.testing.assert_allclose(result.distance, cube_distance(points), atol=1e-5)
        np.testing.assert_allclose(np.linalg.norm(result.closest - points, axis=1), abs(result.distance), atol=1e-5)
        del result


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_keeps_its_results(client):
    found = distances(client, POINTS).distance
    expected, (wait, go) = found.copy(), os.pipe()
    if not (child := os.fork()):
        os.read(wait, 1)
        os._exit(int(not np.array_equal(found, expected)))
    del found
    distances(client, POINTS + 1)
    os.write(go, b"!")
    assert os.waitpid(child, 0)[1] == 0
    os.close(wait)
    os.close(go)


def test_a_result_is_not_saved_beside_large_sites_that_have_changed(client, tmp_path):
    points = POINTS.copy()
    result = distances(client, points)
    distances(client, points + 1)
    result.save(tmp_path / "same.ply")
    np.testing.assert_array_equal(client.get(tmp_path / "same.ply").points, POINTS)
    points[[5, 6]] = points[[6, 5]]
    with pytest.raises(geomd.FailedPrecondition, match="has changed"):
        result.save(tmp_path / "other.ply")


@pytest.mark.parametrize("count", [100, 100_000])
def test_a_result_is_not_saved_beside_a_file_that_changed_during_the_call(client, tmp_path, monkeypatch, count):
    scan, read_answer = tmp_path / "scan.npy", geomd._client._read_answer
    np.save(scan, POINTS[:count])

    def change_first(*arguments):
        monkeypatch.undo()
        np.save(tmp_path / "next.npy", POINTS[:count] + 1)
        (tmp_path / "next.npy").replace(scan)
        return read_answer(*arguments)

    monkeypatch.setattr(geomd._client, "_read_answer", change_first)
    result = distances(client, scan)
    with pytest.raises(geomd.FailedPrecondition, match="has changed"):
        result.save(tmp_path / "out.ply")


class Exporter:
    """Has only the members that it is given."""

    def __init__(self, array, *members):
        self.array = array
        for name in members:
            setattr(self, name, getattr(array, name))


def test_anything_with_dlpack_is_taken(client):
    found = distances(client, Exporter(POINTS, "__dlpack__", "__dlpack_device__")).distance
    np.testing.assert_allclose(found, cube_distance(POINTS), atol=1e-5)


@pytest.fixture(params=["torch", "cupy", "jax"])
def to_gpu(request, client, monkeypatch):
    if client.status()["device"] != "cuda" or os.environ.get("GEOMD_TEST_DEVICE") == "emulated":
        pytest.skip("there is no GPU")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda array: library.tensor(array, device="cuda")
    return library.asarray if request.param == "cupy" else library.numpy.asarray


def on_host(array):
    return np.asarray(array.cpu() if hasattr(array, "cpu") else array.get() if hasattr(array, "get") else array)


def test_gpu_sites_give_gpu_outputs_of_their_own_type(client, to_gpu, tmp_path):
    points = POINTS.astype("f4")
    at, outputs = to_gpu(points), ["distance", "closest", "index", "weights"]
    mesh = {"vertices": cube()["vertices"].astype("f4"), "faces": cube()["faces"].astype("i4")}
    expected = client.project_points(mesh, points, outputs=outputs)
    targets = [mesh, {name: to_gpu(array) for name, array in mesh.items()}]
    results = [client.project_points(target, at, outputs=outputs) for target in targets]
    strided = client.project_points(mesh, at[::2]).distance
    for result in results:
        for name in outputs:
            assert type(result[name]) is type(at)
            np.testing.assert_array_equal(on_host(result[name]), expected[name])
    np.testing.assert_array_equal(on_host(strided), expected.distance[::2])
    assert distances(client, at[:0]).distance.shape == (0,)
    results[0].save(tmp_path / "out.ply")
    np.testing.assert_array_equal(client.get(tmp_path / "out.ply").points, points)
    volume = np.random.default_rng(1).random((20, 30, 40), "f4")
    smooth = client.convolve(to_gpu(volume), sigma=1).values
    np.testing.assert_array_equal(on_host(smooth), client.convolve(volume, sigma=1).values)


def test_other_gpu_arrays_and_changed_ones(client, to_gpu, tmp_path):
    at = to_gpu(POINTS.astype("f4"))
    for members in (["__cuda_array_interface__"], ["__dlpack__", "__dlpack_device__"]):
        found = distances(client, Exporter(at, *members)).distance
        assert hasattr(found, "__cuda_array_interface__")
        np.testing.assert_allclose(np.asarray(found), cube_distance(POINTS), atol=1e-5)
    if not hasattr(at, "at"):  # JAX's cannot change
        result = distances(client, at)
        at[7, 0] += 1
        with pytest.raises(geomd.FailedPrecondition, match="has changed"):
            result.save(tmp_path / "out.ply")


@pytest.mark.skipif(os.environ.get("GEOMD_TEST_DEVICE") != "emulated", reason="a memfd is GPU memory only there")
def test_gpu_arrays_through_blocks_that_are_kept_and_replaced(client, monkeypatch, tmp_path):
    driver, sendings, send = FakeDriver(), [], geomd._transport._send_descriptors
    monkeypatch.setattr("geomd._gpu._driver", lambda: driver)
    monkeypatch.setattr("geomd._transport._send_descriptors", lambda *given: sendings.append(send(*given)))
    monkeypatch.setattr(client, "_messages", None)  # nothing may go as bytes
    for turn in range(4):
        if turn == 2:
            client._handovers.gpu_blocks.clear()
        at = OnFakeGpu(POINTS[:200] + turn)
        result = distances(client, at, outputs=["distance", "closest"])
        np.testing.assert_allclose(np.asarray(result.distance), cube_distance(at.array), atol=1e-5)
        assert hasattr(result.closest, "__cuda_array_interface__") and len(sendings) == turn // 2 + 1
    at.array[7, 0] += 1
    with pytest.raises(geomd.FailedPrecondition, match="has changed"):
        result.save(tmp_path / "out.ply")
    client.close()
    del result
    gc.collect()  # while the driver is still the fake


@pytest.fixture
def any_gpu(client, monkeypatch):
    """Puts an array on the emulated GPU, or on the real one."""
    if client.status()["device"] != "cuda":
        pytest.skip("there is no GPU")
    if os.environ.get("GEOMD_TEST_DEVICE") != "emulated":
        yield pytest.importorskip("cupy").asarray
        return
    driver = FakeDriver()
    monkeypatch.setattr("geomd._gpu._driver", lambda: driver)
    yield OnFakeGpu
    client.close()
    gc.collect()


def test_gpu_answers_that_differ_from_the_one_before(client, any_gpu):
    """Each call makes the arrays of the last answer ahead. Earlier results must stay as they were."""
    asked = [["distance"], ["distance"], ["index"], ["index", "closest"], ["distance", "weights"], ["distance"]]
    found = [distances(client, any_gpu(POINTS[:200] + i), outputs=names) for i, names in enumerate(asked)]
    for i, names in enumerate(asked):
        expected = distances(client, POINTS[:200] + i, outputs=names)
        np.testing.assert_equal({name: on_host(found[i][name]) for name in names}, {n: expected[n] for n in names})


def test_gpu_sites_in_parts_and_in_a_coordinate_system(client, any_gpu):
    at = POINTS[:200] + [476000, 4206000, 9]
    expected = client.project_points(PLACED_CUBE, at).distance
    stored = client.put(PLACED_CUBE)
    for _ in range(2):
        np.testing.assert_array_equal(on_host(client.project_points(stored, any_gpu(at)).distance), expected)
    parts = client.project_points(stored, any_gpu(at), parts=64)
    client.project_points(stored, any_gpu(at + 1))
    np.testing.assert_array_equal(np.concatenate([part.distance for part in parts]), expected)


def test_large_sites_are_answered_as_over_plain_http(geomd, client):
    for at in (POINTS[:12_000], {"points": POINTS[:12_000] + 1, "weight": POINTS[:12_000]}):
        expected = geomd.project_points(target=cube(), at=at, outputs=["distance", "closest"])
        found = client.project_points(cube(), at, outputs=["distance", "closest"])
        for name in ("distance", "closest"):
            np.testing.assert_array_equal(found[name], expected[name])


TOWN = scenes.town(12, 12, origin=[476000, 4206000], crs="EPSG:2100")
PLACED_CUBE = {"vertices": cube()["vertices"] + [476000, 4206000, 9], "faces": cube()["faces"], "crs": "EPSG:2100"}
SURVEY = {"points": POINTS[:200] * [1, 1, 0.1] + [476000, 4206000, 9]}


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("project_points", {"target": PLACED_CUBE, "transform": np.eye(4), "mask": np.arange(40) % 2}),
        ("neighbors", {"target": SURVEY, "k": 2}),
        ("m3c2", {"before": SURVEY, "after": SURVEY, "normal_radius": 2, "radius": 1, "depth": 2}),
        ("cloud_to_volume", {"cloud": SURVEY | {"normals": np.tile([0.0, 0, 1], (200, 1))}, "sigma": 1}),
        ("winding_number", {"mesh": PLACED_CUBE}),
        ("thickness", {"mesh": PLACED_CUBE}),
        ("cast_rays", {"scene": PLACED_CUBE, "directions": [0, 0, -1]}),
        ("sky_view", {"scene": TOWN, "azimuths": 4}),
        ("sunlight", {"scene": PLACED_CUBE, "time": "2025-06-01T10:00Z"}),
        ("resample", {"grid": TOWN}),
    ],
)
def test_every_query_takes_sites_that_were_uploaded(client, monkeypatch, method, fields):
    """Such sites are on the device alone. Only a GPU is sent them so, but any device takes them."""
    at = POINTS[-40:] + [476000, 4206000, 9]
    expected, sendings, send = client.call(method, at=at, **fields), [], geomd._transport._send_descriptors
    client._handovers._find_way()
    monkeypatch.setattr(client._handovers, "_gpu_bytes", 1 << 30)
    monkeypatch.setattr("geomd._handover.LEAST_HANDED_BYTES", at.nbytes)
    monkeypatch.setattr("geomd._transport._send_descriptors", lambda *given: sendings.append(send(*given)))
    monkeypatch.setattr(client, "_messages", None)
    np.testing.assert_equal(dict(client.call(method, at=at, **fields)), dict(expected))
    assert sendings


def test_lists_of_gpu_arrays_mean_what_numpys_do(client, any_gpu):
    for scans in ([POINTS[:50], POINTS[50:100]], [POINTS[:50], POINTS[50:80]]):
        merged = client.merge([any_gpu(scan) for scan in scans])
        np.testing.assert_array_equal(on_host(merged.points), np.concatenate(scans))
    with pytest.raises(geomd.InvalidArgument, match="an array for each coordinate"):
        client.project_points(cube(), [any_gpu(axis) for axis in np.meshgrid(np.arange(4.0), np.arange(5.0))])


class Tensor:
    """Like PyTorch's on the host."""

    def __init__(self, array):
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype
        self.__array__, self.__dlpack__ = array.__array__, array.__dlpack__


def test_lists_of_tensors_mean_what_numpys_do(client):
    for scans in ([POINTS[:50], POINTS[50:100]], [POINTS[:50], POINTS[50:80]]):
        np.testing.assert_array_equal(client.merge([Tensor(scan) for scan in scans]).points, np.concatenate(scans))
    with pytest.raises(geomd.InvalidArgument, match="an array for each coordinate"):
        client.project_points(cube(), [Tensor(axis) for axis in np.meshgrid(np.arange(4.0), np.arange(5.0))])
