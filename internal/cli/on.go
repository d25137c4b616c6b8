package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/relay"
)

// checkOn refuses what cannot go with --on.
func checkOn(flags, policyFlags *pflag.FlagSet) (err error) {
	on := flags.Lookup("on")
	if !on.Changed {
		return nil
	}
	// --on "$UNSET" must not mean this host.
	if on.Value.String() == "" {
		return errors.New("--on: want a machine's name; `berth ls` lists them")
	}
	policyFlags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			err = fmt.Errorf("--%s cannot go with --on: a machine has the policy that `berth up` gave it", f.Name)
		}
	})
	return err
}

// checkMachine finds a wrong name before a client does.
func checkMachine(ctx context.Context, name string) error {
	stream, err := dialCalls(ctx, name, false)
	if err != nil {
		return err
	}
	return stream.Close()
}

func (f *serverFlags) relay(ctx context.Context) (server, error) {
	o := relay.Options{Notify: say, Dial: func(ctx context.Context, resumable bool) (io.ReadWriteCloser, error) {
		return dialCalls(ctx, f.machine, resumable)
	}}
	if f.clientDir != "" {
		dir, err := filepath.Abs(f.clientDir)
		if err != nil {
			return nil, fmt.Errorf("--client-dir: %w", err)
		}
		o.ClientDir = fspath.Resolve(dir).Path // as a client's getcwd has it
	}
	// On stdio, the one client's stream is dialed at once.
	if f.address.IsValid() {
		if err := checkMachine(ctx, f.machine); err != nil {
			return nil, err
		}
	}
	return relay.New(o), nil
}
