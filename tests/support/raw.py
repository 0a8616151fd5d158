"""HTTP by hand, for what a well-behaved client would never do, and waiting for things."""

import json
import socket
import time
from urllib.parse import urlsplit

import numpy as np

from support.shapes import cube


def connect(daemon):
    address = urlsplit(daemon.url)
    return socket.create_connection((address.hostname, address.port), timeout=120)


def head(path, length, *headers):
    return "\r\n".join(
        [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *headers, "", ""]
    ).encode()


def post(daemon, method, message):
    """Sends a call, and leaves reading its answer to the caller."""
    body, connection = json.dumps(message).encode(), connect(daemon)
    connection.sendall(head(f"/v1/{method}", len(body)) + body)
    return connection


def read_response(connection):
    """The HTTP code and the JSON body."""
    with connection.makefile("rb") as stream:
        code = int(stream.readline().split()[1])
        headers = dict(line.lower().split(b":", 1) for line in iter(stream.readline, b"\r\n"))
        return code, json.loads(stream.read(int(headers[b"content-length"])))


def is_closed(connection):
    connection.setblocking(False)
    try:
        return connection.recv(1, socket.MSG_PEEK) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


def eventually(condition, seconds=60):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def job_state(daemon, job):
    response = daemon.http.post("/v1/job_status", json={"job": job})
    return response.json()["result"]["state"] if response.is_success else None


def slow_call(daemon, slowness=1.0):
    """Fields of a project_points call that runs for many seconds × `slowness`, in many small chunks.

    From near the centre of a sphere, every face is about as close as any other, so no tree helps.
    """
    on_gpu = daemon.status()["device"] == "cuda"
    theta, phi = np.meshgrid(np.linspace(0, np.pi, 13), np.linspace(0, 2 * np.pi, 25))
    vertices = np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], -1).reshape(-1, 3)
    corner = (np.arange(24)[:, None] * 13 + np.arange(12)).ravel()
    faces = np.stack([corner, corner + 1, corner + 14, corner, corner + 14, corner + 13], 1).reshape(-1, 3)
    sphere = daemon.store({"vertices": vertices, "faces": faces})
    slices = int((4000 if on_gpu else 40) * slowness) + 1
    return {"target": sphere, "at": {"shape": [slices, 512, 512], "spacing": 1e-9}}


QUICK_CALL = {"target": {name: array.tolist() for name, array in cube().items()}, "at": [[0, 0, 3]]}
