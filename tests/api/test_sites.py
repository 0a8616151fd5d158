"""The sites driver, seen through project_points on a cube: chunks, tiles, masks, transforms and parts."""

import numpy as np
import pytest
from support.client import refused
from support.daemon import Daemon
from support.raw import eventually, job_state
from support.shapes import cube, cube_distance, grid_centres, moved

MIRROR = np.array([[0, 2, 0, 1], [2, 0, 0, -1], [0, 0, 0.5, 0.25], [0, 0, 0, 1]])


@pytest.fixture(scope="module")
def tiny():
    with Daemon("--device-memory", "160K") as daemon:
        yield daemon


def signed(daemon, at, **fields):
    return daemon.project_points(target=cube(), at=at, sign="normal", **fields)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("stored", [False, True])
def test_unordered_points_in_chunks_within_the_budget(geomd, tiny, keep, stored):
    rng = np.random.default_rng(2)
    points, mask = rng.normal(0.5, 1, (50001, 3)).astype("f4"), rng.random(50001) < 0.9
    points[::1000] = np.nan
    expected = np.where(mask, cube_distance(points), np.nan)
    for daemon in (geomd, tiny):
        answer = signed(daemon, daemon.store(points) if stored else points, mask=mask, keep=keep)
        distance = daemon.get(object=answer["handle"])["distance"] if keep else answer["distance"]
        np.testing.assert_allclose(distance, expected, atol=1e-5)
        figures = answer.summary["distance"]
        assert (figures["missing"], figures["min"]) == (np.isnan(expected).sum(), np.nanmin(distance))
        assert figures["rms"] == pytest.approx(np.sqrt(np.nanmean(distance.astype("f8") ** 2)), 1e-12)
    assert answer.usage["chunks"] > 5 and answer.usage["peak_device_bytes"] <= 160 << 10


@pytest.mark.parametrize("shape", [[37, 41, 43], [2, 301, 211], [1, 2, 70001], [97, 1, 1], [233, 311], [0, 5, 5]])
def test_a_tiled_grid_in_chunks_of_slices_rows_and_pieces_of_rows(geomd, tiny, shape):
    grid = {"shape": shape, "origin": [2, -0.5, 0.25], "spacing": [-3 / shape[-1], 2 / shape[-2], 0.03][: len(shape)]}
    for daemon in (geomd, tiny):
        answer = signed(daemon, grid)
        assert (answer["kind"], answer["shape"], answer["spacing"]) == ("grid", shape, grid["spacing"])
        np.testing.assert_allclose(answer["distance"], cube_distance(grid_centres(grid)), atol=1e-5)


def test_a_spacing_alone_is_a_grid_around_the_target(geomd):
    answer = signed(geomd, {"spacing": 0.25})
    assert (answer["shape"], answer["origin"]) == ([11, 11, 11], [-0.75] * 3)
    for fields in ({"at": {"spacing": 0.5, "margin": 1}}, {"at": {"spacing": 0.5}, "margin": 1}):
        assert signed(geomd, **fields)["shape"] == [7, 7, 7]


def test_a_raster_gives_heights(geomd):
    answer = signed(geomd, {"values": np.array([[3, np.nan], [0.5, -2]]), "origin": [0.25, 0.25], "spacing": 0.5})
    np.testing.assert_array_equal(answer["distance"], [[2, np.nan], [-0.25, 2]])
    assert "values" not in answer.result


def test_kept_geometry_is_taken_after_the_transform(geomd):
    kept = geomd.get(object=signed(geomd, cube(), transform=MIRROR, keep=True)["handle"])
    np.testing.assert_allclose(kept["vertices"], moved(cube()["vertices"], MIRROR))
    np.testing.assert_allclose(kept["distance"], cube_distance(kept["vertices"]), atol=1e-5)
    assert np.linalg.det(kept["vertices"][kept["faces"]]).sum() / 6 == pytest.approx(2)

    grid = {"shape": [3, 4, 5], "origin": [0, 0, 0], "spacing": [0.2, 0.3, 0.4]}
    answer = signed(geomd, grid, transform=MIRROR)
    np.testing.assert_allclose(grid_centres(answer.result), moved(grid_centres(grid), MIRROR), atol=1e-12)
    np.testing.assert_allclose(answer["distance"], cube_distance(grid_centres(answer.result)), atol=1e-5)


def test_no_sites_is_an_empty_result(geomd):
    answer = signed(geomd, [], outputs=["distance", "closest"])
    assert answer["closest"].shape == (0, 3)
    assert answer.summary["distance"] == {"count": 0, "missing": 0, "min": None, "max": None, "mean": None, "rms": None}


@pytest.mark.parametrize(
    ("size", "overlap", "offsets"), [(4, 1, [0, 3, 6]), (4, 0, [0, 4, 8]), (5, 0, [0, 5]), (99, 3, [0]), (9, 8, [0, 1])]
)
@pytest.mark.parametrize("at", [{"shape": [10, 50, 60], "spacing": 0.1}, np.linspace(-1, 2, 30).reshape(10, 3)])
def test_parts_overlap_and_are_summarized_once(geomd, at, size, overlap, offsets):
    whole = geomd.project_points(target=cube(), at=at)
    *parts, last = geomd.parts("project_points", target=cube(), at=at, parts={"size": size, "overlap": overlap})
    assert [part["offset"] for part in parts] == offsets
    for part in parts:
        rows = slice(part["offset"], part["offset"] + size)
        np.testing.assert_array_equal(part["result"]["distance"], whole["distance"][rows])
        if whole["kind"] == "grid":
            np.testing.assert_allclose(grid_centres(part["result"]), grid_centres(whole.result)[rows])
    assert last["summary"]["distance"] == pytest.approx(whole.summary["distance"])


def test_a_slow_reader_holds_a_few_parts_and_no_lane():
    with Daemon() as daemon:
        idle = daemon.status()["host_used_bytes"]
        fields = {"target": cube(), "at": {"shape": [100000, 512, 512]}, "parts": {"size": 1}, "max_distance": 1}
        stream = daemon.parts("project_points", **fields, job="stream")
        assert next(stream)["offset"] == 0
        eventually(lambda: (status := daemon.status())["running"] == 0 and status["queue_depth"] == 1)
        assert daemon.status()["host_used_bytes"] - idle < 5 << 20

        daemon.job_cancel(job="stream")
        *_, last = stream
        assert last["code"] == "canceled" and last.pop("error") == last
        stream = daemon.parts("project_points", **fields, job="abandoned")
        next(stream)
        stream.close()
        eventually(lambda: job_state(daemon, "abandoned") == "canceled")


def test_a_target_too_large_for_the_budget_says_how_much_it_needs(tiny):
    soup = np.random.default_rng(3).random((30000, 3))
    with refused("resource_exhausted", saying="--device-memory is 160 KiB"):
        tiny.project_points(target={"vertices": soup, "faces": np.arange(30000).reshape(-1, 3)}, at=soup)
