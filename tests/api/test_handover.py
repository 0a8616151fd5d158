"""Open files, shared memory and GPU memory in place of bytes."""

import contextlib
import json
import os
import re
import socket
import subprocess
import threading
from http.client import HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

import numpy as np
import pytest
from support import wire
from support.client import ApiError, refused
from support.daemon import Daemon
from support.handover import PROMPT, begin, connect, form_around, hand_over, is_prompted, sealed_memory
from support.places import GEOM
from support.raw import eventually
from support.shapes import cube, cube_distance
from support.users import STRANGER, needs_root, request_as

POINTS = np.random.default_rng(20).normal(0.5, 1, (100_000, 3))
QUERY = {"target": {name: array.tolist() for name, array in cube().items()}, "sign": "normal"}


def open_things(daemon):
    """What the daemon holds of a client's: files, pipes, devices and shared memory."""
    process = Path(f"/proc/{daemon.process.pid}")
    links = []
    for link in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(str(link.readlink()))
    links = [link for link in links if "socket" not in link and "nvidia" not in link and "anon_inode" not in link]
    return sorted(links), (process / "maps").read_text().count("memfd:test")


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--client-timeout", "2") as daemon:
        daemon.project_points(**QUERY, at=POINTS[:9])
        yield daemon


@pytest.fixture
def own(daemon):
    """The daemon's own socket. Whatever a test hands over must be closed afterwards."""
    before = open_things(daemon)
    yield daemon.status()["handover"]["socket"]
    eventually(lambda: open_things(daemon) == before, 20)


@pytest.fixture
def scan(daemon, tmp_path):
    (tmp_path / "scan.ply").write_bytes(daemon.get(object=POINTS, format="ply").content)
    return tmp_path / "scan.ply"


def query_on(scan, **fields):
    return form_around("at", "scan.ply", scan.stat().st_size, **QUERY, **fields)


def query_in_memory(**fields):
    whole = wire.encode({"at": POINTS, **QUERY, **fields})
    return whole[: -POINTS.nbytes], [len(whole) - POINTS.nbytes, POINTS.nbytes, 0, 0]


def test_a_file_in_and_a_file_out_are_what_bytes_give(daemon, own, scan, tmp_path):
    body, gap = query_on(scan, format="ply")
    with scan.open("rb") as given, (tmp_path / "out").open("wb") as out:
        told, content = hand_over(own, "project_points", body, [given, out], gaps=[gap], outputs=[{"descriptor": 1}])
    assert (told, content) == ({"written": True}, b"")
    assert (tmp_path / "out").read_bytes() == daemon.project_points(**QUERY, at=scan, format="ply").content
    np.testing.assert_allclose(daemon.get(object=daemon.store(scan))["points"], POINTS, 0, 0)


@pytest.mark.parametrize("room", [1 << 24, 1 << 20])
def test_arrays_come_back_in_shared_memory_as_far_as_they_fit(daemon, own, room):
    body, gap = query_in_memory(outputs=["distance", "closest"])
    with sealed_memory(POINTS.tobytes()) as given, sealed_memory(size=room) as out:
        told, content = hand_over(own, "project_points", body, [given, out], gaps=[gap], outputs=[{"descriptor": 1}])
    assert len(told["gaps"]) == (2 if room > 1 << 20 else 1)
    expected = daemon.project_points(**QUERY, at=POINTS, outputs=["distance", "closest"])
    for name in ("distance", "closest"):
        np.testing.assert_array_equal(wire.decode(content)["result"][name], expected[name])


@pytest.mark.parametrize("option", ["keep", "background"])
def test_what_is_kept_is_not_the_clients_memory(daemon, own, option):
    body, gap = query_in_memory(**{option: True})
    with sealed_memory(POINTS.tobytes()) as given, sealed_memory(size=1 << 24) as out:
        _, content = hand_over(own, "project_points", body, [given, out], gaps=[gap], outputs=[{"descriptor": 1}])
        for memory in (given, out):
            os.pwrite(memory.fileno(), bytes(POINTS.nbytes), 0)
    if option == "keep":
        answer = daemon.get(object=wire.decode(content)["result"]["handle"])
        np.testing.assert_array_equal(answer["points"], POINTS)
    else:
        answer = daemon.job_result(job=json.loads(content)["job"])
    np.testing.assert_allclose(answer["distance"], cube_distance(POINTS), atol=1e-5)


