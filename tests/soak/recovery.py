"""How soon the daemon is free after a cancellation, and serving after a device fault."""

import contextlib
import time

import httpx
from support import faults
from support.client import ApiError, refused
from support.daemon import Daemon
from support.raw import eventually, job_state, post, slow_call
from support.shapes import cube


def ms_until(condition):
    began = time.perf_counter()
    eventually(condition)
    return 1e3 * (time.perf_counter() - began)


def freeing_ms(daemon, job, hang_up):
    with post(daemon, "project_points", slow_call(daemon) | {"job": job}) as connection:
        eventually(lambda: job_state(daemon, job) == "running" and daemon.job_status(job=job)["progress"] > 0)
        connection.close() if hang_up else daemon.job_cancel(job=job)
        return ms_until(lambda: daemon.status()["running"] == 0)


def recovery_ms(daemon, handle):
    def answers():
        with contextlib.suppress(ApiError, httpx.TransportError):
            return daemon.project_points(target=handle, at=[[0, 0, 3]])["distance"] == [2]

    faults.arm(daemon, faults.DEVICE_ERROR)
    began = time.perf_counter()
    with refused("unavailable"):
        daemon.project_points(target=handle, at=[[0, 0, 3]])
    eventually(answers)
    return 1e3 * (time.perf_counter() - began)


def run(rounds):
    with Daemon() as daemon:
        daemon.expects_restarts = True
        cancel, hang_up = (max(freeing_ms(daemon, f"{how} {i}", how) for i in range(rounds)) for how in (False, True))
        handle = daemon.store(cube())
        recovery = max(recovery_ms(daemon, handle) for _ in range(rounds))
        assert daemon.status()["restarts"] == rounds
    return (
        f"at worst of {rounds}: free {cancel:.0f} ms after a cancel and {hang_up:.0f} ms after a hang-up; "
        f"the same handle answers {recovery:.0f} ms after a device fault"
    )
