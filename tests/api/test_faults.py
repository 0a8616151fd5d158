"""Injected faults: each allocation and write failing in turn, device errors, stalls and crashes."""

import contextlib
import itertools
import os

import httpx
import numpy as np
import pytest
from support import faults
from support.client import ApiError, Upload, refused
from support.daemon import Daemon
from support.raw import QUICK_CALL, eventually, job_state, post, read_response, slow_call
from support.shapes import cube, cube_distance
from support.tour import TOUR

POINTS = np.random.default_rng(6).normal(0.5, 1, (3000, 3))
TRIANGLE = Upload("triangle.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
STRIDE = 1 if os.environ.get("GEOMD_TEST_LARGE") else 7
POOL_THREADS = 4


def store_and_ask(daemon):
    answer = daemon.project_points(target=daemon.store(cube()), at=POINTS, sign="normal", profile=True)
    np.testing.assert_allclose(answer["distance"], cube_distance(POINTS), atol=1e-5)


def files_in_and_out(daemon):
    assert daemon.project_points(target=TRIANGLE, at=[[0, 0, 2]], format="csv").content.split()[-1] == b"0,0,2,2"


def chain_by_handles(daemon):
    volume = daemon.project_points(target=cube(), at={"spacing": 0.25}, sign="winding", keep=True)["handle"]
    smooth = daemon.convolve(grid=volume, sigma=0.5, keep=True)["handle"]
    assert daemon.describe(object=daemon.isosurface(grid=smooth, keep=True)["handle"]).summary["closed"]


def in_the_background(daemon):
    job = daemon.project_points(**QUICK_CALL, background=True, keep=True).job
    assert daemon.get(object=daemon.job_result(job=job)["handle"])["distance"] == [2]


def in_parts(daemon):
    *parts, last = daemon.parts("project_points", target=cube(), at=POINTS[:9], parts={"size": 4})
    if "error" in last:
        raise ApiError(last["error"])
    assert sum(len(part["result"]["distance"]) for part in parts) == 9


def sky_and_rays(daemon):
    assert daemon.sky_view(scene={"values": np.zeros((8, 8))})["sky_view"] == pytest.approx(1)
    assert daemon.cast_rays(scene=cube(), at=[[0.5, 0.25, 3]], directions=[0, 0, -1])["distance"] == pytest.approx([2])


def holdings(daemon):
    """What it holds once everything has been deleted."""
    for job in daemon.job_list()["jobs"]:
        daemon.job_delete(job=job["job"])
    for entry in daemon.list()["objects"]:
        with contextlib.suppress(ApiError):  # it may be ending with its job
            daemon.delete(object=entry["handle"])
    status = daemon.status()
    files = len(list(daemon.state_dir.glob("*/*")))
    return status["host_used_bytes"], status["used_bytes"], status["disk_used_bytes"], files


@pytest.fixture(scope="module")
def fragile():
    with Daemon() as daemon:
        yield daemon


def fail_in_turn(fragile, kind, calls, stride):
    calls(fragile)
    holdings(fragile)
    before = min(holdings(fragile) for _ in range(5))
    for skip in itertools.count(step=stride):
        faults.arm(fragile, kind, skip)
        try:
            calls(fragile)
        except ApiError as error:
            assert error.code in ("resource_exhausted", "unavailable"), (skip, error)
        if not faults.disarm(fragile, kind):
            break
        eventually(lambda: holdings(fragile)[1:] == before[1:], 10)
    eventually(lambda: holdings(fragile) <= before, 10)


@pytest.mark.parametrize("kind", [faults.HOST_ALLOCATION, faults.DEVICE_ALLOCATION, faults.FILE_WRITE])
@pytest.mark.parametrize(
    "calls", [store_and_ask, files_in_and_out, chain_by_handles, in_the_background, in_parts, sky_and_rays]
)
def test_each_failure_in_turn_gives_an_error_or_the_right_answer_and_leaks_nothing(fragile, kind, calls):
    fail_in_turn(fragile, kind, calls, STRIDE if kind == faults.HOST_ALLOCATION else 1)


@pytest.mark.large
@pytest.mark.parametrize("kind", [faults.HOST_ALLOCATION, faults.DEVICE_ALLOCATION])
@pytest.mark.parametrize("job", TOUR)
def test_each_failure_in_a_recipe_gives_an_error_or_the_right_answer_and_leaks_nothing(fragile, kind, job):
    fail_in_turn(fragile, kind, lambda daemon: job(daemon.call, 0), 1)


def test_a_failed_allocation_costs_no_later_call(fragile):
    """A file is written by any of a pool's threads, each of which may have met an earlier call's failure."""
    for skip in itertools.count():
        faults.arm(fragile, faults.HOST_ALLOCATION, skip)
        with contextlib.suppress(ApiError):
            files_in_and_out(fragile)
        if not faults.disarm(fragile, faults.HOST_ALLOCATION):
            break
        for _ in range(POOL_THREADS):
            files_in_and_out(fragile)


def test_memory_that_another_program_took_leads_to_eviction_and_then_an_error(fragile):
    kept = fragile.project_points(**QUICK_CALL, keep=True)["handle"]
    faults.arm(fragile, faults.DEVICE_ALLOCATION, count=1)
    assert fragile.project_points(**QUICK_CALL)["distance"] == [2]
    faults.arm(fragile, faults.DEVICE_ALLOCATION, count=1000)
    with refused("resource_exhausted", saying="another program"):
        fragile.project_points(**QUICK_CALL)
    faults.disarm(fragile, faults.DEVICE_ALLOCATION)
    assert fragile.get(object=kept)["distance"] == [2]


@contextlib.contextmanager
def restartable(kind, *flags):
    with Daemon(*flags) as daemon:
        daemon.expects_restarts = True
        faults.disarm(daemon, kind)
        if kind == faults.CRASH and "san.so" in open(f"/proc/{daemon.process.pid}/maps").read():  # noqa: SIM115
            pytest.skip("sanitizers keep crashes for their own reports")
        if kind == faults.DEVICE_ERROR and os.environ.get("GEOMD_TEST_WRAPPER"):
            pytest.skip("the illegal access is deliberate")
        yield daemon


def await_restart(daemon, count):
    def has_restarted():
        with contextlib.suppress(httpx.TransportError):
            return daemon.status()["restarts"] == count

    eventually(has_restarted)


@pytest.mark.parametrize("kind", [faults.DEVICE_ERROR, faults.DEVICE_STALL, faults.CRASH])
def test_after_a_fault_it_serves_again_with_the_same_socket_device_budgets_and_handles(kind):
    with restartable(kind, "--device-timeout", "2" if kind == faults.DEVICE_STALL else "60") as daemon:
        handle, before = daemon.store(cube()), daemon.status()
        with post(daemon, "project_points", slow_call(daemon) | {"job": "in flight"}) as connection:
            eventually(lambda: job_state(daemon, "in flight") == "running")
            faults.arm(daemon, kind)
            if kind != faults.CRASH:
                assert read_response(connection)[1]["code"] == "unavailable"
            await_restart(daemon, 1)
        assert daemon.project_points(target=handle, at=[[0, 0, 3]])["distance"] == [2]
        assert (daemon.status()["device"], daemon.status()["limits"]) == (before["device"], before["limits"])


@pytest.mark.parametrize("kind", [faults.DEVICE_ERROR, faults.DEVICE_STALL])
def test_a_stream_that_a_fault_cuts_short_ends_with_the_error(kind):
    with restartable(kind, "--device-timeout", "2" if kind == faults.DEVICE_STALL else "60") as daemon:
        stream = daemon.parts("project_points", **slow_call(daemon), parts={"size": 1})
        next(stream)
        faults.arm(daemon, kind)
        *_, last = stream
        assert last["code"] == last["error"]["code"] == "unavailable"
        await_restart(daemon, 1)


@pytest.mark.parametrize("kind", [faults.DEVICE_ERROR, faults.CRASH])
def test_jobs_rerun_one_at_a_time_and_one_that_faults_alone_is_failed(kind):
    with restartable(kind) as daemon:
        first, second = (daemon.project_points(**slow_call(daemon), background=True).job for _ in range(2))
        for restarts, states in enumerate([("running", "running"), ("running", "queued")]):
            eventually(lambda states=states: (job_state(daemon, first), job_state(daemon, second)) == states)
            with contextlib.suppress(httpx.TransportError):
                faults.arm(daemon, kind)
            await_restart(daemon, restarts + 1)
        with refused("internal", saying="ran alone"):
            daemon.job_result(job=first)
        eventually(lambda: job_state(daemon, second) == "running")
