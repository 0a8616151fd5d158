"""What the OpenAPI document leaves open: the members of answers, the errors' HTTP codes, the metrics and the log."""

import json
import re

from support.raw import QUICK_CALL, eventually

TYPES = {bool: "a boolean", int: "a number", float: "a number", str: "text", list: "a list", dict: "an object"}
GRID = {"values": [[1, 2], [3, 4]], "crs": "EPSG:2100"}


def members(path, value):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from members(f"{path}.{name}", inner)
    elif isinstance(value, list) and value:
        yield from members(f"{path}[]", value[0])
    elif value is not None:
        yield f"{path} is {TYPES[type(value)]}"


def calls():
    """A label, a method and its fields."""
    job = {"job": "example"}
    yield "put", "put", {"object": QUICK_CALL["target"]}
    yield "describe", "describe", {"object": GRID}
    yield "get", "get", {"object": GRID}
    yield "list", "list", {"page_size": 1}
    yield "statistics", "statistics", {"object": GRID, "tolerance": 1}
    yield "background", "project_points", QUICK_CALL | job | {"background": True}
    for method in ("job_result", "job_status", "job_cancel"):
        yield method, method, job
    yield "job_list", "job_list", {}
    for option in ("keep", "estimate", "profile"):
        yield option, "project_points", QUICK_CALL | {option: True}
    yield "next page", "list", {"page_size": 1}
    yield "missing field", "put", {}
    yield "taken id", "project_points", QUICK_CALL | job
    yield "unknown handle", "get", {"object": "mesh-0"}
    yield "unknown method", "nothing", {}
    yield "absurd size", "fill", {"grid": {"shape": [10**6] * 3}, "value": 0}
    yield "timeout", "project_points", QUICK_CALL | {"timeout": 1e-9}


def call_facts(daemon):
    for label, method, fields in calls():
        response = daemon.http.post(f"/v1/{method}", json=fields)
        answer = response.json()
        yield f"{label}: HTTP {response.status_code} {answer.get('code', '')}".strip()
        if label != "profile":
            answer.pop("usage", None)
        yield from members(f"{label}: answer", answer)
    file = daemon.http.post("/v1/get", json={"object": GRID, "format": "tif"})
    yield from (f"format: {name} is {file.headers[name]}" for name in ("Content-Type", "Content-Disposition"))
    yield from members("format: Geomd-Summary", json.loads(file.headers["Geomd-Summary"]))


def facts(daemon):
    """`daemon` must be new."""
    found = [*call_facts(daemon), *members("status", daemon.status())]
    metrics = daemon.http.get("/metrics").text
    found += [f"metric {name} is a {kind}" for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", metrics, re.MULTILINE)]
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", metrics, re.MULTILINE):
        found += [f"metric {name} has the label {label}" for label in re.findall(r"(\w+)=", labels)]
    eventually(lambda: "deadline_exceeded" in daemon.log())
    for line in map(json.loads, re.findall(r"^\{.*\}$", daemon.log(), re.MULTILINE)):
        found += members(f"log: {line['event']}", line)
    return sorted(set(found))
