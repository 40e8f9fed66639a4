#!/bin/sh
# Count the instructions of a message through futures, and through a generalized request by hand.
#
# usage, at the top of a build tree: instructions.sh [FOLDER FOR CALLGRIND'S PROFILES]
set -eu

messages=10000
if ! grep -q '^#define HAVE_MPIX_GREQUEST_START' config.h || ! command -v valgrind >/dev/null; then
    echo "Counting instructions needs valgrind, and an MPI that has MPIX_Grequest_start."
    exit 0
fi
profiles=${1:-$(mktemp -d)}
[ $# -gt 0 ] || trap 'rm -rf "$profiles"' EXIT

count() {
    tests/support/launch 1 valgrind --quiet --tool=callgrind --toggle-collect='measured*' \
        --callgrind-out-file="$profiles/callgrind.$1" tests/bench/instructions "$1" $messages >&2
    awk -v messages=$messages '/^(summary|totals):/ { print int($2 / messages); exit }' \
        "$profiles/callgrind.$1"
}

# row TITLE INSTRUCTIONS BASELINE TARGET
row() {
    [ $(($2 - $3)) -le "$4" ] && verdict=met || verdict='**missed**'
    echo "| $1 | $2 | $(($2 - $3)) | $4, $verdict |"
}

hand=$(count hand)
futures=$(count futures)
idle=$(count idle)
echo
echo '| A message to oneself | Instructions | More than the row above | Target |'
echo '|---|---|---|---|'
echo "| through a generalized request, by hand | $hand |  |  |"
row 'through futures' "$futures" "$hand" 700
row 'through futures, beside 64 idle receives' "$idle" "$futures" 1000

hand=$(count halo-hand)
halo=$(count halo)
echo
echo '| A persistent halo of 6 faces, to oneself | Instructions | More than the row above | Target |'
echo '|---|---|---|---|'
echo "| by MPI_Startall and a loop of MPI_Waitsome | $hand |  |  |"
row 'by mfut_startall and MPI_Wait' "$halo" "$hand" $((hand * 3 / 10))
