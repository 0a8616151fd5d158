"""Handles, the state directory, and the caches."""

import numpy as np
import pytest
from support import wire
from support.client import refused
from support.daemon import Daemon
from support.raw import QUICK_CALL
from support.shapes import cube, cube_distance


def test_the_same_content_has_the_same_handle_however_it_is_spelled(geomd, tight):
    handle = geomd.store(cube())
    assert handle == "mesh-9b940140c4631443e1f87d82813259bf"  # on every daemon, in every release
    assert (
        tight.store({"kind": "mesh", "faces": cube()["faces"].astype("i8"), "vertices": cube()["vertices"]}) == handle
    )
    assert geomd.store(QUICK_CALL["target"]) == geomd.store(handle) == handle
    assert geomd.store(cube() | {"crs": "EPSG:2100"}) != handle


def test_every_type_and_attribute_survives_a_restart(tmp_path):
    fields = {f"field {code}": np.arange(8).astype(code) for code in wire.CODES}
    mesh = (
        cube() | fields | {"face_ids": np.arange(24).reshape(12, 2), "crs": "EPSG:2100", "meta": {"note": "é", "n": 3}}
    )
    with Daemon(state_dir=tmp_path) as daemon:
        handle, kept = daemon.store(mesh), daemon.project_points(**QUICK_CALL, keep=True)["handle"]
        stored_result = daemon.store(kept)
        daemon.kill()
    with Daemon(state_dir=tmp_path) as daemon:
        back = daemon.get(object=handle).result
        assert set(back) == set(mesh) | {"kind"}
        for name, value in mesh.items():
            np.testing.assert_array_equal(back[name], value, strict=True)
        assert daemon.get(object=stored_result, outputs=["distance"]).result == {"kind": "cloud", "distance": [2]}
        with refused("not_found", "object"):
            daemon.get(object=kept)


def test_describe(geomd):
    summary = geomd.describe(object=cube()).summary
    assert summary["arrays"] == {
        "vertices": {"dtype": "f64", "shape": [8, 3]},
        "faces": {"dtype": "i32", "shape": [12, 3]},
    }
    assert (summary["min"], summary["max"], summary["area"], summary["closed"]) == ([0] * 3, [1] * 3, 6, True)
    unwelded = {"vertices": cube()["vertices"][cube()["faces"].ravel()], "faces": np.arange(36).reshape(12, 3)}
    assert geomd.describe(object=unwelded).summary["closed"]
    assert not geomd.describe(object=unwelded | {"faces": unwelded["faces"][2:]}).summary["closed"]

    grid = geomd.describe(object={"values": np.zeros((2, 5)), "origin": [10, 20], "spacing": [1, -2]}).summary
    assert (grid["shape"], grid["min"], grid["max"]) == ([2, 5], [10, 18], [14, 20])
    assert geomd.describe(object=np.array([[1, 2], [np.nan, 9], [3, 0]])).summary["max"] == [3, 2]


def test_list_pages_and_delete():
    with Daemon() as daemon:
        handles = sorted(daemon.store([[i, 0, 0]]) for i in range(5))
        first = daemon.list(page_size=3)
        rest = daemon.list(page_size=3, page_token=first["next_page_token"])
        assert [entry["handle"] for entry in first["objects"] + rest["objects"]] == handles
        assert "next_page_token" not in rest.result

        daemon.project_points(target=cube(), at=handles[0])
        assert [entry["resident"] for entry in daemon.list()["objects"][:2]] == [
            ["device", "host", "disk"],
            ["host", "disk"],
        ]
        for handle in handles:
            daemon.delete(object=handle)
        with refused("not_found", "object"):
            daemon.delete(object=handles[0])
        status = daemon.status()
        assert (status["objects"], status["cached_bytes"], status["disk_used_bytes"]) == (0, 0, 0)


