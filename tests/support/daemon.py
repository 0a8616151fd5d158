"""A daemon that a test or the benchmark owns."""

import os
import re
import shlex
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

from support.client import Client
from support.places import DEVICE, GEOMD


class Daemon(Client):
    """A client of a new daemon. GEOMD_TEST_WRAPPER names a command to run it under, such as compute-sanitizer."""

    def __init__(self, *flags, state_dir=None, device=DEVICE, listen="127.0.0.1:0", env=None, **client_options):
        self.scratch = tempfile.TemporaryDirectory(prefix="geomd-")
        self.state_dir = Path(state_dir or Path(self.scratch.name) / "state")
        self.log_path = Path(self.scratch.name) / "log"
        if listen == "unix":
            listen = f"unix:{self.scratch.name}/socket"
        command = [*shlex.split(os.environ.get("GEOMD_TEST_WRAPPER", "")), GEOMD, "--device", device]
        command += ["--listen", listen, "--state-dir", self.state_dir, *flags]
        env = dict(os.environ) | (env or {})
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=env)
        for line in self.process.stdout:
            if line.startswith("listening on "):
                super().__init__(line.removeprefix("listening on ").strip(), **client_options)
                return
        self.process.wait()
        raise RuntimeError(f"geomd did not start: {self.log()}")

    def log(self):
        return self.log_path.read_text(errors="replace")

    def signal(self, number):
        """Reaches the daemon itself, also under a wrapper."""
        os.kill(int(re.search(r'"pid":(\d+)', self.log())[1]), number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def stop(self):
        """Ends it, and insists on a clean exit: that is how sanitizers report."""
        self.http.close()
        if self.process.returncode is None:
            self.signal(signal.SIGTERM)
            try:
                output = self.process.communicate(timeout=60)[0]
            finally:
                self.process.kill()
            log = self.log()
            reports = re.sub(r'(?m)^\{"time".*\n', "", log)[:8000]
            code = self.process.returncode
            assert code == 0, f"geomd ended with {code}:\n{output}{log[-2000:]}{reports}"
            if "restarting" in log and not self.expects_restarts:
                raise AssertionError(f"geomd restarted itself:\n{log[log.index('restarting') - 8000 :][:9000]}")
        self.process.stdout.close()
        self.scratch.cleanup()

    expects_restarts = False

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


def process_behind(server):
    """The id of the process that listens at unix:PATH."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(server.removeprefix("unix:"))
        return struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def certificate_for_loopback(folder):
    """The paths of a new key and of its certificate."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=geomd"
    arguments = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    return key, certificate
