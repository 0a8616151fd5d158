"""Grids in slabs, in parts and on the device."""

import os

import numpy as np
import pytest
from oracles.grids import assert_close, assert_figures, noise
from scipy import ndimage
from support.daemon import Daemon

RNG = np.random.default_rng(1)
TURN = [[0.9, -0.3, 0.1, 20], [0.3, 0.9, -0.2, -9], [-0.1, 0.2, 0.95, 4], [0, 0, 0, 1]]
VOLUME, IMAGE = (520, 61, 68), (1500, 1444)


def calls(shape):
    """A method, its fields, and by how much its values may depend on the slabs."""
    rank = len(shape)
    points = RNG.uniform(-5, np.add(shape[::-1], 5), (3000, rank))
    return [
        ("convolve", {"kernel": noise(RNG, (4, 3, 5)[-rank:]), "border": "wrap"}, 1e-5),
        ("convolve", {"kernel": noise(RNG, (11, 10, 10) if rank == 3 else (32, 33)) / 500, "border": "mirror"}, 1e-5),
        ("convolve", {"sigma": 2}, 1e-6),
        ("gradient", {"outputs": ["gradient", "magnitude"]}, 0),
        ("curvature", {}, 0),
        ("resample", {"transform": TURN, "order": 0, "border": "wrap"}, 0),
        ("resample", {"transform": TURN}, 1e-6),
        ("resample", {"at": {"spacing": 2.3}, "order": 3, "border": "nearest"}, 1e-5),
        ("resample", {"at": points, "order": 3, "border": "wrap"}, 1e-5),
        ("reorient", {"operation": "rotate"}, 0),
        ("reorient", {"operation": "flip_vertical"}, 0),
        ("crop", {"start": [3, 2, 1][:rank], "stop": [size - 1 for size in shape]}, 0),
        ("paste", {"patch": noise(RNG, [size - 40 for size in shape]), "start": [30, 2, 1][:rank]}, 0),
        ("fill", {"seed": 5}, 0),
        ("fill", {"slice_values": np.arange(shape[0])}, 0),
    ]


def each_call(*shapes):
    return pytest.mark.parametrize(
        ("shape", "method", "fields", "tolerance"),
        [pytest.param(shape, *call, id=f"{len(shape)}D-{call[0]}") for shape in shapes for call in calls(shape)],
    )


def gappy(shape):
    values = noise(np.random.default_rng(2), shape)
    values[shape[0] // 2, 20] = np.nan
    return values


def arrays(result):
    return {name: value for name, value in result.items() if isinstance(value, np.ndarray)}


@each_call(VOLUME, IMAGE)
def test_a_tiny_budget_gives_the_same_values(geomd, tight, shape, method, fields, tolerance):
    values = gappy(shape)
    whole, cut = (daemon.call(method, grid=values, **fields) for daemon in (geomd, tight))
    assert cut.usage["peak_device_bytes"] < values.nbytes
    estimate = geomd.call(method, grid=values, **fields, estimate=True).summary
    assert whole.usage["peak_device_bytes"] <= estimate["full_device_bytes"]
    for name, expected in arrays(whole.result).items():
        assert np.allclose(cut[name], expected, 0, tolerance, equal_nan=True)
        if name in whole.summary:
            assert_figures(cut.summary[name], cut[name])


@each_call((90, 45, 47), (90, 100))
def test_parts_of_a_stored_grid_join_up(geomd, shape, method, fields, tolerance):
    fields = {"grid": geomd.store({"values": gappy(shape)})} | fields
    whole = geomd.call(method, **fields)
    size = len(next(iter(arrays(whole.result).values()))) // 5
    *parts, last = geomd.parts(method, **fields, parts={"size": size, "overlap": 3})
    for name, expected in arrays(whole.result).items():
        for part in parts:
            assert_close(part["result"][name], expected[part["offset"] :][:size], tolerance)
        assert parts[-1]["offset"] + size >= len(expected)
        if name in whole.summary:
            assert_figures(last["summary"][name], expected)


@pytest.mark.parametrize("budget", ["geomd", "tight"])
def test_kept_results_feed_the_next_method(request, budget):
    daemon, values = request.getfixturevalue(budget), noise(np.random.default_rng(3), (300, 60, 70), "u2")
    negative = daemon.negate(grid=values, keep=True)["handle"]
    smooth = daemon.convolve(grid=negative, sigma=1, border="wrap", keep=True)["handle"]
    turned = daemon.reorient(grid=smooth, operation="transpose", keep=True, profile=True)
    found = daemon.get(object=turned["handle"])["values"]
    assert_close(found, ndimage.gaussian_filter((~values).astype("f8"), 1, mode="wrap").swapaxes(1, 2), 1e-5 * 65535)
    assert_figures(turned.summary["values"], found)
    assert ("upload" in [stage["name"] for stage in turned.usage["stages"]]) == (budget == "tight")
    for handle in negative, smooth, turned["handle"]:
        daemon.delete(object=handle)


def test_more_cells_than_32_bits_count(geomd):
    if geomd.status()["device"] != "cuda" and not os.environ.get("GEOMD_TEST_LARGE"):
        pytest.skip("there is no GPU, and the CPU takes long; set GEOMD_TEST_LARGE=1")
    shape, tail = [2100, 1024, 1027], [2090, 1000, 1000]
    with Daemon() as daemon:

        def corner(method, **fields):
            answer = daemon.call(method, **fields, keep=True)
            values = daemon.crop(grid=answer["handle"], start=tail)["values"]
            daemon.delete(object=answer["handle"])
            return values, answer.summary

        grid = daemon.fill(grid={"shape": shape}, max=255, dtype="u8", keep=True)["handle"]
        values = daemon.crop(grid=grid, start=tail)["values"]
        assert len(np.unique(values)) == 256
        assert np.array_equal(corner("negate", grid=grid)[0], ~values)
        assert np.array_equal(corner("reorient", grid=grid, operation="transpose")[0], values.swapaxes(1, 2))
        assert np.array_equal(corner("resample", grid=grid, order=0)[0], values)
        assert np.array_equal(corner("paste", grid=grid, patch=~values, start=tail)[0], ~values)
        assert daemon.resample(grid=grid, at=[[1003, 1002, 2091]])["values"] == values[1, 2, 3]
        kernel = np.arange(27.0).reshape(3, 3, 3) / 351
        filtered, summary = corner("convolve", grid=grid, kernel=kernel)
        assert_close(filtered[1:, 1:, 1:], ndimage.convolve(values.astype("f8"), kernel)[1:, 1:, 1:], 255e-5)
        assert summary["values"]["count"] == np.prod(shape)
