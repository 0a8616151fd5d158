#!/usr/bin/env bash
# Usage: tests/install/bare_root.sh BASE CHECK [ARGUMENT]...
# Tries geomd in a throwaway copy of BASE, which `debootstrap --variant=minbase bookworm BASE` has made. Needs root.
#   clone [PYTEST_ARGUMENT]...   ./run and ./run test in a fresh clone of HEAD
#   deb FILE                     the package installs, runs the three main jobs, and can be purged
#   tarball FILE                 the tarball runs them with nothing installed
#   image FILE                   the image's steps on that package, then its entry point and its health check
set -euo pipefail
project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# Mounts and processes end with their namespaces.
inside() {
    local with_terminals='mount -t devpts devpts /dev/pts && exec "$@"'
    unshare --mount --pid --fork --kill-child --mount-proc="$root/proc" \
        chroot "$root" env -i HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive \
        sh -c "$with_terminals" sh bash -eu -o pipefail -s -- "$@"
}

# run_main_jobs BIN_FOLDER
run_main_jobs() {
    mkdir "$root/jobs"
    cp -r "$project/scripts" "$root/jobs"
    inside "$1" <<'STEPS'
cd /jobs
PATH=$1:$PATH scripts/demo.sh
# Writing a GeoTIFF's coordinate system takes proj.db.
"$1/geom" get --object '{"kind": "grid", "values": [[1, 2], [3, 4]], "crs": "EPSG:2100"}' -o placed.tif
"$1/geom" describe --object placed.tif | grep EPSG:2100
STEPS
}

check_clone() {
    git clone --quiet --no-local "$project" "$root/geomd"
    inside "$@" <<<'cd /geomd; ./run </dev/null; ./run test "$@" </dev/null'
}

check_deb() {
    cp "$1" "$root/geomd.deb"
    inside <<<'apt-get update -qq; apt-get install -qq --no-install-recommends /geomd.deb </dev/null >/dev/null'
    test -L "$root/etc/systemd/system/sockets.target.wants/geomd.socket"
    run_main_jobs /usr/bin
    inside <<<'apt-get purge -qq geomd </dev/null >/dev/null'
    test -z "$(find "$root/usr" "$root/etc" -name '*geomd*')"
}

check_tarball() {
    mkdir "$root/opt/elsewhere"
    tar -xf "$1" -C "$root/opt/elsewhere" --strip-components=1
    run_main_jobs /opt/elsewhere/bin
}

# dockerfile_words INSTRUCTION: its arguments, as the target `cpu` has them.
dockerfile_words() {
    sed -n "/ AS cuda$/q; s/^$1 //p" "$project/docker/Dockerfile" | sed 's/.*\[//; s/", "/ /g; s/[]"]//g' | xargs
}

check_image() {
    cp "$1" "$root/geomd.deb"
    cp "$project/docker/install.sh" "$root"
    inside <<<'/install.sh /geomd.deb </dev/null'
    inside <<STEPS
unshare --net chroot --userspec=$(dockerfile_words USER) / env $(dockerfile_words ENV) bash -eu -o pipefail -c '
    (timeout 60 $(dockerfile_words ENTRYPOINT) 2>&1 || true) | grep "needs --token-file"
    $(dockerfile_words ENTRYPOINT) --insecure &
    until $(dockerfile_words HEALTHCHECK) 2>/dev/null; do kill -0 \$!; sleep 0.2; done
    geom status
    test -f $(dockerfile_words VOLUME)/format
    kill \$!
    wait \$!'
STEPS
}

base=${1:?the first argument is a root that debootstrap has made} check=${2:?the second is clone, deb, tarball or image}
root=$(mktemp -d "${base%/}.XXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
cp -a "$base/." "$root"
"check_$check" "${@:3}"
echo "$check: passed"
