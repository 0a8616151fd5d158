"""Winding numbers, signed distance volumes and their surfaces."""

import time

import numpy as np
from oracles.winding import winding_number
from support.daemon import Daemon
from support.shapes import cube, cube_distance, grid_centres
from support.surfaces import is_closed, volume

from bench import workloads
from bench.harness import Row, alone
from bench.rows_nearest import mesh_of


def blob_grid(mesh, size):
    """Cell centres that span the mesh's box plus 5% a side."""
    low, high = mesh["vertices"].min(0).astype("f8"), mesh["vertices"].max(0)
    origin, spacing = low - 0.05 * (high - low), 1.1 * (high - low) / (size - 1)
    return {"shape": [size] * 3, "origin": origin.tolist(), "spacing": spacing.tolist()}


def winding_row(bench, mesh, case, **peer):
    sites = workloads.queries(mesh, "uniform", bench.sized(1 << 22, 1 << 17))
    ms, answer = bench.compute_ms("winding_number", mesh=bench.daemon.store(mesh), at=bench.daemon.store(sites))
    winding = bench.daemon.get(object=answer["handle"], outputs=["winding"])["winding"]
    tried = 6 if len(mesh["faces"]) < 2e6 else 1
    inside, error = np.mean(winding > 0.5), np.abs(winding[:tried] - winding_number(mesh, sites[:tried])).max()
    correct = error < 0.1 and abs(inside - 0.3340) < (2e-4 if bench.full else 0.01)
    return Row(case, ms, **peer, check=f"{inside:.4f} inside; off by {error:.1g} at most", correct=correct)


def volume_rows(bench, mesh):
    size = bench.sized(256, 64, axes=3)
    fields = {"target": bench.daemon.store(mesh), "at": blob_grid(mesh, size), "sign": "winding"}
    ms, answer = bench.compute_ms("project_points", **fields)
    distance = bench.daemon.get(object=answer["handle"])["distance"]
    inside, mean = np.mean(distance < 0), distance.mean(dtype="f8")
    slack = 1 if bench.full else 200
    correct = abs(inside - 0.2481) < 1e-4 * slack and abs(mean - 0.19987) < 1e-4 * slack
    check = f"{inside:.4f} inside; mean {mean:.5f}"
    yield Row(f"signed distance, blob, {size}³", ms, "ms", "Warp", 255, check=check, correct=correct)

    ms, answer = bench.compute_ms("isosurface", grid=answer["handle"])
    surface = bench.daemon.get(object=answer["handle"]).result
    correct = is_closed(surface) and abs(volume(surface) - 4.317) < 1e-3 * slack
    yield Row("isosurface of that", ms, check=f"closed; volume {volume(surface):.3f}", correct=correct)


def streaming_row(bench):
    """A volume that is many times both budgets. One row of each layer is held to the closed form."""
    size, device_mb = (1024, 512) if bench.full else (128, 4)
    grid = {"shape": [size] * 3, "origin": [-0.3] * 3, "spacing": [1.6 / (size - 1)] * 3}
    plane, layers, error = grid_centres(grid | {"shape": [1, size, size]})[0], 0, 0.0
    with Daemon("--device-memory", f"{device_mb}M", "--host-memory", "1G", listen="unix") as daemon, alone():
        began = time.perf_counter()
        for part in daemon.parts("project_points", target=cube(), at=grid, sign="winding", parts={"size": 16}):
            if "summary" in part:
                break
            assert part["offset"] == layers
            for layer in part["result"]["distance"]:
                row = layers * 37 % size
                expected = cube_distance(plane[row] + [0, 0, layers * grid["spacing"][2]])
                error, layers = np.maximum(error, np.abs(layer[row] - expected).max()), layers + 1
        seconds = time.perf_counter() - began
    peak = part["usage"]["peak_device_bytes"] / 2**20
    correct = layers == size and part["summary"]["distance"]["count"] == size**3 and error < 3e-6 and peak <= device_mb
    case = f"signed distance, cube, {size}³ by parts to Python, with {device_mb} MiB of device and 1 GiB of host memory"
    return Row(case, seconds, "s", check=f"off by {error:.1g} at most; device peak {peak:.0f} MiB", correct=correct)


def measure(bench):
    mesh = mesh_of(bench, "blob")
    yield winding_row(bench, mesh, "winding number, blob, uniform", peer="Warp, given sorted queries", peer_value=38)
    sieve = mesh | {"faces": np.delete(mesh["faces"], np.s_[::97], 0)}
    yield winding_row(bench, sieve, "the same with every 97th face missing, so by dipoles")
    yield from volume_rows(bench, mesh)
    if bench.full or bench.small:
        yield streaming_row(bench)
