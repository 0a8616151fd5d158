"""The methods that are made of steps, side by side, in a budget that holds only two of the largest at once."""

import concurrent.futures

from support.client import Client
from support.daemon import Daemon
from support.raw import eventually
from support.tour import TOUR

from soak.load import resident_mib

CLIENTS, LEAST_WATCHED_ROUNDS = 8, 20


def run(rounds):
    with Daemon("--host-memory", "256M", "--device-memory", "192M") as daemon:

        def take_tour(seed):
            client = Client(daemon.url)
            for turn in range(len(TOUR)):
                TOUR[(seed + turn) % len(TOUR)](client.call, seed)
            return resident_mib(daemon)

        with concurrent.futures.ThreadPoolExecutor(CLIENTS) as threads:
            resident = list(threads.map(take_tour, range(rounds)))
        eventually(lambda: daemon.status()["used_bytes"] == daemon.status()["cached_bytes"])
        assert daemon.status()["restarts"] == daemon.status()["objects"] == 0
    first, second = max(resident[: rounds // 2]), max(resident[rounds // 2 :])
    assert rounds < LEAST_WATCHED_ROUNDS or second <= 1.2 * first, (first, second)
    return f"{rounds * len(TOUR):,} jobs, all right; peak resident MiB by half: {first:.0f}, {second:.0f}"
