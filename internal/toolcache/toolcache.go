// Package toolcache gives the tools in a sandbox caches that last from run to
// run, belong to one project, and never change the host's.
//
// Where it can, it lays an overlay over the host's cache, so the tool finds all
// that it has downloaded, in the usual place. Elsewhere it points the tool at a
// private directory, and shows it the host's downloads in the tool's own way.
package toolcache

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// Request says whose caches are wanted.
type Request struct {
	Home string
	// Project is the project's root, and StateDir berth's directory for it.
	Project, StateDir string
	Offline           bool
	Site              sandbox.Site
}

// Caches are what a sandbox needs for its caches.
type Caches struct {
	sandbox.Furnishing
	// Env points tools at them. OfflineEnv goes on top for as long as no host is allowed.
	Env, OfflineEnv []string

	request  Request
	resolver fspath.Resolver
	// home is the real path of Home.
	home string
	// private is the directory that the sandbox can write.
	private string
	// slot is the lock of the directory for the overlays' changes. others are some of the project's other such.
	slot   *os.File
	others []string
}

// Prepare sets up the caches for one sandbox. Release them when it has ended.
func Prepare(r Request) (*Caches, error) {
	c := &Caches{request: r, private: filepath.Join(r.StateDir, "cache")}
	c.home = c.resolver.Resolve(r.Home).Path
	if err := os.MkdirAll(c.private, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the project's cache: %w", err)
	}
	c.Grants = append(c.Grants, view.Entry{Path: c.private, Access: policy.Write, Dir: true})
	npmrc := readNpmrc(r.Home)
	for _, t := range tools(r.Home, npmrc) {
		if err := c.provide(t); err != nil {
			c.Release()
			return nil, fmt.Errorf("cannot prepare the %s cache: %w", t.name, err)
		}
	}
	c.provideNpmrc(npmrc)
	c.set("SPAWN_WRAP_SHIM_ROOT", c.private) // nyc would write in the home directory
	if r.Offline {
		c.OfflineEnv = append(c.OfflineEnv, offlineEnv...)
	}
	return c, nil
}

// offlineEnv makes tools use what they have, and not wait for a network.
var offlineEnv = []string{
	"CARGO_NET_OFFLINE=true", "UV_OFFLINE=1", "PIP_RETRIES=0", "PIP_DISABLE_PIP_VERSION_CHECK=1",
	"npm_config_prefer_offline=true", "npm_config_fetch_retries=0", "npm_config_audit=false", "npm_config_update_notifier=false",
}

// Release lets another sandbox use the overlays.
func (c *Caches) Release() {
	if c.slot != nil {
		state.Unlock(c.slot)
		c.slot = nil
	}
}

func (c *Caches) set(name, value string) { c.Env = append(c.Env, name+"="+value) }

func (c *Caches) provide(t tool) error {
	v := c.request.Site.View
	host := fspath.Location{Err: os.ErrNotExist}
	if t.host != "" {
		host = c.resolver.Resolve(t.host)
	}
	access := v.At(host.Path).Access
	overlaid := slices.ContainsFunc(c.Overlays, func(o sandbox.Overlay) bool { return fspath.Within(host.Path, o.Path) })
	usable := host.Dir && (access == policy.Read || access == policy.Private)
	switch {
	case access == policy.Write || overlaid:
	case usable && c.canOverlay(host.Path):
		if err := c.lockSlot(); err != nil {
			return err
		}
		base := host.Path
		if c.home != "/" && fspath.Within(base, c.home) {
			base = c.home
		}
		store := state.Digest(base)
		overlay := sandbox.Overlay{Path: host.Path, Base: base, Store: filepath.Join(filepath.Dir(c.slot.Name()), store)}
		for _, other := range c.others {
			overlay.Below = append(overlay.Below, filepath.Join(other, store))
		}
		c.Overlays = append(c.Overlays, overlay)
		refreshIndex(t, overlay)
	default:
		c.redirect(t, host.Path, usable)
		return nil
	}
	if t.moved {
		c.set(t.variable, host.Path)
	}
	return nil
}

func (c *Caches) canOverlay(dir string) bool {
	return c.request.Site.Overlays && !fspath.Within(c.request.StateDir, dir) && !fspath.Within(c.home, dir) &&
		!slices.ContainsFunc(c.Overlays, func(o sandbox.Overlay) bool { return fspath.Within(o.Path, dir) }) &&
		!slices.ContainsFunc(c.request.Site.View.Below(dir), func(e view.Entry) bool { return e.Access != policy.Deny })
}

// redirect points a tool at a private directory.
func (c *Caches) redirect(t tool, host string, usable bool) {
	dir := filepath.Join(c.private, t.name)
	if usable && t.seed != nil {
		if c.request.Site.View.At(host).Access == policy.Private {
			c.Grants = append(c.Grants, view.Entry{Path: host, Access: policy.Read, Dir: true})
		}
		// The directory is the sandbox's, so links in it must lead nowhere else.
		if root, err := os.OpenRoot(c.private); err == nil {
			dir = filepath.Join(c.private, t.seed(seeding{c, root, t.name, host}))
			_ = root.Close()
		}
	}
	if t.variable != "" {
		c.set(t.variable, dir)
	}
}
