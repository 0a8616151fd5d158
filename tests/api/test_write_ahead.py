"""A file goes to a handed output while its job runs. Its bytes are those of plain HTTP, which waits for the end."""

import os
import re
import resource
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse
from pathlib import Path

import numpy as np
import pytest
from support import faults, raw, wire
from support.client import ApiError, refused
from support.daemon import Daemon
from support.handover import BOUNDARY, begin, hand_over, is_prompted
from support.places import DEVICE
from support.raw import eventually
from support.shapes import cube

OUTPUT = {"outputs": [{"descriptor": 0}]}


@pytest.fixture(scope="module")
def daemon():
    """It has several cores and little device memory, so a modest file takes many rounds and many chunks."""
    with Daemon("--device-memory", "8M", env={"OMP_NUM_THREADS": "2"}) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def slow():
    """A real GPU would finish before a test can stop it."""
    with Daemon(
        "--device-memory", "8M", device=DEVICE if os.environ.get("GEOMD_TEST_DEVICE") == "emulated" else "cpu"
    ) as daemon:
        yield daemon


@pytest.fixture
def out(tmp_path):
    with (tmp_path / "out").open("w+b", buffering=0) as file:
        yield file


def size_of(file):
    return os.fstat(file.fileno()).st_size


def bytes_written(daemon):
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{daemon.process.pid}/io").read_text())[1])


def write(daemon, method, fields, out):
    told, _ = hand_over(daemon.status()["handover"]["socket"], method, wire.encode(fields), [out], **OUTPUT)
    assert told == {"written": True}
    return os.pread(out.fileno(), size_of(out), 0)


def cloud(rng, count=300_000):
    return {"target": cube(), "at": rng.normal(0.5, 1, (count, 3)).astype("f4")}


def volume(rng):
    return {"grid": {"values": rng.integers(0, 999, (150, 150, 200), "u2")}}


def raster(rng):
    return {"grid": {"values": rng.random((1400, 1100), "f4")}}


def lattice(rng, *shape):
    at = {"shape": shape, "origin": rng.random(len(shape)).tolist(), "spacing": [0.01] * len(shape)}
    return {"target": rng.random((3, len(shape))), "at": at}