def uploads_of(points, **changes):
    layout = {"dtype": "F64", "shape": points.shape, "offset": 256}
    return {"descriptor": 0, "bytes": 256 + points.nbytes, "arrays": {"at": layout}} | changes


def test_uploaded_sites_are_copied_and_give_what_bytes_give(daemon, own):
    points = POINTS[:300]
    with sealed_memory(bytes(256) + points.tobytes()) as given, connect(own) as connection:
        plain, kept = (
            wire.decode(hand_over(connection, "project_points", body, [given], uploads=uploads_of(points))[1])["result"]
            for body in (wire.encode(QUERY), wire.encode(QUERY | {"keep": True}))
        )
        os.pwrite(given.fileno(), bytes(points.nbytes), 256)
    np.testing.assert_array_equal(plain["distance"], daemon.project_points(**QUERY, at=points)["distance"])
    np.testing.assert_array_equal(daemon.get(object=kept["handle"])["points"], points)


def test_wrong_uploads_are_refused(own, scan):
    points, body = POINTS[:300], wire.encode(QUERY)
    with sealed_memory(size=256 + points.nbytes) as given, scan.open("rb") as file:
        for memory, changes, saying in [
            (file, {}, "sealed memory"),
            (given, {"bytes": 257 + points.nbytes}, "so many `bytes`"),
            (given, {"bytes": points.nbytes}, "beyond"),
            (given, {"descriptor": 1}, "must have a `descriptor`"),
        ]:
            with refused(field="handover", saying=saying):
                hand_over(own, "project_points", body, [memory], uploads=uploads_of(points, **changes))
        with refused("unimplemented", "handover", "background"):
            body = wire.encode(QUERY | {"background": True})
            hand_over(own, "project_points", body, [given], uploads=uploads_of(points))


def test_gpu_memory_that_the_connection_does_not_hold_is_refused(own):
    with refused("unimplemented", "handover", "holds no GPU memory of that id"):
        hand_over(own, "project_points", wire.encode(QUERY), [], gpu={"id": 1, "bytes": 1 << 16, "arrays": {}})


def test_only_regular_files_that_are_open_the_right_way_are_taken(own, scan, tmp_path):
    body, gap = query_on(scan, format="ply")
    with contextlib.ExitStack() as files:
        reading, writing = (files.enter_context(open(end, mode)) for end, mode in zip(os.pipe(), "rw", strict=True))
        given, zero = files.enter_context(scan.open("rb")), files.enter_context(open("/dev/zero", "r+b"))
        empty, pair = (
            files.enter_context((tmp_path / "out").open("wb")),
            [*map(files.enter_context, socket.socketpair())],
        )
        for source, target, saying in [
            (reading, empty, "descriptor 0: it is neither a regular file"),
            (zero, empty, "descriptor 0: it is neither a regular file"),
            (pair[0], empty, "descriptor 0: it is neither a regular file"),
            (empty, empty, "not open for reading"),
            (given, writing, "descriptor 1: it is neither a regular file"),
            (given, zero, "descriptor 1: it is neither a regular file"),
            (given, given, "not open for writing"),
            (given, files.enter_context(scan.open("r+b")), "an empty, ordinary file"),
            (given, files.enter_context((tmp_path / "log").open("ab")), "not open for appending"),
        ]:
            with refused(field="handover", saying=saying):
                hand_over(own, "project_points", body, [source, target], gaps=[gap], outputs=[{"descriptor": 1}])
    assert (tmp_path / "out").stat().st_size == 0 and scan.stat().st_size == gap[1]


