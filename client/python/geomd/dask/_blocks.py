"""What one block's task does on a worker, and what all the blocks of a call have in common."""

import functools
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from .._client import Client
from .._errors import InvalidArgument, NotFound
from .._inputs import as_object, simplify, with_objects
from .._methods import DATA_FIELDS
from .._objects import without_labels
from .._result import Result
from .._wire import Files
from ._gpus import GpuClaim

# What makes no sense for one block of many.
WHOLE_CALL_FIELDS = ("keep", "format", "parts", "background", "estimate", "job", "skip_same_index")


class Shared:
    """An object that every block needs, such as the target. It travels to a worker once."""

    def __init__(self, value: Any) -> None:
        self.value, self.token = value, tokenize(value)


class Worker:
    """This process's daemon, and what has been put there."""

    def __init__(self) -> None:
        self._claim = None if os.environ.get("GEOMD_SERVER") else GpuClaim()
        self.client = Client(private=bool(self._claim), gpu=self._claim.number if self._claim else None, progress=False)
        self._handles: dict[str, Result] = {}
        self._lock = threading.Lock()

    def call(self, method: str, fields: Mapping[str, Any], shared: Mapping[str, Shared]) -> Any:
        handles = {name: self._put(item) for name, item in shared.items()}
        try:
            return self.client.call(method, **fields, **handles)
        except NotFound:  # the daemon has lost them
            handles = {name: self._put(item, lost=handles[name]) for name, item in shared.items()}
            return self.client.call(method, **fields, **handles)

    def _put(self, item: Shared, lost: Result | None = None) -> Result:
        with self._lock:
            if self._handles.get(item.token) is lost:
                self._handles[item.token] = self.client.put(item.value)
            return self._handles[item.token]


_starting = threading.Lock()


@functools.cache
def _worker_of(process: int) -> Worker:
    return Worker()


def _own_worker() -> Worker:
    with _starting:
        return _worker_of(os.getpid())


def _read(file: Files) -> dict[str, Any]:
    return dict(_own_worker().call("get", {"object": file}, {}))


def read_on_worker(file: Files) -> dict[str, Any]:
    """What a small file holds. The caller's own machine may have no daemon."""
    return dict(dask.delayed(_read)(dask.delayed(file, traverse=False)).compute())


def object_of(value: Any, name: str) -> Any:
    """The members of another library's object, or of a result. Anything else comes back as it is."""
    if isinstance(value, Result):
        return _portable(value, name)
    value = as_object(value, name, read_on_worker)
    return dict(value) if isinstance(value, Mapping) else without_labels(value, name)


def call_on_worker(method: str, fields: Mapping[str, Any], shared: Mapping[str, Shared]) -> dict[str, NDArray[Any]]:
    """The outputs of one call to this process's daemon."""
    result = _own_worker().call(method, fields, shared)
    return {name: result[name] for name in result if isinstance(result[name], np.ndarray)}


def _portable(value: Any, name: str) -> Any:
    """Workers see neither this machine's files nor its daemon."""
    if isinstance(value, Result) and value.handle:
        value = value._client.call("get", object=value)
    value = simplify(value, name)
    if isinstance(value, Mapping):
        return {member: _portable(inner, f"{name}.{member}") for member, inner in value.items()}
    return Files({file: bytes(data) for file, data in value.contents.items()}) if isinstance(value, Files) else value


class BlockCall:
    """A call, less the fields that differ from block to block.

    Dask has one array to a task, so a block's outputs travel as one array of records.
    """

    def __init__(self, method: str, fields: Mapping[str, Any]) -> None:
        for name in WHOLE_CALL_FIELDS:
            if fields.get(name):
                raise InvalidArgument(f"{name}: is for a whole call, and cannot go with blocks", name)
        self.method = method
        given = with_objects(method, fields, read_on_worker)
        self.fields = {name: _portable(value, name) for name, value in given.items()}
        self.record: np.dtype[Any] = np.dtype([])

    def take_shared(self) -> dict[str, Any]:
        """Moves the objects out of the call, each into a task of its own. A handle must be on every daemon already."""
        shared = {}
        for name, kind in DATA_FIELDS.get(self.method, {}).items():
            if kind == "object" and not isinstance(self.fields.get(name), str | None):
                item = Shared(self.fields.pop(name))
                shared[name] = dask.delayed(item, name=f"geomd-{name}-{item.token}", traverse=False)
        return shared

    def rehearse(self, one_site: Mapping[str, Any], shared: Mapping[str, Any], rank: int) -> None:
        """Runs on one site now, which checks the fields and finds the outputs' types."""
        outputs = dask.delayed(self.outputs)(dask.delayed(one_site, traverse=False), shared).compute()
        self.record = np.dtype([(name, array.dtype, array.shape[rank:]) for name, array in outputs.items()])

    def outputs(self, own_fields: Mapping[str, Any], shared: Mapping[str, Shared]) -> dict[str, NDArray[Any]]:
        return call_on_worker(self.method, {**self.fields, **own_fields}, shared)

    def pack(self, outputs: Mapping[str, NDArray[Any]], shape: Sequence[int]) -> NDArray[Any]:
        records = np.empty(shape, self.record)
        for name, array in outputs.items():
            records[name] = array
        return records

    def unpack(self, records: Any) -> dict[str, Any]:
        return {name: records[name] for name in self.record.names or ()}
