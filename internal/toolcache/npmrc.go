package toolcache

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// npmConfig is the user's .npmrc, which is hidden for its tokens. npm still
// needs its registries to find anything in the cache.
type npmConfig struct {
	path string
	// public has the lines that hold no secret.
	public string
	cache  string
}

var publicNpmKeys = []string{
	"registry", "prefix", "cafile", "strict-ssl", "audit", "fund", "update-notifier", "loglevel", "progress",
	"ignore-scripts", "save-exact", "save-prefix", "legacy-peer-deps", "engine-strict", "package-lock",
	"prefer-offline", "nodedir", "python", "yes", "replace-registry-host", "omit-lockfile-registry-resolved",
}

func readNpmrc(home string) npmConfig {
	path := cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), os.Getenv("npm_config_userconfig"), ".npmrc")
	loc := fspath.Resolve(fspath.From(home, path))
	data, err := fspath.ReadFile(loc.Path, 1<<20)
	if err != nil {
		return npmConfig{}
	}
	config := npmConfig{path: loc.Path}
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(line, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		scoped := strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
		switch {
		case key == "cache":
			config.cache = strings.Replace(value, "~", home, 1)
		case (scoped || slices.Contains(publicNpmKeys, key)) && !HoldsPassword(value) && !strings.Contains(value, "${"):
			config.public += key + "=" + value + "\n"
		}
	}
	return config
}

// provideNpmrc shows npm the public lines, unless the user decided otherwise.
func (c *Caches) provideNpmrc(config npmConfig) {
	site := c.request.Site
	if e := site.View.At(config.path); config.path == "" || e.Named || e.Path != config.path {
		return
	}
	if site.Tier == sandbox.Namespaces {
		// In its place, for the tools that stop at a file that they cannot read.
		c.Copies = append(c.Copies, sandbox.Copy{Path: config.path, Files: []sandbox.File{{Name: "npmrc", Mode: 0o400, Data: config.public}}})
		c.set("NPM_CONFIG_USERCONFIG", config.path)
		return
	}
	path := filepath.Join(c.request.StateDir, "npmrc")
	if stored, err := fspath.ReadFile(path, 1<<20); err == nil && string(stored) == config.public || state.WriteFile(path, []byte(config.public)) == nil {
		c.Grants = append(c.Grants, view.Entry{Path: path, Access: policy.Read})
		c.set("NPM_CONFIG_USERCONFIG", path)
	}
}
