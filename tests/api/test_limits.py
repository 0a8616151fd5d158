"""Limits, clients that stall, and access."""

import gzip
import shutil
import signal
import ssl

import httpx
import numpy as np
import pytest
from support.client import Client, Upload, refused
from support.daemon import Daemon, certificate_for_loopback
from support.raw import QUICK_CALL, connect, eventually, head, is_closed, post, read_response, slow_call


@pytest.fixture(scope="module")
def limited():
    with Daemon("--max-json", "2M", "--max-body", "4M", "--host-memory", "32M") as daemon:
        yield daemon


@pytest.mark.parametrize(
    ("content_type", "flag"), [("application/json", "--max-json"), ("application/x-safetensors", "--max-body")]
)
def test_sizes_are_refused_by_name_however_they_are_sent(limited, content_type, flag):
    size = 3 << 20 if flag == "--max-json" else 5 << 20
    with connect(limited) as connection:  # claimed, and never sent
        connection.sendall(head("/v1/put", size, f"Content-Type: {content_type}"))
        code, error = read_response(connection)
    assert code == 413 and flag in error["message"]
    with connect(limited) as connection:  # sent whole before reading
        connection.sendall(head("/v1/put", size, f"Content-Type: {content_type}") + bytes(size))
        assert read_response(connection) == (code, error)
    chunked = limited.http.post("/v1/put", content=iter([bytes(size)]), headers={"Content-Type": content_type})
    assert chunked.json() == error


def test_what_a_body_grows_to_counts_against_host_memory(limited):
    with refused("resource_exhausted", "object", "--host-memory"):
        limited.put(object=Upload("bomb.ply.gz", gzip.compress(bytes(100 << 20), 1)))
    response = limited.http.post("/v1/put", content=b'{"object": [' + b"{}," * 600000 + b"{}]}")
    assert response.status_code == 413 and "--host-memory" in response.json()["message"]
    assert limited.store(np.zeros((100000, 3)))


def test_clients_that_stall_or_drip_are_dropped():
    with Daemon("--client-timeout", "0.3") as daemon:
        idle = daemon.status()["host_used_bytes"]
        silent, headers, body = (connect(daemon) for _ in range(3))
        headers.sendall(b"POST /v1/put HTTP/1.1\r\nX-Drip: ")
        body.sendall(head("/v1/put", 100000))

        def drip_until_closed():
            for connection in (headers, body):
                if not is_closed(connection):
                    connection.send(b" ")
            return all(map(is_closed, (silent, headers, body)))

        eventually(drip_until_closed)
        with post(daemon, "fill", {"grid": {"shape": [2000, 4000]}, "value": 1}):  # and never read
            eventually(lambda: '"method":"fill","code":"ok"' in daemon.log())
            eventually(lambda: Client(daemon.url).status()["host_used_bytes"] < idle + (1 << 20))


def test_neither_idle_clients_nor_waiters_take_every_connection():
    with Daemon("--max-connections", "8") as daemon:
        job = daemon.project_points(**slow_call(daemon), background=True).job
        waiters = [post(daemon, "job_result", {"job": job}) for _ in range(6)]
        eventually(lambda: daemon.log().count('"method":"job_result","code":"unavailable"') == 2)
        idlers = [connect(daemon) for _ in range(150)]
        newcomer = Client(daemon.url)
        assert newcomer.http.get("/healthz").is_success
        eventually(lambda: newcomer.http.post("/v1/project_points", json=QUICK_CALL).is_success)
        newcomer.job_cancel(job=job)
        for connection in waiters + idlers:
            connection.close()


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"Host": "localhost:1"}, True),
        ({"Host": "[::1]:7340", "Origin": "http://[::1]:7340"}, True),
        ({"Host": "rebound.example"}, False),
        ({"Host": "localhost.example"}, False),
        ({"Origin": "http://other.example"}, False),
        ({"Origin": "http://localhost:1"}, False),
        ({"Origin": "null"}, False),
    ],
)
def test_without_tokens_no_foreign_page_can_call(geomd, headers, allowed):
    response = geomd.http.post("/v1/list", headers=headers)
    assert response.status_code == (200 if allowed else 403)


