"""Where a grid's cells are."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FRAME = ("crs", "space", "units", "up")  # the attributes that say what coordinates mean
SAME_PLACE_CELLS = 0.01
FRAME_META = ("has_spacing", "height_units", "lonlat")


def frame_of(members: Mapping[str, Any]) -> dict[str, Any]:
    """What every block of an object's sites must say as the whole does."""
    meta = {name: value for name, value in members.get("meta", {}).items() if name in FRAME_META}
    return {name: members[name] for name in FRAME if isinstance(members.get(name), str)} | (
        {"meta": meta} if meta else {}
    )


class Lattice:
    """A grid without its fields. Cells are counted in NumPy order."""

    def __init__(self, grid: Mapping[str, Any], shape: Sequence[int]) -> None:
        self.shape = tuple(map(int, shape))
        self.rank = len(self.shape)
        self.attributes = {name: grid[name] for name in ("spacing", "axes") if grid.get(name) is not None} | frame_of(
            grid
        )
        self._origin = np.zeros(3)
        given = np.asarray(grid.get("origin", ()), "f8")
        self._origin[: len(given)] = given
        spacing = np.resize(np.asarray(grid.get("spacing", 1), "f8"), 3)
        axes = np.reshape(self.attributes.get("axes", np.eye(3)), (3, 3))
        self.steps: NDArray[Any] = (axes * spacing).T[: self.rank][::-1]  # a row for each axis: one cell, in the world

    def position(self, cell: ArrayLike) -> NDArray[Any]:
        position: NDArray[Any] = self._origin + np.asarray(cell) @ self.steps
        return position

    def has_cells_of(self, other: "Lattice") -> bool:
        corners = np.vstack([np.zeros(self.rank), np.diag(self.shape)])
        near = SAME_PLACE_CELLS * np.linalg.norm(self.steps, axis=1).min()
        return self.shape == other.shape and np.allclose(self.position(corners), other.position(corners), 0, near)

    def block(self, start: ArrayLike, shape: Sequence[int]) -> dict[str, Any]:
        """The grid of some of the cells."""
        return {"kind": "grid", "shape": list(shape), "origin": self.position(start), **self.attributes}
