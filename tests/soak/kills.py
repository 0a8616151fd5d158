"""kill -9 at random moments: whatever was acknowledged is still there, unchanged."""

import concurrent.futures
import contextlib
import itertools
import tempfile
import time

import httpx
import numpy as np
from support.client import Client
from support.daemon import Daemon
from support.shapes import cube

from soak.mixed import ask_inline, check_distances, points_of

CLIENTS = 4


def load_until_killed(url, first_seed, objects, jobs):
    client = Client(url)
    with contextlib.suppress(httpx.TransportError):
        for seed in itertools.islice(itertools.count(first_seed), 1000):
            objects[seed] = client.store(points_of(seed))
            fields = {"target": cube(), "at": objects[seed], "sign": "normal", "keep": seed % 2 == 0}
            jobs[seed] = client.project_points(**fields, background=True).job
            ask_inline(client.call, seed)


def verify(daemon, objects, jobs):
    for seed, job in jobs.items():
        result = daemon.job_result(job=job).result
        result = daemon.get(object=result["handle"]).result if "handle" in result else result
        check_distances(result["distance"], points_of(seed))
    for seed, handle in objects.items():
        np.testing.assert_array_equal(daemon.get(object=handle)["points"], points_of(seed))


def run(rounds):
    rng, objects, jobs = np.random.default_rng(0), {}, {}
    with tempfile.TemporaryDirectory() as state_dir, concurrent.futures.ThreadPoolExecutor(CLIENTS) as threads:
        for round_number in range(rounds):
            with Daemon(state_dir=state_dir) as daemon:
                seeds = [(round_number * CLIENTS + client) * 1000 for client in range(CLIENTS)]
                loads = [threads.submit(load_until_killed, daemon.url, seed, objects, jobs) for seed in seeds]
                time.sleep(rng.uniform(0.02, 0.25))
                daemon.kill()
                for load in loads:
                    load.result()
        with Daemon(state_dir=state_dir) as daemon:
            verify(daemon, objects, jobs)
    assert jobs, "no job was ever acknowledged"
    return f"{rounds} kills; all {len(objects):,} objects and {len(jobs):,} jobs that were acknowledged are unchanged"
