#!/usr/bin/env bash
# Regenerates the deepcopy methods under pkg/apis, config/crd, config/rbac, the
# charts' files/ folders, observability/dashboards and docs/reference.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The CRDs are swapped in afterwards, so that a failed run keeps the old ones
# and a removed kind leaves no file behind.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

go tool -modfile=hack/tools/go.mod controller-gen \
  object crd paths=./pkg/apis/... output:crd:dir="$scratch"

mkdir -p config/crd
rm -f config/crd/*.yaml
# However a CRD gets installed, a hub must be able to tell whether it is its own, older or newer.
version=$(awk '$1 == "appVersion:" { gsub(/["v]/, "", $2); print "v" $2 }' charts/warren/Chart.yaml)
for crd in "$scratch"/*.yaml; do
  awk -v hash="$(git hash-object --stdin <"$crd")" -v version="$version" '{ print }
    /^    controller-gen.kubebuilder.io\/version:/ {
      print "    warren.dev/content-hash: \"" hash "\""
      print "    warren.dev/version: " version
    }' "$crd" >"config/crd/${crd##*/}"
done

# This embeds the CRDs above, so it comes after them.
go build -o "$scratch/generate" ./pkg/internal/rbac/generate
rm -rf config/rbac charts/*/files
"$scratch/generate"

mkdir "$scratch/dashboards"
go -C hack/dashboards run . -output "$scratch/dashboards"
rm -rf observability/dashboards
cp -R "$scratch/dashboards" observability/
cp -R observability/dashboards observability/alerts.yaml charts/warren/files/

# A version from git would show in the default of --image.
go build -buildvcs=false -o "$scratch/" ./cmd/warren ./hack/reference
rm -rf docs/reference
"$scratch/reference" -warren "$scratch/warren"
