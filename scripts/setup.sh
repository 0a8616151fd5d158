# shellcheck shell=bash disable=SC2034 # the lists are for the scripts that source this one
# What building, testing and linting need on Debian and Ubuntu, and how it is installed.

BUILD_PACKAGES=(build-essential cmake ninja-build pkg-config libmicrohttpd-dev libuv1-dev libjansson-dev
    libgnutls28-dev libcurl4-gnutls-dev zlib1g-dev libbz2-dev liblzf-dev libtiff-dev libgeotiff-dev libproj-dev
    proj-data libpng-dev libsystemd-dev libarchive-dev libstb-dev fonts-dejavu-core libisal-dev libzstd-dev liblerc-dev libsqlite3-dev
    libexpat1-dev libjs-three ca-certificates python3-pip)
TEST_PACKAGES=(check curl git openssl systemd libegl1 libgl1 libusb-1.0-0) # Open3D links the last three
LINT_PACKAGES=(clang-format clang-tidy libomp-dev shellcheck)
PACKAGING_PACKAGES=(patchelf)
FUZZ_PACKAGES=(clang libclang-rt-dev)

is_installed() {
    case $1 in
    libcurl4-*) pkg-config --exists libcurl 2>/dev/null ;; # its flavours exclude each other, and any will do
    *) [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]] ;;
    esac
}

missing_of() {
    local package
    for package; do
        is_installed "$package" || echo "$package"
    done
}

# For a build that pip started, and that has failed. pip's builds install nothing.
name_missing_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "The daemon builds on Linux, with the equivalents of these Debian packages: ${BUILD_PACKAGES[*]}"
        return
    fi
    local missing
    missing=$(missing_of "${BUILD_PACKAGES[@]}" | xargs)
    [[ -z $missing ]] || printf 'The build needs packages that are missing. Install them, and try again:\n    sudo apt-get install %s\n' "$missing"
}

need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed for you. The equivalents of these are needed: $*"
        return
    fi
    local missing as_root=()
    mapfile -t missing < <(missing_of "$@")
    ((${#missing[@]})) || return 0
    echo "Installing with apt-get: ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# For the console and the generated clients. Node and Java often come from elsewhere than apt.
need_test_programs() {
    command -v chromium >/dev/null || need_packages chromium
    command -v node >/dev/null || need_packages nodejs
    command -v tsc >/dev/null || need_packages node-typescript
    command -v java >/dev/null || need_packages default-jre-headless
}

need_python() {
    cmp -s tests/requirements.txt .venv/requirements.txt && return
    need_packages python3 python3-venv ca-certificates
    echo "Installing the Python packages of tests/requirements.txt into .venv"
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    .venv/bin/pip install --quiet --no-compile --disable-pip-version-check --requirement tests/requirements.txt
    cp tests/requirements.txt .venv/requirements.txt
}

# CUDA's installer leaves nvcc off the PATH.
if ! command -v nvcc >/dev/null && [[ -x /usr/local/cuda/bin/nvcc ]]; then
    PATH=$PATH:/usr/local/cuda/bin
fi
