"""What a caller waits for: wall time at a C client, over a Unix socket."""

import concurrent.futures
import json
import socket
import subprocess
import tempfile
import time

import numpy as np
from support.daemon import Daemon
from support.places import BUILD
from support.raw import eventually
from support.shapes import cube

from bench import workloads
from bench.harness import Row, alone, cached, measured, wall_ms


class Load:
    """Runs the C client against the terrain, and checks what it got against one large call."""

    def __init__(self, bench):
        side, count = bench.sized(1024, 256, axes=2), bench.sized(1 << 22, 1 << 18)
        terrain = cached(f"terrain-{side}", lambda: workloads.terrain(side))
        self.daemon, self.target = bench.daemon, bench.daemon.store(terrain)
        self.points = cached(f"terrain-{side}-near-{count}", lambda: workloads.queries(terrain, "near", count))
        self.expected = self.daemon.project_points(target=self.target, at=self.points)["distance"].astype("f8")

    def run(self, per_call, threads, calls):
        with tempfile.NamedTemporaryFile() as file:
            self.points[: per_call * threads * calls].tofile(file.name)
            arguments = [self.daemon.url, self.target, file.name, per_call, threads, calls]
            timed = json.loads(subprocess.check_output([BUILD / "bin" / "load_client", *map(str, arguments)]))
        means = np.resize(self.expected[: per_call * threads * calls].reshape(-1, per_call).mean(1), threads * calls)
        return timed, {"check": "the distances of one large call", "correct": np.allclose(timed["means"], means, 1e-6)}


def bytes_alone_ms(up, down):
    """The same bytes over a bare Unix socket, there and back, between buffers that are warm."""
    ours, theirs = socket.socketpair()
    sent, received = np.ones(up, "u1"), np.ones(up, "u1")

    def echo():
        theirs.recv_into(received, up, socket.MSG_WAITALL)
        theirs.sendall(received[:down])

    def exchange():
        echoed = thread.submit(echo)
        ours.sendall(sent)
        ours.recv_into(sent, down, socket.MSG_WAITALL)
        echoed.result()

    with ours, theirs, concurrent.futures.ThreadPoolExecutor(1) as thread:
        return wall_ms(exchange)


def overlap_row(bench, load):
    """The stages of a profile overlap by as much as their sum exceeds the time from the first byte to the last."""
    with alone():
        answers = [
            load.daemon.project_points(target=load.target, at=load.points, profile=True) for _ in range(bench.runs)
        ]
    answer = sorted(answers, key=lambda answer: answer.usage["compute_ms"])[bench.runs // 2]
    stages = {stage["name"]: stage["ms"] for stage in answer.usage["stages"]}
    up, down = stages.pop("upload"), stages.pop("download")
    return Row(
        "of that, from host memory to the device and back",
        answer.usage["compute_ms"],
        check=f"upload {up:.2f}, kernels {sum(stages.values()):.2f}, download {down:.2f}, "
        f"in {answer.usage['chunks']} chunks",
        correct=np.array_equal(answer["distance"], load.expected),
    )


def start_to_first_answer_ms():
    began = time.perf_counter()
    with Daemon(listen="unix") as daemon:
        distance = daemon.project_points(target=cube(), at=[[0, 0, 3]])["distance"]
        return 1e3 * (time.perf_counter() - began), distance[0]


def latency_under_load(bench, load):
    """One point at a time, while one bundle adjustment after another keeps the device busy."""
    daemon, is_over = bench.daemon, False
    name, make = ("final", workloads.final) if bench.full else ("street", workloads.street)
    bundle = daemon.store(cached(name, make))

    def adjust():
        spans = []
        while not is_over and len(spans) < 1000:
            answer = daemon.bundle_adjust(bundle=bundle, keep=True, tolerance=0, time_limit=2)
            daemon.delete(object=answer["handle"])
            spans.append(answer.usage["compute_ms"])
        return sum(spans)

    daemon.bundle_adjust(bundle=bundle, keep=True, max_iterations=1)
    with alone(), concurrent.futures.ThreadPoolExecutor() as threads:
        began, adjusting = time.perf_counter(), threads.submit(adjust)
        eventually(lambda: daemon.status()["running"])
        timed, verdict = load.run(1, 1, 3000)
        is_over = True
        busy = adjusting.result() / (1e3 * (time.perf_counter() - began))
    verdict["check"] += f"; adjusting for {busy:.0%} of the time"
    return Row(f"one point while `{name}` is adjusted, 99th percentile", np.percentile(timed["ms"], 99), **verdict)


def measure(bench):
    load = Load(bench)
    with alone():
        bulk, single = load.run(len(load.points), 1, bench.runs + 2), load.run(1, 1, 2000)
        crowd = load.run(1, 64, 200)
        starts = [start_to_first_answer_ms() for _ in range(3)]
    floor = measured("the bytes alone", bytes_alone_ms(load.points.nbytes, load.points.nbytes // 3))
    yield Row("terrain, near: points up, distances back", np.median(bulk[0]["ms"][2:]), **floor, **bulk[1])
    yield overlap_row(bench, load)
    yield Row("one point against a resident mesh", np.median(single[0]["ms"]), **single[1])
    rate = 1e3 * len(crowd[0]["ms"]) / crowd[0]["total_ms"]
    yield Row("the same from 64 clients", rate, "calls/s", higher_is_better=True, **crowd[1])
    start_ms, distance = np.median(starts, 0)
    yield Row("start to first answer", start_ms, check="the distance to a cube", correct=distance == 2)
    yield latency_under_load(bench, load)
