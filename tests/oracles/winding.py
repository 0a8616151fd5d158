"""Winding numbers by brute force, in float64."""

import numpy as np


def face_shares(mesh, sites):
    """Each face's solid angle over 4π, [sites, faces]."""
    rays = np.asarray(mesh["vertices"], "f8")[mesh["faces"]] - np.asarray(sites, "f8")[:, None, None]
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    a, b, c = np.moveaxis(rays, 2, 0)
    volume = (a * np.cross(b, c)).sum(-1)
    return np.arctan2(volume, 1 + (a * b + b * c + c * a).sum(-1)) / (2 * np.pi)


def winding_number(mesh, sites):
    sites = np.reshape(sites, (-1, 3))
    step = max(1, 100_000 // len(mesh["faces"]))
    return np.concatenate([face_shares(mesh, sites[i : i + step]).sum(1) for i in range(0, len(sites), step)])


def centroid_winding(mesh):
    """At each face's centroid, without that face."""
    shares = face_shares(mesh, np.asarray(mesh["vertices"], "f8")[mesh["faces"]].mean(1))
    np.fill_diagonal(shares, 0)
    return shares.sum(1)


def crossing_faces(mesh):
    """Which faces have an edge that pierces another face, or are pierced by one."""
    corners = mesh["vertices"].astype("f8")[mesh["faces"]]
    pierces = np.zeros((len(corners),) * 2, bool)
    a, b, c = (corners[None, :, k] for k in range(3))

    def side(p, q, r, s):
        value = np.einsum("...d,...d", np.cross(q - p, r - p), s - p)
        return np.sign(value) * (np.abs(value) > 1e-13)

    for k in range(3):
        p, q = corners[:, None, k], corners[:, None, (k + 1) % 3]
        around = side(p, q, a, b) + side(p, q, b, c) + side(p, q, c, a)
        pierces |= (side(a, b, c, p) * side(a, b, c, q) < 0) & (np.abs(around) == 3)
    return pierces.any(0) | pierces.any(1)
