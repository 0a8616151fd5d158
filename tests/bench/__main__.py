"""Prints our figures beside the peers', and fails if an answer that was timed is wrong."""

import argparse
import dataclasses
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

from support.daemon import Daemon
from support.places import ROOT

from bench.harness import SCALES, Bench, alone

AREAS = sorted(path.stem.removeprefix("rows_") for path in Path(__file__).parent.glob("rows_*.py"))


def rows_of(area, bench):
    """A stated baseline holds only for the inputs and the kind of machine that it was measured on."""
    for row in importlib.import_module(f"bench.rows_{area}").measure(bench):
        has_peer = row.peer_value is not None and (row.peer_measured or (bench.full and bench.on_gpu))
        yield row if has_peer else dataclasses.replace(row, peer="", peer_value=None)


def line(row):
    peer = f"{row.peer} {row.peer_value:.4g}{'' if row.peer_measured else ' (stated)'}" if row.peer else ""
    return f"| {row.case} | {row.value:.4g} {row.unit} | {peer} | {'' if row.correct else 'WRONG: '}{row.check} |"


def record(options, status, size, area, rows):
    """The file has a run for each backend, all of one commit. Those of another commit are dropped."""
    commit = options.commit or subprocess.check_output(
        ["git", "-C", ROOT, "describe", "--always", "--dirty"], text=True
    )
    with alone():
        results = json.loads(options.record.read_text()) if options.record.exists() else {}
        if results.get("commit") != commit.strip():
            results = {"commit": commit.strip()}
        run = results.setdefault(status["device"], {"areas": {}})
        run |= {
            "name": status["device_name"],
            "cores": len(os.sched_getaffinity(0)),
            "size": size,
            "runs": options.runs,
        }
        run["areas"][area] = [dataclasses.asdict(row) for row in rows]
        options.record.write_text(
            json.dumps(results, ensure_ascii=False, indent=1, default=lambda it: it.item()) + "\n"
        )


def main():
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(AREAS)}; default: all")
    parser.add_argument("--size", choices=SCALES, help="default: full on a GPU, small on the CPU")
    parser.add_argument("--runs", type=int, default=5, help="warm runs to take the median of")
    parser.add_argument("--stages", action="store_true", help="also print each call's profile")
    parser.add_argument("--record", type=Path, metavar="FILE", help="also write the figures to this results file")
    parser.add_argument("--commit", help="what to record as the commit, outside a clone")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(AREAS):
        parser.error(f"no such area: {', '.join(unknown)}")

    all_correct = True
    for position, area in enumerate(options.areas or AREAS):
        with Daemon(listen="unix") as daemon:
            status, rows = daemon.status(), []
            size = options.size or ("full" if status["device"] == "cuda" else "small")
            if position == 0:
                print(f"{status['device_name']}, {size} inputs\n\n| case | ours | peer | check |\n|---|---|---|---|")
            for row in rows_of(area, Bench(daemon, size, options.runs, options.stages)):
                print(line(row), flush=True)
                rows.append(row)
        all_correct &= all(row.correct for row in rows)
        if options.record:
            record(options, status, size, area, rows)
    return 0 if all_correct else 1


sys.exit(main())