def test_wrong_sizes_and_wrong_headers_are_refused(daemon, own, scan):
    body, (at, size, _, _) = query_on(scan)
    with scan.open("rb") as given, sealed_memory(scan.read_bytes()) as memory:
        for file, header, code, saying in [
            (given, {"gaps": [[at, size + 1, 0, 0]]}, "failed_precondition", "has changed"),
            (given, {"gaps": [[at, size - 1, 0, 0]]}, "failed_precondition", "has changed"),
            (memory, {"gaps": [[at, size, 0, 1]]}, "invalid_argument", "beyond its memory"),
            (memory, {"gaps": [[at, size, 0, 2**63 - 1]]}, "invalid_argument", "beyond its memory"),
            (given, {"gaps": [[len(body) + 1, size, 0, 0]]}, "invalid_argument", "beyond the body"),
            (given, {"gaps": [[at, 2**62, 0, 0]]}, "resource_exhausted", "--max-body"),
            (given, {"gaps": [[at, size, 1, 0]]}, "invalid_argument", "each gap"),
            (given, {"gaps": [[at, size, 0, 0]] * 2}, "invalid_argument", "each gap"),
            (given, {"outputs": [{"descriptor": -1}]}, "invalid_argument", "each output"),
            (given, {"descriptors": 1000}, "invalid_argument", "1 to 32"),
            (given, {"descriptors": 2}, "unimplemented", "only 1 of 2"),
            (given, {"gpu": {"descriptor": 0, "id": 1, "bytes": 2 << 20, "arrays": {}}}, "unimplemented", "GPU"),
        ]:
            with refused(code, "handover", saying):
                hand_over(own, "project_points", body, [file], **header)
        with refused(field="handover", saying="32 descriptors came"):
            hand_over(own, "project_points", body, [given] * 40, descriptors=1)
    response = daemon.http.post("/v1/list", json={}, headers={"Geomd-Handover": '{"descriptors": 1}'})
    assert response.status_code == 400 and "Unix socket" in response.text


def test_a_file_that_shrinks_and_grows_is_read_whole_or_refused(own, scan):
    (body, gap), content, has_ended = query_on(scan), scan.read_bytes(), threading.Event()

    def rewrite():
        while not has_ended.wait(0.001):
            scan.write_bytes(content)

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        for _ in range(20):
            try:
                with scan.open("rb") as given:
                    answer = wire.decode(hand_over(own, "project_points", body, [given], gaps=[gap])[1])
                np.testing.assert_allclose(answer["result"]["distance"], cube_distance(POINTS), atol=1e-5)
            except ApiError as error:
                assert error.code == "failed_precondition" and "has changed" in error.message, error
    finally:
        has_ended.set()
        writer.join()


def test_a_client_may_die_or_stall_at_any_step(daemon, own):
    body, gap = query_in_memory()
    header = {"descriptors": 2, "gaps": [gap], "outputs": [{"descriptor": 1}]}
    with sealed_memory(POINTS.tobytes()) as given, sealed_memory(size=1 << 24) as out:
        for steps in range(3):
            with begin(own, "project_points", body, header) as connection:
                if steps > 0 and is_prompted(connection) and steps > 1:
                    socket.send_fds(connection, [b"\0"], [given.fileno(), out.fileno()])
    with begin(own, "project_points", body, header) as connection:
        assert is_prompted(connection) and connection.recv(1) == b""
    eventually(lambda: not any(daemon.status()["calls"].values()))


def test_the_own_socket_has_the_same_access_rule_and_a_large_body_goes_to_disk(tmp_path, scan):
    (tmp_path / "tokens").write_text("ann:" + "a" * 32)
    bearer = "Bearer " + "a" * 32
    flags = ["--token-file", tmp_path / "tokens", "--host-memory", "16M"]
    with Daemon(*flags, device="cpu", headers={"Authorization": bearer}) as daemon, scan.open("rb") as given:
        own, (body, gap) = daemon.status()["handover"]["socket"], query_on(scan)
        with refused("unauthenticated"):
            hand_over(own, "project_points", body, [given], gaps=[gap])
        content = hand_over(own, "project_points", body, [given], f"Authorization: {bearer}", gaps=[gap])[1]
    np.testing.assert_allclose(wire.decode(content)["result"]["distance"], cube_distance(POINTS), atol=1e-5)


