#!/usr/bin/env bash
# Usage: make.sh SIMULATED ARCHIVE
#
# Kills the program as it is about to write committed rows to its output file, near the end of the
# input, and packs its disk. SIMULATED is the program `simulated`, built with the release whose
# format is to be kept.
set -euo pipefail
simulated=$(realpath "$1")
archive=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
output=disk/out/today/totals.jsonl

run() {
    rm -rf disk shadow
    mkdir disk shadow
    SIMULATION="{\"run\":0,\"fault\":$1,\"step\":$2}" \
        "$simulated" --output totals=$output --data-dir disk/state/data 2>log || true
}

# Steps shift a little from run to run, so it may take some tries to hit that one.
touch log
until tail -n 1 log | grep -q "write $output"; do
    run null 0
    run '"Kill"' "$(grep "write $output" log | tail -n 8 | head -n 1 | cut -d ' ' -f 2)"
done
tar --owner=0 --group=0 -czf "$archive" disk
