package cli

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth-sh/berth/internal/execserver"
	"github.com/berth-sh/berth/internal/peer"
	"github.com/berth-sh/berth/internal/shed"
)

func (f *serverFlags) ownServer(ctx context.Context) (server, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	defer shed.Pages() // most served only to start the libraries
	return execserver.New(ctx, options)
}

func (f *serverFlags) options() (o execserver.Options, err error) {
	o.Notify, o.Concurrent = say, f.concurrent
	for _, file := range []string{f.auth.TokenFile, f.auth.SecretFile} {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			file, _ = filepath.Abs(file)
			o.Keys = append(o.Keys, file)
		}
	}
	if !f.confine {
		o.Dir, _ = syscall.Getwd() // clients can do without
		return o, nil
	}
	p, err := currentProject()
	if err != nil {
		return o, err
	}
	o.Dir = p.Dir
	o.Project, err = p.Ceiling(f.request)
	return o, err
}

func checkPeer(local, remote netip.AddrPort) error { return peer.Check(local, remote) }
