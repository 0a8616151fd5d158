"""Small requests that ask for far too much. Each is refused by name before the work, so within its `timeout`."""

import numpy as np
import pytest
from oracles import bundles
from support.client import refused
from support.daemon import Daemon
from support.scenes import weather
from support.shapes import cube

CLOUD = np.random.default_rng(0).random((300, 3)) * 1000
PLAIN = {"values": np.zeros((300, 300), "f4")}
PLACE = {"latitude": 38, "longitude": 0, "utc_offset": 0}
FAR_TILES = [{"values": np.ones((2, 2)), "origin": [offset, offset]} for offset in (0, 4e6)]
BIG, BAD = "resource_exhausted", "invalid_argument"


@pytest.fixture(scope="module")
def capped():
    with Daemon("--host-memory", "128M", "--device-memory", "128M") as daemon:
        yield daemon


@pytest.mark.parametrize(
    ("method", "fields", "code", "saying"),
    [
        ("offset", {"mesh": cube(), "distance": 0.1, "spacing": 1e-5}, BIG, "spacing"),
        ("offset", {"mesh": cube(), "distance": 1e6, "spacing": 0.1}, BIG, "spacing"),
        ("thickness", {"mesh": cube(), "at": {"spacing": 1e-6}}, BIG, "2147483647"),
        ("sample", {"mesh": cube(), "spacing": 1e-6}, BIG, "2147483647"),
        ("neighbors", {"target": CLOUD, "at": CLOUD, "k": 1025}, BAD, "1024"),
        ("neighbors", {"target": CLOUD, "at": {"spacing": 5}, "k": 1024}, BIG, "parts"),
        ("select", {"object": CLOUD, "outliers": {"neighbors": 10**6}}, BAD, "neighbors"),
        ("rasterize", {"cloud": CLOUD, "spacing": 1e-3, "fill": 1e9}, BIG, "994728 × 991480"),
        ("merge", {"objects": FAR_TILES}, BIG, "join only neighbours"),
        ("align", {"target": cube(), "at": CLOUD, "max_iterations": 10**9}, BAD, "max_iterations"),
        ("sunlight", {"scene": PLAIN, "weather": weather(), "every": "hour"}, BIG, "2.937 GiB"),
        ("sunlight", {"scene": PLAIN, "start": "2000-01-01", "end": "2900-01-01", **PLACE}, BIG, "10000000"),
        ("sunlight", {"scene": cube(), "at": {"spacing": 1e-6}, "weather": weather()}, BIG, "2147483647"),
        ("sky_view", {"scene": PLAIN, "azimuths": 10**9}, BAD, "azimuths"),
        ("sky_view", {"scene": PLAIN, "at": {"spacing": 1e-4}}, BIG, "--host-memory"),
        ("picture", {"object": cube(), "width": 10**6}, BAD, "width"),
        ("bundle_adjust", {"bundle": bundles.scene(), "weights": np.ones(10**6)}, BAD, "weights"),
    ],
)
def test_it_is_refused_before_the_work(capped, method, fields, code, saying):
    with refused(code, saying=saying):
        capped.call(method, **fields, timeout=20)
    assert capped.status()["restarts"] == 0


def test_the_size_of_a_zone_number_costs_nothing(capped):
    cloud = {"points": CLOUD[:3], "zone": np.array([0, 2**62, 2**62]), "value": np.array([1.0, 2, 4])}
    assert capped.summarize(object=cloud, zones="zone", timeout=20)["value_mean"].tolist() == [1, 3]


def test_the_fineness_of_thinning_costs_nothing(capped):
    np.testing.assert_array_equal(capped.thin(cloud=CLOUD, spacing=1e-30, timeout=20)["points"], CLOUD)
