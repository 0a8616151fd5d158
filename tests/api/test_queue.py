"""A call can be seen and stopped in every state, and no work holds up a small call."""

import contextlib
import gzip
import json
import socket

import httpx
import numpy as np
import pytest
from support.client import refused
from support.daemon import Daemon
from support.raw import QUICK_CALL, connect, eventually, head, job_state, post, read_response, slow_call
from support.shapes import cube

LONG_TO_WRITE = {"grid": {"shape": [3000, 3000]}, "value": 0.1234567, "format": "csv.gz"}


@pytest.fixture(scope="module")
def daemon():
    """On the CPU, where a call that defeats the search tree takes long enough to be watched."""
    with Daemon(device="cpu", env={"OMP_NUM_THREADS": "2"}) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def long_to_read():
    return gzip.compress(b"x,y,z\n") + gzip.compress(b"0.1234567,1.2345678e3,7\n" * 500_000, 1) * 40


def in_state(daemon, state):
    return daemon.status()["calls"][state]


def is_idle(daemon):
    return not any(daemon.status()["calls"].values())


def stage(daemon, job):
    response = daemon.http.post("/v1/job_status", json={"job": job})
    return response.is_success and response.json()["result"]["stage"]


def post_file(daemon, content, **fields):
    fields |= {"transform": json.dumps(np.eye(4).tolist())}
    request = httpx.Request("POST", "http://localhost", data=fields, files={"object": ("a.csv.gz", content)})
    body, connection = request.read(), connect(daemon)
    connection.sendall(head("/v1/transform", len(body), f"Content-Type: {request.headers['Content-Type']}") + body)
    return connection


def test_a_job_is_seen_and_canceled_while_its_body_arrives(daemon):
    body = json.dumps(QUICK_CALL | {"job": "early"}).encode()
    with connect(daemon) as connection:
        connection.sendall(head("/v1/project_points", len(body), "Geomd-Job: early") + body[:9])
        eventually(lambda: stage(daemon, "early") == "receive" and in_state(daemon, "receive") == 1)
        assert daemon.job_cancel(job="early")["error"]["code"] == "canceled"
        connection.sendall(body[9:])
        assert read_response(connection)[1]["code"] == job_state(daemon, "early") == "canceled"


@pytest.mark.parametrize("how", ["cancel", "timeout", "hang up"])
@pytest.mark.parametrize("state", ["decode", "encode"])
def test_a_job_stops_while_a_file_is_read_or_written(daemon, long_to_read, state, how):
    job = f"{how} in {state}"
    fields = {"job": job} | ({"timeout": 0.5} if how == "timeout" else {})
    connection = (
        post_file(daemon, long_to_read, **fields) if state == "decode" else post(daemon, "fill", LONG_TO_WRITE | fields)
    )
    with connection:
        if how != "timeout":
            eventually(lambda: stage(daemon, job) == state and daemon.status()["running"] == 1)
        if how == "cancel":
            daemon.job_cancel(job=job)
        if how != "hang up":
            assert read_response(connection)[0] == (499 if how == "cancel" else 504)
    eventually(lambda: is_idle(daemon))
    assert daemon.job_status(job=job)["error"]["code"] == ("deadline_exceeded" if how == "timeout" else "canceled")


def test_a_job_is_canceled_while_its_reader_stalls_and_a_retry_does_not_undo_that(daemon):
    call = {"grid": {"shape": [2000, 2000]}, "value": 1, "format": "npy", "job": "stalled"}
    with post(daemon, "fill", call) as connection:
        eventually(lambda: stage(daemon, "stalled") == "deliver")
        daemon.job_cancel(job="stalled")
        eventually(lambda: is_idle(daemon))
        assert len(connection.recv(1 << 25, socket.MSG_WAITALL)) < 16_000_000
    assert daemon.http.post("/v1/fill", json=call).json()["code"] == "canceled"


