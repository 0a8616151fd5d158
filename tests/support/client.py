"""Calls over plain HTTP."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from support import wire

# After each partial send, httpx copies all that is left of a body, so a large one goes in pieces.
PIECE = 1 << 20


class ApiError(Exception):
    def __init__(self, error, status=200):
        super().__init__(f"{error['code']}: {error['message']}")
        self.code, self.message, self.field, self.status = error["code"], error["message"], error.get("field"), status


@dataclass
class Upload:
    """A file that is sent from memory."""

    name: str
    content: bytes


@dataclass
class Answer:
    """`answer["distance"]` is `answer.result["distance"]`. With `format`, the file is `content`."""

    result: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    usage: dict = field(default_factory=dict)
    job: str | None = None
    content: bytes | None = None

    def __getitem__(self, name):
        return self.result[name]


def _uploads(value):
    if isinstance(value, Path):
        paths = sorted(value.iterdir()) if value.is_dir() else [value]
        return [Upload(path.name, path.read_bytes()) for path in paths]
    if isinstance(value, list) and value and all(isinstance(item, Upload) for item in value):
        return value
    return [value] if isinstance(value, Upload) else []


def request_arguments(fields):
    """Multipart if a field is a Path, an Upload or a list of them; otherwise safetensors."""
    uploads = {name: _uploads(value) for name, value in fields.items()}
    if not any(uploads.values()):
        return {"content": wire.encode(fields), "headers": {"Content-Type": wire.MEDIA_TYPE, "Accept": wire.MEDIA_TYPE}}
    parts = [(name, (upload.name, upload.content)) for name, found in uploads.items() for upload in found]
    parts += [(name, (None, wire.to_json(value))) for name, value in fields.items() if not uploads[name]]
    return {"files": parts, "headers": {"Accept": wire.MEDIA_TYPE}}


def read_answer(response):
    if response.is_error:
        raise ApiError(response.json(), response.status_code)
    if "Geomd-Summary" in response.headers:
        return Answer(**json.loads(response.headers["Geomd-Summary"]), content=response.content)
    is_binary = response.headers["Content-Type"] == wire.MEDIA_TYPE
    return Answer(**(wire.decode(response.content) if is_binary else response.json()))


class Client:
    """`client.project_points(target=…, at=…)` calls that method."""

    def __init__(self, url, **options):
        self.url = url
        if url.startswith("unix:"):
            options["transport"], url = httpx.HTTPTransport(uds=url[5:]), "http://localhost"
        self.http = httpx.Client(base_url=url, **{"timeout": 280, "trust_env": False, "verify": False} | options)

    def call(self, method, /, **fields):
        arguments = request_arguments(fields)
        if len(body := arguments.get("content", b"")) > PIECE:
            arguments["content"] = (body[start : start + PIECE] for start in range(0, len(body), PIECE))
            arguments["headers"]["Content-Length"] = str(len(body))
        return read_answer(self.http.post(f"/v1/{method}", **arguments))

    def __getattr__(self, method):
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda **fields: self.call(method, **fields)

    def store(self, thing):
        """The handle of an object, a Path or an Upload."""
        return self.call("put", object=thing)["handle"]

    def parts(self, method, /, **fields):
        """Every message of a `parts` call, the last one included."""
        with self.http.stream("POST", f"/v1/{method}", **request_arguments(fields)) as response:
            if response.is_error:
                response.read()
                read_answer(response)
            yield from wire.decode_stream(response.iter_raw())

    def status(self):
        return self.http.get("/v1/status").json()


@contextlib.contextmanager
def refused(code="invalid_argument", field=None, saying=""):
    """The block must fail with this code, on this field or one inside it, with these words in its message."""
    try:
        yield
    except ApiError as error:
        assert error.code == code, error
        assert field is None or f"{error.field}.".startswith(f"{field}."), (error.field, error)
        assert saying in error.message, error
    else:
        raise AssertionError(f"expected {code}, but the call succeeded")
