"""Finding or starting a daemon, tokens and TLS, and retries."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from geomd import (
    Client,
    DeadlineExceeded,
    FailedPrecondition,
    InvalidArgument,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    Unimplemented,
)
from support.daemon import Daemon, certificate_for_loopback, process_behind
from support.places import ROOT
from support.raw import QUICK_CALL, eventually, job_state, post, slow_call
from support.shapes import cube


def folder_of(server):
    return Path(server.removeprefix("unix:")).parent


def test_a_daemon_is_found(geomd, no_daemon, monkeypatch, tmp_path):
    monkeypatch.setattr("geomd._client.DEFAULT_SERVER", geomd.url.removeprefix("http://"))
    assert Client().server in geomd.url
    monkeypatch.setenv("GEOMD_SERVER", f"unix:{tmp_path}/gone")
    with pytest.raises(Unavailable, match="gone.*start geomd"):
        Client().status()


def test_a_private_daemon_lives_as_long_as_its_client_and_results(no_daemon):
    with ThreadPoolExecutor() as threads:  # and longer than the thread that started it
        client = threads.submit(Client).result()
    folder, process = folder_of(client.server), process_behind(client.server)
    stored = client.put(cube())
    del client
    gc.collect()
    assert stored._repr_png_()
    del stored
    assert not folder.exists() and not Path(f"/proc/{process}").exists()


def test_a_private_daemon_that_dies_comes_back_with_its_objects(no_daemon):
    with Client() as client:
        stored = client.put(cube())
        os.kill(process_behind(client.server), signal.SIGKILL)
        assert client.project_points(stored, [[0, 0, 3]]).distance == [2]
    assert not folder_of(client.server).exists()
    with pytest.raises(FailedPrecondition, match="closed"):
        client.status()


def test_a_private_daemon_ends_when_python_is_killed(no_daemon):
    program = "import geomd; client = geomd.Client(private=True); print(client.server, flush=True); input()"
    env = os.environ | {"PYTHONPATH": str(ROOT / "client" / "python")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], env=env, text=True, **pipes) as python:
        server = python.stdout.readline().strip()
        process = process_behind(server)
        python.kill()
    eventually(lambda: not folder_of(server).exists() and not Path(f"/proc/{process}").exists())


def test_a_daemon_that_cannot_start_says_why(no_daemon, monkeypatch, tmp_path):
    monkeypatch.setenv("GEOMD_HOST_MEMORY", "plenty")
    with pytest.raises(Unavailable, match="plenty"):
        Client()
    monkeypatch.delenv("GEOMD_HOST_MEMORY")
    with pytest.raises(Unavailable, match="CUDA"):
        Client(private=True, gpu=63)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match="pip install"):
        Client()


def count_right(client, z):
    return sum(client.project_points(cube(), [[0, 0, z]]).distance[0] == z - 1 for _ in range(20))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_share_a_client(no_daemon):
    with Client() as client, ThreadPoolExecutor(4) as threads:
        assert count_right(client, 2) == 20
        child = multiprocessing.get_context("fork").Process(
            target=lambda: client.close() if count_right(client, 9) == 20 else sys.exit(1)
        )
        child.start()
        assert list(threads.map(count_right, [client] * 4, range(2, 6))) == [20] * 4
        child.join()
        assert child.exitcode == 0 and folder_of(client.server).exists()


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tokens_and_tls(tmp_path, monkeypatch):
    key, certificate = certificate_for_loopback(tmp_path)
    (tmp_path / "tokens").write_text("a-secret-of-some-length\n")
    flags = ["--tls-cert", certificate, "--tls-key", key, "--token-file", tmp_path / "tokens", "--max-body", "8M"]
    with Daemon(*flags) as daemon:
        with pytest.raises(FailedPrecondition, match="GEOMD_CA_FILE"):
            Client(daemon.url).status()
        monkeypatch.setenv("GEOMD_CA_FILE", str(certificate))
        with pytest.raises(Unauthenticated):
            Client(daemon.url).put(np.zeros((200000, 3)))
        with Client(daemon.url, token=(tmp_path / "tokens").read_text(), progress=True) as client:
            with pytest.raises(ResourceExhausted, match="--max-body"):
                client.put(np.zeros((2000000, 3)))
            assert (client.project_points(cube(), np.full((20000, 3), [0.0, 0, 3])).distance == 2).all()
            assert b"secret" not in pickle.dumps(client)


def test_a_call_outlasts_a_restart(tmp_path):
    where = {"state_dir": tmp_path / "state", "listen": f"unix:{tmp_path}/socket"}
    with Daemon(**where) as daemon:
        client, impatient = Client(daemon.url), Client(daemon.url, retries=1)
        stored = client.put(cube())
        impatient.status()
    with pytest.raises(Unavailable):
        impatient.status()
    with pytest.raises(DeadlineExceeded):
        client.project_points(**QUICK_CALL, timeout=0.01)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(client.project_points, stored, [[0, 0, 3]])
        with Daemon(**where):
            assert call.result().distance == [2]


def test_a_full_queue_is_waited_out(monkeypatch):
    with Daemon("--max-queue", "1") as daemon, Client(daemon.url) as client:
        slow, blockers = slow_call(daemon), []
        while daemon.status()["queue_depth"] == 0:
            blockers.append(post(daemon, "project_points", slow | {"job": f"job {len(blockers)}"}))
            eventually(lambda: job_state(daemon, f"job {len(blockers) - 1}"))
        pauses = []

        def make_room(attempt, deadline, failure):
            pauses.append(str(failure))
            for blocker in blockers:
                blocker.close()
            eventually(lambda: daemon.status()["queue_depth"] == 0)

        monkeypatch.setattr("geomd._client._pause", make_room)
        with pytest.raises(DeadlineExceeded):  # and no longer Unavailable
            client.project_points(**slow, timeout=0.1)
        assert len(pauses) == 1 and "--max-queue" in pauses[0]


@contextlib.contextmanager
def server_that_says(answer):
    """It answers one request so, and hangs up. Gives its address, and a list that gets the request."""
    requests = []

    def serve():
        with listener.accept()[0] as connection:
            requests.append(connection.recv(1 << 16))
            connection.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(serve)
        yield f"127.0.0.1:{listener.getsockname()[1]}", requests


@pytest.mark.parametrize(
    "answer",
    [
        b'HTTP/1.1 200 OK\r\ncontent-TYPE:application/json; charset=utf-8\r\ncontent-length:  8 \r\n\r\n{"a": 1}more',
        b'HTTP/1.1 103 Early\r\nLink: </>\r\n\r\nHTTP/1.0 200\nContent-Type: application/json\n\n{"a": 1}',
        b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 1\r\nTransfer-Encoding: Chunked\r\n\r\n"
        b'3\r\n{"a\r\n5\r\n": 1}\r\n0\r\n\r\n',
    ],
)
def test_answers_as_proxies_word_them(answer):
    with server_that_says(answer) as (address, requests), Client(f"http://{address}/a b/", token="t") as client:
        assert client.status() == {"a": 1}
    assert requests[0].startswith(f"GET /a%20b/v1/status HTTP/1.1\r\nHost: {address}\r\n".encode())


@pytest.mark.parametrize(
    ("answer", "saying"),
    [
        (b"", "no answer came"),
        (b"SSH-2.0-x\r\n", "begins with b'SSH"),
        (b"HTTP/1.1 200 OK\r\nContent-Ty", "cut off"),
        (b"HTTP/1.1 200 OK\r\n" + b"".join(b"%d: x\r\n" % i for i in range(200)), "too long"),
        (b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{}", "IncompleteRead"),
        (b"HTTP/1.1 502 Bad Gateway\r\n\r\n<html>", "HTTP 502"),
    ],
)
def test_a_broken_answer_is_named(answer, saying):
    with server_that_says(answer) as (address, _), pytest.raises(Unavailable, match=saying):
        Client(address, retries=0).status()


def test_text_cannot_become_a_header(geomd):
    with pytest.raises(InvalidArgument, match="Authorization"):
        Client(geomd.url, token="a\r\nX-Other: b")
    with pytest.raises(InvalidArgument, match="HOST:PORT"):
        Client("localhost:http")
    with Client(geomd.url) as client, pytest.raises(Unimplemented, match="X-Other"):
        client.call("list HTTP/1.1\r\nX-Other: b")
