#!/usr/bin/env bash
# Builds the conformance suite into bin/, and into dist/conformance/ the images
# that its manifests name, so that it runs with no registry. The echo server
# comes from the suite's own source. CoreDNS, which only has to start, is the one on PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
arch=${1:?usage: hack/conformance/build.sh ARCH}
out=$PWD/dist/conformance

go -C hack/conformance test -c -ldflags '-s -w' -o "$PWD/bin/conformance.test"

suite=$(go -C hack/conformance list -m -f '{{.Dir}}' sigs.k8s.io/gateway-api/conformance)
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
cp -R --no-preserve=mode "$suite/echo-basic/." "$source"
mv "$source/.go.mod" "$source/go.mod"
mv "$source/.go.sum" "$source/go.sum"
CGO_ENABLED=0 GOOS=linux GOARCH=$arch go -C "$source" build -trimpath -ldflags '-s -w' -o "$out/echo-basic"

pack() { go -C hack/image run . -arch "$arch" "$@"; }
for tag in v1.5.1 v1.6.0-dev.3; do
  pack -binary "$out/echo-basic" -tag "registry.k8s.io/gateway-api/echo-basic:$tag" -output "$out/echo-$tag.tar"
done
# It binds port 53, for which the published image has a file capability.
pack -binary "$(command -v coredns)" -user 0:0 -tag registry.k8s.io/coredns/coredns:v1.12.2 -output "$out/coredns.tar"
