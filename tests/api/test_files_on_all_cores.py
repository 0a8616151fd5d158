"""Files that are large enough to be cut into blocks are read and written as on one core, handed over or not."""

import contextlib
import gzip
import io
import resource
import tarfile

import numpy as np
import pytest
from bench import workloads
from support.client import ApiError, Upload, refused
from support.daemon import Daemon
from support.handover import form_around, hand_over

POINTS = np.random.default_rng(4).uniform(-100, 100, (70_000, 3)).round(3)
LINES = [f"{x!r},{y!r},{z!r}" for x, y, z in POINTS.tolist()]


@pytest.fixture(scope="module")
def daemons():
    with (
        Daemon(device="cpu", env={"OMP_NUM_THREADS": "1"}) as one,
        Daemon(device="cpu", env={"OMP_NUM_THREADS": "5", "OMP_WAIT_POLICY": "passive"}) as several,
    ):
        yield one, several


@pytest.mark.parametrize("format", ["ply", "stl", "obj", "csv", "las", "colmap", "colmap_text"])
def test_the_same_bytes_and_arrays_on_any_number_of_cores(daemons, format):
    thing = {"points": POINTS, "height": POINTS[:, 2].astype("f4")}
    thing = (
        workloads.terrain(200) if format in ("stl", "obj") else workloads.plaza(0.02) if "colmap" in format else thing
    )
    contents = [daemon.get(object=thing, format=format).content for daemon in daemons]
    assert contents[0] == contents[1]
    file = Upload("a.tar" if "colmap" in format else f"a.{format}", contents[0])
    read, again = (daemon.get(object=file).result for daemon in daemons)
    np.testing.assert_equal(read, again)
    if "points" in thing:
        np.testing.assert_allclose(again["points"], thing["points"], 0, 1e-3)
    if "colmap" in format:
        np.testing.assert_array_equal(again["camera_index"], thing["camera_index"])
        assert daemons[1].get(object=file, format=format).content == daemons[0].get(object=file, format=format).content


def test_a_raster_of_many_tiles(daemons):
    values = np.random.default_rng(5).normal(0, 100, (1100, 1300)).astype("f4")
    contents = [daemon.get(object={"values": values}, format="tif").content for daemon in daemons]
    assert contents[0] == contents[1]
    np.testing.assert_array_equal(daemons[1].get(object=Upload("a.tif", contents[0]))["values"], values)


