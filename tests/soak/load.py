"""Many clients under tight budgets: every answer right, and resident memory flat."""

import concurrent.futures
import contextlib
import os
import socket
import time
from pathlib import Path

import numpy as np
from support.client import ApiError, Client
from support.daemon import Daemon
from support.handover import begin, hand_over, is_prompted
from support.raw import eventually

from soak.mixed import HANDOVERS, MIX

CLIENTS = 64
WARM_AFTER_CALLS = 20_000  # a shorter run ends while pools and caches are still filling
HOST_MIB, DEVICE_MIB = 96, 16
# What --host-memory does not count: code, libraries, stacks and connection buffers; on a GPU, also the driver's own.
OVERHEAD_MIB = {"cpu": 128, "cuda": 512}


def hand_over_and_die(url, method, body, files, dies_after, **header):
    """After the request, the prompt or the descriptors, or while the daemon works."""
    with begin(url, method, body, {"descriptors": len(files)} | header) as connection:
        if dies_after > 0 and is_prompted(connection) and dies_after > 1:
            socket.send_fds(connection, [b"\0"], [file.fileno() for file in files])
            time.sleep(0.005 * (dies_after - 2))


def open_files(daemon):
    """All but its sockets, of which clients may have left some open."""
    links = []
    for link in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(str(link.readlink()))
    return [link for link in links if not link.startswith(("socket:", "anon_inode:", "/dev/nvidia"))]


def be_a_client(url, first_seed, calls):
    client, made, retried = Client(url), 0, 0

    own_socket = client.status()["handover"]["socket"]

    def call(method, *handover, **fields):
        nonlocal made, retried
        made += 1
        if "dies_after" in fields:
            return hand_over_and_die(own_socket, method, *handover, **fields)
        for _ in range(500):
            try:
                return hand_over(own_socket, method, *handover, **fields) if handover else client.call(method, **fields)
            except ApiError as error:
                if error.code != "unavailable":
                    raise
                retried += 1
                time.sleep(0.02)
        raise AssertionError(f"{method} stayed unavailable")

    rng = np.random.default_rng(first_seed)
    while made < calls:
        (MIX + HANDOVERS)[rng.integers(len(MIX + HANDOVERS))](call, first_seed + made)
    return made, retried


def be_clients(url, numbers, calls):
    try:
        with concurrent.futures.ThreadPoolExecutor(len(numbers)) as threads:
            return list(threads.map(lambda number: be_a_client(url, number * 10**6, calls), numbers))
    except ApiError as error:
        raise AssertionError(str(error)) from None  # an ApiError cannot cross between processes


def resident_mib(daemon):
    return int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def run(calls):
    workers = min(len(os.sched_getaffinity(0)), 8)
    with (
        Daemon("--host-memory", f"{HOST_MIB}M", "--device-memory", f"{DEVICE_MIB}M") as daemon,
        concurrent.futures.ProcessPoolExecutor(workers) as processes,
    ):
        descriptors = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
        files = open_files(daemon)
        shares = [range(worker, CLIENTS, workers) for worker in range(workers)]
        futures = [processes.submit(be_clients, daemon.url, share, -(-calls // CLIENTS)) for share in shares]
        resident = [resident_mib(daemon)]
        while concurrent.futures.wait(futures, 0.1).not_done:
            resident.append(resident_mib(daemon))
        made, retried = np.sum([counts for future in futures for counts in future.result()], 0)
        eventually(lambda: not any(daemon.status()["calls"].values()))
        status = daemon.status()
        eventually(lambda: open_files(daemon) == files)
        eventually(lambda: "memfd:test" not in Path(f"/proc/{daemon.process.pid}/maps").read_text())
        eventually(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < descriptors + CLIENTS)
        sanitized = "san.so" in Path(f"/proc/{daemon.process.pid}/maps").read_text()

    peaks = [max(quarter, default=0) for quarter in np.array_split(resident, 4)]
    assert status["restarts"] == status["running"] == status["queue_depth"] == 0
    assert sanitized or max(peaks) <= HOST_MIB + OVERHEAD_MIB[status["device"]], peaks
    assert sanitized or calls < WARM_AFTER_CALLS or peaks[3] <= 1.1 * max(peaks[:3]), peaks
    quarters = ", ".join(f"{peak:.0f}" for peak in peaks)
    return (
        f"{made:,} calls from {CLIENTS} clients, all right, {retried} retried; peak resident MiB by quarter: {quarters}"
    )
