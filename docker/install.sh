#!/bin/sh
# Usage: docker/install.sh /PATH/geomd.deb. Makes the image out of a bare Debian root.
set -eu

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1" curl >/dev/null
rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

groupadd --gid 7340 geomd
useradd --uid 7340 --gid geomd --home-dir /var/lib/geomd --shell /usr/sbin/nologin geomd
install -d -o geomd -g geomd -m 700 /var/lib/geomd
