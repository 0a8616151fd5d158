"""Watching, cancelling, queueing, and background jobs."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bench import workloads
from support import faults
from support.client import refused
from support.daemon import Daemon
from support.raw import QUICK_CALL, eventually, job_state, post, read_response, slow_call
from support.shapes import cube


def start(daemon, job, **fields):
    connection = post(daemon, "project_points", slow_call(daemon) | {"job": job} | fields)
    eventually(lambda: job_state(daemon, job) in ("queued", "running"))
    return connection


def test_a_foreground_call_is_watched_overtaken_and_canceled(geomd):
    with start(geomd, "watched") as connection:
        eventually(lambda: 0 < geomd.job_status(job="watched")["progress"] < 1)
        assert geomd.project_points(**QUICK_CALL)["distance"] == [2]
        assert job_state(geomd, "watched") == "running"
        with refused("failed_precondition", "job"):
            geomd.project_points(**QUICK_CALL, job="watched")
        geomd.job_cancel(job="watched")
        code, error = read_response(connection)
    assert (code, error["code"], job_state(geomd, "watched")) == (499, "canceled", "canceled")
    with refused("failed_precondition", saying="foreground"):
        geomd.job_result(job="watched")
    with refused("not_found", "job"):
        geomd.job_status(job="never sent")


def test_hanging_up_cancels(geomd):
    start(geomd, "abandoned").close()
    eventually(lambda: job_state(geomd, "abandoned") == "canceled")


def test_a_full_queue_refuses_and_a_queued_job_times_out():
    with Daemon("--max-queue", "1") as daemon:
        connections = []
        while daemon.status()["queue_depth"] == 0:
            connections.append(start(daemon, f"job {len(connections)}"))
        response = daemon.http.post("/v1/project_points", json=slow_call(daemon))
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert "--max-queue" in response.json()["message"]
        assert daemon.project_points(**QUICK_CALL)["distance"] == [2]

        connections.pop().close()
        eventually(lambda: daemon.status()["queue_depth"] == 0)
        with refused("deadline_exceeded"):
            daemon.project_points(**slow_call(daemon), timeout=0.05)
        for connection in connections:
            connection.close()


@pytest.mark.parametrize("fields", [{}, {"format": "csv"}, {"outputs": ["index", "closest"]}])
def test_a_background_job_answers_as_the_call_would(geomd, fields):
    direct = geomd.project_points(**QUICK_CALL | fields)
    job = geomd.project_points(**QUICK_CALL | fields, background=True).job
    for _ in range(2):
        later = geomd.job_result(job=job)
        np.testing.assert_equal(
            (later.result, later.summary, later.content), (direct.result, direct.summary, direct.content)
        )
    assert {"job": job, "state": "done", "progress": 1}.items() <= geomd.job_status(job=job).result.items()
    geomd.job_delete(job=job)
    with refused("not_found"):
        geomd.job_result(job=job)


def test_repeating_a_background_call_does_not_run_it_twice():
    with Daemon() as daemon:
        for _ in range(3):
            response = daemon.http.post(
                "/v1/project_points", json=QUICK_CALL | {"background": True, "job": "../é", "keep": True}
            )
            assert (response.status_code, response.json()) == (202, {"job": "../é"})
            daemon.job_result(job="../é")
        assert len(daemon.job_list()["jobs"]) == len(daemon.list()["objects"]) == 1
        with refused("failed_precondition", "job"):
            daemon.project_points(**QUICK_CALL | {"at": [[1, 1, 1]]}, background=True, job="../é")
        with refused(field="sign"):
            daemon.project_points(**QUICK_CALL, sign="up", background=True)
        daemon.job_delete(job="../é")
        assert (daemon.status()["objects"], daemon.status()["disk_used_bytes"]) == (0, 0)


def test_a_wait_that_ends_leaves_the_job_running(geomd):
    job = geomd.project_points(**slow_call(geomd), background=True).job
    with refused("deadline_exceeded"):
        geomd.job_result(job=job, timeout=0.05)
    post(geomd, "job_result", {"job": job}).close()
    eventually(lambda: job_state(geomd, job) == "running")
    geomd.job_cancel(job=job)
    with refused("canceled"):
        geomd.job_result(job=job)


def test_a_background_job_has_its_timeout_too(geomd):
    job = geomd.project_points(**slow_call(geomd), background=True, timeout=0.05).job
    with refused("deadline_exceeded"):
        geomd.job_result(job=job)
    assert geomd.job_status(job=job)["error"]["code"] == "deadline_exceeded"


def test_jobs_and_their_inputs_survive_kills(tmp_path):
    with Daemon(state_dir=tmp_path) as daemon:
        done = daemon.project_points(**QUICK_CALL, background=True, keep=True).job
        kept = daemon.job_result(job=done)["handle"]
        blockers = [daemon.project_points(**slow_call(daemon), background=True).job for _ in range(4)]
        target, at = daemon.store(cube()), daemon.project_points(**QUICK_CALL, keep=True)["handle"]
        daemon.get(object=at)
        faults.arm(daemon, faults.DEVICE_STALL, count=10**6)  # so that nothing ends before the kill
        waiting = daemon.project_points(target=target, at=at, background=True).job
        daemon.delete(object=target)
        daemon.job_cancel(job=blockers.pop())
        daemon.kill()
    for _ in range(3):  # a kill from outside never counts against a job
        with Daemon(state_dir=tmp_path) as daemon:
            eventually(lambda daemon=daemon: any(job_state(daemon, job) == "running" for job in blockers))
            daemon.kill()
    with Daemon(state_dir=tmp_path) as daemon:
        daemon.job_result(job=waiting)
        states = sorted(job["state"].replace("running", "queued") for job in daemon.job_list()["jobs"])
        assert states == ["canceled", "done", "done", *["queued"] * 3]
        for job in blockers:
            daemon.job_delete(job=job)
        assert daemon.job_result(job=waiting)["distance"] == [2]
        assert daemon.job_result(job=done)["handle"] == kept
        assert daemon.get(object=kept)["distance"] == [2]


def test_sigterm_drains(tmp_path):
    with Daemon(state_dir=tmp_path) as daemon:
        background = daemon.project_points(**slow_call(daemon), background=True).job
        stream = daemon.parts(
            "project_points", target=cube(), at={"shape": [16, 512, 512]}, parts={"size": 1}, max_distance=1
        )
        next(stream)
        daemon.signal(signal.SIGTERM)
        eventually(lambda: "draining" in daemon.log())
        assert daemon.http.get("/readyz").status_code == 503 and daemon.http.get("/healthz").status_code == 200
        with refused("unavailable", saying="stopping"):
            daemon.project_points(**QUICK_CALL)
        assert list(stream)[-1]["summary"]["distance"]["count"] > 0
        assert daemon.process.wait() == 0
    with Daemon("--grace", "0.1", state_dir=tmp_path) as daemon:
        eventually(lambda: job_state(daemon, background) == "running")
        with start(daemon, "too slow") as connection:
            daemon.signal(signal.SIGTERM)
            assert read_response(connection)[1]["code"] == "unavailable"
        assert daemon.process.wait() == 0


def test_a_query_on_a_large_target_overtakes_long_jobs():
    corners = np.random.default_rng(3).random((60000, 3))
    with Daemon() as daemon:
        target = daemon.store({"vertices": corners, "faces": np.arange(60000).reshape(-1, 3)})
        jobs = [f"long {number}" for number in range(4)]
        connections = [start(daemon, job) for job in jobs]
        assert daemon.project_points(target=target, at=corners[:1])["distance"] < 1e-5
        assert "done" not in [job_state(daemon, job) for job in jobs]
        for connection in connections:
            connection.close()


def test_a_queued_job_is_canceled_at_once():
    with Daemon() as daemon:
        jobs = [daemon.project_points(**slow_call(daemon), background=True).job for _ in range(4)]
        assert daemon.job_cancel(job=jobs[-1])["state"] == "canceled"


def test_a_repeat_is_known_while_the_job_is_being_stored_and_after_its_input_is_gone(geomd):
    call = {"target": geomd.store(cube()), "at": [[0, 0, 7]], "background": True, "job": "repeated"}
    call["at"] = geomd.store(call["at"])
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: geomd.project_points(**call).job, range(8))) == {"repeated"}
    geomd.delete(object=call["at"])
    assert geomd.project_points(**call).job == "repeated"
    with refused("not_found", "at"):
        geomd.project_points(**call | {"job": "another"})
    assert geomd.job_result(job="repeated")["distance"] == [6]


def test_a_job_that_outgrows_host_memory_fails_though_a_client_waits_for_it():
    call = QUICK_CALL | {"at": {"shape": [1, 1024, 2560]}, "max_distance": 1, "format": "npy"}  # 10 MiB, twice
    with Daemon("--host-memory", "20M", "--device-memory", "4M") as daemon:
        job = daemon.project_points(**call, background=True).job
        with refused("resource_exhausted", saying="--host-memory"):
            daemon.job_result(job=job, timeout=30)


def test_a_background_job_reserves_disk_for_a_long_history():
    with Daemon("--disk", "2M", device="cpu") as daemon:
        fields = {"bundle": workloads.street(0.015), "background": True, "time_limit": 0.01}
        with refused("resource_exhausted", saying="--disk"):
            daemon.bundle_adjust(**fields, max_iterations=50_000)
        assert "history" in daemon.job_result(job=daemon.bundle_adjust(**fields).job).summary
