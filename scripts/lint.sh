#!/usr/bin/env bash
# Usage: scripts/lint.sh BUILD_FOLDER. Every finding is an error.
set -euo pipefail

files() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

files '*.[ch]' '*.cu' '*.cc' | xargs -0 clang-format --dry-run --Werror
files '*.sh' run .ci/run tests/fuzz/run | xargs -0 shellcheck --external-sources
.venv/bin/python scripts/check_includes.py
.venv/bin/ruff format --check --quiet
.venv/bin/ruff check --quiet
.venv/bin/mypy --strict client/python examples packaging scripts

# The build's own list, since some files are compiled only where an optional library is found.
sed -n 's/^ *"file": "\(.*\.c\)",\?$/\1/p' "$1/compile_commands.json" | grep -v "^$1/" | sort -u |
    xargs -d '\n' -n 6 -P "$(nproc)" clang-tidy -p "$1" --quiet 2> >(grep -v 'warnings\? generated' >&2)
