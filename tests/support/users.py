"""Acting as another user of this machine, which only root can."""

import contextlib
import ctypes
import fcntl
import json
import os
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")

STRANGER = 43210  # an ordinary user with no account
CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1


def request_as(user, server, path, body=None):
    """The HTTP code and the text of the answer."""
    where = ["--unix-socket", server[5:], f"http://localhost{path}"] if server.startswith("unix:") else [server + path]
    if server.startswith("unix:@"):
        where[:2] = ["--abstract-unix-socket", server[6:]]
    sent = [] if body is None else ["--data", json.dumps(body)]
    command = ["curl", "-q", "-s", "--noproxy", "*", "-w", "\n%{http_code}", *sent, *where]
    done = subprocess.run(command, user=user, group=STRANGER, extra_groups=[], capture_output=True, text=True)
    text, _, code = done.stdout.rpartition("\n")
    return int(code), text


@contextlib.contextmanager
def acting_as(user):
    """Sockets that are made meanwhile belong to that user."""
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


def in_own_network(work):
    """Runs `work`, and the programs that it starts, with a loopback interface of their own."""

    def isolated():
        assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        return work()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(isolated).result()
