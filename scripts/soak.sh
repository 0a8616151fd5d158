#!/usr/bin/env bash
# Usage: scripts/soak.sh [--short], after ./run has made the test build. docs/reliability.md says what each part proves.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
need_packages "${FUZZ_PACKAGES[@]}"
export PYTHONPATH=tests

.venv/bin/python -m soak "$@"
if [[ ${1:-} == --short ]]; then
    JOBS=$(nproc) tests/fuzz/run 2
else
    GEOMD_TEST_LARGE=1 .venv/bin/pytest -q tests/api/test_faults.py
    GEOMD_TEST_LARGE=1 .venv/bin/pytest -q -m large --ignore tests/api/test_faults.py
    JOBS=$(nproc) tests/fuzz/run 180
fi

./run test --sanitize thread tests/api/test_{jobs,objects}.py
GEOMD_TEST_BUILD=build-test-thread .venv/bin/python -m soak --short load
