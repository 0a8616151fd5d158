"""A daemon that belongs to one client, and ends with it."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

from ._errors import Unavailable

PACKAGED = Path(__file__).parent / "_programs" / "bin"  # in the wheel that holds the daemon
LONGEST_TEMP_ROOT = 70  # a socket's path has 107 bytes at most

# Runs the daemon until a line comes or the pipe closes. So nothing is left behind even if Python is killed.
KEEPER = """
"$@" &
exec >&-
read order
trap '' TERM
kill 0
wait
[ "$order" = restart ] || command -p rm -rf -- "$0"
"""

NOT_INSTALLED = (
    "no daemon is running, and the program `geomd` is not on the PATH; only its client was installed. On Linux, "
    "`pip install .` at the root of geomd's source tree installs both. Or set GEOMD_SERVER to the address of a daemon "
    "on another machine"
)


def _dismiss(keeper: "subprocess.Popen[bytes]", owner: int, order: bytes = b"stop\n") -> None:
    if os.getpid() == owner:  # a forked child only borrows it
        keeper.communicate(order)


class PrivateDaemon:
    def __init__(self, gpu: int | None = None) -> None:
        folders = [str(PACKAGED), os.path.dirname(sys.executable), *os.get_exec_path()]
        program = shutil.which("geomd", path=os.pathsep.join(folders))
        if not program:
            raise Unavailable(NOT_INSTALLED)
        root = tempfile.gettempdir()
        self._folder = Path(tempfile.mkdtemp(prefix="geomd-", dir=root if len(root) <= LONGEST_TEMP_ROOT else "/tmp"))
        self.server = f"unix:{self._folder}/socket"
        self._command = [os.path.abspath(program), "--listen", self.server, "--state-dir", f"{self._folder}/state"]
        self._command += [] if gpu is None else ["--device", f"cuda:{gpu}"]
        self._owner, self._lock = os.getpid(), threading.Lock()
        self._start()

    def _start(self) -> None:
        log = self._folder / "log"
        with log.open("w") as errors:
            self._keeper = subprocess.Popen(
                ["/bin/sh", "-c", KEEPER, self._folder, *self._command, "--grace", "0.001"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env={
                    name: value for name, value in os.environ.items() if name not in ("GEOMD_TOKEN_FILE", "GEOMD_CORS")
                },
                start_new_session=True,  # out of Ctrl-C's reach, and alone in the group that `kill 0` ends
            )
        self._finalizer = weakref.finalize(self, _dismiss, self._keeper, self._owner)
        if not (self._keeper.stdout and self._keeper.stdout.readline()):
            reason = log.read_text(errors="replace").strip().rpartition("\n")[2] or "it gave no reason"
            self._finalizer()
            raise Unavailable(f"no daemon is running, and none could be started: {reason}")

    def revive(self, is_alive: Callable[[], bool]) -> None:
        """Starts it again if it has died. What was `put` is still on disk."""
        with self._lock:
            if os.getpid() == self._owner and not is_alive() and self._finalizer.detach():
                _dismiss(self._keeper, self._owner, b"restart\n")
                self._start()

    def stop(self) -> None:
        with self._lock:
            self._finalizer()
