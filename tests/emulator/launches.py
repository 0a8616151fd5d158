"""Reads the file that GEOMD_EMULATED_LAUNCHES named, and fails if a kernel of a .cu file never ran.

The other kernels that never ran are only listed, since the CPU backend runs their code too.
"""

import subprocess
import sys
from pathlib import Path

from support.places import EMULATED_MODULE

NEVER_LAUNCHED = {"probe"}  # the backend only asks whether the card could run it


def main(log):
    lines = [line.split() for line in Path(log).read_text().splitlines()]
    kernels, ran = ({address for word, address in lines if word == wanted} for wanted in ("has", "ran"))
    assert ran and ran <= kernels, "the list of kernels is incomplete"
    command = ["addr2line", "--demangle", "--functions", "--basenames", "--exe", EMULATED_MODULE]
    found = subprocess.check_output(command, input="\n".join(kernels - ran), text=True).splitlines()
    missed = [(name.split("(")[0], place) for name, place in zip(found[::2], found[1::2])]
    print(f"{len(ran)} of {len(kernels)} kernels ran. These did not:", *sorted(name for name, _ in missed))
    needed = [f"{name} ({place})" for name, place in missed if ".cu:" in place and name not in NEVER_LAUNCHED]
    if needed:
        sys.exit(f"Add a test to tests/emulator/chosen_tests.txt that launches {', '.join(needed)}")


if __name__ == "__main__":
    main(sys.argv[1])
