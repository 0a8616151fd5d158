#!/usr/bin/env bash
# Usage: scripts/generate.sh BUILD_FOLDER. Writes what comes from the method table.
set -euo pipefail

"$1/bin/geomd" --openapi | .venv/bin/python scripts/reference.py
"$1/bin/geomd" --openapi | .venv/bin/python client/python/generate_methods.py
