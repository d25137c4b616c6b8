//go:build !linux

package cli

import (
	"context"
	"errors"
	"net/netip"
)

func (*serverFlags) ownServer(context.Context) (server, error) {
	return nil, errors.New("berth's sandbox needs Linux: make a machine over SSH or in Docker with `berth up`, and name it with --on")
}

func checkPeer(_, _ netip.AddrPort) error { return errors.New("only Linux can tell who a client is") }
