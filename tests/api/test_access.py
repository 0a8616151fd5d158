"""Who may call, and what each space can see of the others."""

import json
import os
import pickle
import signal
import socket
import ssl
import struct
import subprocess
import tempfile
from urllib.parse import urlsplit

import geomd as package
import numpy as np
import pytest
from support.client import Client, refused
from support.daemon import Daemon, certificate_for_loopback
from support.places import BUILD, DEVICE, GEOM, GEOMD
from support.raw import QUICK_CALL, eventually, head, job_state, slow_call
from support.shapes import cube
from support.users import STRANGER, acting_as, in_own_network, needs_root, request_as


@needs_root
@pytest.mark.parametrize("listen", ["127.0.0.1:0", "[::1]:0"])
def test_another_user_gets_only_the_health_pages_and_the_metrics(listen):
    with Daemon(listen=listen) as daemon:
        handle = daemon.store(cube())
        for path, body in [("/v1/delete", {"object": handle}), ("/v1/job_status", {"job": "x"}), ("/v1/status", None)]:
            code, text = request_as(STRANGER, daemon.url, path, body)
            assert (code, json.loads(text)["code"]) == (403, "permission_denied") and "--allow" in text
        assert [request_as(STRANGER, daemon.url, path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
        assert daemon.describe(object=handle)["kind"] == "mesh"


@needs_root
@pytest.mark.parametrize(
    ("flags", "codes"),
    [
        (["--allow", "nobody"], [200, 403, 403]),
        (["--allow", "@daemon", "--allow", str(STRANGER)], [403, 200, 200]),
        (["--allow", "all"], [200, 200, 200]),
        (["--insecure"], [200, 200, 200]),
    ],
)
def test_allow_lets_in_users_and_groups_on_both_kinds_of_socket(flags, codes):
    with tempfile.TemporaryDirectory() as folder, Daemon(*flags, "--listen", f"unix:{folder}/socket") as daemon:
        os.chmod(folder, 0o755)
        for server in (daemon.url, f"unix:{folder}/socket"):
            assert [request_as(user, server, "/v1/list", {})[0] for user in ("nobody", "daemon", STRANGER)] == codes


@needs_root
@pytest.mark.parametrize("resets", [False, True])
def test_a_caller_that_closes_at_once_is_not_taken_for_root(resets):
    with Daemon() as daemon:
        handle = daemon.store(cube())
        body = json.dumps({"object": handle}).encode()
        daemon.signal(signal.SIGSTOP)
        with acting_as(STRANGER), socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port)) as connection:
            connection.sendall(head("/v1/delete", len(body)) + body)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
        daemon.signal(signal.SIGCONT)
        eventually(lambda: daemon.status()["connections"] == 1 and (resets or "permission_denied" in daemon.log()))
        assert daemon.describe(object=handle)["kind"] == "mesh"


@needs_root
def test_a_stranger_on_the_default_port_gets_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("GEOMD_SERVER", raising=False)
    for name, value in {"GEOMD_TOKEN": "secret", "GEOMD_DEVICE": DEVICE, "PATH": f"{BUILD}/bin:/usr/bin:/bin"}.items():
        monkeypatch.setenv(name, value)

    def try_clients():
        with Daemon(listen="127.0.0.1:7340") as own:
            assert subprocess.run([GEOM, "put", "--object", "1,2,3"], capture_output=True).returncode == 0
            with package.Client() as client:
                assert client.status()["objects"] == own.status()["objects"] == 1
                pickled = pickle.dumps(client)
        with acting_as(STRANGER):
            listener = socket.create_server(("0.0.0.0", 7340))
        with listener:
            assert subprocess.run([GEOM, "describe", "--object", "1,2,3"], capture_output=True).returncode == 0
            assert "another user" in subprocess.run([GEOM, "put", "1,2,3"], capture_output=True, text=True).stderr
            with package.Client() as client:
                assert client.server.startswith("unix:") and client.status()["objects"] == 0
            with pytest.raises(package.Unavailable, match="another user"):
                pickle.loads(pickled).status()
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()

    in_own_network(try_clients)


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text("alice:a1\nalice:a2  # her laptop\nbob@lab:b1\nbare\ndefault:also\n")
    return tmp_path / "tokens"


