"""What any release stored opens whole."""

import json

import numpy as np
import pytest
from support import wire
from support.daemon import Daemon

from compatibility import STATES, state

DTYPES = {code.lower(): dtype for dtype, code in wire.CODES.items()}


@pytest.fixture(scope="module", params=sorted(STATES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def expected(release):
    return json.loads((release / "expected.json").read_text())


@pytest.fixture(scope="module")
def daemon(release, tmp_path_factory):
    with Daemon(state_dir=state.as_if_just_written(release, tmp_path_factory.mktemp("state") / "copy")) as daemon:
        yield daemon


def assert_holds(found, expected, tolerance=0):
    """`found` may have further members."""
    if isinstance(expected, dict):
        for name, inner in expected.items():
            assert_holds(found[name], inner, tolerance)
    elif isinstance(expected, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected):
            assert_holds(*pair, tolerance)
    else:
        assert found == expected or (isinstance(expected, float) and abs(found - expected) <= tolerance)


def test_every_object_is_there_with_its_content(daemon, expected):
    assert {each["handle"] for each in daemon.list()["objects"] if each["stored"]} == set(expected["objects"])
    for handle, content in expected["objects"].items():
        assert_holds(state.content_of(daemon, handle), content)


def test_what_was_read_from_a_file_is_written_back_whole(release, expected, tmp_path):
    with Daemon(state_dir=state.as_if_just_written(release, tmp_path / "copy")) as daemon:
        for handle, format in expected["formats"].items():
            again = state.content_of(daemon, state.through_file(daemon, handle, format))
            assert_holds(again, expected["objects"][handle], 1e-9)


def test_the_same_content_gets_the_same_handle(geomd, expected):
    for handle, content in json.loads(json.dumps(expected["objects"])).items():
        for path, array in content["arrays"].items():
            *parents, name = path.split(".")
            holder = content["object"]
            for parent in parents:
                holder = holder[parent]
            holder[name] = np.array(holder[name], DTYPES[array["dtype"]])
        assert geomd.store(content["object"]) == handle


def test_ended_jobs_answer_as_they_did_and_queued_ones_run(daemon, expected):
    assert {job["state"] for job in expected["jobs"].values()} == {"done", "failed", "canceled", "queued"}
    assert {job["job"] for job in daemon.job_list()["jobs"]} == set(expected["jobs"])
    for name, job in expected["jobs"].items():
        was_queued = job["state"] == "queued"
        assert_holds(state.outcome_of(daemon, name), job["outcome"], 1e-5 * was_queued)
        assert daemon.job_status(job=name)["state"] == ("done" if was_queued else job["state"])


def test_a_request_that_is_sent_again_is_known(daemon, expected):
    for name, request in expected["requests"].items():
        assert daemon.http.post("/v1/project_points", json=request).json() == {"job": name}
