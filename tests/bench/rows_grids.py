"""Filters of a 512³ volume: beside CuPy on a GPU, and beside SciPy on the CPU."""

import timeit
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from oracles import grids
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support.places import DATA

from bench.harness import Row, measured, wall_ms

FULL_SIZE, CPU_SIZE, SMALL_SIZE, CHECKED_SIZE, CHECK_MARGIN = 512, 160, 96, 56, 20


@dataclass
class Case:
    name: str
    method: str
    fields: dict
    peer: Any  # from (numpy or cupy, its ndimage, its signal, the volume) to the same result
    stated: float | None
    tolerance: float = 1e-5


def dense(size, stated):
    kernel = np.random.default_rng(size).random((size,) * 3, "f4")
    kernel /= kernel.sum()

    def peer(xp, nd, signal, volume):
        if size > 7:
            return signal.fftconvolve(volume, xp.asarray(kernel), "same")
        return nd.convolve(volume, xp.asarray(kernel))

    return Case(f"`convolve`, dense {size}³", "convolve", {"kernel": kernel}, peer, stated)


def turn(size):
    """30° about an oblique axis through the centre."""
    matrix, centre = np.eye(4), np.full(3, (size - 1) / 2)
    matrix[:3, :3] = Rotation.from_rotvec(np.radians(30) * np.array([1, 2, 3]) / np.sqrt(14)).as_matrix()
    matrix[:3, 3] = centre - matrix[:3, :3] @ centre
    return matrix


def turned(name, order, size, stated):
    matrix = turn(size)

    def peer(xp, nd, signal, volume):
        return nd.affine_transform(
            volume, xp.asarray(matrix[2::-1, 2::-1].copy()), matrix[2::-1, 3].tolist(), order=order
        )

    return Case(f"`resample`, rotated, {name}", "resample", {"transform": matrix, "order": order}, peer, stated)


def gaussian(xp, nd, signal, volume):
    return nd.gaussian_filter(volume, 2)


def gradient(xp, nd, signal, volume):
    return xp.gradient(volume)


def rotate(xp, nd, signal, volume):
    return xp.ascontiguousarray(xp.rot90(volume, axes=(1, 2)))


def cases(size):
    return [
        dense(3, 2.83),
        dense(5, 11.1),
        dense(7, 24.1),
        dense(15, 10.1),
        Case("`convolve`, Gaussian, σ = 2", "convolve", {"sigma": 2}, gaussian, 12.1),
        Case("`gradient`", "gradient", {}, gradient, 5.62),
        Case("`curvature`", "curvature", {}, None, None, 1e-3),
        turned("linear", 1, size, 1.72),
        turned("cubic", 3, size, 25.2),
        Case("`reorient`", "reorient", {"operation": "rotate"}, rotate, 1.10, 0),
    ]


def mean_curvature(values):
    slope = np.array(np.gradient(values))
    squared = (slope**2).sum(0)
    total = 0
    for i in range(3):
        for j in range(3):
            second = ndimage.convolve1d(values, [1, -2, 1], i) if i == j else np.gradient(slope[i], axis=j)
            total += second * ((i == j) * squared - slope[i] * slope[j])
    return total / (2 * squared**1.5)


def expected_in_block(case, block):
    """In float64, for a block in the middle of the volume. It is right further than CHECK_MARGIN from its edges."""
    if case.method == "curvature":
        return mean_curvature(block)
    if case.method == "resample":
        points = grids.moved(grids.centres({"values": block}), turn(len(block)))
        return grids.resample({"values": block}, points, case.fields["order"])
    if "kernel" in case.fields:
        return grids.convolve(block, case.fields["kernel"])
    result = case.peer(np, ndimage, None, block)
    return np.stack(result[::-1], -1) if case.method == "gradient" else result


def timed(bench, case, volume, size):
    """Our time, and the largest error in the middle of the result, relative to values above 1."""
    ms, answer = bench.compute_ms(case.method, grid=volume, **case.fields)
    first = (size - CHECKED_SIZE) // 2
    middle = {"start": [first] * 3, "stop": [size - first] * 3}
    block, found = (bench.daemon.crop(grid=grid, **middle)["values"] for grid in (volume, answer["handle"]))
    bench.daemon.delete(object=answer["handle"])
    expected, inner = expected_in_block(case, block.astype("f8")), (slice(CHECK_MARGIN, -CHECK_MARGIN),) * 3
    error = (np.abs(found - expected) / np.maximum(np.abs(expected), 1))[inner].max()
    return ms, {"check": f"error {error:.1e}", "correct": error <= case.tolerance}


def random_volume(daemon, size):
    return daemon.fill(grid={"shape": [size] * 3}, seed=1, keep=True)["handle"]


def cupy_ms(case, size):
    try:
        import cupy
        from cupyx.scipy import ndimage as cupy_ndimage
        from cupyx.scipy import signal
    except ImportError:
        return None
    volume = cupy.random.random((size,) * 3, "f4")

    def work():
        case.peer(cupy, cupy_ndimage, signal, volume)
        cupy.cuda.Device().synchronize()

    try:
        return wall_ms(work)
    except cupy.cuda.memory.OutOfMemoryError:
        return None
    finally:
        cupy.fft.config.get_plan_cache().clear()
        cupy.get_default_memory_pool().free_all_blocks()


def gpu_rows(bench):
    size = bench.sized(FULL_SIZE, SMALL_SIZE, axes=3)
    volume = random_volume(bench.daemon, size)
    for case in cases(size):
        ms, checked = timed(bench, case, volume, size)
        peer_ms = cupy_ms(case, size) if case.peer else None
        peer = {"peer": "CuPy", "peer_value": peer_ms or case.stated, "peer_measured": peer_ms is not None}
        yield Row(case.name, ms, **peer, **checked)


def real_rows(bench):
    """A scan as it was saved, with its own type and with rows of no special length."""
    path = DATA / "volumes/mni_anatomy.nii.gz"
    if not path.exists():
        return
    scan = bench.daemon.put(object=path)["handle"]
    values = bench.daemon.get(object=scan)["values"].astype("f8")
    for name, method, fields, expected in [
        ("Gaussian, σ = 2", "convolve", {"sigma": 2}, ndimage.gaussian_filter(values, 2)),
        ("`reorient`", "reorient", {"operation": "rotate"}, np.rot90(values, axes=(1, 2))),
    ]:
        ms, answer = bench.compute_ms(method, grid=scan, **fields)
        error = np.abs(bench.daemon.get(object=answer["handle"])["values"] - expected).max() / np.ptp(values)
        shape = "×".join(map(str, values.shape))
        yield Row(f"{name}, MNI anatomy ({shape})", ms, check=f"error {error:.1e}", correct=error <= 1e-6)


def cpu_rows(bench, size):
    from scipy import signal

    volume = random_volume(bench.daemon, size)
    values = bench.daemon.get(object=volume)["values"].copy()
    for case in filter(lambda case: case.peer, cases(size)):
        ms, checked = timed(bench, case, volume, size)
        peer_ms = 1e3 * min(timeit.repeat(partial(case.peer, np, ndimage, signal, values), number=1, repeat=3))
        peer = "SciPy" if case.method in ("convolve", "resample") else "NumPy"
        yield Row(f"{case.name}, {size}³", ms, **measured(peer, peer_ms), **checked)


def measure(bench):
    if bench.on_gpu:
        yield from gpu_rows(bench)
    yield from real_rows(bench)
    if not bench.on_gpu:
        yield from cpu_rows(bench, bench.sized(CPU_SIZE, SMALL_SIZE, axes=3))
