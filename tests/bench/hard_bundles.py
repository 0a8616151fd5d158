"""Seeded, hard bundle-adjustment problems.

Each function returns workloads.py's dict: cameras [C,9], points, observations, camera_index, point_index.
`with_truth=True` returns (problem, truth). `shared(problem)` turns `aerial` into poses with one RADIAL lens.

  landmarks(C)  like Venice and Final: photographs of very unequal clusters that few tracks link, zooms of 1:8, Zipf
                track lengths, a far skyline, and each cluster off by its own similarity. 5,600 observations a camera.
  drive(C)      like Ladybug: a four-camera car on a closed lap, points near the epipole and the horizon, and drift
                that leaves the loop open. 670 observations a camera.
  aerial(C)     nadir strips over gentle ground with one lens, starting domed, with the focal length off and no
                distortion.

Noise is Student's t (3 degrees of freedom, scale 0.4 px). A share `outliers` of the observations is off by 4 to
`worst` px: what survives geometric verification. Points start where a pipeline would put them: on the ray of one
drifted camera, at a depth that is the more wrong the less parallax there is. No point starts behind a camera.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from bench.workloads import in_blocks

BLOCK = 200_000  # points made at a time


def _look(direction, up, rng, wobble):
    """World-to-camera matrices of BAL cameras, which look down -z."""
    z = -direction / np.linalg.norm(direction, axis=1, keepdims=True)
    x = np.cross(up, z)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return Rotation.from_rotvec(rng.normal(0, wobble, z.shape)).as_matrix() @ np.stack([x, np.cross(z, x), z], 1)


def _project(turns, centres, lenses, camera, points, point):
    """The pixels, the undistorted rays and the depths."""

    def project(camera, point):
        p = np.einsum("nij,nj->ni", turns[camera], points[point] - centres[camera])
        q = -p[:, :2] / p[:, 2:]
        r2, lens = (q * q).sum(1, keepdims=True), lenses[camera]
        return np.c_[lens[:, :1] * (1 + r2 * (lens[:, 1:2] + r2 * lens[:, 2:3])) * q, q, -p[:, 2]]

    found = in_blocks(project, camera, point)
    return found[:, :2], found[:, 2:4], found[:, 4]


def _build(rng, true, start, half, count, anchors, depths, partners, tail, longest, outliers, worst, with_truth):
    """Each point is made on a ray of an anchor camera, and is seen by those of its proposed partners that face it."""
    (turns, centres, lenses), parts, made = true, [], 0
    for n in np.diff(np.r_[0:count:BLOCK, count]):
        anchor = anchors(n)
        ray = np.c_[rng.uniform(-1, 1, (n, 2)) * half / lenses[anchor, :1], -np.ones(n)]
        world = np.einsum("nji,nj->ni", turns[anchor], ray)
        depth = depths(anchor, world)
        points = centres[anchor] + depth[:, None] * world
        tries = np.minimum(1 + rng.zipf(tail, n), longest)
        point = np.repeat(np.arange(n), tries)
        key = np.sort(np.r_[point, np.arange(n)] * len(centres) + np.r_[partners(anchor[point], tries[point]), anchor])
        point, camera = np.divmod(key[np.r_[True, key[1:] > key[:-1]]], len(centres))  # np.unique is much slower
        pixel, q, z = _project(turns, centres, lenses, camera, points, point)
        ratio = z / depth[point] * lenses[anchor[point], 0] / lenses[camera, 0]  # features match over a limited scale
        keep = (ratio > 0.25) & (ratio < 4) & (np.abs(q) * lenses[camera, :1] <= 1.001 * half).all(1)
        point, camera, pixel = point[keep], camera[keep], pixel[keep]

        baseline = np.full(n, 1e-9)
        across = np.cross(centres[camera] - centres[anchor[point]], world[point])
        np.maximum.at(baseline, point, np.linalg.norm(across, axis=1))
        spread = np.minimum(0.01 + 2 * depth / (baseline * lenses[anchor, 0]), 0.7)
        ray[:, :2] *= lenses[anchor, :1] / start[2][anchor, :1]
        guess = depth * start[3][anchor] * np.exp(spread * rng.normal(size=n))
        guess = start[1][anchor] + guess[:, None] * np.einsum("nji,nj->ni", start[0][anchor], ray)
        seen, _, z = _project(*start[:3], camera, guess, point)
        keep = (z > 0) & (np.abs(seen - pixel).max(1) < half[0] / 2)
        keep &= np.bincount(point[keep], minlength=n)[point] >= 2
        used, point = np.unique(point[keep], return_inverse=True)
        pixel = pixel[keep] + 0.4 * rng.standard_t(3, (len(point), 2))
        wrong = rng.random(len(point)) < outliers
        angle, size = rng.uniform(0, 2 * np.pi, wrong.sum()), 4 * (worst / 4) ** rng.random(wrong.sum())
        pixel[wrong] += size[:, None] * np.c_[np.cos(angle), np.sin(angle)]
        parts.append((guess[used], pixel, camera[keep].astype("i4"), (point + made).astype("i4"), points[used], wrong))
        made += len(used)
    guess, pixel, camera, point, points, wrong = map(np.concatenate, zip(*parts))

    def rows(turns, centres, lenses, *_):
        return np.c_[Rotation.from_matrix(turns).as_rotvec(), -np.einsum("nij,nj->ni", turns, centres), lenses]

    problem = {
        "cameras": rows(*start),
        "points": guess,
        "observations": pixel,
        "camera_index": camera,
        "point_index": point,
    }
    return (problem, {"cameras": rows(*true), "points": points, "outlier": wrong}) if with_truth else problem


def _jiggle(rng, turns, sigma):
    return Rotation.from_rotvec(rng.normal(0, sigma, (len(turns), 3))).as_matrix() @ turns


def landmarks(cameras=1778, seed=1, points_per_camera=900, outliers=0.02, worst=100, with_truth=False):
    rng = np.random.default_rng(seed)
    groups = max(3, round(cameras**0.5 / 2.5))
    share = rng.permutation(1 / np.arange(1, groups + 1))
    sizes = 8 + rng.multinomial(cameras - 8 * groups, share / share.sum())
    first, group = np.cumsum(sizes) - sizes, np.repeat(np.arange(groups), sizes)
    sites = np.c_[45.0 * np.arange(groups), rng.normal(0, 6, groups), np.full(groups, 10.0)]
    bearing = rng.normal(0, 1, cameras) * rng.permutation(np.geomspace(0.04, 0.4, groups))[group]
    distance = 45 * np.exp(rng.normal(0, 0.35, cameras))
    centres = sites[group] + distance[:, None] * np.c_[np.sin(bearing), -np.cos(bearing), 0 * bearing]
    centres[:, 2] = rng.normal(1.7, 0.2, cameras)
    turns = _look(sites[group] + rng.normal(0, [6, 1, 2], (cameras, 3)) - centres, [0, 0, 1.0], rng, 0.02)
    focal = np.clip(1200 * np.exp(rng.normal(0, 0.45, cameras)), 650, 5200)
    lenses = np.c_[focal, rng.normal([-0.04, 0.005], [0.04, 0.005], (cameras, 2))]
    popularity = 0.15 + np.exp(rng.normal(0, 1.2, cameras))
    cumulative = np.r_[0, np.cumsum(popularity)]

    def depths(anchor, world):
        facade = np.clip((sites[group[anchor], 1] - centres[anchor, 1]) / np.maximum(world[:, 1], 0.2), 10, None)
        far = rng.random(len(anchor)) < 0.04
        return facade * np.where(
            far, 10 ** rng.uniform(0.5, 2.3, len(anchor)), np.exp(rng.normal(0, 0.08, len(anchor)))
        )

    def partners(anchor, tries):
        hop = rng.choice([-1, 0, 1], len(anchor), p=[0.01, 0.98, 0.01])
        g = np.clip(group[anchor] + hop, 0, groups - 1)
        at = rng.uniform(cumulative[first[g]], cumulative[first[g] + sizes[g]])
        return np.clip(np.searchsorted(cumulative, at) - 1, 0, cameras - 1)

    twist = Rotation.from_rotvec(np.cumsum(rng.normal(0, 0.01, (groups, 3)), 0)).as_matrix()
    scale = np.exp(np.cumsum(rng.normal(0, 0.02, groups)))
    steps = np.einsum("nij,nj->ni", twist, np.diff(sites, axis=0, prepend=sites[:1])) * scale[:, None]
    zoom = np.exp(
        np.clip(0.1 * rng.standard_t(2, cameras), -0.7, 0.7)
    )  # a wrong focal length, made up for by standing further off
    moved = np.einsum("nij,nj->ni", twist[group], centres - sites[group]) * (scale[group] * zoom)[:, None]
    start = (
        _jiggle(rng, turns @ twist[group].transpose(0, 2, 1), 0.003),
        (sites[0] + np.cumsum(steps, 0))[group] + moved,
        lenses * np.c_[zoom, np.zeros((cameras, 2))],
        scale[group] * zoom,
    )
    return _build(
        rng,
        (turns, centres, lenses),
        start,
        np.array([640, 480.0]),
        cameras * points_per_camera,
        lambda n: rng.choice(cameras, n, p=popularity / popularity.sum()),
        depths,
        partners,
        1.65,
        600,
        outliers,
        worst,
        with_truth,
    )


def drive(cameras=1724, seed=2, points_per_camera=170, outliers=0.02, worst=100, with_truth=False):
    rng = np.random.default_rng(seed)
    stops = (cameras + 3) // 4
    stop, side = np.divmod(np.arange(cameras), 4)
    speed = np.clip(1 + 0.9 * np.sin(np.arange(stops) / 9) + rng.normal(0, 0.1, stops), 0.05, None)
    angle = 2.3 * np.pi * np.cumsum(speed) / speed.sum()  # a little more than one lap
    radius = speed.sum() / (2.3 * np.pi) * (1 + 0.12 * np.sin(3 * angle)) + 0.1 * angle
    road = np.c_[radius * np.cos(angle), radius * np.sin(angle), rng.normal(0, 0.01, stops)]
    steps = np.diff(road, axis=0, prepend=2 * road[:1] - road[1:2])
    heading = np.arctan2(steps[:, 1], steps[:, 0])
    yaw = heading[stop] + np.array([0, 1.1, -1.1, np.pi])[side]
    facing = np.c_[np.cos(yaw), np.sin(yaw), 0 * yaw]
    centres, turns = np.cumsum(steps, 0)[stop] + 0.05 * facing, _look(facing, [0, 0, 1.0], rng, 0.01)
    lenses = np.array([400, -0.03, 0.003]) + rng.normal(0, [4, 0.003, 0.0003], (4, 3))[side]

    def depths(anchor, world):
        sideways = np.abs(world[:, 0] * np.sin(heading[stop[anchor]]) - world[:, 1] * np.cos(heading[stop[anchor]]))
        wall = rng.uniform(5, 14, len(anchor)) / np.maximum(sideways, 0.03)
        ground = 2.2 / np.maximum(-world[:, 2], 1e-3)
        return np.minimum(wall, ground) * np.where(
            rng.random(len(anchor)) < 0.04, 10 ** rng.uniform(0.5, 2, len(anchor)), 1
        )

    def partners(anchor, tries):
        away = rng.choice([-1, 1], len(anchor)) * rng.integers(1, 3 + tries // 2)
        other = np.where(rng.random(len(anchor)) < 0.3, rng.integers(0, 4, len(anchor)), side[anchor])
        again = np.searchsorted(angle, angle[stop[anchor]] + 2 * np.pi)
        near = np.where((again < stops) & (rng.random(len(anchor)) < 0.1), again, stop[anchor])
        return np.clip(4 * (near + away) + other, 0, cameras - 1)

    walk = (
        np.cumsum(rng.normal(0, 1, (stops, 4)), 0) / stops**0.5 * min(0.1, 8 / stops)
    )  # the lap misses by a few metres
    twist, scale = Rotation.from_rotvec(0.4 * walk[:, :3]).as_matrix(), np.exp(walk[:, 3])
    path = np.cumsum(np.einsum("nij,nj->ni", twist, steps) * scale[:, None], 0)
    start = (
        _jiggle(rng, turns @ twist[stop].transpose(0, 2, 1), 0.003),
        path[stop] + 0.05 * facing + rng.normal(0, 0.02, (cameras, 3)),
        np.tile([405.0, 0, 0], (cameras, 1)),
        scale[stop],
    )
    return _build(
        rng,
        (turns, centres, lenses),
        start,
        np.array([410, 600.0]),
        cameras * points_per_camera,
        lambda n: rng.integers(0, cameras, n),
        depths,
        partners,
        1.7,
        120,
        outliers,
        worst,
        with_truth,
    )


def aerial(cameras=2000, seed=3, points_per_camera=600, outliers=0.02, worst=100, with_truth=False):
    rng = np.random.default_rng(seed)
    length = max(4, round((3 * cameras) ** 0.5))
    strip, along = np.divmod(np.arange(cameras), length)
    centres = np.c_[22.0 * along, 60.0 * strip, np.full(cameras, 100.0)] + rng.normal(0, [1, 1, 0.4], (cameras, 3))
    up = np.c_[np.where(strip % 2, -1.0, 1.0), np.zeros((cameras, 2))]
    turns = _look(np.tile([0, 0, -1.0], (cameras, 1)), up, rng, 0.01)
    lenses = np.tile([3650, -0.11, 0.06], (cameras, 1))

    def depths(anchor, world):
        x, y, _ = (centres[anchor] + 100 * world).T
        ground = 2 * np.sin(x / 90) * np.cos(y / 130) + rng.exponential(0.4, len(x))
        return (centres[anchor, 2] - ground) / -world[:, 2]

    def partners(anchor, tries):
        hop = rng.choice([-1, 0, 1], len(anchor), p=[0.06, 0.88, 0.06])
        ahead = np.clip(along[anchor] + rng.choice([-3, -2, -1, -1, 1, 1, 2, 3], len(anchor)), 0, length - 1)
        return np.clip((strip[anchor] + hop) * length + ahead, 0, cameras - 1)

    offset = (centres - centres.mean(0))[:, :2]
    bend = 0.12 / np.abs(offset).max()  # the rim is tilted by 7 degrees
    twist = Rotation.from_rotvec(bend * np.c_[-offset[:, 1], offset[:, 0], np.zeros(cameras)]).as_matrix()
    domed = centres + np.c_[np.zeros((cameras, 2)), -bend / 2 * (offset**2).sum(1)] + rng.normal(0, 0.3, (cameras, 3))
    start = (
        _jiggle(rng, turns @ twist.transpose(0, 2, 1), 0.003),
        domed,
        np.tile([3900.0, 0, 0], (cameras, 1)),
        np.full(cameras, 1.07),
    )
    return _build(
        rng,
        (turns, centres, lenses),
        start,
        np.array([2736, 1824.0]),
        cameras * points_per_camera,
        lambda n: rng.integers(0, cameras, n),
        depths,
        partners,
        1.6,
        24,
        outliers,
        worst,
        with_truth,
    )


def shared(problem):
    """The same residuals with COLMAP's axes, and the first camera's lens for all."""
    cameras, flip = problem["cameras"], Rotation.from_rotvec([np.pi, 0, 0])
    f, k1, k2 = cameras[0, 6:]
    return {key: problem[key] for key in ("points", "camera_index", "point_index")} | {
        "poses": np.c_[(flip * Rotation.from_rotvec(cameras[:, :3].copy())).as_rotvec(), cameras[:, 3:6] * [1, -1, -1]],
        "observations": problem["observations"] * [1, -1],
        "lenses": np.array([[f, 0, 0, k1, k2]]),
        "lens_models": ["RADIAL"],
        "lens_index": np.zeros(len(cameras), "i4"),
    }
