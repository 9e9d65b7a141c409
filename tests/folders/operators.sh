#!/usr/bin/env bash
# Usage: operators.sh FIXTURE ARCHIVE
#
# Runs the pipeline `operators` over a minute of rows, so that windows are open and rows wait in every
# operator, and packs what is left. FIXTURE is the program `fixture`, built with the release whose
# format is to be kept.
set -euo pipefail
fixture=$(realpath "$1")
archive=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

# The test has the same rule, and goes on with it.
for ((row = 0; row < 3000; row++)); do
    echo "{\"id\":$((row * 2 + (row % 40 == 0))),\"key\":$((row % 7 / 5)),\"time\":$((1710000000000 + row * 20))}"
done >in.jsonl

outputs=()
for stream in tumbling after_window sliding uneven daily session unique after_dedupe in_order ttl \
    left full after_join as_of within; do
    outputs+=(--output "$stream=$stream.jsonl")
done
PIPELINE=operators "$fixture" --input events=in.jsonl "${outputs[@]}" --data-dir data --until-caught-up >/dev/null
rm in.jsonl
tar --owner=0 --group=0 -czf "$archive" data ./*.jsonl
