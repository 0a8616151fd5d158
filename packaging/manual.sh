#!/usr/bin/env bash
# Usage: packaging/manual.sh PROGRAM SECTION FOLDER. Writes a manual page for the program and for each of its methods.
set -euo pipefail
program=$1 section=$2 folder=$3
name=$(basename "$program")
version=$("$program" --version)

# write_page [METHOD]
write_page() {
    local page=$name${1:+-$1}
    "$program" "$@" --help |
        awk -v page="$page" -v section="$section" -v version="$version" -v method="${1:-}" \
            -f "$(dirname "$0")/manual.awk" >"$folder/$page.$section"
}

mkdir -p "$folder"
rm -f "$folder/$name"-*."$section"
write_page
for method in $("$program" --help | awk '/^Methods /, /^$/ { if (/^  [a-z]/ && $1 !~ /^(status|info|convert)$/) print $1 }'); do
    write_page "$method"
done