@needs_root
def test_another_user_gets_in_at_the_own_socket_only_where_the_port_lets_them(daemon):
    with Daemon("--allow", str(STRANGER), device="cpu") as allowing:
        for server, code in ((daemon, 403), (allowing, 200)):
            for url in (server.url, server.status()["handover"]["socket"]):
                assert request_as(STRANGER, url, "/v1/list", {})[0] == code


def bytes_of_last_call(daemon, method):
    lines = eventually(lambda: [line for line in daemon.log().splitlines() if f'"{method}"' in line])
    return sum(value for name, value in json.loads(lines[-1]).items() if "bytes" in name and "device" not in name)


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix"])
def test_geom_hands_over_by_itself(listen, scan, tmp_path):
    with Daemon(listen=listen) as daemon:
        command = [GEOM, "project-points", "--server", daemon.url, "--at", scan, "--sign", "normal"]
        subprocess.run([*command, "--target", json.dumps(QUERY["target"]), "-o", tmp_path / "out.ply"], check=True)
        assert 0 < bytes_of_last_call(daemon, "project_points") < 10_000
        assert (tmp_path / "out.ply").read_bytes() == daemon.project_points(**QUERY, at=scan, format="ply").content
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.ply", "scan.ply"]


@contextlib.contextmanager
def relay(path, daemon):
    """A forwarded socket, which drops descriptors; or with no path a tunnel, behind which the own socket is not."""

    def pump(source, target):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                target.sendall(re.sub(rb"@geomd-own-...", b"@geomd-own-far", data))
            target.shutdown(socket.SHUT_WR)

    def serve():
        with contextlib.suppress(OSError):
            while near := listener.accept()[0]:
                far = socket.socket(socket.AF_UNIX)
                far.connect(daemon.status()["handover"]["socket"].replace("unix:@", "\0"))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    address, family = (str(path), socket.AF_UNIX) if path else (("127.0.0.1", 0), socket.AF_INET)
    with socket.create_server(address, family=family) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"unix:{path}" if path else f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("is_tunnel", [False, True])
def test_clients_send_bytes_where_descriptors_do_not_arrive(daemon, scan, tmp_path, is_tunnel):
    import geomd

    with relay(None if is_tunnel else tmp_path / "relay", daemon) as url:
        subprocess.run([GEOM, "get", scan, "--server", url, "-o", tmp_path / "out.npy"], check=True)
        with geomd.Client(url) as client:
            np.testing.assert_array_equal(client.get(POINTS).points, POINTS)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), POINTS)


@contextlib.contextmanager
def losing_daemon(name):
    """Has an own socket of that name, and loses each handover. Gives its URL, and how each call came."""
    ways = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self, body, *headers):
            self.wfile.write(
                "\r\n".join(["HTTP/1.0 200 OK", f"Content-Length: {len(body)}", *headers, "", body]).encode()
            )

        def do_GET(self):
            self.answer(json.dumps({"handover": {"socket": f"unix:@{name}"}}), "Content-Type: application/json")

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            ways.append("handover" if "Geomd-Handover" in self.headers else "bytes")
            if ways[-1] == "bytes":
                return self.answer("whole", "Geomd-Summary: {}")
            self.wfile.write(PROMPT)
            for descriptor in socket.recv_fds(self.connection, 1, 32)[1]:
                os.close(descriptor)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as port, ThreadingUnixStreamServer(f"\0{name}", Handler) as own:
        for server in (port, own):
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{port.server_port}", ways
        for server in (port, own):
            server.shutdown()


