"""Kept HTTP connections to one daemon.

The socket reads from an array and writes into one, where httpx would copy each block. `http.client` reads the bodies.
"""

import contextlib
import json
import os
import re
import selectors
import socket
import ssl
import struct
import time
import weakref
from collections.abc import Callable, Iterator
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import quote, urlsplit

from ._errors import Error, FailedPrecondition, Internal, InvalidArgument, Unavailable, error_from
from ._wire import SAFETENSORS, Body

CONNECT_SECONDS = 10
TICK_SECONDS, SPIN_SECONDS = 0.2, 0.02
JOINED_BODY_BYTES = 32 << 10
LONGEST_LINE, MOST_FIELDS = 64 << 10, 100
STATUS_LINE = re.compile(rb"HTTP/1\.([01]) (\d{3})")
HANDOVER_PROMPT = b"HTTP/1.1 102 Processing\r\n\r\n"
OWN_SOCKET_PREFIX = "unix:@geomd-own-"  # a far server must not point at some other program's socket here

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # epoll would take a descriptor


class _DefaultServer(str):
    """An address that nobody has chosen, so that whoever listens there must be checked. It stays so in a pickle."""


DEFAULT_SERVER = _DefaultServer("127.0.0.1:7340")


class Refused(Exception):
    """No connection was made, so nothing was sent."""


class Lost(Exception):
    """The connection ended before the answer did."""


class Response(HTTPResponse):
    """It reads its own head: `http.client` does that with the parser for email, which is as slow as a small call."""

    fields: dict[str, str]  # by their names in lower case

    def begin(self) -> None:
        while True:
            line = self.fp.readline(LONGEST_LINE)
            if not (start := STATUS_LINE.match(line)):
                raise HTTPException(f"the answer begins with {line[:40]!r}" if line else "no answer came")
            self.status, self.fields = int(start[2]), {}
            while (line := self.fp.readline(LONGEST_LINE)) not in (b"\r\n", b"\n"):
                if not line.endswith(b"\n") or len(self.fields) == MOST_FIELDS:
                    raise HTTPException("the answer's head is cut off, or too long")
                name, _, value = line.decode("latin-1").partition(":")
                self.fields[name.lower()] = value.strip()
            if self.status >= 200:
                break
        length = self.fields.get("content-length", "")
        self.chunked, self.chunk_left = self.fields.get("transfer-encoding", "").lower() == "chunked", None
        self.length = int(length) if length.isdecimal() and not self.chunked else None
        is_last = start[1] == b"0" or "close" in self.fields.get("connection", "").lower()
        self.will_close = is_last or (self.length is None and not self.chunked)


class _Connection:
    def __init__(self, opened: socket.socket) -> None:
        self.socket, self._selector = opened, _Selector()
        self._selector.register(opened, selectors.EVENT_READ)
        self.gpu_block: int | None = None  # that the daemon has mapped for it

    def is_readable(self, seconds: float) -> bool:
        return bool(self._selector.select(seconds))

    def spin_until_readable(self) -> None:
        """For a while, as CUDA's own waits do. A thread that has slept answers up to half a millisecond later."""
        deadline = time.monotonic() + SPIN_SECONDS
        while not self.is_readable(0) and time.monotonic() < deadline:
            os.sched_yield()

    def shorten(self, handover: dict[str, Any], descriptors: list[int]) -> tuple[dict[str, Any], list[int]]:
        """GPU memory that the daemon has mapped already needs no descriptor."""
        if gpu := handover.get("gpu"):
            is_mapped, self.gpu_block = gpu["id"] == self.gpu_block, gpu["id"]
            if is_mapped and len(descriptors) == 1:
                handover, descriptors = {"gpu": dict(gpu)}, []
                del handover["gpu"]["descriptor"]
        return handover | {"descriptors": len(descriptors)}, descriptors


