# shellcheck shell=sh
# TAP results for scripts that look at the sources or the build, and launch nothing.

# shellcheck source=tests/support/tap.sh
. "${srcdir:-.}/tests/support/tap.sh"

[ "${TEST_MODE:-inline}" = inline ] || skip_all "it does not depend on TEST_MODE"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# report VERDICT TITLE
report() {
    launches=$((launches + 1))
    sed 's/^/# /' "$work/output"
    echo "$1 $launches - $2"
    [ "$1" = ok ] || failures=$((failures + 1))
}

# holds TITLE COMMAND...
holds() {
    title=$1
    shift
    if "$@" >"$work/output" 2>&1; then
        report ok "$title"
    else
        report "not ok" "$title"
    fi
}

# catches TITLE PATTERN COMMAND...: the command fails, and prints a line that matches.
catches() {
    title="the check catches $1" pattern=$2
    shift 2
    if ! "$@" >"$work/output" 2>&1 && grep -q -- "$pattern" "$work/output"; then
        : >"$work/output"
        report ok "$title"
    else
        report "not ok" "$title"
    fi
}

# skip TITLE REASON
skip() {
    : >"$work/output"
    report ok "$1 # SKIP $2"
}
