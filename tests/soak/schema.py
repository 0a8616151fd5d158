"""Requests that schemathesis derives from our own OpenAPI document: none may get a 500, or bring the daemon down."""

import subprocess
import sys
import tempfile
from pathlib import Path

from support.daemon import Daemon

# 504 is the right answer to a `timeout` that is too short.
SETTINGS = '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "3xx", "4xx", "504"]\n'


def run(examples):
    with Daemon("--host-memory", "256M") as daemon, tempfile.TemporaryDirectory() as folder:
        Path(folder, "schemathesis.toml").write_text(SETTINGS)
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{daemon.url}/openapi.json", "--seed", "1"]
        command += ["--checks", "not_a_server_error", "--phases", "fuzzing", "--max-examples", str(examples)]
        command += ["--suppress-health-check", "all", "--generation-database", "none"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=1800)
        calls = daemon.log().count('"event":"call"')
        assert done.returncode == 0 and '"code":"internal"' not in daemon.log(), done.stdout[-4000:]
    assert calls > examples
    return f"{calls:,} generated requests, and no 500"
