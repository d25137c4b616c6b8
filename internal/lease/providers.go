package lease

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/provider"
)

// plugin is a provider whose work another process does.
type plugin interface {
	// Resume starts a machine if it is stopped, and returns the verbs that the process lists.
	Resume(context.Context, provider.Ref) ([]capability.Verb, error)
	// Release stops a machine whose lease has ended.
	Release(context.Context, provider.Ref) error
	// Secrets are the settings that are never recorded.
	Secrets() map[string]string
}

// lookUp returns nil and no error if there is no provider with the name.
func (m *Manager) lookUp(name, project string) (provider.Provider, error) {
	if p := m.Providers[name]; p != nil || m.Plugin == nil {
		return p, nil
	}
	return m.Plugin(name, project)
}

// Provider returns the one that has a name now.
func (m *Manager) Provider(name string) (provider.Provider, error) {
	if p, err := m.lookUp(name, ""); p != nil || err != nil {
		return p, err
	}
	if name == "kubernetes" {
		return nil, provider.Errorf(provider.InvalidProvider,
			"the provider kubernetes is the program berth-provider-kubernetes, which is neither beside berth nor in PATH; berth's install.sh installs both")
	}
	known := slices.Collect(maps.Keys(m.Providers))
	if m.Plugins != nil {
		known = append(known, m.Plugins()...)
	}
	slices.Sort(known)
	return nil, provider.Errorf(provider.InvalidProvider, "there is no provider %q; the providers are %s, and any program in PATH named berth-provider-NAME",
		name, strings.Join(slices.Compact(known), ", "))
}

// providerOf returns the very provider that made r's machine, not another of its name.
func (m *Manager) providerOf(r *Record) (provider.Provider, error) {
	if r.Broken != nil {
		return nil, fmt.Errorf("%s is broken, and is not used: %w", r.Title(), r.Broken)
	}
	project := ""
	if r.Machine.Checkout != nil {
		project = r.Machine.Checkout.Repo
	}
	switch p, err := m.lookUp(r.Machine.Provider, project); {
	case err != nil:
		return nil, err
	case p != nil && p.Describe().ID == r.Machine.ProviderID:
		return p, nil
	}
	return nil, provider.Errorf(provider.InvalidProvider, "%s was made by the provider %s, which this program does not have", r.Title(), r.Machine.ProviderID)
}

func (m *Manager) hasProvider(r *Record) bool {
	_, err := m.providerOf(r)
	return err == nil
}

func (m *Manager) ref(r *Record) provider.Ref {
	machine := &r.Machine
	return provider.Ref{
		Installation: m.store.installation, ID: machine.ID, Name: machine.Name, Handle: machine.Handle, Settings: machine.Settings,
		Owner: r.Labels.Owner, Environment: r.Labels.Environment, Guest: m.Guest, Notify: m.Notify, Progress: m.Progress,
	}
}

// Capabilities returns what r may use, by what its machine last said.
func (m *Manager) Capabilities(r *Record) provider.Capabilities {
	p, err := m.providerOf(r)
	if err != nil {
		return provider.Capabilities{}
	}
	narrowing := r.Narrowing
	_, err = p.Prepare(r.Machine.Settings)
	narrowing.Unresolved = err != nil
	granted, _ := capability.Resolve(p.Describe().Declared, r.Machine.Verbs, narrowing)
	return granted
}

// through returns those of a guest's verbs that work behind a plugin which lists its own.
// Commands and files travel on the channel.
func through(plugins, guests []capability.Verb) []capability.Verb {
	return slices.DeleteFunc(slices.Clone(guests), func(verb capability.Verb) bool {
		return verb != capability.Execute && verb != capability.SyncIn && verb != capability.SyncOut && !slices.Contains(plugins, verb)
	})
}

func (m *Manager) stop(ctx context.Context, r *Record, ref provider.Ref) error {
	p, err := m.providerOf(r)
	if err != nil {
		return err
	}
	return p.Stop(ctx, ref)
}