def _listening_user(host: str, port: int) -> int:
    """Asks Linux's sock_diag, with a nlmsghdr and an inet_diag_req_v2."""
    if not hasattr(socket, "AF_NETLINK"):
        raise OSError("this system cannot tell who listens there; to trust it, name it in GEOMD_SERVER")
    netlink_sock_diag, sock_diag_by_family, request, answer_uid_offset = 4, 20, 1, 80
    question = struct.pack("=IHH8xBB6x", 72, sock_diag_by_family, request, socket.AF_INET, socket.IPPROTO_TCP)
    question += struct.pack("!H2x16s20xq", port, socket.inet_aton(host), -1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, netlink_sock_diag) as kernel:
        kernel.send(question)
        answer = kernel.recv(4096)
    if struct.unpack_from("=H", answer, 4)[0] != sock_diag_by_family:
        raise OSError("nothing is seen to listen there")
    return int(struct.unpack_from("=I", answer, answer_uid_offset)[0])


def _check_listener(host: str, port: int) -> None:
    """Any user can listen on the default port first, and would get the files and the token."""
    _check_user(_listening_user(host, port))


def _check_user(user: int) -> None:
    is_system_account = user < 1000 or 61184 <= user <= 65519  # the range from which systemd gives services their users
    if user != os.geteuid() and not is_system_account:
        raise OSError(f"what listens there belongs to another user, uid {user}; to trust it, name it in GEOMD_SERVER")


def _send_descriptors(connection: socket.socket, descriptors: list[int]) -> None:
    """If the daemon prompts for them, and does not refuse the call instead."""
    if connection.recv(len(HANDOVER_PROMPT), socket.MSG_PEEK) == HANDOVER_PROMPT:
        connection.recv(len(HANDOVER_PROMPT))
        socket.send_fds(connection, [b"\0"], descriptors)


