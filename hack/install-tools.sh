#!/usr/bin/env bash
# Installs what lint, the tests, `make e2e` and Tilt need on Debian: system
# packages with apt, which takes root, and the rest from conda-forge into
# PREFIX/bin, which takes micromamba.
set -euo pipefail
prefix=${1:?usage: hack/install-tools.sh PREFIX}

debian=(
  make gcc libc6-dev # The race detector needs a C compiler.
  containerd runc containernetworking-plugins iptables conntrack iproute2
  curl # The Tiltfile calls it.
  prometheus # conda-forge's has no promtool.
  haproxy # `make bench` measures the proxy beside it.
)
conda=(
  kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 coredns=1.8.4
  kubernetes-helm=4.2.0 tilt=0.36.3 golangci-lint=2.12.2
  traefik=3.7.1 # `make bench` measures the proxy beside it.
)

if ! command -v micromamba >/dev/null; then
  echo "micromamba is not on PATH; install it first." >&2
  exit 1
fi

missing=()
for package in "${debian[@]}"; do
  # Docker's own packages provide some of these, and Debian's would displace them.
  if ! command -v "$package" >/dev/null && [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
    missing+=("$package")
  fi
done
if ((${#missing[@]} > 0)); then
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${missing[@]}"
fi

action=create
[[ -d $prefix/conda-meta ]] && action=install
micromamba "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${conda[@]}"
