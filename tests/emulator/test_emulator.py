"""The emulated GPU itself, and what the daemon does with cards and errors that only the emulator can show."""

import contextlib
import re
import subprocess

import httpx
import numpy as np
import pytest
from support import faults
from support.client import refused
from support.daemon import Daemon
from support.places import BUILD, EMULATED_MODULE
from support.raw import QUICK_CALL, eventually
from support.shapes import cube, cube_distance

MIB = 1 << 20
# From the toolkit's driver_types.h.
FATAL_ERRORS = {"cudaErrorContained": 226, "cudaErrorMpsClientTerminated": 810, "cudaErrorExternalDevice": 911}

needs_emulator = pytest.mark.skipif(not EMULATED_MODULE.exists(), reason="this build has no emulated GPU")


def emulated(*flags, **env):
    return Daemon(*flags, device="cuda", env={"GEOMD_TEST_DEVICE": "emulated"} | env)


def restarts(daemon):
    with contextlib.suppress(httpx.TransportError):
        return daemon.status()["restarts"]


def assert_computes_in_chunks(daemon):
    """Its budget must be small enough for these points to pass through the pipeline."""
    points = np.random.default_rng(1).normal(0.5, 1, (100_000, 3))
    for _ in range(2):
        answer = daemon.project_points(target=cube(), at=points, sign="normal")
        np.testing.assert_allclose(answer["distance"], cube_distance(points), atol=1e-5)
        assert answer.usage["chunks"] > 1


@needs_emulator
def test_it_follows_cuda_and_exposes_each_kind_of_bug():
    done = subprocess.run([BUILD / "bin" / "emulator_test"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_emulator
@pytest.mark.parametrize("name", FATAL_ERRORS)
def test_an_error_that_ends_the_context_restarts_the_daemon(name):
    with emulated(GEOMD_EMULATED_ERROR=str(FATAL_ERRORS[name])) as daemon:
        daemon.expects_restarts = True
        faults.arm(daemon, faults.DEVICE_ERROR)
        with refused("unavailable"):
            daemon.project_points(**QUICK_CALL)
        eventually(lambda: restarts(daemon) == 1)
        assert name in daemon.log()
        assert daemon.project_points(**QUICK_CALL)["distance"] == [2]


@needs_emulator
def test_another_error_fails_only_its_call():
    with emulated(GEOMD_EMULATED_ERROR="1") as daemon:
        faults.arm(daemon, faults.DEVICE_ERROR)
        with refused("internal", saying="cudaErrorInvalidValue"):
            daemon.project_points(**QUICK_CALL)
        assert restarts(daemon) == 0


@needs_emulator
def test_a_card_without_memory_pools_computes():
    with emulated("--device-memory", "4M", GEOMD_EMULATED_CARD="without pools") as daemon:
        assert_computes_in_chunks(daemon)


def test_plain_allocations_work_on_a_card_that_has_pools(geomd):
    """On the GPU under test, if there is one."""
    if geomd.status()["device"] == "cuda":
        start = Daemon("--device-memory", "4M", env={"GEOMD_FAULT_NO_POOLS": "1"})
    elif EMULATED_MODULE.exists():
        start = emulated("--device-memory", "4M", GEOMD_FAULT_NO_POOLS="1")
    else:
        pytest.skip("there is no GPU, and this build has no emulated one")
    with start as daemon:
        assert_computes_in_chunks(daemon)


@needs_emulator
@pytest.mark.parametrize(
    ("card", "flags", "device_mib", "host_mib"),
    [
        ("discrete", ["--device-memory", "1G"], 1024, 256),
        ("integrated", [], 128, 128),
        ("integrated", ["--device-memory", "32M"], 32, 224),
        ("integrated", ["--device-memory", "1G"], 192, 64),
    ],
)
def test_an_integrated_gpu_takes_its_memory_out_of_the_hosts(card, flags, device_mib, host_mib):
    with emulated("--host-memory", "256M", *flags, GEOMD_EMULATED_CARD=card) as daemon:
        budgets = dict(re.findall(r"^geomd_(\w+)_budget_bytes (\S+)", daemon.http.get("/metrics").text, re.MULTILINE))
        assert (float(budgets["device"]), float(budgets["host"])) == (device_mib * MIB, host_mib * MIB)
        assert daemon.project_points(**QUICK_CALL)["distance"] == [2]
