"""PCD, LAS and LAZ, and the public clouds of every format."""

import contextlib
import io
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.client import ApiError, refused
from support.daemon import Daemon
from support.geometry_files import pcd, read, upload, warnings
from support.places import facts, public_file
from support.raw import eventually

PUBLIC = "bun000.ply bun045.ply bun0_normals_ascii.pcd colored_cloud_binary.pcd milk_compressed.pcd autzen_header.csv"
PUBLIC += " agisoft.xyz warsaw_1_2.las autzen_bmx_1_4.las simple_1_2.laz classified_1_4.laz"
UTM = np.round(np.random.default_rng(0).random((700, 3)) * [900, 900, 50] + [500000, 5000000, 100], 3)


@pytest.mark.parametrize("name", PUBLIC.split())
def test_public_clouds_have_their_facts_and_survive_every_format(geomd, name):
    path, known = public_file(f"points/{name}"), facts(f"points/{name}")
    cloud = read(geomd, name, path.read_bytes())
    points = cloud["points"]
    assert len(points) == known["points"] and ("normals" in cloud.result) == known["has_normals"]
    assert_array_equal([points.min(0), points.max(0)], np.array([known["min"], known["max"]], points.dtype))
    assert not warnings(cloud)
    if "classes" in known:
        assert {str(k): n for k, n in zip(*np.unique(cloud["classification"], return_counts=True))} == known["classes"]
    for extension in ("ply", "csv", "las", "laz"):
        written = geomd.get(object=path, format=extension)
        again = read(geomd, f"a.{extension}", written.content)
        assert_allclose(again["points"], points, rtol=0, atol=1e-8 if extension[0] == "l" else 0)
        assert extension == "csv" or again.result.get("crs") == cloud.result.get("crs")
        for field in cloud.result.keys() - {"kind", "points", "crs", "meta"}:
            assert_array_equal(again[field].astype(cloud[field].dtype), cloud[field], field)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize("color_type", ["u4", "f4"])
def test_pcd_takes_any_fields(geomd, encoding, color_type):
    layout = [("label", "i2"), ("x", "f8"), ("y", "f8"), ("z", "f8"), ("_", "u1", 3), ("rgb", color_type)]
    records = np.zeros(9, [*layout, ("histogram", "f4", 2), ("intensity", "u1")])
    records["x"], records["y"], records["z"] = points = np.r_[UTM[:8], [[np.nan] * 3]].T
    records["rgb"] = np.array(0x102030, "u4").view(color_type)
    records["label"], records["histogram"], records["intensity"] = -np.arange(9), [0.1, 2], 200
    content = pcd(records, encoding)
    cloud = read(geomd, "a.pcd", content)
    assert_array_equal(cloud["points"], points.T)
    assert cloud["colors"].tolist() == [[0x10, 0x20, 0x30]] * 9
    for name in ("label", "histogram", "intensity"):
        assert_array_equal(cloud[name], records[name], strict=True)
    for size in range(0, len(content) - 4, 23):
        with refused(saying="a.pcd"):
            read(geomd, "a.pcd", content[:size])
    with refused():
        read(geomd, "a.pcd", content.replace(b"POINTS 9", b"POINTS 2000000000"))


def random_las(point_format, compress=False):
    laspy = pytest.importorskip("laspy")
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [0.001] * 3, [500000, 5000000, 0]
    header.add_extra_dim(laspy.ExtraBytesParams("height", "i2", scales=[0.01], offsets=[5]))
    header.add_extra_dims([laspy.ExtraBytesParams("pair", "2f4"), laspy.ExtraBytesParams("tree", "u8")])
    header.add_crs(pytest.importorskip("pyproj").CRS("EPSG:32633"))
    las, rng = laspy.LasData(header), np.random.default_rng(point_format)
    las.xyz = UTM
    for dimension in las.point_format.standard_dimensions:
        if dimension.name not in "XYZ" and "wave" not in dimension.name:
            las[dimension.name] = rng.integers(0, min(dimension.max, 30000), len(UTM), endpoint=True)
    las.height, las.pair, las.tree = rng.random(700), rng.random((700, 2)), np.arange(700) << 33
    las.withheld = np.arange(700) == 650
    las.write(file := io.BytesIO(), do_compress=compress)
    return las, file.getvalue()


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("point_format", range(11))
def test_las_reads_as_in_laspy_and_laspy_reads_it_back(geomd, point_format, compress):
    las, content = random_las(point_format, compress)
    cloud = read(geomd, "a.laz" if compress else "a.las", content)
    written = geomd.get(object=cloud.result, format="laz" if compress else "las")
    assert bool(written.content[104] & 0x80) == compress
    again = pytest.importorskip("laspy").read(io.BytesIO(written.content))
    assert cloud["crs"] == "EPSG:32633" and again.header.parse_crs().to_epsg() == 32633 and not warnings(written)
    assert_array_equal(cloud["points"], np.where(np.c_[las.withheld], np.nan, las.xyz))
    assert_array_equal(again.xyz, las.xyz)
    assert_array_equal([again.header.mins, again.header.maxs], [las.xyz.min(0), las.xyz.max(0)])
    assert_array_equal(cloud["pair"], las.pair)
    assert_allclose(cloud["scan_angle"], las.scan_angle * 0.006 if point_format > 5 else las.scan_angle_rank, rtol=1e-6)
    colors = dict(zip(["red", "green", "blue"], cloud["colors"].T)) if "colors" in cloud.result else {}
    for name in las.point_format.dimension_names:
        if (
            name not in ("X", "Y", "Z", "pair", "scan_angle", "scan_angle_rank")
            and "wave" not in name
            and name[1:] != "_t"
        ):
            assert_array_equal((cloud.result | colors)[name], las[name], name)
            assert_array_equal(again[name], las[name], name)


