"""Parts, futures, progress and Ctrl-C."""

import asyncio
import concurrent.futures
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from geomd import Canceled, Client, DeadlineExceeded, InvalidArgument
from support.places import ROOT
from support.raw import QUICK_CALL, eventually, job_state, slow_call
from support.shapes import cube


def test_parts(client):
    fields = {"target": cube(), "at": {"shape": [10, 4, 5], "spacing": 0.3}}
    whole = client.project_points(**fields)
    parts = client.project_points(**fields, parts={"size": 4, "overlap": 1})
    offsets = []
    for part in parts:
        offsets.append(part.offset)
        np.testing.assert_array_equal(part.distance, whole.distance[part.offset : part.offset + 4])
    assert offsets == [0, 3, 6] and parts.summary["distance"]["count"] == 200 and list(parts) == []
    assert client.project_points(**fields, parts=4, estimate=True).summary["result_bytes"] > 0
    with pytest.raises(InvalidArgument):
        client.project_points(**fields, parts=0)


def test_a_stream_that_is_dropped_or_canceled(client, geomd):
    endless = {"target": cube(), "at": {"shape": [100000, 32, 32]}}
    for _ in client.project_points(**endless, parts=1, job="dropped"):
        break
    eventually(lambda: job_state(geomd, "dropped") == "canceled")
    parts = client.project_points(**endless, parts=1, job="stopped")
    client.job_cancel("stopped")
    with pytest.raises(Canceled):
        list(parts)


def test_jobs_are_futures(client, geomd, tmp_path):
    jobs = {client.project_points(cube(), [[0, 0, z]], background=True): z - 1 for z in (2, 3, 4)}
    finished = list(concurrent.futures.as_completed(jobs, 60))
    assert [job.result().distance[0] for job in finished] == [jobs[job] for job in finished]
    job = finished[0]
    assert not job.cancel() and client.job_result(job).distance == job.result().distance
    job.result().save(tmp_path / "one.csv")
    assert client.get(tmp_path / "one.csv").points[0, 2] == jobs[job] + 1
    assert client.project_points(**QUICK_CALL, background=True, format="csv").result().content.startswith(b"x,y,z")

    late = client.project_points(**slow_call(geomd), background=True, timeout=0.05)
    assert isinstance(late.exception(60), DeadlineExceeded)


def test_jobs_are_awaited(client, geomd):
    async def main():
        quick = [client.project_points(cube(), [[0, 0, z]], background=True) for z in (2, 3)]
        assert [result.distance[0] for result in await asyncio.gather(*quick)] == [1, 2]
        with pytest.raises(DeadlineExceeded):
            await client.project_points(**slow_call(geomd), background=True, timeout=0.05)
        slow = client.project_points(**slow_call(geomd), background=True)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(slow, 0.01)
        await asyncio.sleep(0.01)
        assert not slow.done() and slow.cancel()

    asyncio.run(main())


@pytest.mark.parametrize("by_another", [False, True])
def test_a_future_is_canceled_while_it_runs(client, geomd, by_another):
    job = client.project_points(**slow_call(geomd), background=True)
    with pytest.raises(concurrent.futures.TimeoutError):
        job.result(0.01)
    eventually(job.running)
    assert geomd.job_cancel(job=job.id) if by_another else job.cancel()
    assert concurrent.futures.wait([job], 60).done == {job} and job.cancelled()
    eventually(lambda: job_state(geomd, job.id) == "canceled")


def test_a_bar_shows_and_ctrl_c_cancels(geomd, tmp_path):
    program = f"""
import geomd, sys, types
jupyter = {{"ipykernel.zmqshell": sys, "IPython": types.SimpleNamespace(get_ipython=object)}}  # as tqdm knows it
sys.modules |= jupyter | {{"ipywidgets": None}}
client = geomd.Client({geomd.url!r}, progress=True)
try:
    client.project_points(**{slow_call(geomd)!r}, job="interrupted")
except KeyboardInterrupt:
    print(client.project_points(**{QUICK_CALL!r}).distance, flush=True)
    input()
"""
    env = os.environ | {"PYTHONPATH": str(ROOT / "client" / "python")}
    with (tmp_path / "bar").open("w") as bar:
        restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a runner may ignore it
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": bar}
        with subprocess.Popen([sys.executable, "-c", restore + program], env=env, text=True, **pipes) as python:
            eventually(lambda: (tmp_path / "bar").read_bytes().count(b"%") > 1)
            python.send_signal(signal.SIGINT)
            assert python.stdout.readline() == "[2.]\n"
            eventually(lambda: job_state(geomd, "interrupted") == "canceled")  # while Python still runs
            python.communicate("\n")
    shown = (tmp_path / "bar").read_text()
    assert "project_points:" in shown and "Warning" not in shown


def test_a_quick_call_shows_no_bar(geomd, capsys, monkeypatch):
    monkeypatch.setattr("geomd._progress.QUIET_SECONDS", 60)
    with Client(geomd.url, progress=True) as client:
        assert len(list(client.project_points(**QUICK_CALL, parts=1))) == 1
    assert capsys.readouterr() == ("", "")
