"""What Python adds to a large call: its time over the C client's, on the same daemon and socket."""

import time

import geomd
import numpy as np

from bench.harness import Row, alone
from bench.rows_daemon import Load


def python_times(client, load, calls):
    times, correct = [], True
    for _ in range(calls):
        began = time.perf_counter()
        distance = client.project_points(target=load.target, at=load.points).distance
        times.append(1e3 * (time.perf_counter() - began))
        correct &= np.array_equal(distance, load.expected)
    return times, correct


def measure(bench):
    load, c_ms, python_ms, correct = Load(bench), [], [], True
    # With a bar, as in a notebook, except on a CPU, where the calls are long enough to draw it.
    with geomd.Client(bench.daemon.url, progress=bench.on_gpu) as client, alone():
        for _ in range(2):  # taking turns evens out what else the machine does
            timed, verdict = load.run(len(load.points), 1, bench.runs + 2)
            times, same = python_times(client, load, bench.runs + 2)
            c_ms += timed["ms"][2:]
            python_ms += times[2:]
            correct &= same and verdict["correct"]
    c, python = np.median(c_ms), np.median(python_ms)
    case = f"Python over C, points up and distances back ({python:.1f} and {c:.1f} ms)"
    yield Row(case, python / c, "×", 1.3, 1.05, check=verdict["check"], correct=correct)
