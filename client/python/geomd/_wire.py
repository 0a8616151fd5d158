"""Messages as safetensors, or as a form when they hold files. Arrays go to and from the socket without a copy."""

import json
import mmap
import secrets
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from ._gpu import GpuArray

SAFETENSORS = "application/x-safetensors"
DTYPE_CODES = {"BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4"}
DTYPE_CODES |= {"I64": "<i8", "F32": "<f4", "F64": "<f8"}
DTYPES = {name: np.dtype(code) for name, code in DTYPE_CODES.items()}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
HEADER_LENGTH = struct.Struct("<Q")

Piece = bytes | memoryview


class MappedFile(mmap.mmap):
    path: Path


@dataclass
class Files:
    """What one field uploads: each file's content, by its name."""

    contents: dict[str, Piece]


@dataclass
class Message:
    """JSON values, with the arrays and files that belong among them by their dotted paths."""

    plain: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any] | GpuArray] = field(default_factory=dict)
    files: dict[str, Files] = field(default_factory=dict)


@dataclass
class Body:
    content_type: str
    pieces: list[Piece]
    job: str | None = None  # the id under which the daemon shows the call while this arrives
    handover: dict[str, Any] | None = None  # what the descriptors are for
    descriptors: list[int] = field(default_factory=list)
    fill: Callable[[], None] = lambda: None  # completes the memory that is handed over
    meanwhile: Callable[[], object] = lambda: None  # work for the time in which the daemon is busy


def encode(message: Message, job: str | None = None) -> Body:
    arrays = {path: np.asarray(array) for path, array in message.arrays.items()}
    body = _form(message, arrays) if message.files else Body(SAFETENSORS, _safetensors(message.plain, arrays))
    body.job = job
    return body


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _safetensors(plain: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> list[Piece]:
    header: dict[str, Any] = {"__metadata__": {"json": json.dumps(plain)}}
    pieces, offset = [], 0
    for path, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):  # widest first keeps all aligned
        span = [offset, offset := offset + array.nbytes]
        header[path] = {"dtype": DTYPE_NAMES[array.dtype], "shape": array.shape, "data_offsets": span}
        pieces.append(_bytes_of(array))
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return [HEADER_LENGTH.pack(len(text)) + text, *pieces]


def _quoted(name: str) -> str:
    return '"' + "".join(c if c.isprintable() and c not in '"\\' else quote(c, errors="replace") for c in name) + '"'


def _form(message: Message, arrays: dict[str, NDArray[Any]]) -> Body:
    boundary = secrets.token_hex(16)
    pieces: list[Piece] = []

    def add_part(path: str, more_headers: str, *content: Piece) -> None:
        head = f"--{boundary}\r\nContent-Disposition: form-data; name={_quoted(path)}{more_headers}\r\n".encode()
        # The length spares the daemon a search, and blanks before it align the content, which spares it a copy.
        length = f"{sum(map(len, content))}\r\n\r\n".encode()
        blanks = -(sum(map(len, pieces)) + len(head) + len(b"Content-Length: ") + len(length)) % 8
        pieces.extend([head + b"Content-Length: " + b" " * blanks + length, *content, b"\r\n"])

    for path, value in message.plain.items():
        add_part(path, "", json.dumps(value).encode())
    for path, array in arrays.items():
        add_part(path, f"\r\nContent-Type: {SAFETENSORS}", *_safetensors({}, {"array": array}))
    for path, files in message.files.items():
        for name, content in files.contents.items():
            add_part(path, f"; filename={_quoted(name)}", content)
    return Body(f"multipart/form-data; boundary={boundary}", [*pieces, f"--{boundary}--\r\n".encode()])


def _read_exactly(stream: HTTPResponse, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise IncompleteRead(data, size - len(data))
    return data


def _read_array(stream: HTTPResponse, shape: list[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    left = _bytes_of(array)
    while left:
        count = stream.readinto(left)
        if not count:
            raise IncompleteRead(b"", len(left))
        left = left[count:]
    return array


def read_message(
    stream: HTTPResponse, find: Callable[[int, list[int], np.dtype[Any]], Any] | None = None
) -> dict[str, Any]:
    """The next safetensors message, with each array read straight into memory of its own.

    `find` gives an array that was handed over, by its place in the message, its shape and its type; or else None.
    """
    (length,) = HEADER_LENGTH.unpack(_read_exactly(stream, HEADER_LENGTH.size))
    header = json.loads(_read_exactly(stream, length).decode())
    message: dict[str, Any] = json.loads(header.pop("__metadata__")["json"])
    for path, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        *parents, name = path.split(".", 3 if path.startswith("result.meta.arrays.") else 1)  # a name may have dots
        node = message
        for parent in parents:
            node = node.setdefault(parent, {})
        layout = entry["shape"], DTYPES[entry["dtype"]]
        found = find and find(HEADER_LENGTH.size + length + entry["data_offsets"][0], *layout)
        node[name] = _read_array(stream, *layout) if found is None else found
    return message
