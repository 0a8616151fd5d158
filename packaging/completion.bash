# shellcheck shell=bash
# Completes the methods and flags of geom and geomd by reading their --help. Values complete as file names.

_geomd_complete() {
    local program=${1/#\~/$HOME} typed=$2 method=() words
    [[ ${program##*/} == geom && $COMP_CWORD -gt 1 ]] && method=("${COMP_WORDS[1]}")
    if [[ $typed == -* ]]; then
        words=$("$program" "${method[@]}" --help 2>/dev/null | grep -oE '^  (-[^ ]+, )*-[^ ]+' | tr -d ,)
    elif [[ ${program##*/} == geom && $COMP_CWORD -eq 1 ]]; then
        words=$("$program" --help | awk '/^Methods /, /^$/ { if (/^  [a-z]/) print $1 }')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}

complete -o default -F _geomd_complete geom geomd
