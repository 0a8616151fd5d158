"""A call from end to end: finding a daemon, retries and progress."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import os
import random
import secrets
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ._errors import DeadlineExceeded, Error, FailedPrecondition, Unavailable, error_from, warn_caller
from ._gpu import GpuArray
from ._handover import Handover, Handovers
from ._inputs import files_behind, files_in, fingerprint, sites_field, to_message, with_objects
from ._jobs import Job, JobWatcher
from ._methods import COMPUTE_METHODS, Methods
from ._objects import labels_of
from ._parts import Parts
from ._private_daemon import PrivateDaemon
from ._progress import ProgressBar, is_watched
from ._result import Origin, Result, Sites
from ._transport import DEFAULT_SERVER, Lost, Refused, Response, Transport
from ._wire import SAFETENSORS, Body, Message, encode, read_message

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 4.0
THREAD_WORTHY_BYTES = 1 << 20
MOST_LOST_CONNECTIONS = 3  # the request may itself be what brings the daemon down

Reader = Callable[[Response], dict[str, Any]]


class Client(Methods):
    """Calls one daemon. Any number of threads may share it.

    Parameters
    ----------
    server
        A URL, HOST:PORT or unix:PATH. The default is $GEOMD_SERVER, else 127.0.0.1:7340 if a daemon of this user
        or of the system answers there, else a private daemon, which lives as long as this client or any of its results.
    token
        The bearer token. The default is $GEOMD_TOKEN.
    ca_file
        The certificates to trust for https. The default is $GEOMD_CA_FILE, else the system's.
    private
        Start a private daemon without looking for another.
    gpu
        With `private`: the number of the GPU that it is to use.
    retries
        How often to repeat a call that is `unavailable`, after pauses that grow from 0.1 to 4 seconds.
    progress
        Whether long calls show a bar. By default they do in a terminal or a notebook.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        private: bool = False,
        gpu: int | None = None,
        retries: int = 10,
        progress: bool | None = None,
    ) -> None:
        if private and server:
            raise ValueError("give `server` or `private`, not both")
        if gpu is not None and not private:
            raise ValueError("`gpu` needs `private=True`; another daemon has chosen its own")
        self.retries, self.progress = retries, is_watched() if progress is None else progress
        self._watcher, self._is_closed = JobWatcher(), False
        self._daemon: PrivateDaemon | None = None
        server = server or os.environ.get("GEOMD_SERVER")
        if not private:
            token, ca_file = token or os.environ.get("GEOMD_TOKEN"), ca_file or os.environ.get("GEOMD_CA_FILE") or None
            self._transport = Transport(server or DEFAULT_SERVER, token, ca_file)
        if private or not (server or self._transport.accepts_connections()):
            self._daemon = PrivateDaemon(gpu)
            self._transport = Transport(self._daemon.server, None, None)
        self._handovers = Handovers(self._transport)

    @property
    def server(self) -> str:
        """The daemon's address."""
        return self._transport.server

    def close(self) -> None:
        """Closes the connections, and ends a private daemon."""
        self._is_closed = True
        self._transport.close()
        self._handovers.close()
        if self._daemon:
            self._daemon.stop()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"geomd.Client({self.server!r})"

    def __reduce__(self) -> tuple[type[Client], tuple[str]]:
        return Client, (self.server,)  # a token stays out of pickles

    def status(self) -> dict[str, Any]:
        """The daemon's version, device, memory, queue and limits."""
        (status,) = self._messages("/v1/status", None, None, math.inf)
        return status

    def call(self, method: str, /, **fields: Any) -> Any:
        """Calls a method by its name. Returns a Result; with `parts`, Parts; with `background`, a Job."""
        return self._invoke(method, fields)

    def _invoke(self, method: str, arguments: dict[str, Any]) -> Any:
        options = arguments.pop("options", {})
        arguments.pop("self", None)
        given = arguments | options
        fields = with_objects(method, given, lambda file: dict(self.call("get", object=file)))
        if isinstance(fields.get("parts"), int):
            fields["parts"] = {"size": fields["parts"]}
        if fields.get("background") or (self.progress and method in COMPUTE_METHODS):
            # An id lets progress be asked for, and keeps a background job that is sent again from running twice.
            fields.setdefault("job", f"job-{secrets.token_hex(16)}")
        message = to_message(fields)
        watched = message.plain.get("job") if method in COMPUTE_METHODS or method == "job_result" else None
        timeout = message.plain.get("timeout")
        deadline = time.monotonic() + timeout if isinstance(timeout, int | float) else math.inf
        on_gpu = _sites_on_gpu(method, message)
        gives_arrays = method in COMPUTE_METHODS or method in ("get", "job_result")
        gives_arrays &= not any(map(fields.get, ("keep", "format", "parts", "background", "estimate")))
        handover = None if self._is_closed else self._handovers.prepare(method, message, gives_arrays, on_gpu)
        noted: list[Callable[[], Origin]] = []

        def note_origin() -> None:
            if not noted:
                noted.append(_note_origin(method, given, fields, message, handover))

        if not (on_gpu and handover):  # now, since a file may change while the call runs
            note_origin()

        with contextlib.closing(ProgressBar(self, method, watched)) as bar:
            on_tick = bar.update if watched and self.progress else None
            job = watched if method in COMPUTE_METHODS else None
            messages = self._answers(f"/v1/{method}", message, job, handover, note_origin, on_tick, deadline)
            answer = next(messages)
        if "parts" in fields and not fields.get("estimate"):
            return Parts(self, ProgressBar(self, method, watched), answer, messages)
        next(messages, None)  # which frees the connection
        note_origin()
        origin = noted[0]()
        if handover and handover.copier:  # for the fingerprint, if the call went on as bytes
            handover.copier.begin()
        if "job" in answer:
            return self._watcher.watch(Job(self, method, answer["job"], origin))
        for name, member in answer.get("result", {}).items() if on_gpu else ():
            answer["result"][name] = on_gpu.beside(member) if on_gpu and isinstance(member, np.ndarray) else member
        return Result(self, answer, origin)

    def _answers(
        self,
        path: str,
        message: Message,
        job: str | None,
        handover: Handover | None,
        meanwhile: Callable[[], None],
        on_tick: Callable[[], None] | None,
        deadline: float,
    ) -> Generator[dict[str, Any], None, None]:
        """A handover is tried once. If bytes may still work, the call is made with those."""
        has_answered = False
        try:
            if handover:
                with handover.sending(job, meanwhile) as body, handover.way.exchange(path, body, on_tick) as response:
                    for answer in _read_answers(response, handover.read_message):
                        has_answered = True
                        yield answer
                return
        except (Error, Refused, Lost) as failure:
            if has_answered or not _bytes_may_work(failure):
                raise failure if isinstance(failure, Error) else Unavailable(str(failure)) from None
            if isinstance(failure, Unavailable | Lost) and not self.retries:
                raise Unavailable(str(failure)) from None
            self._handovers.forget_way()
        yield from self._messages(path, encode(message, job), on_tick, deadline)

    def _messages(
        self, path: str, body: Body | None, on_tick: Callable[[], None] | None, deadline: float
    ) -> Generator[dict[str, Any], None, None]:
        """The answer, or each message of a stream. The call is repeated only while none has been handed on."""
        lost, has_answered = 0, False
        for attempt in itertools.count():
            if self._is_closed:
                raise FailedPrecondition("this client is closed")
            try:
                with self._transport.exchange(path, body, on_tick) as response:
                    for message in _read_answers(response, read_message):
                        has_answered = True
                        yield message
                    return
            except (Unavailable, Refused, Lost) as failure:
                lost += isinstance(failure, Lost)
                if isinstance(failure, Refused) and self._daemon:
                    self._daemon.revive(self._transport.accepts_connections)
                is_hopeless = has_answered or lost == MOST_LOST_CONNECTIONS or not self._transport.has_connected
                if is_hopeless or attempt >= self.retries:
                    raise Unavailable(str(failure)) from None
                _pause(attempt, deadline, failure)


