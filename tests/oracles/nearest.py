"""Closest points by brute force, and sums over neighbours, in float64."""

import numpy as np
from scipy.spatial import cKDTree


def _dot(a, b):
    return np.einsum("...d,...d->...", a, b)


def segment_distance(points, start, end):
    edge = end - start
    share = np.clip(_dot(points - start, edge) / np.maximum(_dot(edge, edge), 1e-300), 0, 1)
    return np.linalg.norm(points - start - share[..., None] * edge, axis=-1)


def triangle_distance(points, a, b, c):
    sides = ((a, b), (b, c), (c, a))
    normal = np.cross(b - a, c - a)
    area = np.linalg.norm(normal, axis=-1)
    over = np.all([_dot(np.cross(normal, end - start), points - start) > 0 for start, end in sides], 0)
    over &= area > 1e-12 * _dot(b - a, b - a)
    height = np.abs(_dot(points - a, normal)) / np.maximum(area, 1e-300)
    return np.where(over, height, np.min([segment_distance(points, *side) for side in sides], 0))


def corners_of(target):
    """[primitives, corners, 2 or 3]"""
    return np.asarray(target["vertices"], "f8")[target["faces" if "faces" in target else "segments"]]


def distance_table(target, points):
    """From every point to every face or segment."""
    corners = corners_of(target).swapaxes(0, 1)
    return (triangle_distance if len(corners) == 3 else segment_distance)(np.asarray(points, "f8")[:, None], *corners)


def distances(target, points):
    """To a mesh or a polyline. Only primitives that their bounding spheres rule out are skipped."""
    corners = corners_of(target)
    centres = corners.mean(1)
    radii = np.linalg.norm(corners - centres[:, None], axis=-1).max(1)
    measure = triangle_distance if corners.shape[1] == 3 else segment_distance

    def least(point):
        gaps = centres - point
        to_centres = np.sqrt(_dot(gaps, gaps))
        return measure(point, *corners[to_centres - radii <= to_centres.min() * (1 + 1e-9)].swapaxes(0, 1)).min()

    return np.array([least(point) for point in np.asarray(points, "f8")])


def blended_distances(points, normals, sites, sigma, min_weight=1):
    """The formula of cloud_to_volume."""

    def blend(site, near):
        gaps = site - points[near].astype("f8")
        weights = np.exp(-_dot(gaps, gaps) / (2 * sigma**2))
        return weights @ _dot(normals[near], gaps) / weights.sum() if near and weights.sum() >= min_weight else np.nan

    return np.array(list(map(blend, sites, cKDTree(points).query_ball_point(sites, 3 * sigma))))


def plane_normals(points, neighbors):
    """Each point's direction of least spread among its nearest, either way round."""
    near = points[cKDTree(points).query(points, neighbors)[1]]
    near -= near.mean(1, keepdims=True)
    return np.linalg.eigh(near.swapaxes(1, 2) @ near)[1][..., 0]


def relative_error(found, expected, positions):
    """The largest, in units of the target's diagonal + the distance."""
    diagonal = np.linalg.norm(np.nanmax(positions, 0).astype("f8") - np.nanmin(positions, 0))
    return np.max(np.abs(found - expected) / (diagonal + np.abs(expected)))


def assert_accurate(found, expected, positions):
    error = relative_error(found, expected, positions)
    assert error <= 1e-6, error
