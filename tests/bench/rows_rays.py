"""Rays against a mesh."""

import numpy as np
from oracles.rays import tregenza_directions

from bench import embree, workloads
from bench.harness import Row, wall_ms

LIFT = 0.01
DIRECTIONS = tregenza_directions()
PATCHES = {"directions": DIRECTIONS, "radiation": np.ones(len(DIRECTIONS))}


def sky_row(bench, terrain):
    ms, answer = bench.compute_ms("sky_view", scene=terrain, at=terrain, patches=PATCHES, lift=LIFT)
    figures = answer.summary["sky_view"]
    return Row(
        f"sky, `terrain`'s vertices × Tregenza: {figures['count'] * len(DIRECTIONS) / 1e6:.0f} M rays",
        ms,
        must=60,
        goal=15,
        peer="cuBQL",
        peer_value=81,
        check=f"{figures['mean']:.4f} reach the sky",
        correct=figures["missing"] == 0 and (not bench.full or abs(figures["mean"] - 0.4293) <= 0.0003),
    )


def beside_embree(bench):
    mesh = workloads.terrain(256)
    # Not at the vertices: rays from there run along edges, where Embree's fastest setting lets some through.
    origins = np.array([0.5, 0.3, 0.2], "f4") @ mesh["vertices"][mesh["faces"][::4]] + np.array([0, 0, LIFT], "f4")
    with embree.scene_of(mesh) as scene:
        if scene:
            stored = {"scene": bench.daemon.store(mesh), "at": bench.daemon.store(origins)}
            ms, answer = bench.compute_ms("sky_view", **stored, patches=PATCHES, lift=0)
            ours = bench.daemon.get(object=answer["handle"])["sky_view"] * len(DIRECTIONS)
            differing = abs(ours - scene.open_rays(origins, DIRECTIONS)).mean() / len(DIRECTIONS)
            yield Row(
                "sky view, mesh: speed over Embree's occlusion rays",
                wall_ms(lambda: scene.open_rays(origins, DIRECTIONS), 3) / ms,
                "×",
                must=0.5,
                goal=1,
                higher_is_better=True,
                on_any_machine=True,
                check=f"{differing:.0e} of the rays differ",
                correct=differing < 1e-4,
            )


def terrain_heights(mesh, x, y):
    """In closed form: each square of the terrain is cut along its rising diagonal."""
    z = mesh["vertices"][:, 2].astype("f8").reshape(2 * [round(len(mesh["vertices"]) ** 0.5)])
    (u, column), (v, row) = np.modf(x), np.modf(y)
    row, column = row.astype(int), column.astype(int)
    corner = np.where(u > v, z[row, column + 1], z[row + 1, column])
    return z[row, column] * (1 - np.maximum(u, v)) + corner * abs(u - v) + z[row + 1, column + 1] * np.minimum(u, v)


def map_row(bench, mesh, terrain):
    side = 4096 if bench.full else 1024
    ms, answer = bench.compute_ms("distance_map", scene=terrain, shape=[side, side], outputs=["height"])
    grid, figures = bench.daemon.get(object=answer["handle"]), answer.summary["height"]
    cells = np.random.default_rng(1).integers(side, size=(100_000, 2))
    error = abs(
        grid["height"][cells[:, 1], cells[:, 0]] - terrain_heights(mesh, *(cells * grid["spacing"] + grid["origin"]).T)
    )
    return Row(
        f"{side}² `distance_map` straight down on `terrain`",
        ms,
        must=1.5,
        goal=0.6,
        peer="cuBQL",
        peer_value=1.54,
        check=f"mean height {figures['mean']:.3f}, {figures['missing']} misses, within {error.max():.1e}",
        correct=figures["missing"] == 0
        and error.max() < 1e-3
        and (not bench.full or abs(figures["mean"] + 1.85) <= 0.03),
    )


def measure(bench):
    mesh = workloads.terrain(1024 if bench.full else 128)
    terrain = bench.daemon.store(mesh)
    yield map_row(bench, mesh, terrain)
    yield sky_row(bench, terrain)
    if not bench.on_gpu:
        yield from beside_embree(bench)
