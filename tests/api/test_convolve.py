import numpy as np
import pytest
from oracles import grids
from oracles.grids import BORDERS, DTYPES, assert_close, assert_figures, noise
from scipy import ndimage
from support.client import refused

FFT_KERNELS = [(11, 10, 12), (35, 32)]


def unit_kernel(rng, shape):
    kernel = rng.normal(size=shape)
    return kernel / np.abs(kernel).sum()


@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (4, 4), (3, 2, 4), (5, 5, 5), (1, 6, 7)])
def test_an_impulse_shows_the_kernel_flipped_and_centred_as_scipy_does(geomd, shape):
    impulse = np.zeros([11] * len(shape), "f4")
    impulse[(5,) * len(shape)] = 1
    kernel = 1.0 + np.arange(np.prod(shape)).reshape(shape)
    assert_close(geomd.convolve(grid=impulse, kernel=kernel)["values"], ndimage.convolve(impulse, kernel), 0)


@pytest.mark.parametrize("seed", range(60))
def test_any_kernel_border_and_type(geomd, seed):
    rng = np.random.default_rng(seed)
    rank, border = 2 + seed % 2, BORDERS[seed % 5]
    values = noise(rng, rng.choice([1, 2, 3, 7, 13, 31, 36, 131 if rank == 2 else 20], rank), rng.choice(DTYPES))
    kernel = unit_kernel(rng, rng.integers(1, rng.choice([4, 8, 16]), rank))
    if seed % 3 == 0:
        lines = np.meshgrid(*(unit_kernel(rng, size) for size in kernel.shape), indexing="ij")
        kernel = np.prod(lines, 0)
    answer = geomd.convolve(grid=values, kernel=kernel, border=border, border_value=0.5)
    assert answer["values"].dtype == "f4"
    scale = max(np.abs(values.astype("f8")).max(), 1)
    assert_close(answer["values"], grids.convolve(values, kernel, border, 0.5), 1e-5 * scale)
    assert_figures(answer.summary["values"], answer["values"])


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("size", [(3, 3, 3), (5, 5, 5), (7, 7, 7), (3, 3), (5, 5), (7, 7), *FFT_KERNELS])
def test_grids_of_many_tiles(geomd, size, border):
    rng = np.random.default_rng(1)
    values, kernel = noise(rng, (29, 37, 140) if len(size) == 3 else (150, 1100)), unit_kernel(rng, size)
    answer = geomd.convolve(grid=values, kernel=kernel, border=border, border_value=-2)
    assert_close(answer["values"], grids.convolve(values, kernel, border, -2), 1e-5)
    assert_figures(answer.summary["values"], answer["values"])


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(("shape", "size"), [((5, 7), (41, 53)), ((3, 1, 5), (20, 9, 23)), ((2, 3), (1, 700))])
def test_a_kernel_larger_than_the_grid(geomd, shape, size, border):
    rng = np.random.default_rng(2)
    values, kernel = noise(rng, shape), unit_kernel(rng, size)
    found = geomd.convolve(grid=values, kernel=kernel, border=border, border_value=1)["values"]
    assert_close(found, grids.convolve(values, kernel, border, 1), 1e-5)


@pytest.mark.parametrize("seed", range(30))
def test_large_kernels_of_any_shape_on_grids_of_any_shape(geomd, seed):
    rng = np.random.default_rng(seed)
    size = rng.permutation([(1, 30, 96), (2, 21, 25), (9, 11, 13), (1, 97, 12), (3, 4, 80)][seed % 5])
    values, kernel, border = noise(rng, rng.integers(1, 70, 3)), unit_kernel(rng, size), BORDERS[seed // 6]
    found = geomd.convolve(grid=values, kernel=kernel, border=border, border_value=1)["values"]
    assert_close(found, grids.convolve(values, kernel, border, 1), 1e-5)


@pytest.mark.parametrize("size", [(70, 66, 65), (55, 54, 100), (600, 530)])
def test_a_kernel_whose_transform_takes_several_passes(geomd, size):
    rng = np.random.default_rng(3)
    values, kernel = noise(rng, np.array(size) // 2), unit_kernel(rng, size)
    expected = grids.convolve(values, kernel)
    assert_close(geomd.convolve(grid=values, kernel=kernel)["values"], expected, 1e-4 * np.ptp(expected))


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("sigma", [0, 0.5, 1, 1.5, 2, 2.5, 3, 4.2, [0, 2, 0.7], [3, 0, 0]])
def test_gaussians(geomd, sigma, border):
    volume = noise(np.random.default_rng(4), (27, 41, 37))
    for values, widths in (volume, sigma), (volume[0], sigma[1:] if isinstance(sigma, list) else sigma):
        answer = geomd.convolve(grid=values, sigma=widths, border=border, border_value=3)
        assert_close(answer["values"], ndimage.gaussian_filter(values.astype("f8"), widths, mode=border, cval=3), 1e-5)
        assert_figures(answer.summary["values"], answer["values"])


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(70, 41, 261), (2100, 271), (9, 5, 16), (3, 70, 528)])
def test_gaussians_of_many_layers_and_of_rows_that_end_in_a_sliver(geomd, shape, border):
    values = noise(np.random.default_rng(9), shape)
    found = geomd.convolve(grid=values, sigma=1.5, border=border, border_value=3)["values"]
    assert_close(found, ndimage.gaussian_filter(values.astype("f8"), 1.5, mode=border, cval=3), 1e-5)