def test_las_keeps_millimetres_and_what_its_dimensions_cannot_hold(geomd):
    rng = np.random.default_rng(1)
    cloud = {"points": UTM, "colors": rng.integers(0, 256, (700, 4), "u1"), "intensity": rng.random(700, "f4")}
    cloud |= {"classification": np.arange(700, dtype="i4"), "normals": rng.random((700, 3)), "closest": UTM + 1}
    written = geomd.get(object=cloud, format="las")
    again = read(geomd, "a.las", written.content)
    assert_allclose(again["points"], UTM, rtol=0, atol=1e-8)
    assert not warnings(written)
    for name in cloud.keys() - {"points"}:
        assert_array_equal(again[name], cloud[name], strict=True)
    las = pytest.importorskip("laspy").read(io.BytesIO(written.content))
    assert_array_equal(las.red, cloud["colors"][:, 0].astype(int) * 257)


def test_las_says_what_it_loses(geomd):
    cloud = {"points": np.array([[np.pi, 0, 0], [np.nan, 0, 0], [1e5, 0, 0]]), "é" * 20: np.arange(3.0)}
    written = geomd.get(object=cloud, format="las")
    assert all(word in warnings(written) for word in ("precision", "1 points without a position", "is called"))
    again = read(geomd, "a.las", written.content)
    assert_allclose(again["points"][:, 0], [np.pi, 1e5], atol=5e-5)
    assert again["é" * 12 + "_3"].tolist() == [0, 2]
    assert read(geomd, "a.las", geomd.get(object=np.zeros((0, 3)), format="las").content)["points"].shape == (0, 3)


