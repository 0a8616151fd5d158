# shellcheck shell=bash
# Which libraries a package must bring, and where they come from.

# needed_libraries FILE... Every distribution has its own C and C++ runtimes, and the NVIDIA driver must load beside them.
needed_libraries() {
    local runtimes='^(libc|libm|libdl|librt|libpthread|libresolv|libgcc_s|libstdc\+\+|libgeomd)\.so'
    ldd "$@" | awk '$2 == "=>" { print $1, $3 }' | grep -vE "$runtimes" | cut -d ' ' -f 2- | sort -u
}

# owners_of FILE... Their Debian packages, if any. Some files are registered under /lib, and some under /usr/lib.
owners_of() {
    { realpath "$@" | sed 'p; s|^/usr||' | xargs -d '\n' dpkg-query --search 2>/dev/null || true; } |
        sed -n '/^diversion /!s/:.*//p' | sort -u
}
