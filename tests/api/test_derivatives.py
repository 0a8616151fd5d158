import numpy as np
import pytest
from oracles.grids import DTYPES, assert_close, assert_figures, centres, noise, to_world
from scipy.spatial.transform import Rotation

CURVATURES = ["mean", "gaussian", "k1", "k2"]
TURNED = Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix()
SHEARED = np.array([[1, 0.3, 0], [0, 1, -0.2], [0.1, 0, 1]])


def numpy_gradient(grid):
    values = grid["values"].astype("f8")
    steps = [np.gradient(values, axis=axis) if size > 1 else 0 * values for axis, size in enumerate(values.shape)]
    return np.stack(steps[::-1], -1) @ np.linalg.inv(to_world(grid)[: values.ndim, : values.ndim])


@pytest.mark.parametrize("seed", range(40))
def test_the_gradient_is_numpys_in_the_world(geomd, seed):
    rng = np.random.default_rng(seed)
    rank = 2 + seed % 2
    shape = [*rng.choice([1, 2, 3, 11, 19], rank - 1), rng.choice([1, 2, 3, 4, 5, 8, 131, 136, 515])]
    grid = {"values": noise(rng, shape, rng.choice([*DTYPES, *["f4"] * 10]))}
    grid["spacing"] = list(rng.uniform(0.5, 3, rank) * rng.choice([-1, 1], rank))
    if rank == 3:
        grid["axes"] = [np.eye(3), TURNED, SHEARED][seed % 3].tolist()
    answer = geomd.gradient(grid=grid, outputs=["gradient", "magnitude"])
    expected, tolerance = numpy_gradient(grid), 1e-5 * max(np.abs(grid["values"].astype("f8")).max(), 1)
    assert_close(answer["gradient"], expected, tolerance)
    assert_close(answer["magnitude"], np.linalg.norm(expected, axis=-1), tolerance)
    assert_figures(answer.summary["magnitude"], answer["magnitude"])


def test_a_nan_reaches_only_the_differences_that_hold_it(geomd):
    for dtype in "f4", "f8":
        values = noise(np.random.default_rng(1), (7, 8, 12), dtype)
        values[3, 4, 4] = values[0, 2, 11] = np.nan
        expected = np.stack(np.gradient(values.astype("f8"))[::-1], -1)
        assert_close(geomd.gradient(grid=values)["gradient"], expected, 1e-5)


def test_wide_types_keep_their_digits(geomd):
    values = 1e9 + noise(np.random.default_rng(2), (20, 9, 10), "f8")
    assert_close(geomd.gradient(grid=values)["gradient"], numpy_gradient({"values": values}), 1e-5)


def test_each_channel_has_its_own_gradient(geomd):
    image = noise(np.random.default_rng(3), (9, 14, 3), "u1")
    expected = np.stack([numpy_gradient({"values": image[..., channel]}) for channel in range(3)], 2)
    assert_close(geomd.gradient(grid={"shape": [9, 14], "values": image})["gradient"], expected, 1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("axes", [np.eye(3), TURNED, SHEARED, np.diag([1.0, -1, 1])])
def test_a_spheres_signed_distance(geomd, axes, dtype):
    grid = {"shape": [26, 64, 63], "spacing": [1, 1, 2.5], "axes": axes.tolist()}
    points = centres(grid)
    radius = np.linalg.norm(points - points.mean((0, 1, 2)), axis=-1)
    answer = geomd.curvature(grid=grid | {"values": (radius - 20).astype(dtype)}, outputs=CURVATURES)
    inside = np.pad(radius[1:-1, 1:-1, 1:-1] >= 20, 1)
    for name, power in zip(CURVATURES, [1, 2, 1, 1], strict=True):
        assert np.abs(answer[name] * radius**power - 1)[inside].max() < 0.02
        assert_figures(answer.summary[name], answer[name])


@pytest.mark.parametrize("width", [9, 12])
@pytest.mark.parametrize("axes", [np.eye(3), SHEARED])
def test_a_quadric_is_exact_up_to_the_edges(geomd, axes, width):
    grid = {"shape": [10, 11, width], "spacing": [0.5, -1, 2], "axes": axes.tolist()}
    points, hessian = centres(grid), np.array([[1, 0.3, -0.2], [0.3, -0.5, 0.4], [-0.2, 0.4, 0.1]])
    slope = points @ hessian + [20, 3, 1]
    grid["values"] = ((slope + np.array([20, 3, 1])) * points).sum(-1).astype("f4") / 2
    length = np.linalg.norm(slope, axis=-1)[..., None, None]
    tangent = np.eye(3) - slope[..., None] * slope[..., None, :] / length**2
    shape_operator = tangent @ hessian @ tangent / length
    mean = np.trace(shape_operator, axis1=-2, axis2=-1) / 2
    gaussian = 2 * mean**2 - (shape_operator**2).sum((-1, -2)) / 2
    spread = np.sqrt(mean**2 - gaussian)
    answer = geomd.curvature(grid=grid, outputs=CURVATURES)
    for name, expected in zip(CURVATURES, [mean, gaussian, mean + spread, mean - spread], strict=True):
        assert_close(answer[name], expected, 2e-3 * np.abs(expected).max())
    assert_close(geomd.curvature(grid=grid)["mean"], answer["mean"], 1e-6)


@pytest.mark.parametrize("shape", [(37, 50, 4), (70, 41, 132), (40, 70, 256)])
def test_the_mean_alone_is_the_same_in_the_middle_of_a_volume_and_in_slabs(geomd, tight, shape):
    """Asked for alone, it has a kernel of its own."""
    values = noise(np.random.default_rng(4), shape)
    values[20, 20, -1] = values[9, 33, 0] = np.nan
    grid = {"values": values, "spacing": [0.5, -1, 2]}
    expected, alone = geomd.curvature(grid=grid, outputs=CURVATURES)["mean"], geomd.curvature(grid=grid)
    np.testing.assert_allclose(alone["mean"], expected, 1e-5, 1e-5)
    assert_figures(alone.summary["mean"], alone["mean"])
    np.testing.assert_array_equal(tight.curvature(grid=grid)["mean"], alone["mean"])


def test_a_circle_and_a_flat_field(geomd):
    radius = np.hypot(*np.mgrid[20:60, 20:70])
    answer = geomd.curvature(grid=radius, outputs=CURVATURES)
    for name in "mean", "k1", "k2":
        assert np.abs(answer[name] * radius - 1)[1:-1, 1:-1].max() < 0.01
    assert not answer["gaussian"].any()
    flat = geomd.curvature(grid=np.full((3, 4, 5), 0.1, "f4"), outputs=CURVATURES)
    assert all(np.isnan(flat[name]).all() for name in CURVATURES)
