"""Closest points on meshes, clouds and contours."""

import numpy as np
from oracles.nearest import blended_distances, distances, relative_error
from scipy.spatial import cKDTree
from support.places import DATA

from bench import embree, workloads
from bench.harness import Row, alone, cached, measured, show_stages, wall_ms

# The peer's stated time, the mean distance
MESH_CASES = {
    ("terrain", "uniform"): (30.9, 60.37735),
    ("terrain", "near"): (11.1, 5.276524),
    ("blob", "uniform"): (25.5, 0.2142876),
    ("blob", "near"): (8.9, 0.01501973),
}
VERTEX_CASES = {"uniform": (28.8, 60.38960), "near": (7.0, 5.367366)}


REAL_MESHES = ("meshes/bunny.ply", "meshes/delft_rd.obj")


def kept_between_runs(bench, name, make):
    return make() if bench.small else cached(name if bench.full else f"{name}-x{bench.scale}", make)


def mesh_of(bench, name):
    side = bench.sized(*{"terrain": (1024, 384), "blob": (512, 192)}[name], axes=2)
    return kept_between_runs(bench, name, lambda: getattr(workloads, name)(side))


def queries_of(bench, name, kind):
    count = bench.sized(1 << 22, 1 << 17)
    return kept_between_runs(bench, f"{name}-{kind}", lambda: workloads.queries(mesh_of(bench, name), kind, count))


def kept_distances(bench, answer):
    found = bench.daemon.get(object=answer["handle"], outputs=["distance"])["distance"]
    bench.daemon.delete(object=answer["handle"])
    return found


def checked(found, expected, positions):
    error = relative_error(found, expected, positions)
    return {"check": f"{len(found)} sites err by {error:.0e} of the diagonal at most", "correct": error <= 1e-6}


def checked_on_mesh(found, mesh, points):
    """By brute force over the faces that have a corner near enough to rival what was found."""
    vertices, faces = mesh["vertices"], mesh["faces"]
    widest = np.linalg.norm([np.ptp(column[faces.T], axis=0).max() for column in vertices.T.copy()])
    expected = []
    for point, distance in zip(points, found, strict=True):
        near = ((vertices - point) ** 2).sum(1) <= (1.01 * (distance + widest)) ** 2
        expected.extend(distances(mesh | {"faces": faces[near[faces[:, 0]]]}, point[None]))
    return checked(found, np.array(expected), vertices)


def stated_mean(bench, answer, mean):
    found = answer.summary["distance"]
    bench.daemon.delete(object=answer["handle"])
    return {"check": f"mean {found['mean']:.7g}", "correct": abs(found["mean"] / mean - 1) < 2e-6}


def beside_embree(case, ms, mesh, points, found):
    with embree.scene_of(mesh) as scene:
        if scene:
            in_order = points[cKDTree(points).indices]
            theirs = wall_ms(lambda: scene.distances(in_order), 3)
            gap = np.percentile(abs(scene.distances(points) - found), 99) / np.ptp(mesh["vertices"], axis=0).max()
            yield Row(
                case,
                ms,
                **measured("Embree, given sorted queries", theirs),
                check=f"99% agree to {gap:.0e} of the size",
                correct=gap < 1e-5,
            )


def mesh_rows(bench):
    for (name, kind), (peer, mean) in MESH_CASES.items():
        mesh, points = mesh_of(bench, name), queries_of(bench, name, kind)
        ms, answer = bench.compute_ms("project_points", target=bench.daemon.store(mesh), at=bench.daemon.store(points))
        case, stated = f"closest points, {name}, {kind}", ("ms", "Warp, given sorted queries", peer)
        if bench.full:
            yield Row(case, ms, *stated, **stated_mean(bench, answer, mean))
        else:
            found = kept_distances(bench, answer)
            yield Row(case, ms, *stated, **checked_on_mesh(found[:8], mesh, points[:8]))
            if not bench.on_gpu:
                yield from beside_embree(case, ms, mesh, points, found)