def test_small_calls_are_answered_while_heavy_work_fills_the_pool(daemon):
    done = daemon.project_points(**QUICK_CALL, background=True).job
    big = daemon.fill(**LONG_TO_WRITE | {"format": None}, keep=True)["handle"]
    image = daemon.negate(grid={"values": np.zeros((1000, 1000), "u1")}, keep=True)["handle"]
    with contextlib.ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(post(daemon, "get", {"object": big, "format": "csv.gz"}))
        eventually(lambda: daemon.status()["running"] == 40)
        assert daemon.project_points(**QUICK_CALL)["distance"] == daemon.job_result(job=done)["distance"] == [2]
        assert daemon.store(cube()) in [entry["handle"] for entry in daemon.list()["objects"]]
        assert daemon.status()["running"] == 40
        stack.enter_context(post(daemon, "negate", {"grid": image, "background": True, "job": "copies"}))
        eventually(lambda: stage(daemon, "copies") == "encode")
        linked = daemon.negate(grid=daemon.store({"values": np.zeros((4, 4), "u1")}), background=True).job
        assert daemon.job_result(job=linked)["values"].min() == 255 and stage(daemon, "copies") == "encode"
    eventually(lambda: is_idle(daemon))
    daemon.delete(object=big)


def test_a_call_that_overruns_gives_up_the_small_lane_and_still_gets_its_answer(daemon):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200_000, 3))
    sphere = daemon.store(points / np.linalg.norm(points, axis=1, keepdims=True))
    daemon.project_points(target=sphere, at=[[0, 0, 2]])
    call = {"target": sphere, "at": {"shape": [10, 20, 20], "spacing": 1e-9}}
    with contextlib.ExitStack() as stack:
        calls = [stack.enter_context(post(daemon, "project_points", call | {"job": f"overrun {i}"})) for i in range(4)]
        eventually(lambda: in_state(daemon, "wait") == 1 and in_state(daemon, "run") == 3)
        assert daemon.project_points(**QUICK_CALL)["distance"] == [2]
        (moved,) = [i for i in range(4) if stage(daemon, f"overrun {i}") == "queued"]
        for i in set(range(4)) - {moved}:
            daemon.job_cancel(job=f"overrun {i}")
        answer = read_response(calls[moved])[1]
        assert answer["summary"]["distance"]["count"] == 4000
        np.testing.assert_allclose(answer["result"]["distance"], 1, atol=1e-5)


def test_a_tiny_background_job_overtakes_long_ones(daemon):
    long = [daemon.project_points(**slow_call(daemon), background=True).job for _ in range(4)]
    assert daemon.job_result(job=daemon.project_points(**QUICK_CALL, background=True).job)["distance"] == [2]
    assert {job_state(daemon, job) for job in long} <= {"running", "queued"}
    for job in long:
        daemon.job_delete(job=job)


def test_and_also_those_that_were_taken_for_short(daemon):
    points = np.random.default_rng(0).normal(size=(200_000, 3))
    sphere = daemon.store(points / np.linalg.norm(points, axis=1, keepdims=True))
    misjudged = {"target": sphere, "at": {"shape": [20, 100, 100], "spacing": 1e-9}}
    long = [
        daemon.project_points(**call, background=True).job for call in [slow_call(daemon, 10)] * 3 + [misjudged] * 2
    ]
    identities = [json.loads(path.read_text()) for path in daemon.state_dir.glob("jobs/*/job.json")]
    assert sum(identity["short"] for identity in identities if identity["id"] in long) == 2
    assert daemon.job_result(job=daemon.project_points(**QUICK_CALL, background=True).job)["distance"] == [2]
    assert {job_state(daemon, job) for job in long} <= {"running", "queued"}
    for job in long:
        daemon.job_delete(job=job)


def test_a_failed_request_leaves_its_id_free(daemon):
    with refused(field="sign"):
        daemon.project_points(**QUICK_CALL, sign="wrong", job="corrected", background=True)
    assert daemon.project_points(**QUICK_CALL, job="corrected")["distance"] == [2]


def test_recipes_that_each_want_all_the_memory_take_turns(geomd):
    call = {"scene": geomd.store(cube()), "at": {"spacing": 0.012}, "rays": 8, "keep": True}
    expected = geomd.get(object=geomd.sky_view(**call)["handle"])["sky_view"]
    with Daemon("--device-memory", "4M") as daemon, contextlib.ExitStack() as stack:
        daemon.store(cube())
        for connection in [stack.enter_context(post(daemon, "sky_view", call)) for _ in range(5)]:
            handle = read_response(connection)[1]["result"]["handle"]
            np.testing.assert_array_equal(daemon.get(object=handle)["sky_view"], expected)


def test_a_steps_result_stays_on_the_device(daemon):
    answer = daemon.sky_view(scene=cube(), at={"spacing": 0.05}, rays=8, keep=True, profile=True)
    assert "sites" not in [allocation["name"] for allocation in answer.usage["allocations"]]
    assert [entry["resident"] for entry in daemon.list()["objects"] if entry["handle"] == answer["handle"]] == [
        ["device"]
    ]
