"""Machined parts, about 100 across, and simulated scans of them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation
from support.shapes import box, joined, moved, tube

from bench.workloads import blob


def carved(daemon, distance, half_size, spacing=1.0):
    """The solid in which distance(x, y, z) is negative."""
    z, y, x = np.meshgrid(*(np.arange(-half - 1.37, half + 2, spacing) for half in half_size[::-1]), indexing="ij")
    grid = {"values": distance(x, y, z).astype("f4"), "origin": [x.min(), y.min(), z.min()], "spacing": spacing}
    mesh = daemon.isosurface(grid=grid)
    return {"vertices": mesh["vertices"], "faces": mesh["faces"]}


def slab(*places_and_halves):
    return np.max([np.abs(place) - half for place, half in places_and_halves], 0)


def flange(x, y, z):
    """Six bolt holes, and a keyway that breaks their symmetry."""
    radius, angle = np.hypot(x, y), (np.arctan2(y, x) + np.pi / 6) % (np.pi / 3) - np.pi / 6
    body = np.minimum(slab((radius, 50), (z + 10, 5)), slab((radius, 25), (z, 15)))
    bolts = 5 - np.hypot(radius * np.cos(angle) - 38, radius * np.sin(angle))
    return np.max([body, 14 - radius, bolts, -slab((x - 14, 6), (y, 4))], 0)


def bracket(x, y, z):
    """Bent sheet, 2.5 thick."""
    sheet = np.minimum(slab((x, 50), (y, 25), (z + 18.75, 1.25)), slab((x + 48.75, 1.25), (y, 25), (z, 20)))
    return np.max([sheet, 7 - np.hypot(x - 25, y - 8), 5 - np.hypot(y + 6, z - 6)], 0)


def holed_plate(x, y, z):
    """3 thick. Only three small holes tell its four poses apart."""
    holes = [radius - np.hypot(x - at_x, y - at_y) for radius, at_x, at_y in [(4, 30, 15), (3, -35, -12), (3, -10, 18)]]
    return np.max([slab((x, 50), (y, 30), (z, 1.5)), *holes], 0)


PARTS = {
    "smooth": lambda _: blob(64) | {"vertices": 42 * blob(64)["vertices"].astype("f8")},
    "flange": lambda daemon: carved(daemon, flange, [50, 50, 15]),
    "bracket": lambda daemon: carved(daemon, bracket, [50, 25, 20]),
    "holed plate": lambda daemon: carved(daemon, holed_plate, [50, 30, 2]),
    "plate": lambda _: box([100, 60, 3]),
    "shaft": lambda _: tube(15, 100, 96, [True, True]),
}


def random_pose(rng, reach=100):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(random_state=rng).as_matrix(), rng.uniform(-reach, reach, 3)
    return pose


@dataclass
class Scan:
    points: np.ndarray  # in the part's frame
    true_points: np.ndarray  # without noise
    on_part: np.ndarray
    normals: np.ndarray


def scan_from_one_side(daemon, part, rng, rays=30_000, noise=0.05, table=True):
    """As seen from a random direction above. The part stands on a round table, and 1% of the points are strays."""
    low, high = part["vertices"].min(0), part["vertices"].max(0)
    centre, radius = (low + high) / 2, np.linalg.norm(high - low) / 2
    top = tube(1.1 * radius, 1, 64, [False, True])
    top = {"vertices": top["vertices"] + [*centre[:2], low[2] - 1], "faces": top["faces"][-64:]}
    view = Rotation.from_euler("xz", [rng.uniform(25, 60), rng.uniform(0, 360)], degrees=True)
    origins = centre + view.apply(np.c_[rng.uniform(-1.2, 1.2, (rays, 2)), np.full(rays, 3)] * radius)
    scene = joined(part, top) if table else part
    hits = daemon.cast_rays(
        scene=scene, at=origins, directions=view.apply([0, 0, -1]), outputs=["hit", "index", "normal"]
    )
    seen = hits["index"] >= 0
    true_points, on_part = hits["hit"][seen], hits["index"][seen] < len(part["faces"])
    points = true_points + rng.normal(0, noise, true_points.shape)
    strays = rng.random(len(points)) < 0.01 * table
    points[strays] = centre + rng.uniform(-radius, radius, (strays.sum(), 3))
    return Scan(points, true_points, on_part & ~strays, hits["normal"][seen])


def misfit(daemon, target, scan, pose):
    """How far from the part `pose` puts the scanned places, at the worst. A symmetric equivalent also gives 0."""
    return daemon.project_points(target=target, at=moved(scan.true_points[scan.on_part], pose))["distance"].max()