def _close_all(connections: list[_Connection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            connections.pop().socket.close()


def _field(name: str, value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise InvalidArgument(f"the header {name} takes printable ASCII only")
    return f"{name}: {value}\r\n"


def _error_in(response: HTTPResponse) -> Error:
    try:
        return error_from(json.loads(response.read()))
    except (ValueError, KeyError, TypeError):  # from a proxy, say
        kind = Unavailable if 502 <= response.status <= 504 else Internal
        return kind(f"the server answered HTTP {response.status}, and not as geomd does")


class Transport:
    """Any number of threads may use it at once."""

    def __init__(self, server: str, token: str | None, ca_file: str | os.PathLike[str] | None) -> None:
        self.server, self.has_connected = server, False
        self._socket_path = server.removeprefix("unix:") if server.startswith("unix:") else None
        self._url = urlsplit("http://localhost" if self._socket_path else server if "://" in server else f"//{server}")
        try:
            self._port = self._url.port or (443 if self._url.scheme == "https" else 80)
        except ValueError:
            self._port = 0
        if self._url.scheme not in ("", "http", "https") or not self._url.hostname or not self._port:
            raise InvalidArgument(f"the server must be a URL, HOST:PORT or unix:PATH, not {server!r}")
        self._tls = ssl.create_default_context(cafile=ca_file) if self._url.scheme == "https" else None
        host = self._url.netloc if self._url.netloc.isascii() else self._url.netloc.encode("idna").decode()
        self._prefix = quote(self._url.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        self._fields = f"{_field('Host', host)}Accept: {SAFETENSORS}\r\nAccept-Encoding: identity\r\n"
        self._fields += "Geomd-Summary: whole\r\n" + (
            _field("Authorization", f"Bearer {token.strip()}") if token else ""
        )
        self._idle: list[_Connection] = []
        self._process = os.getpid()
        weakref.finalize(self, _close_all, self._idle)

    def close(self) -> None:
        _close_all(self._idle)

    @property
    def may_be_local(self) -> bool:
        return self._url.hostname in ("localhost", "::1") or str(self._url.hostname).startswith("127.")

    def for_handovers(self, own_socket: str | None) -> "Transport | None":
        """A way to the same daemon that can carry descriptors. `own_socket` is the one that its status names."""
        if self._socket_path or not str(own_socket).startswith(OWN_SOCKET_PREFIX):
            return self if self._socket_path else None
        way = Transport(str(own_socket).replace("@", "\0", 1), None, None)
        way._fields = self._fields
        return way

    def accepts_connections(self) -> bool:
        try:
            self._idle.append(self._connect())
        except Refused:
            return False
        return True

    def _open_socket(self) -> socket.socket:
        with contextlib.ExitStack() as on_failure:
            if self._socket_path:
                opened = on_failure.enter_context(socket.socket(socket.AF_UNIX))
                opened.connect(self._socket_path)
                if self._socket_path.startswith("\0"):  # behind a tunnel that name is free here, for any user to take
                    _check_user(struct.unpack("iII", opened.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])
            else:
                address = str(self._url.hostname), self._port
                if isinstance(self.server, _DefaultServer):
                    _check_listener(*address)
                opened = on_failure.enter_context(socket.create_connection(address, CONNECT_SECONDS))
                opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                opened = self._tls.wrap_socket(opened, server_hostname=address[0]) if self._tls else opened
            opened.settimeout(None)
            on_failure.pop_all()
        return opened

    def _connect(self) -> _Connection:
        try:
            opened = self._open_socket()
        except OSError as error:
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
                hint = "`ca_file` or GEOMD_CA_FILE names the certificates to trust"
                raise FailedPrecondition(f"cannot talk to {self.server}: {error}; {hint}") from None
            raise Refused(
                f"no daemon answers at {self.server} ({error}); start geomd, or name another server"
            ) from None
        self.has_connected = True
        return _Connection(opened)

    def _take(self) -> _Connection:
        if self._process != os.getpid():  # after a fork, these are the parent's
            self.close()
            self._process = os.getpid()
        try:
            while (connection := self._idle.pop()).is_readable(0):  # the daemon has closed it
                connection.socket.close()
        except IndexError:
            return self._connect()
        return connection

    def _send(self, connection: _Connection, path: str, body: Body | None) -> None:
        head = f"{self._prefix}{quote(path)} HTTP/1.1\r\n{self._fields}"
        if body is None:
            connection.socket.sendall(f"GET {head}\r\n".encode())
            return
        size, descriptors = sum(map(len, body.pieces)), body.descriptors
        head += f"Content-Type: {body.content_type}\r\nContent-Length: {size}\r\n"
        if isinstance(body.job, str) and body.job.isascii() and body.job.isprintable():
            head += f"Geomd-Job: {body.job}\r\n"
        if body.handover:
            handover, descriptors = connection.shorten(body.handover, descriptors)
            head += f"Geomd-Handover: {json.dumps(handover)}\r\n"
        pieces = [f"POST {head}\r\n".encode(), *body.pieces]
        if not descriptors:
            body.fill()
        try:
            for piece in [b"".join(pieces)] if size <= JOINED_BODY_BYTES else pieces:
                connection.socket.sendall(piece)
            if descriptors:
                body.fill()  # while the daemon reads the request
                _send_descriptors(connection.socket, descriptors)
        except (BrokenPipeError, ConnectionResetError):  # an early refusal is still there to read
            return
        body.meanwhile()

    @contextlib.contextmanager
    def exchange(self, path: str, body: Body | None, on_tick: Callable[[], None] | None) -> Iterator[Response]:
        """A successful response. Leaving before it is read, as Ctrl-C does, hangs up, and that cancels the call."""
        connection, response, is_reusable = self._take(), None, False
        try:
            self._send(connection, path, body)
            response = Response(connection.socket)
            if body and body.handover and ("gpu" in body.handover or "uploads" in body.handover):
                connection.spin_until_readable()
            while on_tick and not connection.is_readable(TICK_SECONDS):
                on_tick()
            response.begin()
            if response.status >= 300:
                raise _error_in(response)
            yield response
            is_reusable = not response.read() and not response.will_close
        except (OSError, HTTPException) as error:
            raise Lost(f"the connection to {self.server} was lost: {error!r}") from None
        finally:
            if is_reusable:
                self._idle.append(connection)
            else:
                connection.socket.close()
                if response:
                    response.close()
