"""Prints each target beside our figure and the peer's, and fails if an answer that was timed is wrong."""

import argparse
import importlib
import sys
from pathlib import Path

from support.daemon import Daemon

from bench.harness import SCALES, Bench

AREAS = sorted(path.stem.removeprefix("rows_") for path in Path(__file__).parent.glob("rows_*.py"))


def number(value):
    return "" if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def verdict(row):
    def meets(target):
        return target is not None and (row.value >= target if row.higher_is_better else row.value <= target)

    return "goal met" if meets(row.goal) else "must met" if meets(row.must) else "MISSED" if row.must else ""


def cells(row, at_full_size_on_gpu):
    targets_apply = at_full_size_on_gpu or row.on_any_machine
    peer = ["", ""]
    if row.peer_value is not None and (targets_apply or row.peer_measured):
        source = "this run" if row.peer_measured else "stated"
        peer = [f"{row.peer} {number(row.peer_value)} ({source})", f"{number(row.peer_value / row.value)}×"]
    targets = [number(row.must), number(row.goal), verdict(row)] if targets_apply else ["", "", ""]
    return [
        row.case,
        f"{number(row.value)} {row.unit}",
        *peer,
        *targets,
        ("" if row.correct else "WRONG: ") + row.check,
    ]


def main():
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(AREAS)}; default: all")
    parser.add_argument("--size", choices=SCALES, help="default: full on a GPU, small on the CPU")
    parser.add_argument("--runs", type=int, default=5, help="warm runs to take the median of")
    parser.add_argument("--stages", action="store_true", help="also print each call's profile")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(AREAS):
        parser.error(f"no such area: {', '.join(unknown)}")

    all_correct = True
    for position, area in enumerate(options.areas or AREAS):
        with Daemon(listen="unix") as daemon:
            status = daemon.status()
            size = options.size or ("full" if status["device"] == "cuda" else "small")
            bench = Bench(daemon, size, options.runs, options.stages)
            if position == 0:
                print(f"{status['device_name']}, {size} inputs\n")
                print("| case | ours | peer | ratio | must | goal | verdict | check |\n" + "|---" * 8 + "|")
            for row in importlib.import_module(f"bench.rows_{area}").measure(bench):
                print("|", " | ".join(cells(row, bench.full and bench.on_gpu)), "|", flush=True)
                all_correct &= bool(row.correct)
    return 0 if all_correct else 1


sys.exit(main())
