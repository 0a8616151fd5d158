#!/usr/bin/env bash
# Usage: scripts/generate.sh BUILD_FOLDER. Writes what comes from the method table, and from the benchmark's results.
set -euo pipefail

"$1/bin/geomd" --openapi | python3 scripts/reference.py
"$1/bin/geomd" --openapi | python3 client/python/generate_methods.py
python3 scripts/performance.py
