#!/usr/bin/env bash
# Usage: scripts/package.sh [CMake arguments]. Builds a .deb and a relocatable tarball in dist/, on Debian or Ubuntu.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
umask 022

build=$PWD/build-package
bundled=lib/geomd/lib
# Every distribution has its own C and C++ runtimes, and the NVIDIA driver must load beside them.
runtimes='^(libc|libm|libdl|librt|libpthread|libresolv|libgcc_s|libstdc\+\+)\.so'

build_release() {
    local avx2=OFF
    [[ $(uname -m) != x86_64 ]] || avx2=ON
    command -v nvcc >/dev/null || echo "nvcc was not found, so these packages will hold only the CPU backend."
    cmake -B "$build" -G Ninja --log-level=WARNING --no-warn-unused-cli -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_CUDA_ARCHITECTURES=all-major -DGEOMD_AVX2=$avx2 \
        "$@" -DGEOMD_TESTS=OFF -DGEOMD_FAULTS=OFF >/dev/null
    cmake --build "$build"
}

needed_libraries() {
    ldd "$build/bin/geomd" "$build/lib/libgeomd.so" | awk '$2 == "=>" { print $1, $3 }' | grep -vE "$runtimes" |
        cut -d ' ' -f 2- | sort -u
}

# The Debian package that a library belongs to. Some are registered under /lib, and some under /usr/lib.
owner_of() {
    local path
    path=$(realpath "$1")
    { dpkg-query --search "$path" "${path#/usr}" 2>/dev/null || true; } | sed -n '1s/:.*//p'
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

# credit PREFIX PACKAGE
credit() {
    install -D -m 644 "/usr/share/doc/$2/copyright" "$1/share/doc/geomd/bundled/$2.copyright"
    dpkg-query --show --showformat='${Package}: ${source:Package} ${source:Version}\n' "$2" >>"$1/share/doc/geomd/bundled/sources"
}

make_tarball() {
    local name library owner
    name=geomd-$version-linux-$(uname -m)
    local prefix=$stage/$name
    install_into "$prefix"
    while read -r library; do
        bundle "$prefix" "$library"
        owner=$(owner_of "$library")
        [[ -z $owner ]] || credit "$prefix" "$owner"
    done < <(needed_libraries)
    # PROJ looks in ../share/proj from its own library.
    install -D -m 644 -t "$prefix/$bundled/../share/proj" /usr/share/proj/proj.db
    credit "$prefix" proj-data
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
        [[ -n $(owner_of "$library") ]] || bundle "$root/usr" "$library"
    done < <(needed_libraries)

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
build_release "$@"
version=$("$build/bin/geomd" --version | cut -d ' ' -f 2)
stage=$build/stage
rm -rf "$stage"
mkdir -p dist "$stage"
make_tarball
make_deb
du -h dist/geomd[-_]"$version"*