@pytest.mark.parametrize(("point_format", "name"), [(1, "a.las"), (7, "a.las"), (1, "a.laz"), (7, "a.laz")])
def test_cut_off_las_is_refused(geomd, point_format, name):
    content = random_las(point_format, name == "a.laz")[1]
    for size in range(100, len(content) - 20, len(content) // 12):
        with refused(saying="cut off"):
            read(geomd, name, content[:size])
    vast = bytearray(content)
    struct.pack_into("<I", vast, 247 if point_format > 5 else 107, 2**31 - 1)
    with refused(saying="cut off"):
        read(geomd, name, vast)


def test_damaged_laz_never_harms_the_daemon(geomd):
    content, rng = random_las(7, True)[1], np.random.default_rng(2)
    start, refusals = struct.unpack_from("<I", content, 96)[0], 0
    for _ in range(20):
        damaged = np.frombuffer(content, "u1").copy()
        damaged[rng.integers(start - 60, start + 200, 4)] = rng.integers(0, 256, 4)
        try:
            assert len(read(geomd, "a.laz", damaged.tobytes())["points"]) == 700
        except ApiError as error:
            assert error.code == "invalid_argument"
            refusals += 1
    assert refusals and len(read(geomd, "a.laz", content)["points"]) == 700


@pytest.mark.parametrize("point_format", [1, 7])
def test_laz_of_many_chunks_keeps_its_order_with_or_without_its_table(geomd, point_format):
    laspy, count = pytest.importorskip("laspy"), 120_001
    las = laspy.create(point_format=point_format)
    las.X, las.Y, las.Z = np.random.default_rng(3).integers(0, 99, (3, count)).cumsum(1)
    las.gps_time, las.synthetic = np.arange(count), np.arange(count) == count - 1
    las.write(file := io.BytesIO(), do_compress=True)
    content = file.getvalue()
    start = struct.unpack_from("<I", content, 96)[0]
    table = struct.unpack_from("<q", content, start)[0]
    streamed = content[:start] + struct.pack("<q", -1) + content[start + 8 :] + struct.pack("<q", table)
    unfinished = content[:start] + struct.pack("<q", start) + content[start + 8 : table]
    for saved in (content, streamed, unfinished):
        cloud = read(geomd, "a.laz", saved)
        assert_array_equal(cloud["points"], las.xyz)
        assert_array_equal(cloud["synthetic"], las.synthetic)
    written = geomd.get(object=cloud.result, format="laz").content
    again = laspy.read(io.BytesIO(written), laz_backend=laspy.LazBackend.LazrsParallel)
    assert_array_equal(np.c_[again.xyz, again.gps_time], np.c_[las.xyz, las.gps_time])
    assert len(written) < 1.2 * len(content)
    with refused(saying="points 50000 to 99999"):
        middle = (start + table) // 2
        read(geomd, "a.laz", content[: middle - 30000] + bytes(60000) + content[middle + 30000 :])


def has_children(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"PPid:\t{parent}\n" in status.read_text():
                return True
    return False


def test_a_canceled_read_of_laz_ends_its_helper():
    with Daemon(device="cpu") as daemon, ThreadPoolExecutor() as threads:
        content = daemon.get(object=np.random.default_rng(4).random((50_000, 3)), format="laz").content
        start = struct.unpack_from("<I", content, 96)[0]
        chunk = content[start + 8 : struct.unpack_from("<q", content, start)[0]]
        long = bytearray(content[:start] + struct.pack("<q", start) + chunk * 100)
        struct.pack_into("<Q", long, 247, 100 * 50_000)
        call = threads.submit(daemon.transform, object=upload("a.laz", long), transform=np.eye(4).tolist(), job="laz")
        eventually(lambda: has_children(daemon.process.pid))
        daemon.job_cancel(job="laz")
        with refused("canceled"):
            call.result()
        assert not has_children(daemon.process.pid)


def test_copc_reads_as_in_laspy_and_an_empty_laz_is_a_file(geomd):
    laspy = pytest.importorskip("laspy")
    empty = geomd.get(object=np.zeros((0, 3)), format="laz").content
    assert len(laspy.read(io.BytesIO(empty)).points) == len(read(geomd, "a.laz", empty)["points"]) == 0
    path = public_file("points/simple.copc.laz")
    assert_array_equal(geomd.get(object=path)["points"], laspy.read(path).xyz)


def test_withheld_points_take_part_in_nothing_and_keep_their_index(geomd):
    las, content = random_las(6)
    cloud = read(geomd, "a.las", content).result
    assert geomd.project_points(target=cloud, at=las.xyz[649:651])["distance"].round(3).astype(bool).tolist() == [0, 1]
    for withheld in (cloud["withheld"], np.ones(700, "u1")):
        found = geomd.statistics(object=cloud | {"withheld": withheld}, field="intensity").summary["intensity"]
        kept = las.intensity[withheld == 0]
        assert (found["count"], found["mean"]) == (len(kept), pytest.approx(kept.mean()) if len(kept) else None)
    written = geomd.get(object=cloud | {"points": cloud["points"] + 1}, format="las")
    assert_allclose(read(geomd, "a.las", written.content)["points"], cloud["points"] + 1, rtol=0, atol=1e-8)
    assert "1 withheld" in warnings(written)


@pytest.mark.parametrize(("dtype", "none"), [("i2", -9999), ("u4", 0), ("f4", -9999.9), ("f8", -1)])
def test_an_extra_without_a_value_is_nan_and_is_declared_again(geomd, dtype, none):
    laspy = pytest.importorskip("laspy")
    las = laspy.create(point_format=6)
    las.add_extra_dim(laspy.ExtraBytesParams("depth", dtype, no_data=[none]))
    las.xyz, las.depth = np.eye(3), [5, none, 7]
    las.write(file := io.BytesIO())
    cloud = read(geomd, "a.las", file.getvalue())
    assert_array_equal(cloud["depth"], [5, np.nan, 7])
    again = laspy.read(io.BytesIO(geomd.get(object=cloud.result, format="las").content))
    assert_array_equal(again.depth, las.depth)
    assert again.header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data[0] == las.depth[1]


def test_points_that_the_header_does_not_count_are_never_dropped(geomd):
    content = bytearray(random_las(1)[1])
    assert len(read(geomd, "a.las", content + bytes(2 * content[105]))["points"]) == 700
    struct.pack_into("<I", content, 107, 0)
    assert len(read(geomd, "a.las", content)["points"]) == 700
    struct.pack_into("<I", content, 107, 600)
    with refused(saying="100 more"):
        read(geomd, "a.las", content)
