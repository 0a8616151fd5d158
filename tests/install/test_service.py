"""The daemon under a service manager, which these tests play."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile

import httpx
import pytest
from support import faults
from support.client import Client
from support.daemon import Daemon
from support.places import DEVICE, GEOMD
from support.programs import need, output_of

QUESTION = {"target": {"kind": "cloud", "points": [[0, 0, 0]]}, "at": [[3, 4, 0]]}


class Manager:
    def __init__(self, folder):
        self.folder = folder
        self.inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.inbox.bind(f"{folder}/notify")
        self.inbox.settimeout(60)
        self.environment = {
            "NOTIFY_SOCKET": f"{folder}/notify",
            "STATE_DIRECTORY": f"{folder}/state",
            "GEOMD_DEVICE": DEVICE,
        }

    def hear(self):
        return self.inbox.recv(4096).decode().split("\n")[0]

    def hear_state(self):
        while (word := self.hear()) == "WATCHDOG=1":
            pass
        return word

    @contextlib.contextmanager
    def run(self, *command, **options):
        with subprocess.Popen(command, env=os.environ | self.environment, text=True, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def activate(self, listener, **options):
        """Passes a socket that it keeps open itself, as systemd does."""
        script = 'exec 3<&0 </dev/null; LISTEN_FDS=1 LISTEN_PID=$$ WATCHDOG_USEC=400000 WATCHDOG_PID=$$ exec "$0"'
        return self.run("sh", "-c", script, GEOMD, stdin=listener, **options)


@pytest.fixture
def manager():
    with tempfile.TemporaryDirectory(prefix="geomd-") as folder:  # short enough for a socket's path
        manager = Manager(folder)
        with manager.inbox:
            yield manager


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def client_of(listener):
    return Client(f"http://127.0.0.1:{listener.getsockname()[1]}")


def test_it_tells_when_it_is_ready_reloading_and_stopping(manager):
    with Daemon(env=manager.environment) as daemon:
        assert manager.hear() == "READY=1"
        daemon.process.send_signal(signal.SIGHUP)
        assert [manager.hear(), manager.hear()] == ["RELOADING=1", "READY=1"]
    assert manager.hear() == "STOPPING=1"


def test_an_idle_daemon_keeps_feeding_the_watchdog(manager, listener):
    with manager.activate(listener):
        assert [manager.hear() for _ in range(4)] == ["READY=1", *["WATCHDOG=1"] * 3]


def test_a_call_made_between_two_daemons_waits_on_the_managers_socket(manager, listener):
    for _ in range(2):
        with socket.create_connection(listener.getsockname(), timeout=60) as early:
            early.sendall(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            with manager.activate(listener) as process:
                assert early.recv(4096).startswith(b"HTTP/1.1 200")
                process.terminate()
                assert process.wait() == 0
        assert [manager.hear_state(), manager.hear_state()] == ["READY=1", "STOPPING=1"]


def test_after_a_device_fault_it_keeps_its_socket_and_its_watchdog(manager, listener):
    with manager.activate(listener):
        assert manager.hear() == "READY=1"
        client = client_of(listener)
        faults.arm(client, faults.DEVICE_ERROR)
        assert client.http.post("/v1/project_points", json=QUESTION).json()["code"] == "unavailable"
        assert [manager.hear_state(), manager.hear_state(), manager.hear()] == ["RELOADING=1", "READY=1", "WATCHDOG=1"]
        assert client_of(listener).project_points(**QUESTION)["distance"] == [5]


def test_a_socket_that_does_not_listen_is_refused(manager):
    with (
        socket.socket(type=socket.SOCK_DGRAM) as datagrams,
        manager.activate(datagrams, stderr=subprocess.PIPE) as process,
    ):
        assert "ListenStream=" in process.stderr.read()
        assert process.wait() == 1


def test_systemd_socket_activate_starts_it_and_the_sockets_file_stays(manager):
    need("systemd-socket-activate")
    path = f"{manager.folder}/socket"
    passed = [f"--setenv={name}" for name in manager.environment]
    with manager.run("systemd-socket-activate", "--listen", path, *passed, GEOMD, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline().startswith("Listening on")
        assert Client(f"unix:{path}").project_points(**QUESTION)["distance"] == [5]
        process.terminate()
        assert process.wait() == 0
    assert [manager.hear(), manager.hear()] == ["READY=1", "STOPPING=1"]
    assert os.path.exists(path)


def test_credentials_give_the_token_and_tls_unless_a_flag_does(tmp_path):
    need("openssl")
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost"]
    output_of(*request, "-keyout", tmp_path / "geomd.tls-key", "-out", tmp_path / "geomd.tls-cert")
    (tmp_path / "geomd.token").write_text("credential\n")
    (tmp_path / "other").write_text("flag\n")
    for flags, accepted in [([], "credential"), (["--token-file", tmp_path / "other"], "flag")]:
        with Daemon(*flags, env={"CREDENTIALS_DIRECTORY": str(tmp_path)}) as daemon:
            assert daemon.url.startswith("https://")
            for token in ("credential", "flag"):
                response = httpx.get(
                    f"{daemon.url}/v1/status", headers={"Authorization": f"Bearer {token}"}, verify=False
                )
                assert response.status_code == (200 if token == accepted else 401)
