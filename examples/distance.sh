#!/bin/sh
# Stores a mesh, then asks how far two points are from it.  Usage: distance.sh part.stl
set -eu
server=${GEOMD_SERVER:-127.0.0.1:7340}

answer=$(curl -sS --fail-with-body -F "object=@$1" "$server/v1/put") || { echo "$answer" >&2; exit 1; }
handle=$(echo "$answer" | sed 's/.*"handle":"\([^"]*\)".*/\1/')

curl -sS --fail-with-body "$server/v1/project_points" \
    -d '{"target": "'"$handle"'", "at": [[0, 0, 3], [0.5, 0.5, 0.25]], "sign": "winding"}'
