"""One exception for each of the daemon's error codes."""

import re
import sys
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

FILE_OPTIONS = ("crs", "units", "up", "spacing", "columns", "lod")


class Error(Exception):
    """A call failed. `code` is the daemon's name for the failure, and `field` the field at fault, if one is."""

    code: ClassVar[str] = "unknown"

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.message, self.field = message, field

    def __str__(self) -> str:
        """Where the daemon asks for a file's option, this says how Python gives one."""
        owner, _, option = (self.field or "").rpartition(".")
        if not owner or option not in FILE_OPTIONS or not re.search(r"\b(give|name them)\b", self.message):
            return self.message
        return f'{self.message}\nA file takes it as geomd.File(path, {option}=…), and a dict under the key "{option}".'


class InvalidArgument(Error, ValueError):
    """The request is wrong as it stands."""

    code = "invalid_argument"


class FailedPrecondition(Error):
    """The request conflicts with the state of things, such as a job's id that is taken."""

    code = "failed_precondition"


class Unauthenticated(Error):
    """The daemon wants a token, and got none that it knows."""

    code = "unauthenticated"


class PermissionDenied(Error):
    """A daemon without tokens was called by a foreign name."""

    code = "permission_denied"


class NotFound(Error, LookupError):
    """There is no such object or job."""

    code = "not_found"


class ResourceExhausted(Error):
    """The call is too large for the daemon, and waiting will not help."""

    code = "resource_exhausted"


class Canceled(Error):
    """Someone stopped the job."""

    code = "canceled"


class Internal(Error):
    """The daemon is at fault."""

    code = "internal"


class DataLoss(Error):
    """Something stored is damaged."""

    code = "data_loss"


class Unimplemented(Error):
    """The daemon has no such method."""

    code = "unimplemented"


class Unavailable(Error):
    """No daemon answers, or it was still busy after every retry."""

    code = "unavailable"


class DeadlineExceeded(Error):
    """The call's `timeout` has passed."""

    code = "deadline_exceeded"


class DaemonWarning(UserWarning):
    """One of the sentences in an answer's `summary["warnings"]`."""


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def error_from(report: Mapping[str, Any]) -> Error:
    return _BY_CODE.get(report["code"], Error)(report["message"], report.get("field"))


def warn_caller(sentence: str) -> None:
    """Names the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(sentence, DaemonWarning, stacklevel=level)
