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


def box(size, corner=(0, 0, 0)):
    return cube() | {"vertices": cube()["vertices"] * size + corner}


def joined(*meshes):
    starts = np.cumsum([0] + [len(mesh["vertices"]) for mesh in meshes])
    faces = [mesh["faces"] + start for mesh, start in zip(meshes, starts, strict=False)]
    return {
        "vertices": np.concatenate([mesh["vertices"] for mesh in meshes]),
        "faces": np.concatenate(faces).astype("i4"),
    }


def tube(radius, length, sides, ends=(False, False)):
    """Along z from 0, facing outward. `ends` says which are closed, by a fan."""
    here = np.arange(sides)
    ring, following = (
        radius * np.c_[np.cos(here * 2 * np.pi / sides), np.sin(here * 2 * np.pi / sides)],
        (here + 1) % sides,
    )
    vertices = np.r_[np.c_[ring, 0 * here], np.c_[ring, 0 * here + length], [[0, 0, 0], [0, 0, length]]]
    faces = [np.c_[here, following, following + sides], np.c_[here, following + sides, here + sides]]
    fans = [np.c_[following, here, 0 * here + 2 * sides], np.c_[here, following, 0 * here + sides + 1] + sides]
    faces += [fan for fan, closed in zip(fans, ends, strict=True) if closed]
    return {"vertices": vertices, "faces": np.concatenate(faces).astype("i4")}
