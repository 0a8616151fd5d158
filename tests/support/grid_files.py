"""Grids to files and back through a daemon, for the tests of the formats."""

import numpy as np

from support.client import Upload, refused


def read(geomd, name, content):
    return geomd.get(object=Upload(name, bytes(content)))


def save(geomd, thing, path, format=None):
    """Writes an object, a Path or an Upload to `path`, and returns the warnings."""
    answer = geomd.get(object=thing, format=format or path.name.split(".", 1)[1])
    path.write_bytes(answer.content)
    return warnings_of(answer)


def warnings_of(answer):
    return " ".join(answer.summary.get("warnings", []))


def affine_of(grid):
    """The 4 x 4 matrix from a cell's (x, y, z) index to the world."""
    spacing, origin = np.ones(3), np.zeros(3)
    spacing[: len(grid.get("spacing", []))] = grid.get("spacing", [])
    origin[: len(grid.get("origin", []))] = grid.get("origin", [])
    affine = np.eye(4)
    affine[:3] = np.column_stack([np.array(grid.get("axes", np.eye(3))) * spacing, origin])
    return affine


def assert_same_values(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def assert_cuts_are_refused(geomd, name, content, spare=0, cuts=24):
    """Every shorter file is an error that names it, unless no more than the last `spare` bytes are gone."""
    for length in {*np.linspace(1, len(content) - spare - 1, cuts, dtype=int)}:
        with refused(saying=name.removesuffix(".gz")):
            read(geomd, name, content[:length])
