"""Kept HTTP connections to one daemon.

This is `http.client`, because it lets the socket read from an array and write into one, where httpx copies each block.
"""

import contextlib
import json
import os
import selectors
import socket
import ssl
import struct
import weakref
from collections.abc import Callable, Iterator
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import urlsplit

from ._errors import Error, FailedPrecondition, Internal, InvalidArgument, Unavailable, error_from
from ._wire import SAFETENSORS, Body

CONNECT_SECONDS = 10
TICK_SECONDS = 0.2
JOINED_BODY_BYTES = 32 << 10
HANDOVER_PROMPT = b"HTTP/1.1 102 Processing\r\n\r\n"
OWN_SOCKET_PREFIX = "unix:@geomd-own-"  # a far server must not point at some other program's socket here

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # epoll would open a descriptor each time


class _DefaultServer(str):
    """An address that nobody has chosen, so that whoever listens there must be checked. It stays so in a pickle."""


DEFAULT_SERVER = _DefaultServer("127.0.0.1:7340")


class Refused(Exception):
    """No connection was made, so nothing was sent."""


class Lost(Exception):
    """The connection ended before the answer did."""


class _UnixConnection(HTTPConnection):
    gpu_block: int | None = None  # that the daemon has mapped for it

    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self._path)
        if self._path.startswith("\0"):  # behind a tunnel that name is free here, and any user could take it
            _check_user(struct.unpack("iII", self.sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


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


def _is_readable(connection: HTTPConnection, seconds: float) -> bool:
    with _Selector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return bool(selector.select(seconds))


def _send_descriptors(connection: HTTPConnection, descriptors: list[int]) -> None:
    """If the daemon prompts for them, and does not refuse the call instead."""
    if connection.sock.recv(len(HANDOVER_PROMPT), socket.MSG_PEEK) == HANDOVER_PROMPT:
        connection.sock.recv(len(HANDOVER_PROMPT))
        socket.send_fds(connection.sock, [b"\0"], descriptors)


def _close_all(connections: list[HTTPConnection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            connections.pop().close()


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
        if self._url.scheme not in ("", "http", "https") or not self._url.hostname:
            raise InvalidArgument(f"the server must be a URL, HOST:PORT or unix:PATH, not {server!r}")
        self._tls = ssl.create_default_context(cafile=ca_file) if self._url.scheme == "https" else None
        self._headers = {"Accept": SAFETENSORS, "Geomd-Summary": "whole"}
        self._headers |= {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._idle: list[HTTPConnection] = []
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
        way._headers = self._headers
        return way

    def accepts_connections(self) -> bool:
        try:
            self._idle.append(self._connect())
        except Refused:
            return False
        return True

    def _connect(self) -> HTTPConnection:
        connection: HTTPConnection
        if self._socket_path:
            connection = _UnixConnection(self._socket_path)
        elif self._tls:
            connection = HTTPSConnection(self._url.netloc, timeout=CONNECT_SECONDS, context=self._tls)
        else:
            connection = HTTPConnection(self._url.netloc, timeout=CONNECT_SECONDS)
        try:
            if isinstance(self.server, _DefaultServer):
                _check_listener(connection.host, connection.port)
            connection.connect()
        except OSError as error:
            connection.close()
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
                hint = "`ca_file` or GEOMD_CA_FILE names the certificates to trust"
                raise FailedPrecondition(f"cannot talk to {self.server}: {error}; {hint}") from None
            raise Refused(
                f"no daemon answers at {self.server} ({error}); start geomd, or name another server"
            ) from None
        connection.sock.settimeout(None)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.has_connected = True
        return connection

    def _take(self) -> HTTPConnection:
        if self._process != os.getpid():  # after a fork, these are the parent's
            self.close()
            self._process = os.getpid()
        with contextlib.suppress(IndexError):
            while _is_readable(connection := self._idle.pop(), 0):  # the daemon has closed it
                connection.close()
            return connection
        return self._connect()

    def _send(self, connection: HTTPConnection, path: str, body: Body | None) -> None:
        path = self._url.path.rstrip("/") + path
        if body is None:
            connection.request("GET", path, headers=self._headers)
            return
        size = sum(map(len, body.pieces))
        headers = self._headers | {"Content-Type": body.content_type, "Content-Length": str(size)}
        if isinstance(body.job, str) and body.job.isascii() and body.job.isprintable():
            headers["Geomd-Job"] = body.job
        descriptors = body.descriptors
        if body.handover and isinstance(connection, _UnixConnection):
            is_reprise = body.reprise and body.gpu_block == connection.gpu_block
            headers["Geomd-Handover"] = body.reprise if body.reprise and is_reprise else body.handover
            descriptors = [] if is_reprise else descriptors
            connection.gpu_block = body.gpu_block or connection.gpu_block
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # an early refusal is still there to read
            connection.request(
                "POST", path, b"".join(body.pieces) if size <= JOINED_BODY_BYTES else body.pieces, headers
            )
            if descriptors:
                body.fill()  # while the daemon reads the request
                _send_descriptors(connection, descriptors)

    @contextlib.contextmanager
    def exchange(self, path: str, body: Body | None, on_tick: Callable[[], None] | None) -> Iterator[HTTPResponse]:
        """A successful response. Leaving before it is read, as Ctrl-C does, hangs up, and that cancels the call."""
        connection, response, is_reusable = self._take(), None, False
        try:
            self._send(connection, path, body)
            while on_tick and not _is_readable(connection, TICK_SECONDS):
                on_tick()
            response = connection.getresponse()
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
                connection.close()
                if response:
                    response.close()
