import os

import pytest
from geomd import Client
from support.places import BUILD, DEVICE


@pytest.fixture
def client(geomd):
    """The package's client of the shared daemon."""
    with Client(geomd.url) as client:
        yield client


@pytest.fixture
def no_daemon(monkeypatch, tmp_path):
    """Nothing answers at the default address, and the build's `geomd` is on the PATH."""
    monkeypatch.setattr("geomd._client.DEFAULT_SERVER", f"unix:{tmp_path}/nobody")
    monkeypatch.delenv("GEOMD_SERVER", raising=False)
    monkeypatch.setenv("PATH", f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GEOMD_DEVICE", DEVICE)
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