def caller(daemon, token):
    return Client(daemon.url, headers={"Authorization": f"Bearer {token}"})


def test_equal_content_in_two_spaces_has_nothing_in_common(tokens, tmp_path):
    with Daemon(state_dir=tmp_path / "state") as daemon:
        old = daemon.store(np.eye(3))
    with Daemon("--token-file", tokens, state_dir=tmp_path / "state") as daemon:
        alice, bob = caller(daemon, "a1"), caller(daemon, "b1")
        handle, kept = alice.store(cube()), alice.project_points(**QUICK_CALL, keep=True)["handle"]
        alice.project_points(target=handle, at=[[0, 0, 3]], background=True, job="same")
        assert bob.list()["objects"] == bob.job_list()["jobs"] == [] and bob.status()["objects"] == 0
        for method, fields in [(m, {"object": h}) for m in ("get", "delete") for h in (handle, kept, old)] + [
            (method, {"job": "same"}) for method in ("job_status", "job_result", "job_cancel", "job_delete")
        ]:
            with refused("not_found"):
                bob.call(method, **fields)
        assert bob.store(cube()) == handle
        bob.project_points(target=handle, at=[[0, 0, 5]], background=True, job="same")
        assert [each.job_result(job="same")["distance"] for each in (alice, bob)] == [2, 4]
        alice.delete(object=handle)
    with Daemon("--token-file", tokens, state_dir=tmp_path / "state") as daemon:
        listed = {token: caller(daemon, token).list()["objects"] for token in ("a2", "b1", "bare", "also")}
        assert [[entry["handle"] for entry in each] for each in listed.values()] == [[], [handle], [old], [old]]
        assert [caller(daemon, token).job_result(job="same")["distance"] for token in ("a2", "b1")] == [2, 4]


def test_a_running_job_is_out_of_another_spaces_reach(tokens):
    with Daemon("--token-file", tokens) as daemon:
        alice = caller(daemon, "a1")
        alice.project_points(**slow_call(alice), background=True, job="long")
        with refused("not_found"):
            caller(daemon, "b1").job_cancel(job="long")
        eventually(lambda: job_state(alice, "long") == "running")
        alice.job_delete(job="long")


def test_a_quota_bounds_objects_kept_results_and_jobs_of_one_space(tokens, tmp_path):
    flags, points = ("--token-file", tokens, "--space-disk", "1M"), np.zeros((30000, 3))
    with Daemon(*flags, state_dir=tmp_path / "state") as daemon:
        handle = caller(daemon, "a1").store(points)
    with Daemon(*flags, state_dir=tmp_path / "state") as daemon:
        alice = caller(daemon, "a2")
        for method, fields in [
            ("put", {"object": points + 1}),
            ("fill", {"grid": {"shape": [400, 400]}, "value": 1, "keep": True}),
            ("fill", {"grid": {"shape": [400, 400]}, "value": 1, "background": True}),
        ]:
            with refused("resource_exhausted", saying="--space-disk"):
                alice.call(method, **fields)
        assert caller(daemon, "b1").store(points) == handle
        alice.delete(object=handle)
        assert alice.status()["space_used_bytes"] == 0 and alice.store(points + 1)


def test_the_log_names_the_space_and_the_request(tokens):
    with Daemon("--token-file", tokens) as daemon:
        response = caller(daemon, "b1").http.post("/v1/list", headers={"X-Request-Id": 'r-1","code":"x'})
        assert response.headers["X-Request-Id"] == 'r-1","code":"x'
        line = json.loads(eventually(lambda: [line for line in daemon.log().splitlines() if '"call"' in line])[0])
        assert (line["space"], line["request_id"], line["code"]) == ("bob@lab", 'r-1","code":"x', "ok")


