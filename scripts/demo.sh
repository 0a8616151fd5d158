#!/usr/bin/env bash
# The three main jobs, on samples that are generated here, against a daemon of this script's own.
set -euo pipefail
samples=$PWD/scripts/samples
PATH=$PWD/build/bin:$PATH
mkdir -p build/demo
cd build/demo

scratch=$(mktemp -d)
geomd --listen "unix:$scratch/socket" --state-dir "$scratch/state" >"$scratch/address" 2>geomd.log &
daemon=$!
trap 'kill $daemon 2>/dev/null && wait $daemon; rm -rf "$scratch"' EXIT
until [[ -s $scratch/address ]]; do
    kill -0 $daemon 2>/dev/null || { cat geomd.log >&2 && exit 1; }
    sleep 0.05
done
export GEOMD_SERVER=unix:$scratch/socket

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

echo
geom status | grep '^device'
awk -v what=part -f "$samples/part.awk" >part.obj
awk -v what=scan -f "$samples/part.awk" >scan.xyz
awk -f "$samples/town.awk" >town.asc
awk -f "$samples/bundle.awk" >bundle.txt

show geom inspect --part part.obj --scan scan.xyz --tolerance 0.1 -o report.html
geom inspect --part part.obj --scan scan.xyz --tolerance 0.1 -o deviation.ply >/dev/null
show geom sky-view --scene town.asc -o sky_view.tif
show geom bundle-adjust --bundle bundle.txt --loss huber -o refined.txt
for result in deviation.ply sky_view.tif refined.txt; do
    geom picture --object $result -o "${result%.*}.png" >/dev/null
done

printf '\nThe samples, the results and their pictures are in %s:\n' "$PWD"
ls -C