@pytest.mark.parametrize(("prefix", "expected"), [("geomd-own-", ["handover", "bytes"]), ("other-", ["bytes"])])
def test_descriptors_go_only_once_and_only_to_an_own_socket(prefix, expected, scan, tmp_path):
    import geomd

    with losing_daemon(f"{prefix}{os.getpid()}") as (url, ways):
        subprocess.run([GEOM, "get", scan, "--server", url, "-o", tmp_path / "out.ply"], check=True, timeout=30)
        with geomd.Client(url) as client:
            assert client.get(scan, format="ply").content == (tmp_path / "out.ply").read_bytes() == b"whole"
    assert ways == expected * 2


@pytest.mark.skipif(os.environ.get("GEOMD_TEST_DEVICE") != "emulated", reason="a memfd is GPU memory only there")
def test_gpu_memory_in_and_out(daemon, own):
    points, faces = POINTS[:300].astype("f4"), cube()["faces"].astype("i4")
    arrays = {"at": {"dtype": "F32", "shape": [300, 3], "offset": 0}}
    arrays["target.faces"] = {"dtype": "I32", "shape": faces.shape, "offset": points.nbytes}
    gpu = {"descriptor": 0, "id": 1, "bytes": 1 << 16, "arrays": arrays, "output": 1 << 15}
    fields = {"target": {"vertices": cube()["vertices"]}, "sign": "normal", "job": "on the GPU"}
    with sealed_memory(points.tobytes() + faces.tobytes(), 1 << 16) as memory:
        told, content = hand_over(own, "project_points", wire.encode(fields), [memory], gpu=gpu)
        assert [gap[1:] for gap in told["gaps"]] == [[4 * 300, 0, 1 << 15]]
        np.testing.assert_allclose(wire.decode(content)["result"]["distance"], cube_distance(points), atol=1e-5)
        del fields["job"]
        with connect(own) as connection:  # which needs the descriptor only once
            again = {name: value for name, value in gpu.items() if name != "descriptor"}
            hand_over(connection, "project_points", wire.encode(fields), [memory], gpu=gpu)
            os.pwrite(memory.fileno(), bytes(4 * 300), 1 << 15)
            with begin(connection, "project_points", wire.encode(fields), {"descriptors": 0, "gpu": again}):
                assert not is_prompted(connection)
                with HTTPResponse(connection) as response:
                    response.begin()
                    response.read()
            found = np.frombuffer(os.pread(memory.fileno(), 4 * 300, 1 << 15), "f4")
            np.testing.assert_allclose(found, cube_distance(points), atol=1e-5)
            with refused("unimplemented", "handover", "holds no GPU memory of that id"):
                hand_over(connection, "project_points", wire.encode(fields), [], gpu=again | {"id": 2})
        with refused("unimplemented", "handover", "this GPU's memory"):
            hand_over(own, "project_points", wire.encode(fields), [memory], gpu=gpu | {"bytes": 1 << 17})
        cloud = {"at.points": arrays["at"], "at.values": arrays["at"], "target.faces": arrays["target.faces"]}
        body = wire.encode(fields | {"at": {}, "keep": True})  # no kernel reads the values
        _, kept = hand_over(own, "project_points", body, [memory], gpu=gpu | {"arrays": cloud})
        cloud = {"object.points": arrays["at"], "object.values": arrays["at"]}
        _, stored = hand_over(own, "put", wire.encode({"object": {}}), [memory], gpu=gpu | {"arrays": cloud})
        os.pwrite(memory.fileno(), bytes(points.nbytes), 0)
        for answer in (kept, stored):
            found = daemon.get(object=wire.decode(answer)["result"]["handle"])
            np.testing.assert_array_equal([found["points"], found["values"]], [points, points])
        told, content = hand_over(own, "project_points", wire.encode(fields), [memory], gpu=gpu | {"output": 30_001})
        assert told["gaps"][0][3] == 30_208  # aligned, for the kernels
        arrays["at"]["offset"] = (1 << 16) - 8
        with refused(field="handover", saying="beyond"):
            hand_over(own, "project_points", wire.encode(fields), [memory], gpu=gpu)
