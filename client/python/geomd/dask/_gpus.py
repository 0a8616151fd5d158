"""Which GPU a worker takes, so that the workers on a machine spread over its GPUs without talking to each other."""

import errno
import os
import socket

from .._gpu import visible_gpus


class GpuClaim:
    """Of the first GPU among those that the fewest of this user's workers have.

    A claim is a socket's abstract name. Only one process can hold that, and it is free again however the process ends.
    `number` is None where there is no choice, or where GEOMD_DEVICE has made it.
    """

    def __init__(self) -> None:
        self.number: int | None = None
        if os.environ.get("GEOMD_DEVICE", "") not in ("", "auto", "cuda") or len(gpus := visible_gpus()) < 2:
            return
        self._socket, attempt = socket.socket(socket.AF_UNIX), 0
        while not self._take(f"{gpus[attempt % len(gpus)]}-{attempt // len(gpus)}"):
            attempt += 1
        self.number = attempt % len(gpus)

    def _take(self, name: str) -> bool:
        try:
            self._socket.bind(f"\0geomd-dask-{os.geteuid()}-{name}")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        return True
