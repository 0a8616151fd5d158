import argparse
import importlib
import os

# trial: its short size and its full size
TRIALS = {"kills": (10, 200), "load": (4000, 100_000), "recipes": (4, 200), "recovery": (1, 5), "schema": (3, 100)}

parser = argparse.ArgumentParser(prog="python -m soak")
parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"any of {', '.join(TRIALS)}; default: all")
parser.add_argument("--short", action="store_true")
options = parser.parse_args()
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # the clients need the cores too
for name in options.trials or TRIALS:
    print(f"{name}: {importlib.import_module(f'soak.{name}').run(TRIALS[name][not options.short])}", flush=True)
