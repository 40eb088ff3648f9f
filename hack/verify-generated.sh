#!/usr/bin/env bash
# Fails if a generated file is out of date, missing or left over. It generates
# in a scratch copy, so the tree is not touched and need not be committed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cp -R go.mod go.sum charts cmd config hack observability pkg "$scratch/"
find "$scratch/pkg" -name 'zz_generated.*' -delete
"$scratch/hack/generate.sh"

status=0
for dir in pkg/apis config charts observability docs/reference; do
  diff -ru "$dir" "$scratch/$dir" || status=1
done
if ((status != 0)); then
  echo "Generated files do not match their sources. Run 'make generate'." >&2
fi
exit "$status"
