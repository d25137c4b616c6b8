// Package pluginhost makes providers of programs named berth-provider-NAME, which it
// runs as supervised workers.
package pluginhost

import (
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/provider"
)

// limits are a Host's patience.
type limits struct {
	// handshake is for the manifest and for initialize, call for any other request, and
	// close for the end of a channel.
	handshake, call, close time.Duration
	// cancel is for the answer to a cancelled request that may have started something.
	cancel time.Duration
	// shutdown comes before SIGTERM, and term before SIGKILL.
	shutdown, term time.Duration
	// The waits before a restart double from firstWait to lastWait, and start over once a
	// worker has run for stable. A call sits out one of up to await.
	firstWait, lastWait, stable, await time.Duration
	// routes has a value for each command and channel, of all plugins.
	routes chan struct{}
}

var standard = limits{
	handshake: 15 * time.Second, call: 30 * time.Second, close: 10 * time.Second, cancel: 5 * time.Second,
	shutdown: 10 * time.Second, term: 5 * time.Second,
	firstWait: time.Second, lastWait: 5 * time.Minute, stable: 10 * time.Minute, await: 5 * time.Second,
	routes: make(chan struct{}, 1024),
}

// Host has the plugins of one program. It is safe for concurrent use, and must be closed.
type Host struct {
	dirs   state.Dirs
	limits limits

	mu      sync.Mutex
	plugins map[string]*loading
	closed  bool
}

// loading is a plugin whose manifest is being read, or has been.
type loading struct {
	program program
	began   time.Time
	once    sync.Once
	plugin  *Plugin
	err     error
}

// New returns a Host for the user with these directories.
func New(dirs state.Dirs) *Host {
	return &Host{dirs: dirs, limits: standard, plugins: map[string]*loading{}}
}

// ErrAbsent says that there is no plugin with a name.
var ErrAbsent = errors.New("no such plugin")

// Plugin returns the one with a name. It never runs a program from workspaces, which are the real
// paths of directories that an agent can write. Its worker starts when it is first needed.
func (h *Host) Plugin(name string, workspaces []string) (*Plugin, error) {
	l, err := h.find(name, workspaces)
	if err != nil {
		return nil, err
	}
	l.once.Do(func() { l.plugin, l.err = h.load(name, l.program, workspaces) })
	if l.err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		// It is kept for a while, or each of many leases would wait for it again.
		if h.plugins[name] == l && time.Since(l.began) > 2*h.limits.handshake {
			delete(h.plugins, name)
		}
		return nil, &provider.Error{Code: provider.InvalidProvider, Err: l.err}
	}
	return l.plugin, nil
}

func (h *Host) find(name string, workspaces []string) (*loading, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errClosed
	}
	if l := h.plugins[name]; l != nil {
		return l, l.program.outside(workspaces)
	}
	found, err := find(name, workspaces)
	if err != nil {
		return nil, err
	}
	h.plugins[name] = &loading{program: found, began: time.Now()}
	return h.plugins[name], nil
}

func (h *Host) load(name string, found program, workspaces []string) (*Plugin, error) {
	manifest, driver, err := readManifest(found, name, workspaces, h.limits.handshake)
	if err != nil {
		return nil, err
	}
	p := &Plugin{Path: found.named, Manifest: manifest, Driver: driver}
	if err := p.loadConfig(h.dirs.Config); err != nil {
		return nil, err
	}
	p.workers = newSupervisor(launch{
		title: "the plugin " + name, program: found, env: environ(manifest.Env, workspaces), greeting: p.greeting(),
		log: filepath.Join(h.dirs.State, "plugins", name+".log"), redact: p.redactor(), limits: h.limits,
	})
	return p, nil
}

var errClosed = provider.Errorf(provider.WorkerDown, "the fleet is closed")

// Close shuts the workers down. One that has channels goes on until the last of those is closed.
func (h *Host) Close() {
	h.mu.Lock()
	plugins := h.plugins
	h.plugins, h.closed = nil, true
	h.mu.Unlock()
	var closing sync.WaitGroup
	for _, l := range plugins {
		closing.Go(func() {
			if l.once.Do(func() { l.err = errClosed }); l.plugin != nil {
				l.plugin.workers.close()
			}
		})
	}
	closing.Wait()
}
