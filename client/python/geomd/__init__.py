"""Calls a geomd daemon: NumPy in, NumPy out.

>>> client = geomd.Client()
>>> client.project_points(target="part.stl", at=points).distance
"""

from ._client import Client
from ._errors import (
    Canceled,
    DaemonWarning,
    DataLoss,
    DeadlineExceeded,
    Error,
    FailedPrecondition,
    Internal,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    Unimplemented,
)
from ._inputs import File
from ._jobs import Job
from ._parts import Parts
from ._result import Result

__version__ = "0.2.0"

__all__ = [
    "Canceled",
    "Client",
    "DaemonWarning",
    "DataLoss",
    "DeadlineExceeded",
    "Error",
    "FailedPrecondition",
    "File",
    "Internal",
    "InvalidArgument",
    "Job",
    "NotFound",
    "Parts",
    "PermissionDenied",
    "ResourceExhausted",
    "Result",
    "Unauthenticated",
    "Unavailable",
    "Unimplemented",
]

for _name in __all__:  # tracebacks and pickles name the public place
    globals()[_name].__module__ = __name__