def _bytes_may_work(failure: Exception) -> bool:
    """A proxy on this machine may be what adds the token."""
    if not isinstance(failure, Error) or failure.code in ("unavailable", "unauthenticated", "permission_denied"):
        return True
    return (failure.code, failure.field) == ("unimplemented", "handover")


def _sites_on_gpu(method: str, message: Message) -> GpuArray | None:
    """If the sites are on the GPU, so will the outputs be."""
    given = {path.partition(".")[0] for path in (*message.plain, *message.arrays, *message.files)}
    name = sites_field(method, given)
    sites = (message.arrays.get(f"{name}{member}") for member in ("", ".points", ".vertices", ".values"))
    return next((array for array in sites if isinstance(array, GpuArray)), None)


def _note_origin(
    method: str, given: dict[str, Any], fields: dict[str, Any], message: Message, handover: Handover | None
) -> Callable[[], Origin]:
    """Large sites get their fingerprint while the call runs."""
    name = sites_field(method, fields)
    rows = given.get("zones" if method == "summarize" else name or "")
    files = frozenset((*files_in(fields), *files_behind(method, given)))
    origin = Origin(None, files, rows._origin.labels if isinstance(rows, Result) else labels_of(rows))
    if name is None:
        return lambda: origin
    source = fields[name]
    sites = {"source": message.arrays.get(name, source), "transform": fields.get("transform")}
    comes_whole = method not in COMPUTE_METHODS or any(fields.get(name) for name in ("keep", "format", "parts"))

    copies, copier = (handover.copies, handover.copier) if handover else ({}, None)
    large = (a for a in message.arrays.values() if isinstance(a, np.ndarray) and a.nbytes >= THREAD_WORTHY_BYTES)

    def note() -> Origin:
        before = None if comes_whole else fingerprint(sites, copies, copier)
        origin.sites = Sites(source, sites["transform"], fingerprint, before)
        return origin

    if comes_whole or copier or all((array.ctypes.data, array.nbytes) in copies for array in large):
        note()
        return lambda: origin
    thread = ThreadPoolExecutor(1)
    noted = thread.submit(note)
    thread.shutdown(wait=False)
    return noted.result


