"""The handover by hand, with whatever descriptors a test chooses."""

import fcntl
import json
import os
import socket
from http.client import HTTPResponse

from support import wire
from support.client import ApiError

PROMPT = b"HTTP/1.1 102 Processing\r\n\r\n"
BOUNDARY = "a-boundary"


def sealed_memory(content=b"", size=None):
    """An open file."""
    memory = open(os.memfd_create("test", os.MFD_ALLOW_SEALING), "r+b", buffering=0)  # noqa: SIM115
    memory.write(content)
    memory.truncate(size)
    fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    return memory


def form_around(field, name, size, **fields):
    """A form without the `size` bytes of its one file, and the gap for descriptor 0."""
    part = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
    head = "".join(f'{part}"{key}"\r\n\r\n{wire.to_json(value)}\r\n' for key, value in fields.items())
    head += f'{part}"{field}"; filename="{name}"\r\n\r\n'
    return f"{head}\r\n--{BOUNDARY}--\r\n".encode(), [len(head), size, 0, 0]


def connect(url):
    """To unix:PATH or unix:@NAME."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(url.removeprefix("unix:").replace("@", "\0"))
    return connection


def begin(way, method, body, header, *more_headers):
    """Sends the request to a URL, or on a connection that is open already. What it returns is the caller's to close."""
    connection = connect(way) if isinstance(way, str) else way.dup()
    kind = f"multipart/form-data; boundary={BOUNDARY}" if body.startswith(b"--a") else wire.MEDIA_TYPE
    lines = [f"POST /v1/{method} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}", f"Content-Type: {kind}"]
    lines += [f"Accept: {wire.MEDIA_TYPE}", f"Geomd-Handover: {json.dumps(header)}", *more_headers, "", ""]
    connection.sendall("\r\n".join(lines).encode() + body)
    return connection


def is_prompted(connection):
    return connection.recv(len(PROMPT), socket.MSG_PEEK) == PROMPT and bool(connection.recv(len(PROMPT)))


def hand_over(way, method, body, files, *more_headers, **header):
    """The response's header of the handover, and its whole body, with the gaps filled."""
    with begin(way, method, body, {"descriptors": len(files)} | header, *more_headers) as connection:
        if is_prompted(connection):
            socket.send_fds(connection, [b"\0"], [file.fileno() for file in files])
        with HTTPResponse(connection) as response:
            response.begin()
            content = response.read()
    if response.status >= 300:
        raise ApiError(json.loads(content), response.status)
    told = json.loads(response.getheader("Geomd-Handover", "{}"))
    for at, size, descriptor, offset in told.get("gaps", ()):
        content = content[:at] + os.pread(files[descriptor].fileno(), size, offset) + content[at:]
    return told, content
