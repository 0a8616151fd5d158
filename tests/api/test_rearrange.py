"""reorient, crop, paste, fill and negate."""

import numpy as np
import pytest
from oracles.grids import DTYPES, assert_close, assert_figures, centres, noise
from support.client import refused

OPERATIONS = {
    "transpose": lambda array, y: np.swapaxes(array, y, y + 1),
    "flip_horizontal": lambda array, y: np.flip(array, y + 1),
    "flip_vertical": lambda array, y: np.flip(array, y),
    "rotate": lambda array, y: np.rot90(array, axes=(y, y + 1)),
}


def some_grid(seed):
    rng = np.random.default_rng(seed)
    rank = 2 + seed // len(DTYPES) % 2
    shape = [5, *rng.choice([1, 2, 7, 64, 67, 131, 261], 2).tolist()][-rank:]
    channels = [[], [], [2], [3], [4], [2, 3]][rng.integers(6)]
    grid = {"shape": shape, "values": noise(rng, shape + channels, DTYPES[seed % len(DTYPES)])}
    return rng, grid | {"origin": [10.5, -3, 8][:rank], "spacing": [0.5, -2, 3][:rank]}


def assert_same(answer, expected):
    assert answer["values"].dtype == expected.dtype
    assert np.array_equal(answer["values"], expected)
    if "values" in answer.summary:
        assert_figures(answer.summary["values"], expected)


def test_rotate_turns_to_the_left(geomd):
    assert geomd.reorient(grid=[[1, 2, 3], [4, 5, 6]], operation="rotate")["values"].tolist() == [
        [3, 6],
        [2, 5],
        [1, 4],
    ]


@pytest.mark.parametrize("seed", range(40))
def test_reorient_moves_no_cell_in_the_world(geomd, seed):
    _, grid = some_grid(seed)
    y = len(grid["shape"]) - 2
    for operation, in_numpy in OPERATIONS.items():
        answer = geomd.reorient(grid=grid, operation=operation)
        assert_same(answer, in_numpy(grid["values"], y))
        assert_close(centres(answer.result), in_numpy(centres(grid), y), 1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_crop_and_paste(geomd, seed):
    rng, grid = some_grid(seed)
    start = rng.integers(0, grid["shape"])
    stop = rng.integers(start + 1, np.add(grid["shape"], 1))
    block = tuple(map(slice, start, stop))
    cropped = geomd.crop(grid=grid, start=start, stop=stop)
    assert_same(cropped, grid["values"][block])
    assert_close(centres(cropped.result), centres(grid)[block], 1e-12)

    expected = grid["values"].copy()
    expected[block] = noise(rng, expected[block].shape, expected.dtype)
    assert_same(
        geomd.paste(grid=grid, patch={"shape": cropped["shape"], "values": expected[block]}, start=start), expected
    )


def test_a_slice_out_and_in(geomd):
    volume = noise(np.random.default_rng(1), (4, 2, 3), "i2")
    assert_same(geomd.crop(grid=volume, start=[2], stop=[3]), volume[2:3])
    expected = volume.copy()
    expected[2] = [[1, 2, 3], [4, 5, 6]]
    assert_same(geomd.paste(grid=volume, patch=[[1, 2, 3], [4, 5, 6]], start=[2, 0, 0]), expected)


@pytest.mark.parametrize("dtype", DTYPES[:8])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_negate_leaves_alpha(geomd, dtype, channels):
    image = noise(np.random.default_rng(2), (5, 7, channels), dtype)
    expected = ~image
    if channels in (2, 4):
        expected[..., -1] = image[..., -1]
    assert_same(geomd.negate(grid={"shape": [5, 7], "values": image}), expected)


def test_fill_with_one_value_or_one_for_each_slice(geomd):
    assert_same(geomd.fill(grid={"shape": [2, 3]}, value=0.1), np.full((2, 3), 0.1, "f4"))
    image = {"shape": [2, 3], "values": np.zeros((2, 3, 4), "u2")}
    assert_same(geomd.fill(grid=image, value=7), np.full((2, 3, 4), 7, "u2"))
    expected = np.broadcast_to(np.array([4, -5, 6], "i1")[:, None, None], (3, 2, 5))
    assert_same(geomd.fill(grid={"shape": [3, 2, 5]}, slice_values=[4, -5, 6], dtype="i8"), expected)
    assert geomd.fill(grid={"shape": [0, 3]}, value=1)["values"].shape == (0, 3)


def test_fill_takes_null_for_nan_unless_it_is_given_something_else(geomd):
    grid = {"shape": [2, 3]}
    assert np.isnan(geomd.fill(grid=grid, value=None)["values"]).all()
    assert_same(geomd.fill(grid=grid, value=None, slice_values=[1, 1]), np.ones((2, 3), "f4"))
    with refused(field="value"):
        geomd.fill(grid=grid, value=None, dtype="u8")


def test_random_numbers_are_uniform_and_follow_from_the_seed_and_the_cell(geomd):
    def draw(shape, **fields):
        return geomd.fill(grid={"shape": shape}, **{"min": -2, "max": 6, "seed": 3} | fields)["values"]

    values = draw([40, 50, 60])
    counts = np.histogram(values, 16, (-2, 6))[0]
    assert counts.sum() == values.size
    assert np.abs(counts / counts.mean() - 1).max() < 0.05
    others = [np.roll(values, 1, axis) for axis in range(3)] + [draw([40, 50, 60], seed=4)]
    assert all(abs(np.corrcoef(values.ravel(), other.ravel())[0, 1]) < 0.015 for other in others)
    assert np.array_equal(draw([7, 8, 9]), values[:7, :8, :9])
    assert np.unique(draw([30, 30], dtype="i16")).tolist() == list(range(-2, 7))


@pytest.mark.parametrize(
    ("method", "fields", "field", "saying"),
    [
        ("reorient", {"operation": "spin"}, "operation", "spin"),
        ("crop", {"start": [0, -1]}, "start", "out of range"),
        ("crop", {"stop": [4, 6]}, "stop", "out of range"),
        ("crop", {"start": [3, 0], "stop": [2, 5]}, "stop", "no cells"),
        ("crop", {"start": [0, 0, 0]}, "start", "2 axes"),
        ("paste", {"patch": [[1, 2]], "start": [0, 4]}, "start", "out of range"),
        ("paste", {"patch": np.ones((5, 5), "u1")}, "patch", "out of range"),
        ("paste", {"patch": np.ones((2, 2, 3), "u1")}, "patch", "channels"),
        ("paste", {"patch": [[1, 300]]}, "patch", "300"),
        ("fill", {}, "value", "exactly one"),
        ("fill", {"value": 1, "seed": 2}, "value", "exactly one"),
        ("fill", {"value": 0.5}, "value", "u8"),
        ("fill", {"slice_values": [1, 2]}, "slice_values", "has 4"),
        ("fill", {"min": 5, "max": 2}, "max", "at least"),
        ("negate", {"grid": np.ones((2, 2), "f4")}, "grid", "f32"),
    ],
)
def test_bad_requests_are_refused_by_name(geomd, method, fields, field, saying):
    with refused(field=field, saying=saying):
        geomd.call(method, **{"grid": np.ones((4, 5), "u1")} | fields)


@pytest.mark.parametrize("shape", [[200_000, 200_000], [1, 2_000_000_000], [1000, 10**6, 1000]])
def test_absurd_sizes_are_refused_at_once(geomd, shape):
    with refused("resource_exhausted"):
        geomd.fill(grid={"shape": shape}, value=0, dtype="f64")
