package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

// Plugin is a [provider.Provider] whose work a worker does.
type Plugin struct {
	Path     string
	Manifest pluginwire.Manifest
	Driver   pluginwire.Driver

	// config is the driver's table in configFile, of which secrets is a part.
	configFile      string
	config, secrets map[string]string
	workers         *supervisor
	// prepared has the keys of settings that Prepare has returned.
	prepared sync.Map
}

// IDPrefix keeps a plugin from passing for a provider of another kind.
const IDPrefix = "plugin:"

// Describe implements [provider.Provider].
func (p *Plugin) Describe() provider.Description {
	return provider.Description{ID: IDPrefix + p.Manifest.ID, Version: p.Manifest.Version, Declared: p.Driver.Capabilities}
}

// serving returns the worker, if that lists verb.
func (p *Plugin) serving(ctx context.Context, verb pluginwire.Method) (*worker, error) {
	w, err := p.workers.worker(ctx)
	if err == nil && !w.serves(verb) {
		err = w.unserved(verb)
	}
	return w, err
}

func (w *worker) within(ctx context.Context, verb pluginwire.Method, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, provider.Errorf(provider.Unavailable, "%s did not answer %s in %v", w.title, verb, limit))
}

// budget is the usual limit, unless ctx has one of its own.
func (w *worker) budget(ctx context.Context, verb pluginwire.Method) (context.Context, context.CancelFunc) {
	if _, explicit := ctx.Deadline(); explicit {
		return context.WithCancel(ctx)
	}
	return w.within(ctx, verb, w.limits.call)
}

func call[R, P any](ctx context.Context, p *Plugin, verb pluginwire.Method, params P, ref *provider.Ref) (result R, _ error) {
	w, err := p.serving(ctx, verb)
	if err != nil {
		return result, err
	}
	bounded, cancel := w.budget(ctx, verb)
	defer cancel()
	if result, err = ask[R](bounded, w, verb, params, ref); err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%s did not answer %s: %w", w.title, verb, err)
	}
	return result, err
}

// Verbs returns those that the worker lists.
func (p *Plugin) Verbs(ctx context.Context) ([]pluginwire.Method, error) {
	w, err := p.workers.worker(ctx)
	if err != nil {
		return nil, err
	}
	return w.verbs, nil
}

// verified returns the verbs that count for capabilities. Files and ports travel on the channel.
func (w *worker) verified() (verbs []capability.Verb) {
	for _, verb := range []capability.Verb{capability.Resume, capability.Release, capability.Destroy, capability.Execute} {
		if w.serves(pluginwire.Method(verb)) {
			verbs = append(verbs, verb)
		}
	}
	if w.serves(pluginwire.DuplexOpen, pluginwire.DuplexWrite, pluginwire.DuplexStop, pluginwire.DuplexClose) {
		verbs = append(verbs, capability.DuplexOpen)
	}
	return verbs
}

func (p *Plugin) machine(ref provider.Ref) pluginwire.Machine {
	return pluginwire.Machine{
		Driver: p.Driver.Key, Installation: ref.Installation, ID: ref.ID, Name: ref.Name, Handle: ref.Handle, Owner: ref.Owner, Environment: ref.Environment,
		Settings: p.withSecrets(ref.Settings), Unattended: ref.Unattended,
	}
}

func (p *Plugin) withGuests(ref provider.Ref) pluginwire.Machine {
	m := p.machine(ref)
	m.Guests = map[string]pluginwire.Guest{}
	for _, arch := range []string{"amd64", "arm64"} {
		path, err := ref.Guest(arch)
		if m.Guests[arch] = (pluginwire.Guest{Path: path}); err != nil {
			m.Guests[arch] = pluginwire.Guest{Problem: err.Error()}
		}
	}
	return m
}

func (p *Plugin) place(s provider.Settings) pluginwire.Place {
	return pluginwire.Place{Driver: p.Driver.Key, Settings: p.withSecrets(s)}
}

// Prepare implements [provider.Provider].
func (p *Plugin) Prepare(s provider.Settings) (provider.Settings, error) {
	if _, known := p.prepared.Load(settingsKey(s)); known {
		return s, nil
	}
	if err := s.Validate(); err != nil {
		return s, err
	}
	type answer struct {
		Settings *provider.Settings `json:"settings"`
	}
	got, err := call[answer](context.Background(), p, pluginwire.ValidateConfig, p.place(s), nil)
	if err != nil && !errors.Is(err, pluginwire.ErrNotImplemented) {
		return s, err
	}
	if got.Settings != nil {
		// These are the user's to choose, whatever the worker has kept of them.
		got.Settings.Unconfined, got.Settings.OwnDir, got.Settings.Desktop, got.Settings.Screen = s.Unconfined, s.OwnDir, s.Desktop, s.Screen
		s = p.withoutSecrets(*got.Settings)
	}
	p.prepared.Store(settingsKey(s), true)
	return s, nil
}

// Probe asks the worker whether it can make machines with s.
func (p *Plugin) Probe(ctx context.Context, s provider.Settings) error {
	_, err := call[pluginwire.None](ctx, p, pluginwire.Probe, p.place(s), nil)
	return err
}

func (p *Plugin) act(ctx context.Context, verb pluginwire.Method, ref provider.Ref) error {
	_, err := call[pluginwire.None](ctx, p, verb, pluginwire.About{Machine: p.machine(ref)}, &ref)
	return err
}

// Resume starts a machine if it is stopped, and returns the verbs of the worker that count for capabilities.
func (p *Plugin) Resume(ctx context.Context, ref provider.Ref) ([]capability.Verb, error) {
	w, err := p.workers.worker(ctx)
	if err != nil {
		return nil, err
	}
	verbs := w.verified()
	if !w.serves(pluginwire.Resume) {
		return verbs, nil
	}
	if err = p.act(ctx, pluginwire.Resume, ref); errors.Is(err, pluginwire.ErrNotImplemented) {
		return slices.DeleteFunc(verbs, func(v capability.Verb) bool { return v == capability.Resume }), nil
	}
	return verbs, err
}

// Stop implements [provider.Provider].
func (p *Plugin) Stop(ctx context.Context, ref provider.Ref) error {
	return p.act(ctx, pluginwire.Stop, ref)
}

// Release is Stop for a machine whose lease has ended.
func (p *Plugin) Release(ctx context.Context, ref provider.Ref) error {
	if err := p.act(ctx, pluginwire.Release, ref); !errors.Is(err, pluginwire.ErrNotImplemented) {
		return err
	}
	return p.Stop(ctx, ref)
}

// Destroy implements [provider.Provider].
func (p *Plugin) Destroy(ctx context.Context, ref provider.Ref) error {
	return p.act(ctx, pluginwire.Destroy, ref)
}

// List implements [provider.Provider].
func (p *Plugin) List(ctx context.Context, installation string, s provider.Settings) ([]provider.Found, error) {
	return p.Inspect(ctx, installation, s, false)
}

// Inspect is List, which with all is for the other installations too, if the worker can tell of those.
func (p *Plugin) Inspect(ctx context.Context, installation string, s provider.Settings, all bool) ([]provider.Found, error) {
	place := p.place(s)
	place.Installation, place.All = installation, all
	got, err := call[pluginwire.Inspected](ctx, p, pluginwire.Inspect, place, nil)
	return got.Machines, err
}
