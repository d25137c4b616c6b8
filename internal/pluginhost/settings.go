package pluginhost

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

// Configured returns the tables of settings in the user's file, by provider.
func Configured(configDir string) (map[string]map[string]config.Text, error) {
	settings, err := config.Load(filepath.Join(configDir, config.UserFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return settings.Providers, err
}

func (p *Plugin) loadConfig(dir string) error {
	tables, err := Configured(dir)
	p.configFile, p.config, p.secrets = filepath.Join(dir, config.UserFile), map[string]string{}, map[string]string{}
	for key, value := range tables[p.Driver.Key] {
		if p.config[key] = value.Value; p.Driver.ConfigSchema[key].Secret {
			p.secrets[key] = value.Value
		}
	}
	return err
}

func (p *Plugin) greeting() pluginwire.Greeting {
	return pluginwire.Greeting{APIVersion: pluginwire.APIVersion, Manifest: p.Manifest, Config: p.config}
}

func (p *Plugin) redactor() *strings.Replacer {
	var parts []string
	for _, value := range p.secrets {
		// Stderr is read a line at a time.
		parts = append(parts, strings.FieldsFunc(value, func(r rune) bool { return r == '\n' || r == '\r' })...)
	}
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, part := range parts {
		pairs = append(pairs, part, "[secret]")
	}
	return strings.NewReplacer(pairs...)
}

// Secrets returns the values that stand for the versions of the plugin's secrets.
func (p *Plugin) Secrets() map[string]string { return p.secrets }

func (p *Plugin) withSecrets(s provider.Settings) provider.Settings {
	extra := map[string]string{}
	maps.Copy(extra, s.Extra)
	maps.Copy(extra, p.secrets)
	s.Extra = extra
	return s
}

func (p *Plugin) withoutSecrets(s provider.Settings) provider.Settings {
	s.Extra = maps.Clone(s.Extra)
	maps.DeleteFunc(s.Extra, func(key, _ string) bool { return p.Driver.ConfigSchema[key].Secret })
	if len(s.Extra) == 0 {
		s.Extra = nil
	}
	return s
}

func invalid(format string, args ...any) error {
	return provider.Errorf(provider.InvalidSettings, format, args...)
}

// Complete returns the settings of a new machine: s on top of the user's file, prepared.
// No file that they name may be in one of workspaces.
func (p *Plugin) Complete(s provider.Settings, workspaces []string) (provider.Settings, error) {
	name, schema, extra := p.Driver.Key, p.Driver.ConfigSchema, map[string]string{}
	for _, source := range []struct {
		values     map[string]string
		dir, where string
	}{{p.config, filepath.Dir(p.configFile), p.configFile + ": "}, {s.Extra, ".", ""}} {
		for _, key := range slices.Sorted(maps.Keys(source.values)) {
			switch setting, known := schema[key]; {
			case !known:
				return s, invalid("%s%s has no setting %q; `berth doctor --provider %[2]s` lists them", source.where, name, key)
			case setting.Secret && source.where == "":
				return s, invalid("%s is a secret, which berth does not record with a machine; put it under [providers.%s] in %s", key, name, p.configFile)
			case setting.Path:
				extra[key] = absolute(source.dir, source.values[key])
			default:
				extra[key] = source.values[key]
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(schema)) {
		if schema[key].Required && extra[key] == "" {
			return s, invalid("%s needs the setting %s (%s); put it under [providers.%[1]s] in %[4]s", name, key, schema[key].Description, p.configFile)
		}
	}
	// An empty value takes back one of the file's.
	maps.DeleteFunc(extra, func(_, value string) bool { return value == "" })
	s.Extra = extra
	if err := p.checkPaths(s, workspaces); err != nil {
		return s, err
	}
	s, err := p.Prepare(p.withoutSecrets(s))
	if err != nil {
		return s, err
	}
	return s, p.checkPaths(s, workspaces)
}

func absolute(dir, list string) string {
	paths := filepath.SplitList(list)
	for i, path := range paths {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			home, _ := os.UserHomeDir()
			path = filepath.Join(home, rest)
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		paths[i], _ = filepath.Abs(path) // or the plugin finds no file
	}
	return strings.Join(paths, ":")
}

// checkPaths refuses what an agent could change. A kubeconfig, for one, can name a program to run.
func (p *Plugin) checkPaths(s provider.Settings, workspaces []string) error {
	for key, list := range s.Extra {
		if !p.Driver.ConfigSchema[key].Path {
			continue
		}
		for _, path := range filepath.SplitList(list) {
			if dir := workspaceOf(fspath.Resolve(path), workspaces); dir != "" {
				return invalid("%s: an agent in %s could change %s; keep it elsewhere", key, dir, path)
			}
		}
	}
	return nil
}

// settingsKey is the same for equal settings.
func settingsKey(s provider.Settings) string { return fmt.Sprintf("%#v", s) }
