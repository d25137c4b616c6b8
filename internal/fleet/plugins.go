package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/pluginhost"
	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/provider"
)

// IsBuiltIn reports whether berth has a provider of its own with a name.
func IsBuiltIn(name string) bool { return name == "local" || name == "ssh" || name == "docker" }

// IsPlugin reports whether only a plugin could have a name.
func (f *Fleet) IsPlugin(name string) bool { return !IsBuiltIn(name) && f.Providers[name] == nil }

// ConfiguredPlugins returns those for which the user's file has a table.
func ConfiguredPlugins() []string {
	dirs, err := state.OfUser()
	if err != nil {
		return nil
	}
	tables, _ := pluginhost.Configured(dirs.Config) // whoever needs the file says what is wrong with it
	return slices.Sorted(maps.Keys(tables))
}

// workspaces returns the projects around the current directory and around dir, which may be empty.
func workspaces(dir string) (found []string) {
	for _, dir := range []string{workingDir(), fspath.From(workingDir(), cmp.Or(dir, "."))} {
		found = append(found, project.Workspaces(dir)...)
	}
	return slices.Compact(found)
}

func (f *Fleet) findPlugin(name, project string) (provider.Provider, error) {
	switch p, err := f.plugins.Plugin(name, workspaces(project)); {
	case errors.Is(err, pluginhost.ErrAbsent):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return p, nil
	}
}

// plugin returns the one with a name, for a machine that works on project.
func (f *Fleet) plugin(ctx context.Context, name, project string) (*pluginhost.Plugin, *lease.Manager, error) {
	if !f.IsPlugin(name) {
		return nil, nil, provider.Errorf(provider.InvalidProvider, "%s is not a plugin", name)
	}
	leases, err := f.Leases(ctx)
	if err != nil {
		return nil, nil, err
	}
	p, err := f.plugins.Plugin(name, workspaces(project))
	if errors.Is(err, pluginhost.ErrAbsent) {
		_, unknown := leases.Provider(name)
		err = cmp.Or(unknown, err)
	}
	return p, leases, err
}

// PlanPlugin adds the settings in the user's file to those of q, if its provider is a plugin.
func (f *Fleet) PlanPlugin(ctx context.Context, q *lease.Request) error {
	if !f.IsPlugin(q.Provider) {
		return nil
	}
	repo := ""
	if q.Checkout != nil {
		repo, q.Settings.OwnDir = q.Checkout.Repo, true
	}
	p, _, err := f.plugin(ctx, q.Provider, repo)
	if err == nil {
		q.Settings, err = p.Complete(q.Settings, workspaces(repo))
	}
	return err
}

// PluginReport is what `berth doctor --provider` says.
type PluginReport struct {
	Name    string   `json:"name"`
	ID      string   `json:"id"`
	Version string   `json:"version"`
	Program string   `json:"program"`
	Verbs   []string `json:"verbs"`
	// Problem is empty if its settings work, as far as it can tell.
	Problem  string                   `json:"problem,omitempty"`
	Settings map[string]SettingReport `json:"settings"`
}

// SettingReport describes one of a plugin's settings. The value of a secret is only "(set)".
type SettingReport struct {
	Description string `json:"description"`
	Value       string `json:"value,omitempty"`
}

// Examine tries a plugin with settings, and makes nothing.
func (f *Fleet) Examine(ctx context.Context, name string, s provider.Settings) (PluginReport, error) {
	p, _, err := f.plugin(ctx, name, "")
	if err != nil {
		return PluginReport{}, err
	}
	r := PluginReport{
		Name: cmp.Or(p.Driver.DisplayName, name), ID: p.Manifest.ID, Version: p.Manifest.Version, Program: p.Path,
		Verbs: []string{}, Settings: map[string]SettingReport{},
	}
	verbs, err := p.Verbs(ctx)
	for _, verb := range verbs {
		r.Verbs = append(r.Verbs, string(verb))
	}
	if err == nil {
		s, err = p.Complete(s, workspaces(""))
	}
	if err == nil {
		err = p.Probe(ctx, s)
	}
	if err != nil && !errors.Is(err, pluginwire.ErrNotImplemented) {
		r.Problem = err.Error()
	}
	for key, setting := range p.Driver.ConfigSchema {
		value := s.Extra[key]
		if setting.Secret && cmp.Or(value, p.Secrets()[key]) != "" {
			value = "(set)"
		}
		r.Settings[key] = SettingReport{setting.Description, value}
	}
	return r, nil
}
