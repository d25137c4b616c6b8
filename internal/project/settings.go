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
	"github.com/berth-sh/berth/internal/guard"
)

// load reads a file of settings whose relative paths start at the project's root.
func (p *Project) load(path string) (config.Layer, error) {
	settings, err := config.Load(path)
	return config.Layer{Settings: settings, File: path, Dir: p.Root, Home: p.home, Creatable: p.creatable}, err
}

// creatable lets the user lift the guard of a name that does not exist yet.
func (p *Project) creatable(path string) bool {
	return filepath.Dir(path) == p.Root && guard.IsWorkspaceName(filepath.Base(path))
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
func (p *Project) trust() (t config.Trust, err error) {
	user, err := p.loadIfAny(filepath.Join(p.dirs.Config, config.UserFile))
	if err != nil {
		return t, err
	}
	t = config.Trust{StateDir: p.StateDir, Under: []config.Layer{user}}
	if t.Project, err = p.loadIfAny(p.File()); err != nil {
		return t, err
	}
	// From the outermost in, so that none can loosen what is around it.
	for i := range len(p.Root) - 1 {
		if p.Root[i] != '/' {
			continue
		}
		inherited, err := p.inherit(p.Root[:max(i, 1)], t.Under)
		if err != nil {
			return t, err
		}
		t.Under = append(t.Under, inherited...)
	}
	return t, nil
}

// inherit returns the restrictions of the project at dir, if there is one.
// Otherwise `git init` in a subdirectory would shed them for whoever next runs
// berth there. under begins with the user's own settings.
func (p *Project) inherit(dir string, under []config.Layer) ([]config.Layer, error) {
	user := under[0]
	file := filepath.Join(dir, config.ProjectFile)
	var st syscall.Stat_t
	hasFile := syscall.Lstat(file, &st) == nil && int(st.Uid) == os.Geteuid()
	outer := config.Trust{StateDir: p.dirs.ProjectPath(dir), Under: under}
	if !hasFile && (!fspath.Exists(outer.StateDir) || p.holdsHome(dir)) {
		return nil, nil
	}
	if hasFile {
		var err error
		if outer.Project, err = p.load(file); err != nil {
			return nil, err
		}
	}
	outer.Project.File, outer.Project.Dir, outer.Project.Home = file, dir, p.home
	inForce, err := outer.Peek()
	relative := config.Layer{File: user.File, Dir: dir, Home: p.home}
	relative.Deny = slices.DeleteFunc(slices.Clone(user.Deny), func(path string) bool { return filepath.IsAbs(path) || strings.HasPrefix(path, "~") })
	return []config.Layer{relative.Restrictions(), inForce.Restrictions()}, err
}

// Trust makes the project's file count in full, and describes what that changes.
func (p *Project) Trust() ([]string, error) {
	t, err := p.trust()
	if err != nil {
		return nil, err
	}
	return t.Accept()
}

// choices merges all sources of settings.
func (p *Project) choices(r Request) (config.Choices, error) {
	t, err := p.trust()
	if err != nil {
		return config.Choices{}, err
	}
	own, pending, err := t.Review()
	if err != nil {
		return config.Choices{}, err
	}
	layers := append(slices.Clone(t.Under), own)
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
	return config.Merge(append(layers, config.Layer{Settings: r.Flags, Dir: p.Dir, Home: p.home, Creatable: p.creatable})...)
}
