"""Fault injection, which only a build with GEOMD_FAULTS has."""

import pytest

HOST_ALLOCATION, DEVICE_ALLOCATION, FILE_WRITE, DEVICE_ERROR, DEVICE_STALL, CRASH = range(6)


def arm(daemon, kind, skip=0, count=1):
    """After `skip` occasions, the next `count` fail. Returns how often the setting before struck."""
    response = daemon.http.get("/debug/fault", params={"kind": kind, "skip": skip, "count": count})
    if response.status_code == 404:
        pytest.skip("this build has no fault injection")
    return response.json()["struck"]


def disarm(daemon, kind):
    return arm(daemon, kind, count=0)
