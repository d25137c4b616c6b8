package doors

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/egress"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/inlet"
	"github.com/berth-sh/berth/internal/state"
)

// Local is both sides of the doors, for sandboxes of this process.
type Local struct {
	Inlet   *inlet.Inlet
	Denials Denials
	Publish []config.Ports

	lock *os.File
}

// Open returns nil for a Plan that opens nothing. Files go below the directory stateDir.
func Open(p Plan, lookup Lookup, stateDir string, notify func(string)) (*Local, error) {
	if p.Empty() {
		return nil, nil
	}
	s, err := p.Setup(Caller{Lookup: lookup, Seed: []byte(rand.Text())})
	if err != nil {
		return nil, err
	}
	l := &Local{Publish: s.Publish}
	gate := &egress.Gate{Denied: l.Denials.Add, Cure: FlagCure}
	gate.Configure(s.Outside)
	l.Inlet = &inlet.Inlet{Exit: Direct{gate}, Notify: notify}
	if s.Inside.NeedsDir() {
		if err := l.takeDir(filepath.Join(stateDir, "doors")); err != nil {
			return nil, fmt.Errorf("cannot make a directory for the sandbox's network: %w", err)
		}
	}
	if err := l.Inlet.Set(s.Inside); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// takeDir locks a numbered directory, so that what a killed run has left is used again.
func (l *Local) takeDir(parent string) (err error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	for n := 0; ; n++ {
		dir := filepath.Join(fspath.Resolve(parent).Path, fmt.Sprint(n))
		if l.lock, err = state.TryLock(dir+".lock", os.O_CREATE); err == nil {
			l.Inlet.Dir = dir
			return errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
		} else if !errors.Is(err, state.ErrLocked) {
			return err
		}
	}
}

// Close removes the files. l may be nil.
func (l *Local) Close() {
	if l != nil && l.lock != nil {
		_ = os.RemoveAll(l.Inlet.Dir) // or the next run will
		state.Unlock(l.lock)
		l.lock = nil
	}
}

// Direct is the exit of an inlet whose gate is in the same process.
type Direct struct{ Gate *egress.Gate }

// Serve implements [inlet.Exit].
func (d Direct) Serve(ctx context.Context, conn egress.Conn, t egress.Target, _ uint32) {
	d.Gate.Serve(ctx, conn, t)
}

// Knock implements [inlet.Exit].
func (d Direct) Knock(port uint16, _ uint32) { d.Gate.Knock(port) }
