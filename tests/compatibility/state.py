"""A small state directory as a release wrote it, beside what that release said was in it."""

import json
import shutil
import time

import numpy as np
from oracles import bundles
from support import faults, wire
from support.client import Upload, request_arguments
from support.daemon import Daemon
from support.raw import eventually, job_state
from support.shapes import cube

BLOCKERS = [f"blocker {number}" for number in range(5)]  # as many as run at once


def small_bundle():
    return bundles.true_scene(["PINHOLE", "OPENCV"], cameras=3, points=3) | {"lens_sizes": [[1280, 960]] * 2}


def through_file(daemon, thing, format):
    """The handle of what is read from `thing`, written in that format."""
    content = daemon.get(object=thing, format=format).content
    return daemon.store(Upload("model.tar" if format == "colmap" else f"object.{format}", content))


def store_files(daemon):
    """Objects that a reader made, whose `meta` its writer relies on. Returns their formats by handle."""
    raster = {"values": np.array([[1, 2], [3, np.nan]], "f4"), "spacing": [2, -2], "crs": "EPSG:2100"}
    volume = {"values": np.arange(8, dtype="i2").reshape(2, 2, 2), "space": "RAS"}
    survey = {"points": np.array([[476000.125, 4205000.5, 9], [476001, 4205002, 8]]), "crs": "EPSG:2100"}
    things = {"tif": raster, "nii": volume, "nrrd": volume, "mrc": volume, "las": survey, "colmap": small_bundle()}
    return {through_file(daemon, thing, format): format for format, thing in things.items()}


def objects():
    """Every kind, every type of element, and every attribute."""
    rng = np.random.default_rng(0)
    types = {f"as_{code.lower()}": np.array([0, 1, 100]).astype(dtype) for dtype, code in wire.CODES.items()}
    turned = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    return [
        cube() | {"face_part": np.arange(12, dtype="u1"), "normals": rng.normal(size=(8, 3)).astype("f4")},
        {"points": np.array([[476000.125, 4205000.1, 1e-7], [np.nan] * 3, [0, 1, 2]]), "crs": "EPSG:2100"} | types,
        {"vertices": np.array([[0, 0], [1, 0], [1, 2]], "f4"), "segments": np.array([[0, 1], [1, 2]], "i4")},
        {"shape": [2, 2], "values": rng.integers(0, 255, (2, 2, 3), "u1"), "origin": [0.1, 2e22], "spacing": [1, -2]},
        {"values": rng.random((2, 3, 4), "f4"), "axes": turned, "space": "RAS", "meta": {"note": 'µ "é"', "n": [1]}},
        {"shape": [4, 5, 6], "meta": {"arrays": {"table": np.arange(3, dtype="i2")}}},
        small_bundle(),
        {"points": rng.normal(size=(2, 3)), "cameras": rng.normal(size=(1, 9)), "observations": np.ones((2, 2))}
        | {"camera_index": np.array([0, 0]), "point_index": np.array([1, 0])},
        {"time": np.array([1800.0, 5400]), "direct_normal": np.zeros(2), "diffuse_horizontal": np.ones(2)}
        | {"latitude": 38.0, "longitude": 23.75, "utc_offset": 2},
    ]


def content_of(daemon, handle):
    """All of an object, as JSON."""
    whole = daemon.http.post("/v1/get", json={"object": handle}).json()["result"]
    return {"object": whole, "arrays": daemon.describe(object=handle).summary["arrays"]}


def outcome_of(daemon, job):
    """A job's error, file or result; a kept result stands for its content."""
    response = daemon.http.post("/v1/job_result", json={"job": job})
    if response.is_error:
        return {"code": response.json()["code"]}
    if "Geomd-Summary" in response.headers:
        return {"file": response.text}
    result = response.json()["result"]
    return content_of(daemon, result["handle"]) if "handle" in result else {"object": result}


def start_jobs(daemon):
    """Leaves jobs in every state, and returns the requests that were sent as JSON, by id."""
    requests = {}
    part, at = daemon.store(cube()), [[0.5, 0.5, 3], [0.5, 0.5, 0.75]]

    def start(job, **fields):
        requests[job] = {"target": part, "at": at, "sign": "winding", "background": True, "job": job} | fields
        daemon.http.post("/v1/project_points", json=requests[job]).raise_for_status()

    for job, fields in {"done": {}, "done, kept": {"keep": True}, "done, as a file": {"format": "csv"}}.items():
        start(job, **fields)
        daemon.job_result(job=job)
    kept = daemon.transform(object=at, transform=np.eye(4), keep=True)["handle"]
    file = Upload("part.stl", daemon.get(object=part, format="stl").content)
    faults.arm(daemon, faults.DEVICE_STALL, count=10**6)
    for job in BLOCKERS:
        daemon.project_points(target=part, at=at, background=True, job=job)

    start("failed", timeout=1)  # long enough to be accepted, which the timeout covers too
    start("canceled")
    start("queued")
    start("queued, on a kept result", at=kept, keep=True)
    for job, target in {"queued, as tensors": cube(), "queued, as a form": file}.items():
        fields = requests["queued"] | {"target": target, "job": job}
        daemon.http.post("/v1/project_points", **request_arguments(fields)).raise_for_status()
    daemon.job_cancel(job="canceled")
    daemon.delete(object=part)  # the jobs have their own copies
    eventually(lambda: (job_state(daemon, "failed"), job_state(daemon, "canceled")) == ("failed", "canceled"))
    return requests


def record(folder):
    directory = folder / "directory"
    with Daemon(state_dir=directory, device="cpu") as daemon:
        formats = store_files(daemon)
        contents = {handle: content_of(daemon, handle) for handle in [*map(daemon.store, objects()), *formats]}
        requests = start_jobs(daemon)
        states = {job["job"]: job["state"] for job in daemon.job_list()["jobs"] if job["job"] not in BLOCKERS}
    for identity in list(directory.glob("jobs/*/job.json")):
        if json.loads(identity.read_text())["id"] in BLOCKERS:
            shutil.rmtree(identity.parent)
    with Daemon(state_dir=as_if_just_written(folder, folder / "trial"), device="cpu") as daemon:
        jobs = {job: {"state": state, "outcome": outcome_of(daemon, job)} for job, state in states.items()}
    shutil.rmtree(folder / "trial")
    expected = {"objects": contents, "formats": formats, "jobs": jobs, "requests": requests}
    (folder / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n")


def as_if_just_written(folder, copy):
    """A copy of the directory in which the jobs' times have moved to the present, since results expire."""
    shutil.copytree(folder / "directory", copy)
    files = {path: json.loads(path.read_text()) for path in copy.glob("jobs/*/*.json")}
    age = time.time() - max(content.get("accepted", 0) for content in files.values())
    for path, content in files.items():
        moved = {name: content[name] + age for name in ("accepted", "deadline", "ended") if content.get(name)}
        content.pop("checksum", None)
        path.write_text(json.dumps(content | moved))
    return copy
