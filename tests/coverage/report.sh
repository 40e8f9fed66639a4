#!/bin/sh
# Print the line coverage of src/ from the counters in a build tree, and fail below a minimum. The
# lines that never ran go to BUILD/uncovered.txt.
#
# usage: report.sh SOURCES BUILD PERCENT
#
#   SOURCES   the top of the sources, as the absolute path by which BUILD was configured
#   GCOV      the gcov that matches the compiler
set -eu
unset CDPATH

if [ $# -ne 3 ]; then
    echo "usage: $0 SOURCES BUILD PERCENT" >&2
    exit 2
fi
# gcov drops each "folder/.." from the paths that it prints, and so does cd.
sources=$(cd "$1" && pwd)
minimum=$3
cd "$2"

listing=$(mktemp)
trap 'rm -f "$listing" "$listing.errors"' EXIT

# The notes, and not the counters, say what there is: an object that never ran has no counters.
# Tests' objects count too, as some hold code from src/.
# shellcheck disable=SC2086 # GCOV may be a command with an argument
if ! find . -name '*.gcno' ! -name '*conftest*' -exec ${GCOV:-gcov} --stdout {} + \
    >"$listing" 2>"$listing.errors"; then
    grep -v 'assuming not executed' "$listing.errors" >&2
    exit 1
fi

"${AWK:-awk}" -v top="$sources/" -v minimum="$minimum" -v uncovered="$PWD/uncovered.txt" \
    -f "$sources/tests/coverage/merge.awk" "$listing"
