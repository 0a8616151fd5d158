"""Neighbours, normals, thinning, outliers and change. On the CPU backend, each also runs beside its usual CPU tool."""

import contextlib
import importlib.util
import tempfile

import numpy as np
from oracles import change
from scipy.spatial import cKDTree

from bench import workloads
from bench.harness import Row, alone, measured, show_stages, wall_ms


def scan_of(bench):
    """`blob`, sampled, with noise of a tenth of the spacing. Returns the points, their true normals and the spacing."""
    spacing = 0.002 * (5 if bench.small else bench.scale**-0.5)
    samples = bench.daemon.sample(mesh=workloads.blob(), spacing=spacing)
    noise = np.random.default_rng(1).standard_normal(samples["points"].shape, "f4") * np.float32(spacing / 10)
    return samples["points"] + noise, samples["normals"], spacing


def taken(bench, answer):
    result = bench.daemon.get(object=answer["handle"])
    bench.daemon.delete(object=answer["handle"])
    return result


def uncached_ms(bench, method, clouds, **fields):
    """As compute_ms, but each run has new copies of the clouds, which are resident and have no tree yet."""
    daemon, times, answer = bench.daemon, [], None
    for run in range(bench.runs + 1):
        copies = {
            name: daemon.transform(object=it, transform=np.eye(4), keep=True)["handle"] for name, it in clouds.items()
        }
        with alone():
            for copy in copies.values():
                daemon.delete(object=daemon.project_points(target=np.eye(3), at=copy, keep=True)["handle"])
            if answer:
                daemon.delete(object=answer["handle"])
            answer = daemon.call(method, **copies, **fields, keep=True, profile=bench.show_stages and run == 0)
        for copy in copies.values():
            daemon.delete(object=copy)
        times.append(answer.usage["compute_ms"])
        show_stages(method, answer)
    return float(np.median(times[1:])), answer


def beside(bench, package, peer, work, method, clouds, **fields):
    """Both sides build their trees. `work` takes the imported package."""
    if bench.on_gpu or not importlib.util.find_spec(package):
        return
    ms, answer = uncached_ms(bench, method, clouds, **fields)
    bench.daemon.delete(object=answer["handle"])
    module = importlib.import_module(package)
    yield Row(f"`{method}`, trees included", ms, **measured(peer, wall_ms(lambda: work(module), 1)))


def in_open3d(open3d, points):
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype("f8")))


def neighbor_rows(bench):
    target, sites = np.random.default_rng(1).random((2, bench.sized(1_000_000, 100_000), 3), "f4")
    clouds = {"target": bench.daemon.store(target), "at": bench.daemon.store(sites)}
    ms, answer = bench.compute_ms("neighbors", **clouds, k=16)
    expected = cKDTree(target, balanced_tree=False).query(sites[:5000], 16)[1]
    same = np.array_equal(taken(bench, answer)["index"][:5000], expected)
    case = f"neighbors, k = 16, {len(sites):,} against as many"
    yield Row(case, ms, check="5000 sites have SciPy's indices", correct=same)
    yield from beside(
        bench, "scipy", "SciPy", lambda _: cKDTree(target).query(sites, 16, workers=-1), "neighbors", clouds, k=16
    )


def normals_rows(bench, points, scan, normals):
    ms, answer = uncached_ms(bench, "estimate_normals", {"cloud": scan})
    outward = np.mean(np.einsum("nd,nd->n", taken(bench, answer)["normals"], normals) > 0)
    case = f"estimate_normals of the scan ({len(points):,} points), oriented, uncached"
    yield Row(case, ms, check=f"{outward:.2%} face outward", correct=outward > 0.99)

    def work(open3d):
        cloud = in_open3d(open3d, points)
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(16))
        cloud.orient_normals_consistent_tangent_plane(16)

    yield from beside(bench, "open3d", "Open3D", work, "estimate_normals", {"cloud": scan})


def thin_rows(bench, points, scan, spacing):
    ms, answer = bench.compute_ms("thin", cloud=scan, spacing=spacing)
    cells, kept = (
        np.floor(it.astype("f8") / spacing) @ [1, 2**16, 2**32] for it in (points, taken(bench, answer)["points"])
    )
    cells.sort()
    same = np.array_equal(np.sort(kept), cells[np.r_[True, cells[1:] != cells[:-1]]])
    yield Row("thin of the scan", ms, check=f"one point in each of {len(kept):,} cells", correct=same)
    cloud = (
        None
        if bench.on_gpu or not importlib.util.find_spec("open3d")
        else in_open3d(importlib.import_module("open3d"), points)
    )
    yield from beside(
        bench, "open3d", "Open3D", lambda _: cloud.voxel_down_sample(spacing), "thin", {"cloud": scan}, spacing=spacing
    )


def outlier_rows(bench, points, scan):
    ms, answer = uncached_ms(bench, "select", {"object": scan}, outliers={})
    kept, most = taken(bench, answer)["points"], answer.summary["outlier_distance"]
    cap, inner = points[points[:, 0] > 0.9], points[points[:, 0] > 1]
    means = cKDTree(cap).query(inner, 17, workers=-1)[0][:, 1:].mean(1)
    count, bounds = np.sum(kept[:, 0] > 1), [np.sum(means <= most * (1 + slack)) for slack in (-1e-4, 1e-4)]
    check = f"of {len(inner):,} points, SciPy keeps as many"
    yield Row("select with outliers, uncached", ms, check=check, correct=bounds[0] <= count <= bounds[1])
    yield from beside(
        bench,
        "open3d",
        "Open3D",
        lambda open3d: in_open3d(open3d, points).remove_statistical_outlier(17, 2),
        "select",
        {"object": scan},
        outliers={},
    )


def change_rows(bench):
    count, rng = bench.sized(5_000_000, 200_000), np.random.default_rng(1)

    def survey(lift):
        x, y = rng.uniform(0, (count / 20) ** 0.5, (2, count))
        return np.c_[x, y, 5 * np.sin(x / 20) * np.cos(y / 30) + lift * np.sin(x / 7) + rng.normal(0, 0.03, count)]

    before, after = survey(0), survey(0.5)
    cores, scales = before[: count // 5], {"normal_radius": 2, "radius": (5 / np.pi) ** 0.5, "depth": 5}
    clouds = {name: bench.daemon.store(it) for name, it in {"before": before, "after": after, "at": cores}.items()}
    ms, answer = bench.compute_ms("m3c2", **clouds, **scales)
    checked = np.flatnonzero(cores[:, :2].max(1) < 10)[:100]
    expected = change.m3c2(*(it[it[:, :2].max(1) < 16] for it in (before, after)), cores[checked], **scales)[0]
    error = abs(taken(bench, answer)["distance"][checked] - expected).max()
    case = f"m3c2, {len(cores):,} cores, 100 points a cylinder"
    yield Row(case, ms, check=f"100 cores err by {error:.0e} at most", correct=error < 2e-3)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # py4dgeo writes a log
        yield from beside(
            bench,
            "py4dgeo",
            "py4dgeo",
            lambda _: change.by_py4dgeo(before, after, cores, **scales),
            "m3c2",
            clouds,
            **scales,
        )


def measure(bench):
    yield from neighbor_rows(bench)
    points, normals, spacing = scan_of(bench)
    scan = bench.daemon.store(points)
    yield from normals_rows(bench, points, scan, normals)
    yield from thin_rows(bench, points, scan, 2.5 * spacing)
    yield from outlier_rows(bench, points, scan)
    yield from change_rows(bench)
