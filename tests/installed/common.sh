# shellcheck shell=bash
# A user's view of a build: only the installed files, plain cc and pkg-config.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
failures=0

# quietly COMMAND...: shows its output only if it fails.
quietly() {
    "$@" >"$work/quiet.log" 2>&1 || {
        cat "$work/quiet.log" >&2
        return 1
    }
}

# install_copy BUILD ROOT: prints the folder that has the libraries.
install_copy() {
    quietly make -s -C "$1" install DESTDIR="$2" || return
    dirname "$(dirname "$(find "$2" -name mfut.pc)")"
}

# query LIBDIR ARGUMENT...: pkg-config, for the copy that is there, even if under a DESTDIR.
query() {
    local -x PKG_CONFIG_PATH=$1/pkgconfig
    local configured root moved=()
    configured=$(pkg-config --variable=libdir mfut) || return
    root=${1%"$configured"}
    [ -z "$root" ] || moved=(--define-variable=libdir="$1"
        --define-variable=includedir="$root$(pkg-config --variable=includedir mfut)")
    pkg-config "${moved[@]}" "${@:2}"
}

# flags_for shared|static "MODULES": for the copy in $libdir, as docs/install.md has it.
# shellcheck disable=SC2154 # the script that calls this sets libdir
flags_for() {
    if [ "$1" = shared ]; then
        query "$libdir" --cflags --libs "$2"
    else
        query "$libdir" --static --cflags --libs "$2" | sed -E 's/-l(mfut[-a-z]*)/-l:lib\1.a/g'
    fi
}

# has_module BUILD MODULE
has_module() {
    sed -n 's/^MODULES =.*/& /p' "$1/Makefile" | grep -q " $2 "
}

# kinds_of BUILD: shared, static or both.
kinds_of() {
    "$1/libtool" --features | sed -n 's/^enable \(shared\|static\) libraries/\1/p'
}

# is_linked shared|static PROGRAM
is_linked() {
    local headers kind=static
    headers=$(objdump -p "$2") || return
    [[ $headers != *NEEDED*libmfut* ]] || kind=shared
    [ $kind = "$1" ] || { echo "$2 has the $kind library" && false; }
}

# expect TITLE PATTERN COMMAND...: the command succeeds, and prints a line that matches.
expect() {
    local title=$1 pattern=$2 output
    shift 2
    if output=$("$@" 2>&1) && grep -q -- "$pattern" <<<"$output"; then
        echo "PASS: $title"
    else
        printf 'FAIL: %s: it failed, or no line matches "%s"\n%s\n' "$title" "$pattern" "$output"
        failures=$((failures + 1))
    fi
}
