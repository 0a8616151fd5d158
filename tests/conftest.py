import os

import pytest
from support.daemon import Daemon

# Tests share their cores, and threads that spin while idle would starve the others.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture(scope="session")
def geomd():
    """A daemon with ample memory, shared by all tests."""
    with Daemon() as daemon:
        yield daemon


@pytest.fixture(scope="session")
def tight():
    """A daemon whose device budget makes modest calls run in chunks."""
    with Daemon("--device-memory", "8M") as daemon:
        yield daemon