def test_kept_results_spill_to_the_host_and_to_disk_and_are_never_dropped():
    with Daemon("--device-memory", "4M", "--host-memory", "16M") as daemon:
        answers = [daemon.fill(grid={"shape": [64] * 3}, min=0, max=1, seed=seed, keep=True) for seed in range(24)]
        places = {entry["handle"]: entry["resident"] for entry in daemon.list()["objects"]}
        assert (places[answers[0]["handle"]], places[answers[-1]["handle"]]) == (["disk"], ["device"])
        for answer in answers:
            values = daemon.get(object=answer["handle"])["values"]
            assert values.mean(dtype="f8") == pytest.approx(answer.summary["values"]["mean"], 1e-9)
        status = daemon.status()
        assert status["used_bytes"] <= 4 << 20 and status["host_used_bytes"] <= 16 << 20


def test_trees_are_cached_and_evicted(tight):
    def misses():
        return int(tight.http.get("/metrics").text.split("\ngeomd_cache_misses_total ")[1].split()[0])

    rng, faces = np.random.default_rng(4), np.arange(45000).reshape(-1, 3)
    soups = [tight.store({"vertices": rng.random((45000, 3)) * 1e-3 + i, "faces": faces}) for i in range(16)]
    for i, soup in enumerate(soups):
        assert tight.project_points(target=soup, at=[[i, i, i + 2]])["distance"] == pytest.approx([2], abs=2e-3)
    before = misses()
    tight.project_points(target=soups[-1], at=[[0, 0, 0]])
    assert misses() == before
    tight.project_points(target=soups[0], at=[[0, 0, 0]])
    assert misses() > before and tight.status()["cached_bytes"] <= 8 << 20


def test_a_body_larger_than_memory_allows_is_spooled():
    points = np.random.default_rng(5).random((900000, 3)) + 1
    with Daemon("--host-memory", "32M") as daemon:
        distance = daemon.project_points(target=cube(), at=points)["distance"]
        np.testing.assert_allclose(distance, cube_distance(points), atol=1e-5)
        assert daemon.status()["disk_used_bytes"] == 0


def test_a_damaged_object_is_data_loss_until_it_is_put_again(tmp_path):
    with Daemon(state_dir=tmp_path) as daemon:
        handle = daemon.store(cube())
    file = tmp_path / "objects" / f"{handle}.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    with Daemon(state_dir=tmp_path) as daemon:
        with refused("data_loss", "target", "put it again"):
            daemon.project_points(target=handle, at=[[0, 0, 3]])
        daemon.store(cube())
    with Daemon(state_dir=tmp_path) as daemon:
        assert daemon.project_points(target=handle, at=[[0, 0, 3]])["distance"] == [2]


def test_a_state_directory_in_use_or_from_the_future_is_refused(tmp_path):
    with Daemon(state_dir=tmp_path), pytest.raises(RuntimeError, match="in use by another geomd"):
        Daemon(state_dir=tmp_path)
    (tmp_path / "format").write_text("2\n")
    with pytest.raises(RuntimeError, match="newer release"):
        Daemon(state_dir=tmp_path)


def test_a_background_jobs_text_is_delivered_although_it_outgrows_the_disk():
    call = {"target": cube(), "at": np.random.default_rng(3).normal(0, 1, (20_000, 3)).astype("f4"), "format": "csv"}
    with Daemon("--disk", "1200K") as daemon:
        text = daemon.project_points(**call).content
        assert len(text) > 1200 << 10
        assert daemon.job_result(job=daemon.project_points(**call, background=True).job).content == text


def test_a_full_disk_fails_that_call_alone():
    with Daemon("--disk", "1M") as daemon:
        with refused("resource_exhausted", saying="--disk"):
            daemon.store(np.zeros((50000, 3)))
        assert not [path for path in daemon.state_dir.glob("*/*")]
        assert daemon.store(cube())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("columns", [2, 3])
def test_the_bounds_leave_out_points_that_are_not_finite(geomd, dtype, columns):
    points = np.random.default_rng(1).normal(0, 1, (20_001, columns)).astype(dtype)
    points[[0, 7000, 13_000, -1], :2] = [[np.nan, 9], [-9, np.inf], [9, np.nan], [-np.inf, 9]]
    summary, finite = geomd.describe(object=points).summary, points[np.isfinite(points).all(1)]
    assert [summary["min"], summary["max"]] == [finite.min(0).tolist(), finite.max(0).tolist()]
