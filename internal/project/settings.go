package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fspath"
)

// load reads a file of settings whose relative paths start at the project's root.
func (p *Project) load(path string) (config.Layer, error) {
	settings, err := config.Load(path)
	return config.Layer{Settings: settings, File: path, Dir: p.Root, Home: p.home}, err
}

func (p *Project) loadIfAny(path string) (config.Layer, error) {
	layer, err := p.load(path)
	if errors.Is(err, fs.ErrNotExist) && !fspath.Exists(path) {
		err = nil
	}
	return layer, err
}

// File returns the path of the project's own settings.
func (p *Project) File() string { return filepath.Join(p.Root, config.ProjectFile) }

// trust reads the files that apply without being named.
func (p *Project) trust() (t config.Trust, outer []config.Layer, err error) {
	t.StateDir = p.StateDir
	if t.User, err = p.loadIfAny(filepath.Join(p.dirs.Config, config.UserFile)); err != nil {
		return t, nil, err
	}
	if t.Project, err = p.loadIfAny(p.File()); err != nil {
		return t, nil, err
	}
	if outer, err = p.outerDenials(); err != nil {
		return t, nil, err
	}
	t.Hidden = func(path string) bool {
		// With denials from further out, only the user can say what is harmless.
		return len(outer) > 0 || slices.ContainsFunc(p.hiddenPaths(), func(hidden string) bool {
			hidden = fspath.Resolve(hidden).Path
			return fspath.Within(path, hidden) && fspath.Within(hidden, p.Root)
		})
	}
	return t, outer, nil
}

// outerDenials returns what the user's files above the project deny. Otherwise
// `git init` in a subdirectory would shed them for whoever next runs berth there.
func (p *Project) outerDenials() ([]config.Layer, error) {
	var layers []config.Layer
	for dir := p.Root; dir != "/"; {
		dir = filepath.Dir(dir)
		path := filepath.Join(dir, config.ProjectFile)
		var st syscall.Stat_t
		if syscall.Lstat(path, &st) != nil || int(st.Uid) != os.Geteuid() {
			continue
		}
		layer, err := p.load(path)
		if err != nil {
			return nil, err
		}
		if deny := layer.Deny; len(deny) > 0 {
			layer.Settings, layer.Dir, layer.Optional = config.Settings{Deny: deny}, dir, deny
			layers = append(layers, layer)
		}
	}
	return layers, nil
}

// Trust makes the project's file count in full, and describes what that changes.
func (p *Project) Trust() ([]string, error) {
	t, _, err := p.trust()
	if err != nil {
		return nil, err
	}
	return t.Accept()
}

// choices merges all sources of settings.
func (p *Project) choices(r Request) (config.Choices, error) {
	t, outer, err := p.trust()
	if err != nil {
		return config.Choices{}, err
	}
	own, pending, err := t.Review()
	if err != nil {
		return config.Choices{}, err
	}
	layers := slices.Concat([]config.Layer{t.User}, outer, []config.Layer{own})
	if r.PolicyFile != "" {
		named, err := p.load(fspath.From(p.Dir, r.PolicyFile))
		if err != nil {
			return config.Choices{}, fmt.Errorf("--policy: %w", err)
		}
		layers = append(layers, named)
	}
	if len(pending) > 0 {
		r.Notify(fmt.Sprintf("%s is not trusted to %s; to allow that, review it and run `berth trust`", p.File(), strings.Join(pending, ", ")))
	}
	return config.Merge(append(layers, config.Layer{Settings: r.Flags, Dir: p.Dir, Home: p.home})...)
}