@pytest.mark.parametrize(
    "line", ["alice s3cret", "alice: s3cret", "alice:", ":s3cret", "../x:s3cret", "a:b:s3cret", "bob:good", "s3crét"]
)
def test_a_wrong_token_line_is_refused_by_its_number(line, tmp_path):
    (tmp_path / "tokens").write_text(f"# team\ngood\n{line}\n")
    with pytest.raises(RuntimeError, match="line 3") as failure:
        Daemon("--token-file", tmp_path / "tokens")
    assert "s3cr" not in str(failure.value)


def test_tokens_follow_their_file_and_outlive_a_bad_one(tokens):
    with Daemon("--token-file", tokens) as daemon:

        def is_known(token):
            return caller(daemon, token).http.post("/v1/list").is_success

        tokens.write_text("carol:c1\n")
        eventually(lambda: is_known("c1"))
        assert not is_known("a1")
        for spoil in (lambda: tokens.write_text("carol c2\n"), lambda: (tokens.unlink(), tokens.mkdir())):
            failures = daemon.log().count("reload_failed")
            spoil()
            daemon.signal(signal.SIGHUP)
            eventually(lambda failures=failures: daemon.log().count("reload_failed") > failures)
            assert is_known("c1") and not is_known("carol")


@pytest.mark.parametrize("by_signal", [True, False])
def test_a_new_certificate_is_served_and_half_a_pair_is_not(tmp_path, by_signal):
    key, certificate = certificate_for_loopback(tmp_path)
    with Daemon("--tls-cert", certificate, "--tls-key", key) as daemon:

        def served():
            return ssl.get_server_certificate(("127.0.0.1", urlsplit(daemon.url).port))

        old = served()
        (tmp_path / "new").mkdir()
        new_key, new_certificate = certificate_for_loopback(tmp_path / "new")
        new_certificate.replace(certificate)
        eventually(lambda: "matching PEM pair" in daemon.log())
        assert served() == old
        new_key.replace(key)
        if by_signal:
            daemon.signal(signal.SIGHUP)
        eventually(lambda: served() == certificate.read_text())


def test_cors_shares_answers_with_the_named_sites_only(tokens):
    with Daemon("--token-file", tokens, "--cors", "https://a.example", "--cors", "http://b.example:8080") as daemon:
        asked = daemon.http.options("/v1/put", headers={"Origin": "http://b.example:8080"})
        assert asked.is_success and asked.headers["Access-Control-Allow-Origin"] == "http://b.example:8080"
        assert "Authorization" in asked.headers["Access-Control-Allow-Headers"]
        refusal = daemon.http.post("/v1/list", headers={"Origin": "https://a.example"})
        assert refusal.status_code == 401 and "Geomd-Summary" in refusal.headers["Access-Control-Expose-Headers"]
        foreign = caller(daemon, "a1").http.post("/v1/list", headers={"Origin": "https://a.example.evil"})
        assert "Access-Control-Allow-Origin" not in foreign.headers


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--cors", "https://a.example"], "needs --token-file"),
        (["--cors", "a.example", "--token-file", "/dev/null"], "takes an origin"),
        (["--allow", "@no-such-group"], "no group"),
    ],
)
def test_access_that_cannot_be_meant_is_fatal(flags, saying):
    with pytest.raises(RuntimeError, match=saying):
        Daemon(*flags)


def test_a_spaces_name_may_look_like_a_file(tokens, tmp_path):
    tokens.write_text("a.safetensors:a1\n")
    with Daemon("--token-file", tokens, state_dir=tmp_path / "state") as daemon:
        handle = caller(daemon, "a1").store(np.eye(3))
    with Daemon("--token-file", tokens, state_dir=tmp_path / "state") as daemon:
        assert (caller(daemon, "a1").get(object=handle)["points"] == np.eye(3)).all()


def test_a_reload_during_the_start_does_not_end_the_daemon(tmp_path):
    os.mkfifo(pipe := tmp_path / "tokens")
    flags = ["--device", "cpu", "--listen", "127.0.0.1:0", "--state-dir", tmp_path / "state", "--token-file", pipe]
    with subprocess.Popen([GEOMD, *flags], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            with pipe.open("w") as tokens:
                process.send_signal(signal.SIGHUP)
                tokens.write("a1\n")
            assert process.stdout.readline().startswith(b"listening")
        finally:
            process.kill()
