#!/usr/bin/env bash
# Regenerates the deepcopy methods under pkg/apis and the CRDs in config/crd.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The CRDs are swapped in afterwards, so that a failed run keeps the old ones
# and a removed kind leaves no file behind.
crds=$(mktemp -d)
trap 'rm -rf "$crds"' EXIT

go tool -modfile=hack/tools/go.mod controller-gen \
  object crd paths=./pkg/apis/... output:crd:dir="$crds"

mkdir -p config/crd
rm -f config/crd/*.yaml
mv "$crds"/*.yaml config/crd/