@pytest.mark.parametrize("odd", ["", "# a remark", "x,y,z"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_odd_lines_in_the_middle_of_a_table_move_no_row(daemons, odd, ending):
    text = ending.join(["x,y,z", *LINES[:20_000], odd, *LINES[20_000:50_000], odd, *LINES[50_000:]])
    np.testing.assert_array_equal(daemons[1].get(object=Upload("a.csv", text.encode()))["points"], POINTS)


def test_the_first_bad_line_is_named(daemons):
    text = "\n".join(["x,y,z", *LINES[:30_000], "1,2", *LINES[30_000:60_000], "1", *LINES[60_000:]])
    with refused(saying="line 30002"):
        daemons[1].get(object=Upload("a.csv", text.encode()))


@pytest.mark.parametrize(
    ("name", "dtype", "bad"), [("vertices", "f4", np.inf), ("vertices", "f8", np.nan), ("faces", "i4", -1)]
)
@pytest.mark.parametrize("rows", [[299_999], [100_000, 299_999]])
def test_the_first_bad_entry_of_a_large_array_is_named(daemons, name, dtype, bad, rows):
    mesh = {"vertices": np.zeros((300_000, 3), "f4"), "faces": np.zeros((300_000, 3), "i4")}
    mesh[name] = mesh[name].astype(dtype)
    mesh[name][rows, 2] = bad
    with refused(saying=f"entry [{rows[0]}, 2] is"):
        daemons[1].describe(object=mesh)


def handed(daemon, folder, file, method="get", members=(None,), **fields):
    """What the outputs hold after a call whose `object` and outputs are handed over."""
    (folder / "given").write_bytes(file.content)
    body, gap = form_around("object", file.name, len(file.content), **fields)
    outputs = [{"descriptor": 1 + i} | ({"member": name} if name else {}) for i, name in enumerate(members)]
    paths = [folder / f"out{i}" for i in range(len(members))]
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context((folder / "given").open("rb"))]
        files += [stack.enter_context(path.open("wb")) for path in paths]
        own = daemon.status()["handover"]["socket"]
        assert hand_over(own, method, body, files, gaps=[gap], outputs=outputs) == ({"written": True}, b"")
    return [path.read_bytes() for path in paths]


@pytest.mark.parametrize("format", ["ply", "ply.gz", "las", "laz", "csv", "safetensors", "stl", "obj", "tif", "nii"])
def test_handed_files_give_what_bytes_give(daemons, tmp_path, format):
    points = np.tile(POINTS, (1 if format in ("csv", "laz") else 5, 1))  # over one round of blocks
    thing = {"points": points, "height": np.arange(len(points), dtype="f4")}
    thing = workloads.terrain(200) if format in ("stl", "obj") else thing
    thing = {"values": np.resize(points, (700, 900))} if format in ("tif", "nii") else thing
    file = Upload(f"a.{format}", daemons[1].get(object=thing, format=format).content)
    expected = daemons[1].get(object=file, format=format).content
    assert all(handed(daemon, tmp_path, file, format=format) == [expected] for daemon in daemons)


@pytest.mark.parametrize("format", ["colmap", "colmap_text"])
def test_a_model_goes_to_one_output_or_to_one_for_each_file(daemons, tmp_path, format):
    file = Upload("a.tar", daemons[1].get(object=workloads.plaza(0.01), format="colmap").content)
    whole = daemons[1].get(object=file, format=format).content
    assert handed(daemons[1], tmp_path, file, format=format) == [whole]
    with tarfile.open(fileobj=io.BytesIO(whole)) as tar:
        expected = {name: tar.extractfile(name).read() for name in tar.getnames()}
    assert handed(daemons[1], tmp_path, file, members=list(expected), format=format) == list(expected.values())


ODDITIES = {
    "cut off": lambda content: content[:-5],
    "padded": lambda content: content + bytes(60),
    "with more rows": lambda content: content + content[-120:],
    "gzipped": lambda content: gzip.compress(content, 0),
    "with a long header": lambda content: content.replace(b"element", b"comment -\n" * 30_000 + b"element", 1),
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("format", ["ply", "las"])
def test_an_odd_cloud_is_judged_alike_when_it_is_handed_over(daemons, tmp_path, format, oddity):
    daemon = daemons[1]
    file = Upload(f"a.{format}", ODDITIES[oddity](daemon.get(object=POINTS, format=format).content))
    try:
        expected = daemon.get(object=file, format="ply").content
    except ApiError as error:
        assert oddity in ("cut off", "with more rows")
        with refused(error.code, error.field, error.message):
            handed(daemon, tmp_path, file, format="ply")
    else:
        assert handed(daemon, tmp_path, file, format="ply") == [expected]


def test_a_handed_output_may_be_larger_than_host_memory_and_is_emptied_on_failure(tmp_path):
    array = io.BytesIO()
    np.save(array, np.zeros((600, 1000), "u1"))
    fields = {"object.spacing": [1 / 3, 1 / 7], "format": "csv"}
    file = Upload("a.npy", array.getvalue())
    with Daemon("--host-memory", "32M", device="cpu", env={"OMP_NUM_THREADS": "2"}) as daemon:
        (text,) = handed(daemon, tmp_path, file, **fields)  # of those 32 MiB, half is the device's
        assert len(text) > 16 << 20 and text.count(b"\n") == 600 * 1000 + 1
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))
        with refused("unimplemented", "handover", "cannot write the output"):
            handed(daemon, tmp_path, file, **fields)
    assert (tmp_path / "out0").stat().st_size == 0


def test_a_handed_file_may_be_a_part_of_a_file_or_go_to_a_background_job(daemons, tmp_path):
    daemon, own = daemons[1], daemons[1].status()["handover"]["socket"]
    content = daemon.get(object=POINTS, format="ply").content
    fields = {"target": [[0, 0, 0]], "format": "ply", "job": "handed"}
    expected = daemon.project_points(at=Upload("a.ply", content), **fields).content
    for sent, more in [(0, {}), (10, {}), (0, {"background": True, "job": "stored"})]:  # the same request for that id
        (tmp_path / "rest").write_bytes(content[sent:])
        body, (at, size, _, _) = form_around("at", "a.ply", len(content) - sent, **fields | more)
        with (tmp_path / "rest").open("rb") as rest:
            _, found = hand_over(
                own, "project_points", body[:at] + content[:sent] + body[at:], [rest], gaps=[[at + sent, size, 0, 0]]
            )
        assert (daemon.job_result(job="stored").content if more else found) == expected
