"""Messages as safetensors, written from the format's description."""

import json
import struct

import numpy as np

MEDIA_TYPE = "application/x-safetensors"
CODES = {"b1": "BOOL", "u1": "U8", "i1": "I8", "u2": "U16", "i2": "I16", "u4": "U32", "i4": "I32", "i8": "I64"}
CODES |= {"f4": "F32", "f8": "F64"}
DTYPES = {code: dtype for dtype, code in CODES.items()}


def _split(message, prefix, arrays):
    plain = {}
    for key, value in message.items():
        if isinstance(value, np.ndarray):
            arrays[prefix + key] = value
        else:
            plain[key] = _split(value, f"{prefix}{key}.", arrays) if isinstance(value, dict) else value
    return plain


def to_json(value):
    return json.dumps(value, default=lambda array: array.tolist())


def encode(message):
    arrays = {}
    header = {"__metadata__": {"json": to_json(_split(message, "", arrays))}}
    parts, offset = [], 0
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):
        span = [offset, offset := offset + array.nbytes]
        header[name] = {"dtype": CODES[array.dtype.str[1:]], "shape": list(array.shape), "data_offsets": span}
        parts.append(array.tobytes())
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([struct.pack("<Q", len(text)), text, *parts])


def decode_first(data, start=0):
    """The message at `start` and the offset after it, or None if `data` ends before it does."""
    if len(data) < start + 8 or len(data) < (base := start + 8 + struct.unpack_from("<Q", data, start)[0]):
        return None
    header = json.loads(data[start + 8 : base])
    message = json.loads(header.pop("__metadata__", {}).get("json", "{}"))
    end = base + max((entry["data_offsets"][1] for entry in header.values()), default=0)
    if len(data) < end:
        return None
    for path, entry in header.items():
        *parents, name = path.split(".")
        node = message
        for parent in parents:
            node = node.setdefault(parent, {})
        count = int(np.prod(entry["shape"]))
        array = np.frombuffer(data, DTYPES[entry["dtype"]], count, base + entry["data_offsets"][0])
        node[name] = array.reshape(entry["shape"])
    return message, end


def decode(data):
    message, end = decode_first(data)
    assert end == len(data)
    return message


def decode_stream(chunks):
    """Each message of a stream, as soon as its last byte has come."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while found := decode_first(pending):
            yield found[0]
            pending = pending[found[1] :]
    assert not pending, "the stream ends inside a message"
