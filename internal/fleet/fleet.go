// Package fleet puts the built-in providers, the plugins and the user's leases together.
package fleet

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/checkpoint"
	"github.com/berth-sh/berth/internal/docker"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/guestbin"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/local"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/pluginhost"
	"github.com/berth-sh/berth/internal/ssh"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/provider"
)

// Fleet opens the database only when it needs it. Notify and Progress must be set.
type Fleet struct {
	// Providers are added to the built-in ones, or replace them.
	Providers        map[string]provider.Provider
	Guest            string
	Notify, Progress func(string)
	// Secret, if set, stands in for the environment.
	Secret doors.Lookup
	// Salvage is as in [lease.Options].
	Salvage lease.Visitor

	mu     sync.Mutex
	leases *lease.Manager
	// plugins is set with leases, for good.
	plugins *pluginhost.Host
	closed  bool
}

// Leases returns the user's leases.
func (f *Fleet) Leases(ctx context.Context) (*lease.Manager, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, errors.New("the fleet is closed")
	}
	if f.leases != nil {
		return f.leases, nil
	}
	dirs, err := state.OfUser()
	if err != nil {
		return nil, err
	}
	providers := map[string]provider.Provider{"local": local.Provider{}, "ssh": ssh.New(), "docker": docker.New()}
	maps.Copy(providers, f.Providers)
	f.plugins = pluginhost.New(dirs)
	f.leases, err = lease.Open(ctx, lease.Options{
		Plugin: f.findPlugin, Plugins: pluginhost.Installed,
		Dir: filepath.Join(dirs.State, "leases"), Providers: providers, Notify: f.Notify, Progress: f.Progress,
		Guest:   func(arch string) (string, error) { return guestbin.Find(f.Guest, arch) },
		Salvage: f.Salvage, Forget: func(id string) error { return checkpoint.RemoveMachine(dirs.State, id) },
	})
	return f.leases, err
}

// Close ends the runs that are tied to this process.
func (f *Fleet) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	leases := f.leases
	if f.leases, f.closed = nil, true; leases == nil {
		return nil
	}
	defer f.plugins.Close()
	return leases.Close()
}

// Reach connects to the machine with a name or an ID, and resumes it if need be.
func (f *Fleet) Reach(ctx context.Context, name string) (*lease.Link, error) {
	if link := f.reachRunning(ctx, name); link != nil {
		return link, nil
	}
	leases, err := f.Leases(ctx)
	if err != nil {
		return nil, err
	}
	return leases.Reach(ctx, lease.ByName(name))
}

// reachRunning is for a named local machine that is running, of which the database
// has nothing to add.
func (f *Fleet) reachRunning(ctx context.Context, name string) *lease.Link {
	if f.Providers["local"] != nil {
		return nil
	}
	stream, err := local.DialRunning(name)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	session, err := mux.Connect(ctx, stream)
	if err != nil {
		return nil
	}
	for _, line := range session.Hello.Notices {
		f.Notify(line)
	}
	if session.Hello.WantsDoors {
		_ = session.Close()
		return nil
	}
	link := &lease.Link{Session: session, Record: &lease.Record{Machine: lease.Machine{ID: session.Hello.Machine, Name: name, Provider: "local"}}}
	link.Record.Machine.ProviderID, link.Record.Machine.Settings.Platform = local.Provider{}.Describe().ID, "linux"
	link.Capabilities, _ = capability.Resolve(local.Provider{}.Describe().Declared, session.Hello.Verbs, capability.Narrowing{})
	return link
}