CASES = {
    "a cloud as PLY": lambda rng: ("project_points", cloud(rng) | {"outputs": ["distance", "closest"]}, "ply"),
    "a cloud as CSV": lambda rng: ("project_points", cloud(rng, 150_000) | {"outputs": ["closest"]}, "csv"),
    "cells as GeoTIFF": lambda rng: ("project_points", lattice(rng, 1100, 1100), "tif"),
    "cells as NPY": lambda rng: ("project_points", lattice(rng, 110, 110, 110), "npy"),
    "two fields": lambda rng: ("project_points", lattice(rng, 900, 900) | {"outputs": ["distance", "index"]}, "tif"),
    "slabs as GeoTIFF": lambda rng: ("convolve", raster(rng) | {"kernel": [[1, 2, 3]]}, "tif"),
    "slabs as NIfTI": lambda rng: ("negate", volume(rng), "nii"),
    "vectors as NRRD": lambda rng: ("gradient", raster(rng), "nrrd"),
    "vectors as NIfTI": lambda rng: ("gradient", raster(rng), "nii"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_bytes_are_the_same_and_are_written_once(daemon, out, case):
    method, fields, format = CASES[case](np.random.default_rng(zlib.crc32(case.encode())))
    fields["format"] = format
    before = bytes_written(daemon)
    content = write(daemon, method, fields, out)
    assert bytes_written(daemon) - before < 1.1 * len(content)
    expected = getattr(daemon, method)(**fields)
    assert expected.usage["chunks"] > 1 and zlib.crc32(content) == zlib.crc32(expected.content)


def test_on_one_core(out):
    fields = cloud(np.random.default_rng(1), 100_000) | {"format": "ply"}
    with Daemon("--device-memory", "2M", env={"OMP_NUM_THREADS": "1"}) as daemon:
        assert write(daemon, "project_points", fields, out) == daemon.project_points(**fields).content


def test_a_result_that_changes_at_its_end_is_written_again(out):
    """The normals that come from `tilt` and `azimuth` are taken out of it."""
    rng = np.random.default_rng(2)
    at = {"points": rng.uniform(2, 3, (40_000, 3)), "tilt": rng.uniform(0, 90, 40_000), "azimuth": np.zeros(40_000)}
    fields = {"scene": cube(), "at": at, "format": "ply"}
    with Daemon("--device-memory", "2M") as daemon:
        content, expected = write(daemon, "sky_view", fields, out), daemon.sky_view(**fields)
    assert expected.usage["chunks"] > 1 and content == expected.content and b"float nx" not in content[:999]


@pytest.mark.large
def test_a_job_that_overruns_its_lane_and_starts_again(out):
    """The last sites, at the centre of a sphere, take far longer than was planned."""
    points = np.random.default_rng(0).normal(size=(100_000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    at = np.concatenate([points[:1].repeat(100_000, 0), 1e-9 * points[:200]])
    with Daemon("--device-memory", "8M", device="cpu") as daemon:
        sphere = daemon.store(points)
        daemon.project_points(target=sphere, at=[[0, 0, 2]])
        fields = {"target": sphere, "at": at, "format": "csv", "outputs": ["distance", "closest"]}
        assert write(daemon, "project_points", fields, out) == daemon.project_points(**fields).content


def test_the_warnings_of_a_writer_stay(daemon, out):
    fields = cloud(np.random.default_rng(3)) | {"format": "ply"}
    fields["at"] = {"points": fields["at"], "serial": np.full(len(fields["at"]), 2**60)}
    with running(daemon, "project_points", fields, out) as connection, HTTPResponse(connection) as response:
        response.begin()
        assert "PLY has no 64-bit integers" in response.getheader("Geomd-Summary")


@contextmanager
def running(daemon, method, fields, out):
    with begin(daemon.status()["handover"]["socket"], method, wire.encode(fields), {"descriptors": 1} | OUTPUT) as way:
        assert is_prompted(way)
        socket.send_fds(way, [b"\0"], [out.fileno()])
        yield way


@pytest.mark.parametrize("ending", ["cancel", "hang-up"])
def test_a_job_that_is_stopped_half_way_leaves_nothing(slow, out, ending):
    daemon, idle = slow, slow.status()["host_used_bytes"]
    fields = lattice(np.random.default_rng(4), 400, 400, 400) | {"format": "npy", "job": ending}
    with running(daemon, "project_points", fields, out) as connection:
        eventually(lambda: size_of(out) > 0, 60)
        assert daemon.job_status(job=ending)["state"] == "running"
        if ending == "cancel":
            daemon.job_cancel(job=ending)
            assert raw.read_response(connection)[1]["code"] == "canceled" and size_of(out) == 0
    eventually(lambda: size_of(out) == 0 and daemon.status()["host_used_bytes"] < idle + 100_000)


@pytest.mark.parametrize(("kind", "step", "count"), [(faults.HOST_ALLOCATION, 7, 1), (faults.DEVICE_ALLOCATION, 3, 99)])
def test_a_failed_allocation_leaves_nothing_or_the_right_file(out, kind, step, count):
    fields = cloud(np.random.default_rng(5), 40_000) | {"format": "ply"}
    with Daemon("--device-memory", "1M") as daemon:
        expected, idle = daemon.project_points(**fields).content, daemon.status()["host_used_bytes"]
        failures = 0
        for skip in range(0, 9999, step):
            out.truncate(0)
            faults.arm(daemon, kind, skip, count)
            try:
                assert write(daemon, "project_points", fields, out) == expected
            except ApiError as error:
                assert error.code in ("resource_exhausted", "unavailable") and size_of(out) == 0
                failures += 1
            if not faults.disarm(daemon, kind):
                break
        assert failures > 3
        eventually(lambda: daemon.status()["host_used_bytes"] < idle + 100_000)


def test_an_output_that_takes_only_half_is_left_empty(daemon, out):
    fields = cloud(np.random.default_rng(6)) | {"format": "ply"}
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (3_000_000, resource.RLIM_INFINITY))
    try:
        with refused("unimplemented", field="handover", saying="cannot write the output"):
            write(daemon, "project_points", fields, out)
    finally:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
    assert size_of(out) == 0 and os.fstat(out.fileno()).st_blocks == 0


def test_more_jobs_than_spare_threads(daemon, tmp_path):
    fields = lattice(np.random.default_rng(7), 700, 1600) | {"format": "npy"}
    expected = daemon.project_points(**fields).content

    def is_right(number):
        with (tmp_path / str(number)).open("w+b") as out:
            return write(daemon, "project_points", fields, out) == expected

    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        for spare in range(4):  # a form that stalls takes a thread
            if spare == 3:
                assert all(pool.map(is_right, range(3)))
            head = raw.head("/v1/get", 2 << 20, f"Content-Type: multipart/form-data; boundary={BOUNDARY}")
            stack.enter_context(raw.connect(daemon)).sendall(head + b"--")
            eventually(lambda: daemon.status()["calls"]["receive"] > spare)  # noqa: B023
        assert is_right(0)
