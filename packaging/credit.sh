#!/usr/bin/env bash
# Usage: packaging/credit.sh FOLDER DAEMON GEOM PROJ_DATABASE
# Puts in FOLDER the licences and source versions of the Debian packages that a tarball or a wheel takes files from.
set -euo pipefail
# shellcheck source=packaging/libraries.sh
source "$(dirname "${BASH_SOURCE[0]}")/libraries.sh"
folder=$1

mapfile -t libraries < <(needed_libraries "$2" "$3")
mapfile -t packages < <(owners_of "${libraries[@]}" "$4")
((${#packages[@]})) || exit 0
mkdir -p "$folder"
dpkg-query --show --showformat='${Package}: ${source:Package} ${source:Version}\n' "${packages[@]}" >"$folder/sources"
for package in "${packages[@]}"; do
    install -m 644 "/usr/share/doc/$package/copyright" "$folder/$package.copyright"
done
cp -rL /usr/share/common-licenses "$folder" # the texts that those files refer to
