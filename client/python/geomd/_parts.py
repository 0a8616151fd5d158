"""A result that comes in parts."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any

from ._progress import ProgressBar
from ._result import Caller, Result


class Parts(Iterator[Result]):
    """Yields each part as it is ready, with its `offset`. `summary` and `usage` are filled after the last.

    Closing it, or dropping it, cancels the rest.
    """

    def __init__(
        self, client: Caller, bar: ProgressBar, first: dict[str, Any], rest: Generator[dict[str, Any], None, None]
    ) -> None:
        self._client, self._bar, self._waiting, self._rest = client, bar, [first], rest
        self.summary: dict[str, Any] = {}
        self.usage: dict[str, Any] = {}

    def __next__(self) -> Result:
        try:
            message = self._waiting.pop() if self._waiting else next(self._rest)
            if "offset" not in message:
                self.summary, self.usage = message["summary"], message["usage"]
                next(self._rest)  # which frees the connection, and ends the iteration
            self._bar.update()
        except BaseException:
            self.close()
            raise
        return Result(self._client, message)

    def close(self) -> None:
        """Hangs up, which cancels what is left."""
        self._waiting.clear()
        self._rest.close()
        self._bar.close()

    def __enter__(self) -> Parts:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
