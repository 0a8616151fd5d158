"""Small objects with known answers."""

import numpy as np


def cube():
    """[0,1]³, 12 triangles, normals out. Faces 2 and 3 are the top."""
    vertices = np.array([[x, y, z] for z in (0, 1) for y in (0, 1) for x in (0, 1)], "f8")
    quads = np.array([[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5]], "i4")
    return {"vertices": vertices, "faces": quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)}


def cube_distance(points):
    """The signed distance to cube(), in closed form."""
    beyond = np.abs(np.asarray(points, "f8") - 0.5) - 0.5
    return np.linalg.norm(np.maximum(beyond, 0), axis=-1) + np.minimum(beyond.max(-1), 0)


def grid_centres(grid):
    """The world position of every cell of a grid in an answer, [..., 3]."""
    cells = np.stack(np.meshgrid(*map(np.arange, grid["shape"]), indexing="ij")[::-1], -1) * grid["spacing"]
    origin = np.pad(grid["origin"], (0, 3 - len(grid["origin"])))
    return cells @ np.array(grid.get("axes", np.eye(3))).T[: cells.shape[-1]] + origin


def moved(points, transform):
    transform = np.asarray(transform)
    return points @ transform[:3, :3].T + transform[:3, 3]
