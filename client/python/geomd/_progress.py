"""A bar for work that takes a while."""

from __future__ import annotations

import contextlib
import sys
import time
import warnings
from typing import Any

from ._errors import Error
from ._result import Caller

QUIET_SECONDS = 0.5


def is_watched() -> bool:
    """Whether this is a terminal or a notebook."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class ProgressBar:
    """Shows nothing until the job has taken a while."""

    def __init__(self, client: Caller, title: str, job: str | None) -> None:
        self._client, self._title, self._job = client, title, job
        self._shown_from = time.monotonic() + QUIET_SECONDS
        self._bar: Any = None

    def update(self) -> None:
        if not self._job or not self._client.progress or time.monotonic() < self._shown_from:
            return
        if self._bar is None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "IProgress not found")  # without ipywidgets, the bar is text
                from tqdm.auto import tqdm  # slow to import, and most calls end sooner

            layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
            self._bar = tqdm(desc=self._title, total=1.0, leave=False, miniters=0, bar_format=layout)
        with contextlib.suppress(Error):  # it may not have arrived yet
            status = self._client.call("job_status", job=self._job)
            self._bar.set_postfix_str(status.stage, refresh=False)
            self._bar.update(status.progress - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
