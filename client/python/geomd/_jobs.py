"""Background jobs as futures."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Generator
from concurrent.futures import Future, InvalidStateError, wait
from typing import Any

from ._errors import Canceled
from ._progress import ProgressBar
from ._result import Caller, Origin, Result

POLL_SECONDS = 0.1


class Job(Future[Result]):
    """A background job, as a `concurrent.futures.Future` that can also be awaited.

    The job goes on without this process, and `client.job_result(id)` fetches its result from any other.
    """

    def __init__(self, client: Caller, method: str, id: str, origin: Origin) -> None:
        super().__init__()
        self.id = id
        self._client, self._method, self._origin = client, method, origin
        self.add_done_callback(_tell_waiters_of_cancel)

    def __repr__(self) -> str:
        return f"<geomd.Job {self._method} {self.id!r}, {'ended' if self.done() else 'not ended'}>"

    def __await__(self) -> Generator[Any, None, Result]:
        """As with `result`, a timeout or a canceled task ends only the wait."""
        import asyncio  # slow to import

        return asyncio.shield(asyncio.wrap_future(self)).__await__()

    def running(self) -> bool:
        return not self.done() and self._client.call("job_status", job=self.id).state == "running"

    def cancel(self) -> bool:
        """Stops the job, even while it runs. False if it had already ended otherwise."""
        if self.done():
            return self.cancelled()
        return self._client.call("job_cancel", job=self.id).state not in ("done", "failed") and super().cancel()

    def result(self, timeout: float | None = None) -> Result:
        """Waits for the result. A timeout or Ctrl-C ends only the wait."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with contextlib.closing(ProgressBar(self._client, self._method, self.id)) as bar:
            while (left := deadline - time.monotonic()) > 0 and wait([self], min(left, POLL_SECONDS)).not_done:
                bar.update()
        return super().result(0)

    def _poll(self) -> None:
        with contextlib.suppress(InvalidStateError):  # canceled meanwhile
            try:
                if self._client.call("job_status", job=self.id).state not in ("queued", "running"):
                    result = self._client.call("job_result", job=self.id)
                    result._origin = self._origin
                    self.set_result(result)
            except Canceled:
                super().cancel()
            except Exception as error:
                self.set_exception(error)


def _tell_waiters_of_cancel(future: Future[Result]) -> None:
    if future.cancelled():
        future.set_running_or_notify_cancel()


class JobWatcher:
    """One thread settles all the futures of a client, and runs only while some are open."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: list[Job] = []
        self._thread: threading.Thread | None = None

    def watch(self, job: Job) -> Job:
        with self._lock:
            self._jobs.append(job)
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._run, name="geomd jobs", daemon=True)
                self._thread.start()
        return job

    def _run(self) -> None:
        while jobs := self._open_jobs():
            for job in jobs:
                job._poll()
            time.sleep(POLL_SECONDS)

    def _open_jobs(self) -> list[Job]:
        with self._lock:
            self._jobs = [job for job in self._jobs if not job.done()]
            if not self._jobs:
                self._thread = None
            return self._jobs.copy()
