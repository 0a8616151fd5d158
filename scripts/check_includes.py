"""Fails unless every include points down: to a file of the same layer, or of one that stands before it here."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Each part of the tree: the layers of other parts that it may include, then its own, lowest first.
COMMON = ["common"]
PROTOCOL = ["protocol", "protocol/formats"]
KERNELS = ["kernels/backend", "kernels/math", "kernels/sites", "kernels/bvh", "kernels"]
DAEMON = [f"daemon/{name}" for name in ("system", "store", "drivers", "methods", "calls", "console", "http")]
STACKS = {
    "common": COMMON,
    "protocol": COMMON + PROTOCOL,
    "kernels": COMMON + KERNELS,
    "daemon": COMMON + PROTOCOL + KERNELS + DAEMON + ["daemon"],
    "client": COMMON + ["protocol", "client/c", "client/cli"],
}
# A call is a job while it waits or runs, and the housekeeping methods act on calls and jobs.
SAME_LAYER = {"daemon/jobs": "daemon/calls", "daemon/methods/housekeeping": "daemon/calls"}
FOLDERS = {*SAME_LAYER, *(layer for stack in STACKS.values() for layer in stack)}


def layer_of(path: Path) -> str | None:
    folder = next((str(parent) for parent in path.parents if str(parent) in FOLDERS), None)
    return folder and SAME_LAYER.get(folder, folder)


def faults(path: Path) -> Iterator[str]:
    stack = STACKS[path.parts[0]]
    allowed = stack[: stack.index(str(layer_of(path))) + 1]
    for name in re.findall(r'^\s*#\s*include "(.*)"', (ROOT / path).read_text(), re.MULTILINE):
        if ".." in name or layer_of(Path(name)) not in allowed:
            yield f'{path}: may not include "{name}"; see docs/architecture.md'


def main() -> None:
    sources = [path for part in STACKS for suffix in ("c", "h", "cu") for path in (ROOT / part).rglob(f"*.{suffix}")]
    found = [fault for path in sorted(sources) for fault in faults(path.relative_to(ROOT))]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
