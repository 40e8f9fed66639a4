# shellcheck shell=bash
# A user's view of a build: only the installed files, plain cc and pkg-config.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
failures=0

# install_copy BUILD ROOT
install_copy() {
    make -s -C "$1" install DESTDIR="$2" >"$work/install.log" 2>&1 || {
        cat "$work/install.log"
        return 1
    }
}

# query ROOT ARGUMENT...: pkg-config, for the copy under ROOT.
query() {
    local root=$1 folder
    shift
    folder=$(dirname "$(find "$root" -name mfut.pc)")
    PKG_CONFIG_PATH=$folder pkg-config \
        --define-variable=prefix="$root$(pkg-config --variable=prefix "$folder/mfut.pc")" "$@"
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
