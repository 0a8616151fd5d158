"""The wall time of large calls from Python, with a resident target; and what Python adds to the C client's."""

import importlib
import time

import geomd
import numpy as np

from bench.harness import Row, alone, measured, show_stages, wall_ms
from bench.rows_daemon import Load
from bench.rows_nearest import mesh_of, queries_of

OUTPUTS = ["distance", "closest", "index", "weights"]
MESHLIB = "MeshLib"


def python_times(client, load, calls):
    times, correct = [], True
    for _ in range(calls):
        began = time.perf_counter()
        distance = client.project_points(target=load.target, at=load.points).distance
        times.append(1e3 * (time.perf_counter() - began))
        correct &= np.array_equal(distance, load.expected)
    return times, correct


def timed_call(bench, client, method, **fields):
    """The wall time, and the last result. Each is held while the next is made, as in a user's loop."""
    results = [None]

    def call():
        results[0] = client.call(method, **fields)

    for _ in range(3):  # two blocks of memory take turns, and each is pinned at its second use
        call()
    ms = wall_ms(call, bench.runs)
    if bench.show_stages:
        profiled = client.call(method, **fields, profile=True)
        show_stages(f"{method}, {profiled.usage['total_ms']} in the daemon, {profiled.usage['compute_ms']}", profiled)
    return ms, results[0]


def same_as_http(found, expected, names):
    def on_host(array):
        return array.cpu().numpy() if hasattr(array, "cpu") else array.get() if hasattr(array, "get") else array

    correct = all(np.array_equal(on_host(found[name]), expected[name]) for name in names)
    return {"check": "the same bits as over plain HTTP", "correct": correct}


def measure_gpu_arrays(bench, client, target, points, expected):
    """The time runs until the GPU has finished with the outputs."""
    for name in ("torch", "cupy"):
        try:
            library = importlib.import_module(name)
        except ImportError:
            continue
        at = library.tensor(points).cuda() if name == "torch" else library.asarray(points)
        synchronize = library.cuda.synchronize if name == "torch" else library.cuda.runtime.deviceSynchronize
        beyond = []
        with alone():
            for _ in range(4 * bench.runs + 3):
                began = time.perf_counter()
                result = client.project_points(target, at, outputs=OUTPUTS)
                synchronize()
                beyond.append(1e3 * (time.perf_counter() - began) - result.usage["compute_ms"])
        case = f"a `{name}` array in and out: only the time beyond `compute_ms`"
        yield Row(case, np.median(beyond[3:]), **same_as_http(result, expected, OUTPUTS))


def measure_arrays(bench):
    with geomd.Client(bench.daemon.url, progress=False) as client:
        target = bench.daemon.store(mesh_of(bench, "terrain"))
        for kind, peer in (("uniform", 147), ("near", 64)):
            points = queries_of(bench, "terrain", kind).copy()
            ms, result = timed_call(bench, client, "project_points", target=target, at=points, outputs=OUTPUTS)
            expected = bench.daemon.project_points(target=target, at=points, outputs=OUTPUTS)
            case = f"NumPy in, four outputs back: `terrain`, {kind}"
            yield Row(case, ms, "ms", MESHLIB, peer, **same_as_http(result, expected, OUTPUTS))
        if bench.on_gpu:
            yield from measure_gpu_arrays(bench, client, target, points, expected)
        fields = {"mesh": bench.daemon.store(mesh_of(bench, "blob")), "at": queries_of(bench, "blob", "uniform")}
        ms, result = timed_call(bench, client, "winding_number", **fields)
        expected = bench.daemon.winding_number(**fields)
        same = same_as_http(result, expected, set(expected.result) - {"kind"})
        yield Row("`winding_number` on `blob`, from NumPy", ms, "ms", MESHLIB, 41, **same)


def measure(bench):
    yield from measure_arrays(bench)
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
    yield Row(
        "points up, distances back", python, **measured("the C client", c), check=verdict["check"], correct=correct
    )
