#!/bin/sh
# Runs the warren beside this script, and runs it again each time that it stops
# cleanly, which is how live update swaps it. SIGTERM or a failure ends both.
dir=$(dirname "$0")
trap 'kill "$pid"; wait "$pid"; exit' TERM
while :; do
  "$dir/warren" "$@" &
  pid=$!
  echo "$pid" >"$dir/pid"
  wait "$pid" || exit
done
