"""How soon a call stops, and how long a small call waits while files are read and written."""

import contextlib
import gzip
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.client import Upload
from support.daemon import Daemon
from support.raw import QUICK_CALL, eventually, post

from bench.harness import Row, alone


def timed(work):
    began = time.perf_counter()
    result = work()
    return 1e3 * (time.perf_counter() - began), result


def stopping_row(daemon):
    points = daemon.store(np.random.default_rng(0).random((600_000, 3)))
    with contextlib.ExitStack() as clients:
        for _ in range(4):
            clients.enter_context(post(daemon, "get", {"object": points, "format": "csv.gz"}))
        eventually(lambda: daemon.status()["calls"]["encode"] == 4)
    ms, _ = timed(lambda: eventually(lambda: daemon.status()["running"] == 0))
    stopped = eventually(lambda: daemon.log().count('"method":"get","code":"canceled"')) == 4
    return Row("four csv.gz stop after a hang-up", ms, check="all were canceled", correct=stopped)


def waiting_row(daemon):
    file = Upload("a.csv.gz", gzip.compress(b"0.1234567,1.2345678e3,7\n" * 3_000_000))
    with ThreadPoolExecutor(4) as threads:
        calls = [threads.submit(daemon.transform, object=file, transform=np.eye(4), keep=True) for _ in range(4)]
        samples = []
        while not any(call.done() for call in calls):
            samples.append(timed(lambda: daemon.project_points(**QUICK_CALL)["distance"][0]))
    ms, distances = np.transpose(samples)
    case = "the longest one-point call while four csv.gz are read"
    return Row(case, ms.max(), check="the distance to a cube", correct=(distances == 2).all())


def eviction_row(count):
    budgets = ("--host-memory", "256M", "--device-memory", "32M")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state, Daemon(*budgets, state_dir=state) as daemon:
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(lambda number: daemon.store(np.full((300, 3), float(number))), range(count)))
        with alone():
            answer = daemon.fill(grid={"shape": [19, 1024, 1024]}, value=7)
    case = f"a 76 MiB fill that evicts some of {count:,} small objects"
    return Row(case, answer.usage["total_ms"], check="its values", correct=(answer["values"] == 7).all())


def measure(bench):
    with alone(), Daemon() as daemon:
        daemon.project_points(**QUICK_CALL)
        yield stopping_row(daemon)
        yield waiting_row(daemon)
    yield eviction_row(bench.sized(25_000, 500))
