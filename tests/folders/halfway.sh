#!/usr/bin/env bash
# Usage: halfway.sh FIXTURE ARCHIVE
#
# Kills the pipeline `halfway` after half of its input, with event-time and clock timers pending,
# retries waiting and output unpublished, and packs what is left. FIXTURE is the program `fixture`,
# built with the release whose format is to be kept.
set -euo pipefail
fixture=$(realpath "$1")
archive=$(realpath "$2")
work=$(mktemp -d)
cd "$work"
export PIPELINE=halfway

rows() {
    for row in $(seq "$1" "$2"); do
        echo "{\"key\":$((row % 6)),\"row\":$row,\"time\":$((1000 + row))}"
    done
}

rows 1 20 >in.jsonl
rows 21 40 >more.jsonl
rows 41 80 >rest.jsonl
touch down tallies.csv
"$fixture" --input ticks=in.jsonl --output delayed=delayed.csv --output reminders=reminders.csv \
    --data-dir data --follow 2>log &
running=$!
trap 'kill -KILL $running 2>/dev/null || true; rm -r "$work"' EXIT

wait_for() {
    until eval "$1"; do
        kill -0 $running
        sleep 0.1
    done
}

wait_for '[ $(wc -l <tallies.csv) = 11 ]'
touch blocked
cat more.jsonl >>in.jsonl
wait_for 'grep -q "the ledger is blocked" log'
wait_for '[ $("$fixture" state reminder key --data-dir data | wc -l) = 40 ]'
kill -KILL $running
wait $running || true
tar --owner=0 --group=0 -czf "$archive" data in.jsonl rest.jsonl ./*.csv