def real_mesh_rows(bench):
    for path in (DATA / name for name in REAL_MESHES if (DATA / name).exists()):
        read = bench.daemon.get(object=path)
        mesh = {"vertices": read["vertices"], "faces": read["faces"]}
        points = workloads.queries(mesh, "near", bench.sized(1 << 22, 1 << 17))
        ms, answer = bench.compute_ms("project_points", target=bench.daemon.store(mesh), at=bench.daemon.store(points))
        check = checked_on_mesh(kept_distances(bench, answer)[:8], mesh, points[:8])
        yield Row(f"closest points, {path.name} ({len(mesh['faces']):,} faces), near", ms, **check)


def build_row(bench):
    """Each run asks one point against a new copy of the mesh, whose arrays are resident but which has no tree yet."""
    daemon, mesh, point = bench.daemon, mesh_of(bench, "terrain"), np.array([[100.0, 200, 300]])
    original, times = daemon.store(mesh), []
    for run in range(bench.runs + 1):
        copy = daemon.transform(object=original, transform=np.eye(4), keep=True)["handle"]
        with alone():
            daemon.project_points(target=point, at=copy)
            answer = daemon.project_points(target=copy, at=point, profile=bench.show_stages and run == 1)
        daemon.delete(object=copy)
        times.append(answer.usage["compute_ms"])
        show_stages("building", answer)
    check = checked_on_mesh(answer["distance"], mesh, point)
    return Row("building the tree for terrain", np.median(times[1:]), "ms", "Warp's quickest builder", 1.5, **check)


def vertex_rows(bench):
    vertices = mesh_of(bench, "terrain")["vertices"]
    for kind, (peer, mean) in VERTEX_CASES.items():
        points = queries_of(bench, "terrain", kind)
        target, at = bench.daemon.store(vertices), bench.daemon.store(points)
        ms, answer = bench.compute_ms("project_points", target=target, at=at)
        if bench.full:
            check = stated_mean(bench, answer, mean)
        else:
            expected = cKDTree(vertices, balanced_tree=False).query(points[:1000])[0]
            check = checked(kept_distances(bench, answer)[:1000], expected, vertices)
        yield Row(f"nearest of terrain's vertices, {kind}", ms, "ms", "cuBQL", peer, **check)


def cloud_volume_row(bench):
    mesh, size = mesh_of(bench, "blob"), bench.sized(256, 96, axes=3)
    points = mesh["vertices"]
    normals = points / np.linalg.norm(points, axis=1)[:, None]
    low, spacing = points.min(0) - 0.05 * np.ptp(points, axis=0), 1.1 * np.ptp(points, axis=0) / (size - 1)
    grid, sigma = {"shape": [size] * 3, "origin": low.tolist(), "spacing": spacing.tolist()}, float(spacing.max())
    cloud = bench.daemon.store({"points": points, "normals": normals})
    ms, answer = bench.compute_ms("cloud_to_volume", cloud=cloud, at=grid, sigma=sigma)
    cells = np.random.default_rng(1).integers(size, size=(3000, 3))
    found = kept_distances(bench, answer)[tuple(cells.T[::-1])]
    expected = blended_distances(points, normals, low + cells * spacing.astype("f8"), sigma)
    agreeing = np.isclose(found, expected, rtol=0, atol=1e-3 * sigma, equal_nan=True).mean()
    check = f"{agreeing:.2%} of 3000 cells match, {np.isfinite(expected).sum()} of them with an answer"
    return Row(f"cloud_to_volume, blob's vertices, {size}³", ms, check=check, correct=agreeing > 0.999)


def contour_row(bench):
    size, count = bench.sized(4096, 512, axes=2), bench.sized(100_000, 12_500, axes=2)
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radii = size * (0.33 + 0.08 * np.sin(7 * angles) + 0.02 * np.sin(41 * angles) + 0.003 * np.sin(331 * angles))
    vertices = size / 2 + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    contour = {"vertices": vertices, "segments": np.c_[:count, 1 : count + 1] % count}
    ms, answer = bench.compute_ms("project_points", target=bench.daemon.store(contour), at={"shape": [size, size]})
    x, y = np.random.default_rng(1).integers(size, size=(2, 100))
    check = checked(kept_distances(bench, answer)[y, x], distances(contour, np.c_[x, y]), vertices)
    return Row(f"{size}² distances to a {count:,}-segment contour", ms, **check)


def measure(bench):
    yield from mesh_rows(bench)
    yield from real_mesh_rows(bench)
    yield build_row(bench)
    yield from vertex_rows(bench)
    yield cloud_volume_row(bench)
    yield contour_row(bench)
