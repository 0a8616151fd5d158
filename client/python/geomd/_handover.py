"""Open files, shared memory and GPU memory in place of bytes, for a daemon on this machine.

The body goes with gaps where its large pieces are, a header says in which descriptor each lies, and the descriptors
follow when the daemon prompts for them. The answer's arrays come back the same way. docs/handover.md has the details.
"""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
import sys
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._gpu import Copier, DriverError, GpuArray, GpuBlock, await_device
from ._methods import DATA_FIELDS
from ._shared_memory import Block, BlockPool
from ._transport import Lost, Refused, Response, Transport
from ._wire import DTYPE_NAMES, Body, MappedFile, Message, encode, read_message

LEAST_HANDED_BYTES = 256 << 10  # a smaller piece is sent faster than it is handed over
MOST_SHARED_BYTES = 1 << 30  # of inputs, which are held twice meanwhile
UPLOADS_SHARE = 16  # of the GPU's memory, up to which sites go there whole
MOST_GAPS, ALIGNMENT = 24, 256
GPU_OUTPUTS_PER_INPUT = 4  # the first guess at the room that an answer needs; what does not fit comes as bytes


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def _layout(array: NDArray[Any] | GpuArray, offset: int) -> dict[str, Any]:
    return {"dtype": DTYPE_NAMES[array.dtype], "shape": array.shape, "offset": offset}


def _without(message: Message, paths: Container[str]) -> Message:
    return Message(message.plain, {path: a for path, a in message.arrays.items() if path not in paths}, message.files)


class _GpuAnswer(NamedTuple):
    """The next answer is likely to be laid out alike, so its arrays are made while the daemon works."""

    block: int
    input_bytes: int
    output_bytes: int
    arrays: list[GpuArray]


