"""Measures of a mesh."""

import numpy as np


def volume(mesh):
    corners = (mesh["vertices"] - mesh["vertices"].mean(0, dtype="f8"))[mesh["faces"]]
    return np.linalg.det(corners).sum() / 6


def open_edges(mesh):
    """The edges, [N, 2], whose reverse is in no face. Fails if an edge is used twice in one direction."""
    edges = mesh["faces"][:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).astype("i8")
    keys, reverses = np.sort(edges @ [1 << 32, 1]), np.sort(edges @ [1, 1 << 32])
    assert np.diff(keys).all(), "more than two faces meet at an edge, or two face opposite ways"
    unmatched = np.setdiff1d(keys, reverses, assume_unique=True)
    return np.stack([unmatched >> 32, unmatched & 0xFFFFFFFF], 1)


def is_closed(mesh):
    return len(mesh["faces"]) > 0 and len(open_edges(mesh)) == 0
