"""Fails unless every include points down, to the same layer or to one that it may use, and no files form a cycle.

NAME.h, NAME.c, NAME.cu and NAME_kernels count as one file. The Python package's imports are checked for cycles too.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = Path("client/python/geomd")

# Each part of the tree: the layers of other parts that it may include, then its own, lowest first.
COMMON = ["common"]
PROTOCOL = ["protocol", "protocol/formats"]
KERNELS = ["kernels/backend", "kernels/math", "kernels/sites", "kernels/bvh", "kernels/query", "kernels"]
DAEMON = [f"daemon/{name}" for name in ("system", "store", "engine", "methods", "queue", "console", "http")]
STACKS = {
    "common": COMMON,
    "protocol": COMMON + PROTOCOL,
    "kernels": COMMON + KERNELS,
    "daemon": COMMON + PROTOCOL + KERNELS + DAEMON + ["daemon"],
    "client": COMMON + ["protocol", "client/c", "client/cli"],
}
# Layers that may use less than all that lies below them.
SKIPPED = {
    "daemon/http": [*KERNELS, "daemon/store", "daemon/engine", "daemon/methods"],
    "daemon/store": KERNELS,
    "daemon/system": KERNELS,
}
LAYERS = {layer for stack in STACKS.values() for layer in stack}


def layer_of(path: Path) -> str | None:
    return next((str(parent) for parent in path.parents if str(parent) in LAYERS), None)


def includes(path: Path) -> list[Path]:
    return [Path(name) for name in re.findall(r'^\s*#\s*include "(.*)"', (ROOT / path).read_text(), re.MULTILINE)]


def imports(path: Path) -> Iterator[Path]:
    for dots, module, names in re.findall(r"^\s*from (\.+)(\w*) import (.*)", (ROOT / path).read_text(), re.MULTILINE):
        yield from (path.parents[len(dots) - 1] / name for name in ([module] if module else names.split(", ")))


def wrong_ways(path: Path) -> Iterator[str]:
    stack, layer = STACKS[path.parts[0]], str(layer_of(path))
    allowed = set(stack[: stack.index(layer) + 1]) - set(SKIPPED.get(layer, ()))
    for included in includes(path):
        if ".." in included.parts or layer_of(included) not in allowed:
            yield f'{path}: may not include "{included}"; see docs/architecture.md'


def unit_of(path: Path) -> Path:
    return path.with_name(path.stem.removesuffix("_kernels"))


def cycles(uses: dict[Path, list[Path]]) -> Iterator[str]:
    graph: dict[Path, set[Path]] = defaultdict(set)
    for path, used in uses.items():
        graph[unit_of(path)] |= set(map(unit_of, used)) - {unit_of(path)}
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1]
            yield "a cycle: " + " is used by ".join(map(str, cycle))
            graph[cycle[1]].remove(cycle[0])


def main() -> None:
    sources = [path for part in STACKS for suffix in ("c", "h", "cu") for path in (ROOT / part).rglob(f"*.{suffix}")]
    sources = sorted(path.relative_to(ROOT) for path in sources)
    modules = sorted(path.relative_to(ROOT) for path in (ROOT / PACKAGE).rglob("*.py"))
    uses = {path: includes(path) for path in sources} | {path: list(imports(path)) for path in modules}
    sys.exit("\n".join([*(fault for path in sources for fault in wrong_ways(path)), *cycles(uses)]) or None)


if __name__ == "__main__":
    main()
