"""Blocks of memory that the daemon can map too. They are reused, since fresh pages cost more than a copy."""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import weakref
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

BLOCK_BYTES = 1 << 34  # of addresses; only the pages that are written take memory
MOST_BLOCKS = 32  # in this process: each holds descriptors for as long as a result lies in it
MOST_IDLE_BLOCKS, MOST_IDLE_BYTES = 2, 1 << 29
MOST_COPIERS, SPAN_BYTES = 12, 2 << 20

_blocks: weakref.WeakSet[Block] = weakref.WeakSet()


@functools.cache
def _copiers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_COPIERS - 1, "geomd copies")


def _copy(target: NDArray[np.uint8], source: NDArray[np.uint8]) -> None:
    """On several threads, since one cannot fill the memory's bandwidth.

    Waking them all takes about as long as the copy, so each wakes two others, and then takes spans until none is left.
    """
    starts, helpers = iter(range(0, len(source), SPAN_BYTES)), list[Future[None]]()
    threads = min(len(source) // SPAN_BYTES, len(os.sched_getaffinity(0)), MOST_COPIERS)

    def work(number: int) -> None:
        for other in range(2 * number + 1, min(2 * number + 3, threads)):
            helpers.append(_copiers().submit(work, other))
        for start in starts:
            target[start : start + SPAN_BYTES] = source[start : start + SPAN_BYTES]

    work(0)
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def _note_fork() -> None:
    """Both processes have the results that lie in a block, so neither may write to it again."""
    for block in list(_blocks):
        block.is_private = block.is_reusable = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_fork, after_in_child=_copiers.cache_clear)


class Block:
    """A memfd that is sealed against shrinking, as the daemon demands."""

    def __init__(self) -> None:
        import fcntl  # which not every system has

        self.descriptor = os.memfd_create("geomd", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        os.ftruncate(self.descriptor, BLOCK_BYTES)
        fcntl.fcntl(self.descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
        self._memory = mmap.mmap(self.descriptor, BLOCK_BYTES)
        self.is_private, self.is_reusable, self.used = True, True, 0
        _blocks.add(self)

    def write(self, offset: int, content: memoryview) -> None:
        try:
            _copy(np.frombuffer(self._memory, np.uint8, len(content), offset), np.frombuffer(content, np.uint8))
        except BaseException:  # after Ctrl-C, other threads may still be writing
            self.is_reusable = False
            raise

    def shed(self, kept_bytes: int) -> None:
        """Frees the later pages, also for the daemon. It may have pinned them, so the block is not used again."""
        start = kept_bytes + -kept_bytes % mmap.PAGESIZE
        if self.is_private and start < BLOCK_BYTES:
            with contextlib.suppress(OSError):
                self._memory.madvise(mmap.MADV_REMOVE, start)
        self.used, self.is_reusable = kept_bytes, False


class BlockPool:
    """Any number of threads may use it at once."""

    def __init__(self) -> None:
        self._idle: list[Block] = []

    def take(self) -> Block | None:
        with contextlib.suppress(IndexError):
            while not (block := self._idle.pop()).is_reusable:
                pass
            return block
        with contextlib.suppress(OSError):  # a limit on descriptors, addresses or the size of files
            return Block() if len(_blocks) < MOST_BLOCKS else None
        return None

    def give(self, block: Block) -> None:
        if block.is_reusable and len(self._idle) < MOST_IDLE_BLOCKS and block.used <= MOST_IDLE_BYTES:
            self._idle.append(block)
        else:
            block.shed(0)

    def lend(self, block: Block, size: int) -> NDArray[np.uint8]:
        """The block's first bytes, as memory of the caller's own. The block comes back when that is dropped."""
        if block.used > 2 * size:
            block.shed(size)
        block.used = max(block.used, size)
        memory = mmap.mmap(block.descriptor, size, access=mmap.ACCESS_COPY)
        weakref.finalize(memory, self.give, block).atexit = False
        return np.frombuffer(memory, np.uint8)

    def clear(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().shed(0)
