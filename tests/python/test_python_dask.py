"""geomd.dask on a cluster of three workers, against one daemon."""

import os
import re
import signal

import numpy as np
import pytest
from geomd import Client, File, InvalidArgument
from support import scenes
from support.client import Client as PlainClient
from support.daemon import process_behind
from support.places import BUILD, DEVICE, ROOT
from support.raw import eventually
from support.shapes import cube, cube_distance

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
geomd_dask = pytest.importorskip("geomd.dask")
map_grid, map_sites = geomd_dask.map_grid, geomd_dask.map_sites

RNG = np.random.default_rng(5)
POINTS = RNG.normal(0.5, 1, (600, 3))
ATHENS = {"origin": [476000.5, 4206000.5], "spacing": [1, -2], "crs": "EPSG:2100"}
TURNED = {"origin": [5, 9], "spacing": [2, 1], "axes": [[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]]}
DEGREES = {"origin": [18, 69], "spacing": [2e-5, -2e-5], "crs": "EPSG:4326"}
DAY = {"start": "2025-03-20T00:00Z", "end": "2025-03-21T00:00Z", "step": 30}


@pytest.fixture(scope="module")
def cluster():
    env = {"PATH": f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT / "client" / "python")}
    env |= {"GEOMD_SERVER": "", "GEOMD_DEVICE": DEVICE, "GEOMD_DEVICE_MEMORY": "256M", "OMP_WAIT_POLICY": "passive"}
    options = {"n_workers": 3, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options |= {"scheduler_port": 0, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(**options, env=env) as local, distributed.Client(local) as client:
        yield client


def assert_same(lazy, whole, tolerance):
    outputs = {name: array for name, array in dict(whole).items() if isinstance(array, np.ndarray)}
    assert {name: (a.shape, a.dtype) for name, a in lazy.items()} == {n: (a.shape, a.dtype) for n, a in outputs.items()}
    for name, array in da.compute(lazy)[0].items():
        np.testing.assert_allclose(array, outputs[name], rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("method", "place", "fields"),
    [
        ("sky_view", ATHENS, {"outputs": ["sky_view", "horizon"], "azimuths": 8, "mask": RNG.random((40, 50)) < 0.9}),
        ("sky_view", TURNED, {"orientation": "surface", "lift": 1.5, "azimuths": 8}),
        ("sky_view", DEGREES, {"azimuths": 8}),
        # Cells so large that each block has another sun.
        (
            "sunlight",
            ATHENS | {"origin": [1e5, 4.4e6], "spacing": [2e3, -2e3]},
            DAY | {"z_scale": 1e3, "max_distance": 2e4},
        ),
        ("sunlight", DEGREES, DAY),
    ],
)
def test_the_sky_has_no_seams(cluster, client, method, place, fields):
    scene, fields = scenes.town(40, 50, **place), {"max_distance": 9.5} | fields
    lazy = map_grid(method, scene | {"values": da.from_array(scene["values"], (20, 19))}, **fields)
    assert min(next(iter(lazy.values())).numblocks[:2]) > 1
    assert_same(lazy, client.call(method, scene=scene, **fields), 1e-4)


@pytest.mark.parametrize(
    ("method", "shape", "chunks", "fields"),
    [
        ("convolve", (9, 12, 11), (4, 6, 11), {"sigma": [3, 0.6, 1], "border": "mirror"}),
        ("convolve", (9, 12, 11), (9, 12, 5), {"kernel": RNG.random((2, 5, 4)), "border": "wrap"}),
        ("convolve", (9, 12), (5, 12, 6), {"sigma": 0.5, "border": "constant", "border_value": 2}),  # 11 channels
        ("gradient", (9, 12, 11), (8, 6, 11), {"outputs": ["gradient", "magnitude"]}),
        ("curvature", (9, 12, 11), (7, 12, 6), {"outputs": ["mean", "k1"]}),
    ],
)
def test_filters_have_no_seams(cluster, client, method, shape, chunks, fields):
    grid = {"values": RNG.random((9, 12, 11), "f4"), "shape": shape, "spacing": [1, -2, 3][: len(shape)]}
    lazy = map_grid(method, grid | {"values": da.from_array(grid["values"], chunks)}, **fields)
    assert_same(lazy, client.call(method, grid=grid, **fields), 1e-5)


def test_sites(cluster, client, tmp_path):
    client.get(cube()).save(tmp_path / "cube.stl")
    fields = {"scene": tmp_path / "cube.stl", "directions": 0.5 - POINTS, "mask": POINTS[:, 0] > 0, "outputs": ["hit"]}
    whole = client.cast_rays(at=POINTS, **fields)
    lazy = map_sites("cast_rays", at=da.from_array(POINTS, (250, 2)), **fields)
    (tmp_path / "cube.stl").unlink()  # workers need not see the file
    assert_same(lazy, whole, 1e-6)

    grid = {"shape": [5, 6, 7], "origin": [-0.4, -0.3, 1.4], "spacing": [0.3, 0.3, -0.4]}
    fields = {"target": client.put(cube()), "sign": "winding", "outputs": ["distance"]}
    assert_same(
        map_sites("project_points", at=grid, chunks=4, **fields), client.project_points(at=grid, **fields), 1e-6
    )

    points = da.from_array(POINTS, (200, 3))
    of_unknown_count = map_sites("project_points", at=points[points[:, 0] > 0], **fields)["distance"]
    np.testing.assert_allclose(of_unknown_count.compute(), cube_distance(POINTS[POINTS[:, 0] > 0]), atol=1e-5)


def test_methods_on_clouds_and_solids(cluster, client, tmp_path):
    before = RNG.random((400, 3)) * [9, 9, 0.1] + [85000, 447000, 0]
    client.get({"points": before, "crs": "EPSG:28992"}).save(tmp_path / "before.ply")
    tiles, cloud = [before[:200], before[200:]], File(tmp_path / "before.ply", units="m")
    change = {"before": cloud, "after": before + [0, 0, 1], "normal_radius": 2, "radius": 1, "depth": 3}
    for method, at, fields in [
        ("neighbors", before[:90], {"target": tiles, "k": 3, "outputs": ["index", "distance"]}),
        ("m3c2", before[:90], change | {"outputs": ["distance", "significant", "normals"]}),
        ("thickness", np.clip(POINTS[:90], 0, 1).astype("f4"), {"mesh": tuple(cube().values())}),
    ]:
        lazy = map_sites(method, at=da.from_array(at, (40, 3)), **fields)
        assert_same(lazy, client.call(method, at=at, **fields), 1e-6)


def test_the_sky_of_sites_with_terrain_trees_and_periods(cluster, client):
    terrain = scenes.town(20, 20, origin=[-10, -10])
    fields = {"scene": cube(), "terrain": terrain, "canopy": terrain | {"values": np.abs(terrain["values"])}}
    fields |= DAY | {"every": "hour", "min_elevation": 10, "latitude": 38, "longitude": 24}
    fields["mask"] = {"values": np.eye(20) == 0, "origin": [-10, -10]}
    at = {"points": POINTS[:30] + [0, 0, 9], "tilt": RNG.random(30) * 90, "azimuth": RNG.random(30) * 360}
    assert_same(map_sites("sunlight", at=at, chunks=16, **fields), client.sunlight(at=at, **fields), 1e-5)


def test_xarray_and_pandas(cluster, client):
    xr, pd = pytest.importorskip("xarray"), pytest.importorskip("pandas")
    heights = np.where(np.arange(50) < 32, -9999, scenes.town(40, 50)["values"])  # some blocks see only nodata
    place = {"y": 4206000.0 - 2 * np.arange(40), "x": 476000.0 + np.arange(50)}
    scene = xr.DataArray(heights, place, attrs={"crs": "EPSG:2100", "_FillValue": -9999}).T
    fields = {"max_distance": 5.5, "azimuths": 8, "mask": scene.drop_attrs() > 0}
    lazy = map_grid("sky_view", scene.chunk(x=16, y=20), **fields)
    assert min(lazy["sky_view"].numblocks) > 1
    assert_same(lazy, client.sky_view(scene, **fields), 1e-4)
    with pytest.raises(InvalidArgument, match="on the scene's cells"):
        map_grid("sky_view", scene, max_distance=5, mask=fields["mask"].sortby("y"))

    frame = pd.DataFrame(POINTS[:, ::-1], columns=list("zyx"))
    found = map_sites("neighbors", target=frame, at=frame, chunks=300)["index"]
    np.testing.assert_array_equal(found[:, 0], np.arange(len(POINTS)))


def test_each_worker_takes_a_gpu_of_its_own(monkeypatch):
    from geomd.dask import _blocks, _gpus

    monkeypatch.setattr(_gpus, "visible_gpus", lambda: [f"{os.getpid()}-{gpu}" for gpu in "abc"])
    monkeypatch.setattr(_blocks, "Client", lambda **options: options)
    for name in ("GEOMD_SERVER", "GEOMD_DEVICE"):
        monkeypatch.delenv(name, raising=False)
    workers = [_blocks.Worker() for _ in range(5)]
    assert [worker.client["gpu"] for worker in workers] == [0, 1, 2, 0, 1]
    workers[1]._claim._socket.close()  # as when its process ends
    workers.append(_blocks.Worker())
    assert workers[-1].client["gpu"] == 1
    monkeypatch.setenv("GEOMD_DEVICE", "cpu")
    assert _blocks.Worker().client["gpu"] is None
    for worker in workers:
        worker._claim._socket.close()


def test_a_wrong_call_fails_before_anything_is_computed(cluster):
    heights = da.zeros((10**6, 10**6), chunks=10**5)
    for fields, saying in [({}, "max_distance"), ({"max_distance": 5, "azimuth": 4}, "azimuths")]:
        with pytest.raises(InvalidArgument, match=saying):
            map_grid("sky_view", heights, **fields)
    with pytest.raises(InvalidArgument, match="skip_same_index"):
        map_sites("project_points", target=POINTS, at=POINTS, skip_same_index=True)
    with pytest.raises(InvalidArgument, match="bundle_adjust"):
        map_sites("bundle_adjust", at=POINTS)


def servers_of(cluster):
    """Each worker's daemon."""

    def own_server():
        from geomd.dask._blocks import _worker_of

        return _worker_of(os.getpid()).client.server

    return cluster.run(own_server)


def puts_so_far(server):
    with PlainClient(server).http as http:
        counted = re.search(r'call_seconds_count{method="put"} (\d+)', http.get("/metrics").text)
    return int(counted[1]) if counted else 0


def test_a_target_is_put_once_on_each_daemon(cluster):
    before = {server: puts_so_far(server) for server in servers_of(cluster).values()}
    lazy = map_sites("project_points", target=POINTS, at=POINTS, chunks=50)
    assert (lazy["distance"].compute() < 1e-5).all()
    assert len(before) == 3 and max(puts_so_far(server) - count for server, count in before.items()) == 1


def test_objects_daemons_and_workers_are_lost_midway(cluster):
    def hold_second_half(block, block_id):
        if block_id[0] >= 6:
            distributed.Event("go on").wait()
        return block

    points = da.from_array(POINTS, (50, 3)).map_blocks(hold_second_half, meta=POINTS[:0])
    distance = map_sites("project_points", target=cube(), at=points, sign="winding")["distance"]
    servers, workers = servers_of(cluster), cluster.run(os.getpid)
    first_half = distance[:300].persist()
    distributed.wait(first_half)
    running = cluster.compute(da.concatenate([first_half, distance[300:]]))
    eventually(lambda: any(cluster.processing().values()))

    holders = [worker for worker, keys in cluster.has_what().items() if keys]
    killed = holders[0]
    emptied, crashed = (worker for worker in servers if worker != killed)
    with Client(servers[emptied]) as other:
        for entry in other.list().objects:
            other.delete(entry["handle"])
    for process in (process_behind(servers[crashed]), process_behind(servers[killed]), workers[killed]):
        os.kill(process, signal.SIGKILL)
    distributed.Event("go on").set()
    np.testing.assert_allclose(running.result(), cube_distance(POINTS), atol=1e-5)

    for survivor in (emptied, crashed):  # each of them, whatever share of the rest it took
        again = map_sites("project_points", target=cube(), at=POINTS[:9], sign="winding")["distance"]
        np.testing.assert_allclose(
            cluster.compute(again, workers=[survivor]).result(), cube_distance(POINTS[:9]), atol=1e-5
        )


def test_bounce_light_and_trees_have_no_seams(cluster, client):
    scene, trees = scenes.town(40, 50), np.maximum(scenes.town(40, 50, 7)["values"] - 4, 0)
    fields = {"weather": scenes.weather(), "start": "2023-05-31", "end": "2023-06-02", "every": "month"}
    fields |= {"max_distance": 4.5, "outputs": ["reflected"]}
    chunked = {"values": da.from_array(scene["values"], (20, 25))}
    lazy = map_grid("sunlight", chunked, canopy=trees, canopy_base=scene["values"], **fields)
    assert lazy["reflected"].numblocks[:2] == (2, 2)
    whole = client.call("sunlight", scene=scene, canopy={"values": trees}, canopy_base=scene, **fields)
    np.testing.assert_allclose(lazy["reflected"].compute(), whole["reflected"], atol=0.005)


def test_crowns_that_overhang_walls_have_no_seams(cluster, client):
    scene, trees = scenes.town(240, 30), np.maximum(scenes.town(240, 30, 7)["values"] - 2, 0)
    fields = {"max_distance": 9.5, "azimuths": 8}
    lazy = map_grid("sky_view", da.from_array(scene["values"], (80, 30)), canopy=trees, **fields)
    assert lazy["sky_view"].numblocks == (3, 1)
    assert_same(lazy, client.call("sky_view", scene=scene, canopy={"values": trees}, **fields), 1e-4)


def test_a_block_below_the_ground_does_not_stop_the_others(cluster, client):
    scene = {"values": scenes.town(12, 12)["values"]}
    points = np.column_stack([RNG.uniform(1, 10, (8, 2)), [-50] * 4 + [99] * 4])
    fields = {"scene": scene, "azimuths": 4, "outputs": ["sky_view", "horizon"]}
    whole = client.sky_view(at=points, **fields)
    assert np.isnan(whole.sky_view).tolist() == [True] * 4 + [False] * 4
    assert_same(map_sites("sky_view", at=points, chunks=4, **fields), whole, 1e-6)
    with pytest.raises(InvalidArgument, match="below the ground"):
        map_sites("sky_view", at=points[:4], **fields)["sky_view"].compute()
