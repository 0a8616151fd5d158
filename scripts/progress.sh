# shellcheck shell=bash
# Keeps a build's output in a file, and shows only how far it has come.

# Reads Ninja's output. A terminal gets a bar, and anything else a line for each quarter. A short build shows nothing.
show_progress() {
    local line finished total quarters=0 drawn='' bar
    while IFS= read -r line; do
        [[ $line =~ ^\ *\[([0-9]+)/([1-9][0-9]+)\] ]] || continue
        finished=${BASH_REMATCH[1]} total=${BASH_REMATCH[2]}
        if [[ -t 1 ]]; then
            printf -v bar '%*s' $((40 * finished / total)) ''
            printf '\rBuilding [%-40s] %d/%d\e[K' "${bar// /#}" "$finished" "$total"
            drawn=yes
        elif ((4 * finished / total > quarters)); then
            quarters=$((4 * finished / total))
            echo "Building: $finished/$total"
        fi
    done
    [[ -z $drawn ]] || echo
}

start_log() {
    mkdir -p "$1"
    : >"$1/build.log"
    echo "The build's log is ${1#"$PWD"/}/build.log"
}

# logged FOLDER COMMAND... Adds the command's output to the folder's log, and shows the end of that if it fails.
logged() {
    local log=$1/build.log status=0
    shift
    NINJA_STATUS='[%f/%t] ' "$@" 2>&1 | tee -a "$log" | show_progress || status=$?
    ((status)) || return 0
    tail -n 40 "$log" >&2
    echo "The build failed. Its whole log is ${log#"$PWD"/}" >&2
    return "$status"
}

# Says whether the build in this folder has the GPU's backend, and if not, why.
report_backend() {
    if ! grep -q '^GEOMD_CUDA:BOOL=ON' "$1/CMakeCache.txt" || [[ -f $1/lib/geomd/geomd-cuda.so ]]; then
        return
    elif command -v nvcc >/dev/null; then
        echo "This nvcc cannot build the GPU's backend, so only the CPU's was built. $1/build.log says why."
    else
        echo "nvcc was not found, so only the CPU backend was built."
    fi
}