def test_tokens_are_required_read_again_and_never_logged(tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_bytes(b"\xef\xbb\xbffirst-secret\r\n# a comment\n\nsecond-secret\n")
    with Daemon("--token-file", tokens) as daemon:

        def code(token, path="/v1/status"):
            return daemon.http.get(
                path, headers={"Authorization": f"Bearer {token}", "Host": "any.example"}
            ).status_code

        assert [code(token) for token in ("first-secret", "second-secret", "first", "#", "x")] == [
            200,
            200,
            401,
            401,
            401,
        ]
        assert [code("x", path) for path in ("/healthz", "/readyz", "/metrics", "/openapi.json")] == [
            200,
            200,
            401,
            401,
        ]
        with refused("unauthenticated"):
            daemon.list()
        tokens.write_text("third-secret\n")
        daemon.signal(signal.SIGHUP)
        eventually(lambda: code("third-secret") == 200)
        assert code("first-secret") == 401

        tokens.unlink()
        daemon.signal(signal.SIGHUP)
        eventually(lambda: "reload_failed" in daemon.log())
        assert (code("third-secret"), code("x")) == (200, 401)

        tokens.write_text("")
        daemon.signal(signal.SIGHUP)
        eventually(lambda: "holds no token" in daemon.log())
        assert code("third-secret") == 401
        assert "secret" not in daemon.log()


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls(tmp_path):
    key, certificate = certificate_for_loopback(tmp_path)
    trust = ssl.create_default_context(cafile=certificate)
    with Daemon("--tls-cert", certificate, "--tls-key", key, verify=trust) as daemon:
        assert daemon.url.startswith("https://")
        answer = daemon.project_points(**QUICK_CALL | {"at": np.full((100000, 3), [0.0, 0, 3])})
        assert (answer["distance"] == 2).all()
        with pytest.raises(httpx.TransportError):
            Client(daemon.url.replace("https", "http")).status()


@pytest.mark.parametrize(
    ("arguments", "options", "saying"),
    [
        ([], {"listen": "0.0.0.0:0"}, "--insecure"),
        ([], {"env": {"GEOMD_INSECURE": "no"}}, "must be 1, true, 0 or false"),
        ([], {"listen": "7340"}, "HOST:PORT"),
        ([], {"device": "cuda:99"}, "CUDA"),
        (["--disk", "lots"], {}, "--disk must be"),
        (["--token-file", "/dev/null"], {}, "holds no token"),
    ],
)
def test_what_cannot_be_served_is_fatal_at_the_start(arguments, options, saying):
    with pytest.raises(RuntimeError, match=saying):
        Daemon(*arguments, **options)


def test_an_empty_array_is_not_written_as_billions_of_brackets(geomd):
    response = geomd.http.post("/v1/project_points", json=QUICK_CALL | {"at": {"shape": [2 * 10**9, 0]}})
    assert response.status_code == 413 and "empty lists" in response.json()["message"]


def test_memory_that_an_unfinished_upload_holds_is_busy_not_exhausted(geomd):
    call = QUICK_CALL | {"at": {"shape": [1, 1024, 3200]}, "max_distance": 1}
    host = "16M" if geomd.status()["device"] == "cuda" else "20M"  # the CPU's device memory comes out of it
    with Daemon("--host-memory", host, "--device-memory", "4M") as daemon:
        with connect(daemon) as upload:
            upload.sendall(head("/v1/put", 3800 << 10))
            eventually(lambda: daemon.status()["host_used_bytes"] > 3800 << 10)
            with refused("unavailable", saying="busy"):
                daemon.project_points(**call)
        eventually(lambda: daemon.status()["host_used_bytes"] < 3800 << 10)
        assert daemon.project_points(**call)["distance"].shape == (1, 1024, 3200)


def test_stalled_readers_of_parts_give_way_when_connections_run_short():
    call = QUICK_CALL | {"at": {"shape": [64, 512, 512]}, "max_distance": 1, "parts": {"size": 1}}
    with (
        Daemon("--max-connections", "1", "--client-timeout", "1") as daemon,
        post(daemon, "project_points", call) as reader,
    ):
        reader.recv(1)
        eventually(lambda: daemon.http.post("/v1/list").is_success, seconds=19)  # unasked, it is dropped after 20


def test_ragged_lists_are_found_before_memory_is_claimed_for_them(limited):
    with refused(field="at", saying="ragged"):
        limited.project_points(**QUICK_CALL | {"at": [[0] * 10000] + [[0]] * 10000})
