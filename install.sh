#!/bin/sh
# Installs berth where `go install` would, and beside it the Kubernetes plugin and the
# guests that it puts in machines of another system or processor.
# `./install.sh -guests=` leaves the guests out.
set -eu
cd "$(dirname "$0")"
bin=$(go env GOBIN)
[ -n "$bin" ] || bin=$(go env GOPATH | cut -d: -f1)/bin
GOOS=$(go env GOHOSTOS) GOARCH=$(go env GOHOSTARCH) CGO_ENABLED=0 exec go run ./release -install "$bin" "$@"
