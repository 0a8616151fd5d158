"""Rays against triangles by brute force, in float64 (Möller and Trumbore 1997)."""

import numpy as np


def unit(vectors):
    vectors = np.asarray(vectors, "f8")
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def corners(mesh):
    return np.asarray(mesh["vertices"], "f8")[np.asarray(mesh["faces"])]


def area_vectors(mesh):
    a, b, c = corners(mesh).transpose(1, 0, 2)
    return np.cross(b - a, c - a) / 2


def first_hits(mesh, origins, directions, least=0.0, most=np.inf):
    """Each ray's distance (NaN for a miss) and face (-1), and whether it is clear of every edge and limit, so that
    rounding cannot change the face."""
    a, b, c = corners(mesh).transpose(1, 0, 2)
    ab, ac, normal = b - a, c - a, np.cross(b - a, c - a)
    origins, directions = np.broadcast_arrays(np.asarray(origins, "f8"), unit(directions))
    found = []
    for origin, direction in zip(origins.reshape(-1, 3), directions.reshape(-1, 3), strict=True):
        with np.errstate(all="ignore"):
            facing, offset = normal @ direction, a - origin
            swept = np.cross(offset, direction)
            u, v = (swept * ac).sum(1) / facing, (swept * ab).sum(1) / -facing
            t = (offset * normal).sum(1) / facing
            margin = np.minimum.reduce([u, v, 1 - u - v, t - least, most - t])
        reached = np.where(margin >= 0, t, np.inf)
        face = reached.argmin()
        hit = reached[face] < np.inf
        found.append((t[face] if hit else np.nan, face if hit else -1, not (abs(margin) < 1e-4).any()))
    return [np.reshape(column, origins.shape[:-1]) for column in zip(*found, strict=True)]


def tregenza_directions():
    """The centres of the 145 patches; each ring starts at +y."""
    rings = [(6 + 12 * ring, count) for ring, count in enumerate([30, 30, 24, 24, 18, 12, 6])] + [(90, 1)]
    up, around = np.radians([(height, 360 * k / count) for height, count in rings for k in range(count)]).T
    return np.c_[np.cos(up) * np.sin(around), np.cos(up) * np.cos(around), np.sin(up)]
