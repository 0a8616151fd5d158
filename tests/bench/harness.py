"""Timing, and the rows of the table."""

import contextlib
import fcntl
import re
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from support import wire
from support.daemon import Daemon

CACHE = Path(tempfile.gettempdir()) / "geomd-bench"
SCALES = {"small": None, "tenth": 0.1, "full": 1, "tenfold": 10}


@dataclass
class Row:
    case: str
    value: float
    unit: str = "ms"
    peer: str = ""
    peer_value: float | None = None
    peer_measured: bool = False  # in this run; otherwise it is a stated baseline, for the full size on an H100
    higher_is_better: bool = False
    check: str = ""  # what was verified about the answers that were timed
    correct: bool = True


def measured(peer, value):
    """The fields of a row for a peer that was measured in this run."""
    return {"peer": peer, "peer_value": value, "peer_measured": True}


@contextlib.contextmanager
def alone():
    """Keeps the timed stretches of benchmarks that run side by side apart."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name, make):
    """An array or a dict of arrays that is slow to generate, kept between runs."""
    CACHE.mkdir(exist_ok=True)
    path = CACHE / f"{name}.safetensors"
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=CACHE, delete=False) as file:
            file.write(wire.encode({"made": make()}))
        Path(file.name).rename(path)
    return wire.decode(path.read_bytes())["made"]


def wall_ms(work, runs=5):
    """The median time of `work()`, after one run to warm up."""
    times = []
    with alone():
        for _ in range(runs + 1):
            began = time.perf_counter()
            work()
            times.append(1e3 * (time.perf_counter() - began))
    return statistics.median(times[1:])


def memory_bytes(daemon: Daemon) -> int:
    """The peak of resident memory, or the present figure under a kernel that keeps no peak."""
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return 1024 * max(map(int, re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status)))


def show_stages(title, answer):
    """Prints the profile of an answer that has one."""
    if "stages" in answer.usage:
        print(f"  {title}:", ", ".join(f"{stage['name']} {stage['ms']:.3f}" for stage in answer.usage["stages"]))


class Bench:
    """`full` is the size of docs/performance.md, and `small` one that a laptop ends in seconds."""

    def __init__(self, daemon: Daemon, size, runs, show_stages):
        self.daemon, self.scale, self.runs, self.show_stages = daemon, SCALES[size], runs, show_stages
        self.full, self.small = size == "full", size == "small"
        self.on_gpu = daemon.status()["device"] == "cuda"

    def sized(self, full, small, axes=1):
        """A count at this run's size, or the side of something that grows along `axes` axes."""
        return small if self.small else round(full * self.scale ** (1 / axes))

    def compute_ms(self, method, /, **fields):
        """The median `compute_ms` of warm calls with `keep`, and the last answer, whose result is still kept."""
        times, answer = [], None
        with alone():
            for _ in range(self.runs + 1):
                if answer:
                    self.daemon.delete(object=answer["handle"])
                answer = self.daemon.call(method, **fields, keep=True)
                times.append(answer.usage["compute_ms"])
            if self.show_stages:
                profiled = self.daemon.call(method, **fields, keep=True, profile=True)
                self.daemon.delete(object=profiled["handle"])
                show_stages(method, profiled)
        return float(np.median(times[1:])), answer
