"""A form's files are read while it arrives. The answer is that of a chunked body, which is never read ahead."""

import contextlib
import gzip
import json
import re
import time
from http.client import HTTPResponse

import numpy as np
import pytest
from support import faults, geometry_files, wire
from support.daemon import Daemon
from support.raw import QUICK_CALL, connect, eventually, head

POINTS = np.random.default_rng(7).uniform(-100, 100, (120_000, 3)).round(3)
FORM = "multipart/form-data; boundary=a-boundary"


@pytest.fixture(scope="module")
def daemon():
    with Daemon(device="cpu", env={"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def files(daemon):
    files = {format: daemon.get(object=POINTS, format=format).content for format in ("ply", "las", "csv")}
    return files | {"csv.gz": gzip.compress(files["csv"], 1)}


@pytest.fixture(scope="module")
def meshes():
    """Files of a little over 1 MiB that one cursor reads."""
    vertices, faces = POINTS[:30_000], np.arange(30_000).reshape(-1, 3).tolist() * 3
    header = geometry_files.mesh_ply([], [], "ascii").replace(b"vertex 0", b"vertex 30000").replace(b"e 0", b"e 30000")
    return {
        "a.obj": geometry_files.obj(vertices.tolist(), faces).encode(),
        "text.ply": header + geometry_files.off(vertices.tolist(), faces).split("\n", 2)[2].encode(),
        "binary.stl": geometry_files.binary_stl(vertices[faces]),
        "text.stl": geometry_files.text_stl(vertices[faces[:8000]].tolist()).encode(),
    }


def form(*parts, states_lengths=False):
    """Each part is a field, a file's name or None, and its content."""
    body = b""
    for field, name, content in parts:
        headers = f'--a-boundary\r\nContent-Disposition: form-data; name="{field}"' + f'; filename="{name}"' * bool(
            name
        )
        body += (headers + f"\r\nContent-Length: {len(content)}" * states_lengths).encode() + b"\r\n\r\n"
        body += content + b"\r\n"
    return body + b"--a-boundary--\r\n"


def host_used(daemon):
    return daemon.status()["host_used_bytes"]


def taken(daemon):
    return int(re.search(r"(?m)^geomd_files_read_ahead_total (\d+)", daemon.http.get("/metrics").text)[1])


def essence(content):
    """The result with its summary and warnings, or the error."""
    answer = json.loads(content) if content.startswith(b'{"') else wire.decode(content)
    return {key: value for key, value in answer.items() if key not in ("usage", "job")}


def chunked(daemon, method, body):
    headers = {"Content-Type": FORM, "Accept": wire.MEDIA_TYPE}
    return essence(daemon.http.post(f"/v1/{method}", content=iter([body]), headers=headers).content)


def begin(daemon, method, body, *headers):
    """Returns once the daemon has made room for the body."""
    receiving, connection = daemon.status()["calls"]["receive"], connect(daemon)
    connection.sendall(
        head(f"/v1/{method}", len(body), f"Content-Type: {FORM}", f"Accept: {wire.MEDIA_TYPE}", *headers)
    )
    eventually(lambda: daemon.status()["calls"]["receive"] > receiving)
    return connection


def send_until_read(daemon, connection, start, grows=POINTS.size * 4):
    before = host_used(daemon)
    connection.sendall(start)
    eventually(lambda: host_used(daemon) > before + grows)


def finish(connection, rest):
    connection.sendall(rest)
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return essence(response.read())


def in_pieces(daemon, method, body, cuts):
    connection = begin(daemon, method, body)
    for start, end in zip([0, *cuts], cuts, strict=False):
        connection.sendall(body[start:end])
        time.sleep(0.005)
    return finish(connection, body[cuts[-1] :])


@pytest.mark.parametrize("states_lengths", [False, True])
@pytest.mark.parametrize("format", ["ply", "las", "csv.gz"])
def test_a_file_is_read_before_its_end_has_come(daemon, files, format, states_lengths):
    body = form(("object", f"in/a.{format}", files[format]), states_lengths=states_lengths)
    before, connection = taken(daemon), begin(daemon, "get", body)
    send_until_read(daemon, connection, body[:-100_000])
    answer = finish(connection, body[-100_000:])
    assert taken(daemon) == before + 1
    np.testing.assert_allclose(answer["result"]["points"], POINTS, 0, 1e-3)
    np.testing.assert_equal(answer, chunked(daemon, "get", body))


def test_gzip_whose_rest_comes_at_once(daemon, files):
    """Its size is then known, and what has been inflated moves."""
    body = form(("object", "a.csv.gz", files["csv.gz"]), states_lengths=True)
    connection = begin(daemon, "get", body)
    send_until_read(daemon, connection, body[:300_000], grows=200_000)
    np.testing.assert_array_equal(finish(connection, body[300_000:])["result"]["points"], POINTS)


def test_a_file_of_any_format_is_read_while_later_ones_arrive_and_its_warnings_stay(daemon, files):
    first = ("at", "a.csv", b"# caf\xe9\n" + files["csv"])
    body = form(first, ("target", "b.xyz", b"0 0 0\n" + b"# a remark\n" * 100_000))
    before, connection = taken(daemon), begin(daemon, "project_points", body)
    send_until_read(daemon, connection, body[:-100], grows=POINTS.nbytes)
    answer = finish(connection, body[-100:])
    assert taken(daemon) == before + 1 and "Windows-1252" in str(answer["summary"])
    np.testing.assert_allclose(answer["result"]["distance"], np.linalg.norm(POINTS, axis=1), 1e-5)
    np.testing.assert_equal(answer, chunked(daemon, "project_points", body))


@pytest.mark.parametrize(("format", "used"), [("ply", 0), ("csv.gz", 1)])
def test_an_option_that_follows_its_file_counts(daemon, files, format, used):
    body = form(("object", f"a.{format}", files[format]), ("object.units", None, b"mm"))
    before, connection = taken(daemon), begin(daemon, "get", body)
    send_until_read(daemon, connection, body[:-100_000])
    assert finish(connection, body[-100_000:])["result"]["units"] == "mm"
    assert taken(daemon) == before + used


ODDITIES = {
    "cut off": lambda content: content[:-50],
    "padded": lambda content: content + bytes(60),
    "with more rows": lambda content: content + content[-120:],
    "damaged": lambda content: content[:500_000] + bytes(99) + content[500_099:],
    "twice": lambda content: content * 2,
    "gzipped": lambda content: gzip.compress(content, 0),
    "with the boundary": lambda content: content[:700_000] + b"\r\n--a-boundary--" + content[700_016:],
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("format", ["ply", "las", "csv.gz"])
def test_odd_files_are_judged_alike_however_they_are_cut(daemon, files, format, oddity):
    rng = np.random.default_rng(len(oddity))
    content = files[format]
    if format == "csv.gz":  # as large, and quicker to read
        content = gzip.compress(b"1,2,3\n" * 999, 1) + gzip.compress(b"#" * (1 << 20) + b"\n4,5,6\n", 0)
    for states_lengths in (False, True):
        body = form(("object", f"a.{format}", ODDITIES[oddity](content)), states_lengths=states_lengths)
        cuts = sorted([*rng.integers(1, len(body), 4), rng.integers(1, 99), len(body) - rng.integers(1, 20)])
        np.testing.assert_equal(in_pieces(daemon, "get", body, cuts), chunked(daemon, "get", body))


MESHES = ["a.obj", "text.ply", "binary.stl", "text.stl"]


@pytest.mark.parametrize("name", MESHES)
def test_a_mesh_is_read_before_its_end_has_come(daemon, meshes, name):
    body = form(("object", name, meshes[name]))
    before, connection = taken(daemon), begin(daemon, "get", body)
    send_until_read(daemon, connection, body[:-100_000], grows=300_000)
    answer = finish(connection, body[-100_000:])
    assert taken(daemon) == before + 1
    np.testing.assert_allclose(
        geometry_files.triangles_of(answer["result"])[:8000].reshape(-1, 3), POINTS[:24_000], 1e-6
    )
    np.testing.assert_equal(answer, chunked(daemon, "get", body))


def at_a_line(content, place, more):
    place = content.index(b"\n", place) + 1
    return content[:place] + more + content[place:]


MESH_ODDITIES = {name: ODDITIES[name] for name in ("cut off", "with more rows", "damaged")} | {
    "with a long gap": lambda content: at_a_line(content, 300_000, b" " * 400_000),
    "with a long statement": lambda content: at_a_line(content, 300_000, b"f" + b" 1 \\\n2" * 60_000 + b"\n"),
    "with a long name": lambda content: at_a_line(content, 300_000, b"solid" + b" facet x" * 50_000 + b"\n"),
    "in UTF-16": lambda content: content.decode("latin-1").encode("utf-16"),
}


@pytest.mark.parametrize("name", MESHES)
def test_odd_meshes_are_judged_alike_however_they_are_cut(daemon, meshes, name):
    rng = np.random.default_rng(len(name))
    for oddity, change in MESH_ODDITIES.items():
        body = form(("object", name, change(meshes[name])), states_lengths=len(oddity) % 2)
        cuts = sorted([*rng.integers(1, len(body), 3), 500_000, len(body) - rng.integers(1, 20)])
        np.testing.assert_equal(in_pieces(daemon, "get", body, cuts), chunked(daemon, "get", body), oddity)


def test_odd_forms_are_judged_alike(daemon, files):
    plain = form(("object", "a.ply", files["ply"]))
    lying = [
        plain.replace(b"\r\n\r\n", b"\r\nContent-Length: %d\r\n\r\n" % n, 1) for n in (9, 300_000, len(plain) - 99)
    ]
    two = form(("object", "a.ply", files["ply"]), ("object", "b.csv.gz", files["csv.gz"]))
    sidecar = form(("object", "a.csv.gz", files["csv.gz"]), ("object", "a.prj", b"nonsense"))
    unknown = form(("objet", "a.csv.gz", files["csv.gz"]))
    for body in (*lying, two, sidecar, unknown, plain[:-4], plain[:-18], plain[3:], b"hello\r\n" + plain + bytes(999)):
        np.testing.assert_equal(in_pieces(daemon, "get", body, [len(body) - 9]), chunked(daemon, "get", body))


def test_clients_that_stall_hold_up_nobody_and_leave_nothing(files):
    body = form(("object", "a.las", files["las"]))
    with Daemon(device="cpu") as daemon:
        expected, idle = chunked(daemon, "get", body), host_used(daemon)
        with contextlib.ExitStack() as stack:
            for _ in range(48):  # more than the pool has threads
                stack.enter_context(begin(daemon, "get", body)).sendall(body[:400_000])
            assert daemon.project_points(**QUICK_CALL)["distance"] == [2]
            np.testing.assert_equal(in_pieces(daemon, "get", body, [400_000]), expected)
        eventually(lambda: host_used(daemon) < idle + 100_000)
        with begin(daemon, "get", body) as connection:  # the threads are free again
            send_until_read(daemon, connection, body[:400_000])


def test_a_cancel_frees_what_was_read(daemon, files):
    body = form(("job", None, b"early"), ("target", None, b"[[0, 0, 0]]"), ("at", "a.ply", files["ply"]))
    idle, connection = host_used(daemon), begin(daemon, "project_points", body, "Geomd-Job: early")
    send_until_read(daemon, connection, body[:400_000])
    daemon.job_cancel(job="early")
    eventually(lambda: host_used(daemon) < idle + 100_000)
    assert finish(connection, body[400_000:])["code"] == "canceled"


def test_what_was_read_is_given_up_when_memory_is_short_and_a_spooled_body_waits():
    text = gzip.compress(b"#" * (4 << 20), 1) + gzip.compress(b"#" * (1 << 20) + b"\n1 2 3\n", 0)
    body, other = form(("object", "a.xyz.gz", text)), bytes(6 << 20)
    with Daemon("--host-memory", "64M", device="cpu") as daemon:  # of which half is the device's
        idle, connection = host_used(daemon), begin(daemon, "get", body)
        send_until_read(daemon, connection, body[:-100], grows=4 << 20)
        with begin(daemon, "get", other), begin(daemon, "get", other):
            eventually(lambda: host_used(daemon) < idle + len(body) + 2 * len(other) + 100_000)
        assert finish(connection, body[-100:])["result"]["points"].tolist() == [[1, 2, 3]]
        body = form(("object", "a.xyz.gz", gzip.compress(b"#" * (9 << 20) + b"\n1 2 3\n", 0)))
        assert in_pieces(daemon, "get", body, [1 << 20])["result"]["points"].tolist() == [[1, 2, 3]]
        assert taken(daemon) == 0


def test_a_failed_allocation_gives_an_error_or_the_right_answer(daemon, files):
    body = form(("object", "a.ply", files["ply"]))
    expected, idle = chunked(daemon, "get", body), host_used(daemon)
    for skip in range(0, 60, 3):
        with begin(daemon, "get", body) as connection:
            faults.arm(daemon, faults.HOST_ALLOCATION, skip)
            connection.sendall(body[:400_000])
            time.sleep(0.01)
            answer = finish(connection, body[400_000:])
        faults.disarm(daemon, faults.HOST_ALLOCATION)
        if answer.get("code") not in ("resource_exhausted", "unavailable"):
            np.testing.assert_equal(answer, expected)
    eventually(lambda: host_used(daemon) < idle + 100_000)
