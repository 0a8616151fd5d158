#!/usr/bin/env bash
# Usage: scripts/package.sh [CMake arguments]. Builds a wheel, a .deb and a relocatable tarball in dist/, on Debian or Ubuntu.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
# shellcheck source=scripts/progress.sh
source scripts/progress.sh
# shellcheck source=packaging/libraries.sh
source packaging/libraries.sh
umask 022

build=$PWD/build-package
programs=("$build/bin/geomd" "$build/bin/geom")
bundled=lib/geomd/lib

# The other packages are made from the build that this leaves.
make_wheel() {
    local avx2=OFF
    [[ $(uname -m) != x86_64 ]] || avx2=ON
    local settings=(-DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_CUDA_ARCHITECTURES=all-major "-DGEOMD_AVX2=$avx2"
        "$@" -DGEOMD_TESTS=OFF -DGEOMD_FAULTS=OFF)
    start_log "$build"
    CMAKE_ARGS=${settings[*]@Q} logged "$build" python3 -m pip wheel --verbose --disable-pip-version-check --no-deps \
        --wheel-dir dist --config-settings build-dir="$build" .
    report_backend "$build"
}

# bundle PREFIX LIBRARY
bundle() {
    install -D -m 644 -t "$1/$bundled" "$2"
    patchelf --set-rpath "\$ORIGIN" "$1/$bundled/${2##*/}"
}

install_into() {
    cmake --install "$build" --prefix "$1" --strip >/dev/null
    patchelf --set-rpath "\$ORIGIN/../$bundled" "$1/bin/geomd"
    patchelf --set-rpath "\$ORIGIN/../$bundled:\$ORIGIN/../lib" "$1/bin/geom"
    patchelf --set-rpath "\$ORIGIN/../$bundled" "$1/lib/libgeomd.so.$version"
    gzip -9nr "$1/share/man"
}

make_tarball() {
    local name library
    name=geomd-$version-linux-$(uname -m)
    local prefix=$stage/$name
    install_into "$prefix"
    while read -r library; do
        bundle "$prefix" "$library"
    done < <(needed_libraries "${programs[@]}")
    install -D -m 644 -t "$prefix/lib/geomd/share/proj" /usr/share/proj/proj.db
    packaging/credit.sh "$prefix/share/doc/geomd/bundled" "${programs[@]}" /usr/share/proj/proj.db
    tar -C "$stage" --owner=0 --group=0 --sort=name -czf "dist/$name.tar.gz" "$name"
    echo "The tarball needs $(find "$prefix" -type f \( -name '*.so*' -o -path '*/bin/*' -o -name geomd-laz \) ! -name '*.socket' -exec objdump -p {} + |
        grep -o 'GLIBC_[0-9.]\+' | sort -V | tail -n 1) or later."
}

# describe_source FOLDER. Whoever builds a package is its maintainer, under the names that Debian's own tools read.
describe_source() {
    local maintainer
    maintainer="${DEBFULLNAME:-$(id -un)} <${DEBEMAIL:-$(id -un)@$(uname -n)}>"
    awk -v maintainer="$maintainer" '{ print } /^Source:/ { print "Maintainer: " maintainer }' \
        packaging/debian/control >"$1/control"
    printf 'geomd (%s) unstable; urgency=medium\n\n  * Built from source.\n\n -- %s  %s\n' \
        "$version" "$maintainer" "$(date -R)" >"$1/changelog"
}

make_deb() {
    local root=$stage/debian/geomd library
    install_into "$root/usr"
    mv "$root/usr/share/doc/geomd/LICENSE" "$root/usr/share/doc/geomd/copyright"
    while read -r library; do
        [[ -n $(owners_of "$library") ]] || bundle "$root/usr" "$library"
    done < <(needed_libraries "${programs[@]}")

    describe_source "$stage/debian"
    install -D -t "$root/DEBIAN" packaging/debian/{postinst,prerm,postrm}
    install -m 644 -t "$root/DEBIAN" packaging/debian/{shlibs,triggers}
    (
        cd "$stage"
        find "$root/usr" -type f \( -name '*.so' -o -name '*.so.*' -o -path '*/usr/bin/*' -o -name geomd-laz \) \
            -exec dpkg-shlibdeps --warnings=0 -xgeomd {} +
        dpkg-gencontrol -P"$root"
    )
    dpkg-deb --root-owner-group --build "$root" dist >/dev/null
}

need_packages "${BUILD_PACKAGES[@]}" "${PACKAGING_PACKAGES[@]}"
make_wheel "$@"
version=$("$build/bin/geomd" --version | cut -d ' ' -f 2)
stage=$build/stage
rm -rf "$stage"
mkdir -p dist "$stage"
make_tarball
make_deb
du -h dist/{pygeomd-,geomd[-_]}"$version"*
