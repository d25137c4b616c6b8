#!/bin/sh
# Installs berth where `go install` would, and beside it the Kubernetes plugin and the
# guests that it puts in machines of another system or processor.
set -eu
cd "$(dirname "$0")"
export CGO_ENABLED=0
bin=$(go env GOBIN)
[ -n "$bin" ] || bin=$(go env GOPATH | cut -d: -f1)/bin
own=$(go env GOHOSTOS)/$(go env GOHOSTARCH)

GOOS=${own%/*} GOARCH=${own#*/} go build -o "$bin/" ./cmd/berth ./cmd/berth-provider-kubernetes
for arch in amd64 arm64; do
  # On Linux, berth is its own guest.
  [ "$own" = "linux/$arch" ] || GOOS=linux GOARCH=$arch go build -ldflags=-s -o "$bin/berth-linux-$arch" ./cmd/berth
done
echo "installed $bin/berth"
