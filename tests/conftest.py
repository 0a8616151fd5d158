import os
import re

import pytest
from support.daemon import Daemon

# Tests share their cores, and threads that spin while idle would starve the others.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
MAY_LACK = r"Skipped: .*(\bGPU\b|\bCUDA\b|\broot\b|GEOMD_TEST_DATA)"


def pytest_configure(config):
    config.addinivalue_line("markers", "large: too slow for CI; GEOMD_TEST_LARGE=1 and ./run soak run it")


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("GEOMD_TEST_LARGE"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("large")])
        items[:] = [item for item in items if not item.get_closest_marker("large")]


def refuse_skip(report):
    """./run test installs every oracle and tool, so there a test may lack only a GPU, root or the public data."""
    if report.skipped and os.environ.get("GEOMD_TEST_COMPLETE") and not re.search(MAY_LACK, str(report.longrepr)):
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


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
