"""Rays against a mesh."""

import numpy as np
from oracles.rays import first_hits, tregenza_directions
from support.places import DATA

from bench import embree, workloads
from bench.harness import Row, cached, measured, wall_ms

LIFT = 0.01
CHECKED_SITES = 12
DIRECTIONS = tregenza_directions()
PATCHES = {"directions": DIRECTIONS, "radiation": np.ones(len(DIRECTIONS))}


def rays_apart(bench, answer, reaches_sky):
    """How many more or fewer rays than `reaches_sky(site)` finds the answer has, over some of its sites."""
    result = bench.daemon.get(object=answer["handle"])
    sites, open_rays = result.result.get("vertices", result.result.get("points")), result["sky_view"] * len(DIRECTIONS)
    inner = ((sites > sites.min(0)) & (sites < sites.max(0)))[:, :2].all(1)  # from the rim, rays run right along it
    checked = np.random.default_rng(2).choice(np.flatnonzero(inner), CHECKED_SITES, replace=False)
    return sum(abs(round(open_rays[i]) - reaches_sky(sites[i].astype("f8"))) for i in checked)


def clears_terrain(z, eye, direction):
    """The ground under a ray is straight between the edges that it crosses."""
    lines, level = np.arange(1 - len(z), len(z)), direction[:2].round(12)
    with np.errstate(all="ignore"):
        along = np.r_[tuple((lines - eye[:2] @ across) / (level @ across) for across in [[1, 0], [0, 1], [1, -1]])]
    x, y, height = (eye + along[np.isfinite(along) & (along > 0), None] * np.r_[level, direction[2]]).T
    within = np.clip([x, y], 0, len(z) - 1 - 1e-9)
    return ((terrain_heights(z, *within) < height) | (abs(within - [x, y]).max(0) > 1e-6)).all()


def sky_row(bench, z, terrain):
    ms, answer = bench.compute_ms("sky_view", scene=terrain, at=terrain, patches=PATCHES, lift=LIFT)
    figures = answer.summary["sky_view"]
    apart = rays_apart(bench, answer, lambda site: sum(clears_terrain(z, site + [0, 0, LIFT], d) for d in DIRECTIONS))
    return Row(
        f"sky, `terrain`'s vertices × Tregenza: {figures['count'] * len(DIRECTIONS) / 1e6:.0f} M rays",
        ms,
        peer="cuBQL",
        peer_value=81,
        check=f"{figures['mean']:.4f} reach the sky; {apart} rays from brute force at {CHECKED_SITES} sites",
        correct=figures["missing"] == 0 and apart <= 2 and (not bench.full or abs(figures["mean"] - 0.4293) <= 0.0003),
    )


def public_row(bench, name, spacing):
    scene = bench.daemon.store(DATA / "meshes" / name)
    samples = bench.daemon.sample(mesh=scene, spacing=spacing)
    at = bench.daemon.store(samples["points"] + spacing / 100 * samples["normals"].astype("f8"))
    ms, answer = bench.compute_ms("sky_view", scene=scene, at=at, patches=PATCHES, lift=0)
    mesh, count = bench.daemon.get(object=scene).result, answer.summary["sky_view"]["count"]
    apart = rays_apart(bench, answer, lambda site: (first_hits(mesh, site, DIRECTIONS)[1] < 0).sum())
    check = f"{apart} rays from brute force at {CHECKED_SITES} sites"
    return Row(
        f"sky, samples of {name} × Tregenza: {count * len(DIRECTIONS) / 1e6:.0f} M rays",
        ms,
        check=check,
        correct=apart <= 2,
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
                "sky view of a mesh",
                ms,
                **measured("Embree's occlusion rays", wall_ms(lambda: scene.open_rays(origins, DIRECTIONS), 3)),
                check=f"{differing:.0e} of the rays differ",
                correct=differing < 1e-4,
            )


def terrain_heights(z, x, y):
    """In closed form: each square of the terrain is cut along its rising diagonal."""
    (u, column), (v, row) = np.modf(x), np.modf(y)
    row, column = row.astype(int), column.astype(int)
    corner = np.where(u > v, z[row, column + 1], z[row + 1, column])
    return z[row, column] * (1 - np.maximum(u, v)) + corner * abs(u - v) + z[row + 1, column + 1] * np.minimum(u, v)


def map_row(bench, z, terrain):
    side = bench.sized(4096, 1024, axes=2)
    ms, answer = bench.compute_ms("distance_map", scene=terrain, shape=[side, side], outputs=["height"])
    grid, figures = bench.daemon.get(object=answer["handle"]), answer.summary["height"]
    cells = np.random.default_rng(1).integers(side, size=(100_000, 2))
    error = abs(
        grid["height"][cells[:, 1], cells[:, 0]] - terrain_heights(z, *(cells * grid["spacing"] + grid["origin"]).T)
    )
    return Row(
        f"{side}² `distance_map` straight down on `terrain`",
        ms,
        peer="cuBQL",
        peer_value=1.54,
        check=f"mean height {figures['mean']:.3f}, {figures['missing']} misses, within {error.max():.1e}",
        correct=figures["missing"] == 0
        and error.max() < 1e-3
        and (not bench.full or abs(figures["mean"] + 1.85) <= 0.03),
    )


def measure(bench):
    side = bench.sized(1024, 128, axes=2)
    mesh = cached(f"terrain-{side}", lambda: workloads.terrain(side))
    terrain, z = bench.daemon.store(mesh), mesh["vertices"][:, 2].astype("f8").reshape(side, side)
    yield map_row(bench, z, terrain)
    yield sky_row(bench, z, terrain)
    if (DATA / "meshes" / "delft_rd.obj").exists() and bench.scale in (1, None):
        yield public_row(bench, "delft_rd.obj", 2 if bench.small else 0.25)
    if not bench.on_gpu:
        yield from beside_embree(bench)
