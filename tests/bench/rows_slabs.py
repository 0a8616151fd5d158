"""A volume that is eight times the device budget, filtered in slabs and in one piece."""

import numpy as np
from support.daemon import Daemon

from bench.harness import Row, alone


def filtered(daemon, size):
    volume = daemon.fill(grid={"shape": [size] * 3}, seed=1, keep=True)["handle"]
    answer = daemon.convolve(grid=volume, sigma=2, keep=True)
    daemon.delete(object=volume)
    return answer


def blocks(daemon, answer, size):
    for first in range(0, size, size // 16):
        yield daemon.crop(grid=answer["handle"], start=[first], stop=[first + size // 16])["values"]


def measure(bench):
    size = bench.sized(1024, 256, axes=3) // 16 * 16
    budget = f"{size**3 // (4 if bench.small else 8) * 4 >> 20}M"
    with Daemon("--device-memory", budget, listen="unix") as small:
        with alone():
            whole, cut = filtered(bench.daemon, size), filtered(small, size)
        same = all(map(np.array_equal, blocks(bench.daemon, whole, size), blocks(small, cut, size)))
    check = f"{cut.usage['chunks']} slabs in {cut.usage['peak_device_bytes'] >> 20} MB; every value as when resident"
    yield Row(
        f"Gaussian of {size}³ with `--device-memory {budget}`", cut.usage["compute_ms"], check=check, correct=same
    )
