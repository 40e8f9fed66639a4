#!/bin/sh
# Time mfut-explain on made-up jobs of 10,000 and 100,000 ranks: the best of five runs, taken in turns.
#
# usage, at the top of a build tree: measure.sh
set -eu

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

milliseconds() {
    start=$(date +%s%N)
    ./mfut-explain "$folder/$1" >"$folder/output"
    echo $((($(date +%s%N) - start) / 1000000))
}

echo '| Hang | 10,000 files | 100,000 files | Lines |'
echo '|---|---|---|---|'
for hang in tag cycle pairs chain; do
    for size in 10000 100000; do
        mkdir "$folder/$size"
        awk -v prefix="$folder/$size/state" -v size=$size -v hang=$hang -f "$(dirname "$0")/generate.awk"
    done
    for _ in 1 2 3 4 5; do
        milliseconds 10000 >>"$folder/small"
        milliseconds 100000 >>"$folder/large"
    done
    echo "| $hang | $(sort -n "$folder/small" | head -n 1) ms |" \
        "$(sort -n "$folder/large" | head -n 1) ms | $(wc -l <"$folder/output") |"
    rm -r "${folder:?}"/*
done