class Handovers:
    """What a client keeps between handovers: the way to the daemon, and memory that is used again."""

    def __init__(self, transport: Transport) -> None:
        self._given = transport
        self._way: Transport | None = None
        self._is_known, self._gpu_bytes = False, 0
        self.inputs, self.outputs = BlockPool(), BlockPool()
        self.gpu_blocks: list[GpuBlock] = []
        self.gpu_answers: dict[str, _GpuAnswer] = {}  # the last one of each method

    def forget_way(self) -> None:
        self._is_known = False

    def close(self) -> None:
        if self._way:
            self._way.close()
        self.inputs.clear()
        self.outputs.clear()
        self.gpu_blocks.clear()

    def _find_way(self) -> Transport | None:
        if not self._is_known and sys.platform == "linux" and self._given.may_be_local:
            self._way = None
            with contextlib.suppress(Error, Refused, Lost, ValueError):  # the call itself will tell
                with self._given.exchange("/v1/status", None, None) as response:
                    status = json.loads(response.read())
                if isinstance(status.get("handover"), dict):
                    self._way = self._given.for_handovers(status["handover"].get("socket"))
                self._gpu_bytes = status["limits"]["device_memory"] if status.get("device") == "cuda" else 0
                self._is_known = True
        return self._way

    def prepare(self, method: str, message: Message, gives_arrays: bool, sites: GpuArray | None) -> Handover | None:
        """None if bytes are as fast, or if nothing else reaches the daemon."""
        on_gpu = {path: array for path, array in message.arrays.items() if isinstance(array, GpuArray)}
        files = [content for files in message.files.values() for content in files.contents.values()]
        sizes = [*(array.nbytes for array in message.arrays.values()), *map(len, files)]
        is_large = max(sizes, default=0) >= LEAST_HANDED_BYTES
        if not (on_gpu or is_large or (gives_arrays and not message.arrays)) or not (way := self._find_way()):
            return None
        handover = Handover(self, way, method)
        if on_gpu and self._gpu_bytes and not message.plain.get("background"):
            with contextlib.suppress(DriverError):  # a GPU that cannot share memory, or has none left
                message = handover.share_gpu_arrays(message, on_gpu, sites if gives_arrays else None)
        if gives_arrays and DATA_FIELDS.get(method, {}).get("at") == "sites":
            message = handover.share_sites(message, self._gpu_bytes // UPLOADS_SHARE)
        handover.leave_gaps(encode(message))
        if gives_arrays and not sites:
            handover.offer_output()
        return handover if handover.body.descriptors else None


class Handover:
    """That of one call. Unless the call ends well, its memory is not used again: the daemon might still write to it."""

    def __init__(self, kept: Handovers, way: Transport, method: str) -> None:
        self._kept, self.way, self._method = kept, way, method
        self.body = Body("", [])
        self.copies: dict[tuple[int, int], NDArray[np.uint8]] = {}  # of what was shared, by its address and size
        self._header: dict[str, Any] = {"gaps": []}
        self._files: list[io.FileIO] = []
        self._input: Block | None = None
        self._input_bytes, self._offsets = 0, dict[tuple[int, int], int]()
        self._unwritten: dict[int, memoryview] = {}
        self._output: Block | None = None
        self._gpu_block: GpuBlock | None = None
        self._gpu_input_bytes = 0
        self.copier: Copier | None = None  # if the answer's arrays are to be on the GPU

    def _add(self, descriptor: int) -> int:
        if descriptor not in self.body.descriptors:
            self.body.descriptors.append(descriptor)
        return self.body.descriptors.index(descriptor)

    def share_gpu_arrays(self, message: Message, arrays: dict[str, GpuArray], sites: GpuArray | None) -> Message:
        """Returns the message without them."""
        device = (sites or next(iter(arrays.values()))).device
        placed, listed, end = {}, {}, 0
        for path, array in arrays.items():
            if array.device == device and array.nbytes:
                placed[end] = array
                listed[path] = _layout(array, end)
                end += _aligned(array.nbytes)
        last = self._kept.gpu_answers.get(self._method)
        ratio = 0 if not sites else last.output_bytes / max(last.input_bytes, 1) if last else GPU_OUTPUTS_PER_INPUT
        size, block = end + math.ceil(ratio * end) + 32 * ALIGNMENT, None
        with contextlib.suppress(IndexError):
            block = self._kept.gpu_blocks.pop()
        if not block or (block.process, block.device) != (os.getpid(), device) or block.size < size:
            block = GpuBlock(device, size + size // 4)
        block.write(placed)
        self._gpu_block, self._gpu_input_bytes = block, end
        if sites:
            self.copier = Copier(sites, {(a.address, a.nbytes): block.address + at for at, a in placed.items()})
        self._header["gpu"] = {"descriptor": self._add(block.descriptor), "id": block.id, "bytes": block.size}
        self._header["gpu"] |= {"arrays": listed} | ({"output": end} if sites else {})
        return _without(message, listed)

    def _share(self, piece: memoryview) -> tuple[int, int] | None:
        """Gives it a place in shared memory, if there is any. Returns the descriptor's position, and the offset."""
        offset = self._input_bytes
        if offset + len(piece) > MOST_SHARED_BYTES or not (block := self._input or self._kept.inputs.take()):
            return None
        self._unwritten[offset] = piece
        self._input, self._input_bytes = block, offset + _aligned(len(piece))
        self._offsets[np.frombuffer(piece, np.uint8).ctypes.data, len(piece)] = offset
        return self._add(block.descriptor), offset

    def _fill(self) -> None:
        while self._input and self._unwritten:
            self._input.write(*self._unwritten.popitem())

    def share_sites(self, message: Message, most_bytes: int) -> Message:
        """The GPU reads them from shared memory itself, which spares the daemon two copies on the host."""
        path = "at" if "at" in message.arrays else "at.points"
        points = message.arrays.get(path)
        if not isinstance(points, np.ndarray) or points.dtype.kind != "f" or points.shape[1:] not in ((2,), (3,)):
            return message
        if not (LEAST_HANDED_BYTES <= points.nbytes <= most_bytes and (place := self._share(points.data.cast("B")))):
            return message
        listed = {path: _layout(points, place[1])}
        self._header["uploads"] = {"descriptor": place[0], "bytes": self._input_bytes, "arrays": listed}
        return _without(message, listed)

    def leave_gaps(self, whole: Body) -> None:
        self.body.content_type = whole.content_type
        gaps, at = self._header["gaps"], 0
        for piece in whole.pieces:
            at += len(piece)
            if len(piece) < LEAST_HANDED_BYTES or len(gaps) == MOST_GAPS:
                self.body.pieces.append(piece)
            elif isinstance(piece, memoryview) and isinstance(piece.obj, MappedFile):
                self._files.append(file := piece.obj.path.open("rb", buffering=0))
                gaps.append([at - len(piece), len(piece), self._add(file.fileno()), 0])
            elif place := self._share(memoryview(piece)):
                gaps.append([at - len(piece), len(piece), *place])
            else:
                self.body.pieces.append(piece)
        if self._input:
            memory = self._kept.inputs.lend(self._input, self._input_bytes)
            self.copies = {key: memory[offset : offset + key[1]] for key, offset in self._offsets.items()}

    def offer_output(self) -> None:
        self._output = self._kept.outputs.take()
        if self._output:
            self._header["outputs"] = [{"descriptor": self._add(self._output.descriptor), "stays": self._output.used}]

    def _complete(self) -> None:
        self._fill()
        if self._gpu_block:
            await_device(self._gpu_block.device)

    @contextlib.contextmanager
    def sending(self, job: str | None, meanwhile: Callable[[], object]) -> Iterator[Body]:
        def prepare_for_answer() -> None:
            meanwhile()
            last = self._kept.gpu_answers.get(self._method)
            if self.copier and self._gpu_block and last and last[:2] == (self._gpu_block.id, self._gpu_input_bytes):
                for array in filter(self.copier.can_defer, last.arrays):
                    self.copier.add(array)

        body = self.body
        try:
            yield Body(
                body.content_type, body.pieces, job, self._header, body.descriptors, self._complete, prepare_for_answer
            )
        finally:
            self._fill()  # `copies` must hold, also if the call goes on as bytes
            for file in self._files:
                file.close()
        if self._gpu_block:
            self._kept.gpu_blocks[:] = [self._gpu_block]

    def read_message(self, response: Response) -> dict[str, Any]:
        if self.copier:
            self.copier.begin()  # what was expected is copied while the answer is read
        gaps = json.loads(response.fields.get("geomd-handover", "{}")).get("gaps", [])
        offsets = {at: offset for at, _, _, offset in gaps}
        memory, answer_bytes, on_gpu = None, 0, list[GpuArray]()
        if self._output and gaps:
            memory = self._kept.outputs.lend(self._output, max(offset + size for _, size, _, offset in gaps))
        elif self._output:
            self._kept.outputs.give(self._output)
        self._output = None

        def find(at: int, shape: list[int], dtype: np.dtype[Any]) -> Any:
            nonlocal answer_bytes
            size = math.prod(shape) * dtype.itemsize
            answer_bytes += size
            if at not in offsets or not size:
                return None
            if memory is not None:
                return memory[offsets[at] : offsets[at] + size].view(dtype).reshape(shape)
            if not (self._gpu_block and self.copier):
                return None
            address = self._gpu_block.address + offsets[at]
            on_gpu.append(GpuArray(address, tuple(shape), dtype, self.copier.device, self.copier.library))
            return self.copier.add(on_gpu[-1])

        message = read_message(response, find)
        if self.copier and self._gpu_block:
            self.copier.begin()
            answer = _GpuAnswer(self._gpu_block.id, self._gpu_input_bytes, answer_bytes, on_gpu)
            self._kept.gpu_answers[self._method] = answer
        return message
