// Package local is the provider of lasting sandboxes on this host.
package local

import (
	"path/filepath"
	"reflect"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/provider"
)

// Provider implements [provider.Provider].
type Provider struct{}

// Describe implements [provider.Provider].
func (Provider) Describe() provider.Description {
	return provider.Description{ID: "berth/local", Version: "1", Declared: capability.OfGuest()}
}

// Prepare implements [provider.Provider].
func (Provider) Prepare(s provider.Settings) (provider.Settings, error) {
	if !reflect.DeepEqual(s, provider.Settings{Dir: s.Dir, OwnDir: s.OwnDir, Bare: s.Bare, Platform: s.Platform, Desktop: s.Desktop, Screen: s.Screen}) {
		return s, provider.Errorf(provider.InvalidSettings, "a local machine takes only a directory; a host needs --provider ssh, and an image or private directories --provider docker")
	}
	if s.OwnDir && s.Dir == "" {
		return s, nil
	}
	dir, err := filepath.Abs(s.Dir)
	if loc := fspath.Resolve(dir); loc.Err == nil {
		dir = loc.Path
	}
	s.Dir = dir
	return s, err
}
