"""Grid filters in float64, from NumPy and SciPy."""

import numpy as np
from scipy import ndimage, signal

BORDERS = ["reflect", "nearest", "mirror", "wrap", "constant"]
DTYPES = ["bool", "u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"]
PAD_MODES = {"reflect": "symmetric", "nearest": "edge", "mirror": "reflect", "wrap": "wrap", "constant": "constant"}


def noise(rng, shape, dtype="f4"):
    """Values that span an integer type, or -1 to 1."""
    if np.dtype(dtype).kind == "f":
        return rng.uniform(-1, 1, shape).astype(dtype)
    if np.dtype(dtype).kind == "b":
        return rng.random(shape) < 0.5
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_close(found, expected, tolerance):
    """With NaN in the same places."""
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def assert_figures(figures, values):
    answered = values[~np.isnan(values)].astype("f8")
    assert (figures["count"], figures["missing"]) == (answered.size, values.size - answered.size)
    if answered.size:
        rms = np.sqrt(np.mean(answered**2))
        found = [figures[name] for name in ("min", "max", "mean", "rms")]
        assert_close(np.array(found), np.array([answered.min(), answered.max(), answered.mean(), rms]), 1e-6 * rms)


def convolve(values, kernel, border="reflect", border_value=0.0):
    """Padding and a valid convolution, because SciPy's own borders fail for kernels far longer than the axis."""
    widths = [(size - 1 - size // 2, size // 2) for size in kernel.shape]
    options = {"constant_values": border_value} if border == "constant" else {}
    padded = np.pad(values.astype("f8"), widths, PAD_MODES[border], **options)
    return signal.fftconvolve(padded, kernel.astype("f8"), "valid")


def to_world(grid):
    """The 4×4 matrix from a cell's (x, y, z) to the world."""
    origin, spacing = np.zeros(3), np.ones(3)
    origin[: len(grid.get("origin", []))] = grid.get("origin", [])
    spacing[: len(grid.get("spacing", []))] = grid.get("spacing", [])
    matrix = np.eye(4)
    matrix[:3] = np.c_[np.asarray(grid.get("axes", np.eye(3))) * spacing, origin]
    return matrix


def centres(grid):
    """[*shape, 3]"""
    shape = grid["shape"] if "shape" in grid else grid["values"].shape
    cells = np.zeros((*shape, 3))
    cells[..., : len(shape)] = np.moveaxis(np.indices(shape)[::-1], 0, -1)
    return moved(cells, to_world(grid))


def moved(points, matrix):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def resample(grid, points, order, border="constant", border_value=np.nan):
    """The grid's `values` at points [..., 3] of the world."""
    values = grid["values"].astype("f8")
    cells = np.moveaxis(moved(points, np.linalg.inv(to_world(grid)))[..., : values.ndim], -1, 0)[::-1]
    if border == "reflect" and order == 3:  # SciPy's prefilter is inexact for this border on short axes
        values, border = np.pad(values, [(0, size) for size in values.shape], "symmetric"), "wrap"
    mode = "grid-wrap" if border == "wrap" else border
    return ndimage.map_coordinates(values, cells, order=order, mode=mode, cval=border_value)