def _pause(attempt: int, deadline: float, failure: Exception) -> None:
    """Of random length, so that clients that failed together do not return together."""
    longest = min(FIRST_PAUSE_SECONDS * 2 ** min(attempt, 16), LONGEST_PAUSE_SECONDS)
    seconds = random.SystemRandom().uniform(longest / 2, longest)  # leaves the user's seeded generator alone
    if time.monotonic() + seconds > deadline:
        raise DeadlineExceeded(f"the call's `timeout` passes before it can be tried again: {failure}") from None
    time.sleep(seconds)


def _read_answers(response: Response, read: Reader) -> Generator[dict[str, Any], None, None]:
    while "offset" in (answer := _read_answer(response, read)):
        yield answer
    yield answer


def _read_answer(response: Response, read: Reader) -> dict[str, Any]:
    answer: dict[str, Any]
    media_type = response.fields.get("content-type", "").partition(";")[0]
    if report := response.fields.get("geomd-summary"):
        body = response.read()  # only a read of all notices that it was cut off
        end = len(body) - int(response.fields.get("geomd-summary-bytes", "0"))  # a long summary follows the file
        answer = json.loads(body[end:] or report) | {"content": body[:end]}
    elif media_type == SAFETENSORS:
        answer = read(response)
    elif media_type == "application/json":
        answer = json.loads(response.read())
    else:
        raise FailedPrecondition("the server does not answer as geomd does; is its address right?")
    if "error" in answer:
        raise error_from(answer["error"])
    for sentence in answer.get("summary", {}).get("warnings", ()):
        warn_caller(sentence)
    return answer