def test_a_gaussian_far_wider_than_the_grid_gives_its_mean(geomd):
    values = noise(np.random.default_rng(5), (9, 20, 11))
    assert_close(geomd.convolve(grid=values, sigma=5e4)["values"], np.full(values.shape, values.mean()), 1e-5)


def test_channels_are_filtered_apart_and_attributes_stay(geomd):
    image = noise(np.random.default_rng(6), (40, 70, 3), "u1")
    grid = {"shape": [40, 70], "colors": image, "origin": [5, 6], "spacing": [2, -3], "crs": "EPSG:2100"}
    answer = geomd.convolve(grid=grid, sigma=1.2)
    assert_close(answer["values"], ndimage.gaussian_filter(image.astype("f8"), (1.2, 1.2, 0)), 255e-5)
    assert [answer[name] for name in ("origin", "spacing", "crs")] == [[5, 6], [2, -3], "EPSG:2100"]


@pytest.mark.parametrize("size", [(3, 3, 3), (2, 5, 3), (4, 7), (9, 3), *FFT_KERNELS])
@pytest.mark.parametrize("holes", [False, True])
def test_a_nan_spreads_only_where_the_kernel_has_weight(geomd, size, holes):
    rng = np.random.default_rng(7)
    values = noise(rng, (24, 25, 26) if len(size) == 3 else (90, 95))
    values.flat[[0, values.size // 2 + 300]] = np.nan
    kernel = unit_kernel(rng, size) * (rng.random(size) > 0.1 * holes)
    expected = ndimage.convolve(values.astype("f8"), kernel)
    answer = geomd.convolve(grid=values, kernel=kernel)
    assert_close(answer["values"], expected, 1e-5)
    assert_figures(answer.summary["values"], answer["values"])


@pytest.mark.parametrize("sigma", [1, 1.3, [0, 1, 2]])
def test_a_nan_spreads_only_as_far_as_a_gaussian_reaches(geomd, sigma):
    values = noise(np.random.default_rng(8), (30, 30, 30))
    values[15, 14, 13] = np.nan
    assert_close(geomd.convolve(grid=values, sigma=sigma)["values"], ndimage.gaussian_filter(values, sigma), 1e-5)


@pytest.mark.parametrize(
    ("fields", "field", "saying"),
    [
        ({}, "kernel", "either"),
        ({"kernel": [[1]], "sigma": 1}, "kernel", "not both"),
        ({"kernel": [1, 2, 1]}, "kernel", "[3]"),
        ({"kernel": np.ones((3, 3, 3))}, "kernel", "2D"),
        ({"kernel": np.ones((0, 3))}, "kernel", "[0, 3]"),
        ({"kernel": [[1e300]]}, "kernel", ""),
        ({"sigma": [1, 2, 3]}, "sigma", "one number"),
        ({"sigma": -1}, "sigma", "-1"),
        ({"sigma": 1, "border": "edge"}, "border", "edge"),
        ({"sigma": 1, "field": "height"}, "field", "height"),
        ({"sigma": 1, "grid": {"shape": [4, 4]}}, "grid", ""),
        ({"sigma": 1, "grid": np.zeros((0, 4), "f4")}, "grid", "nothing"),
    ],
)
def test_bad_requests_are_refused_by_name(geomd, fields, field, saying):
    with refused(field=field, saying=saying):
        geomd.convolve(**{"grid": np.ones((4, 4))} | fields)
