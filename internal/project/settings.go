package project

import (
	"cmp"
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
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/guard"
)

// load reads a file of settings whose relative paths start at the project's root.
func (p *Project) load(path string) (config.Layer, error) {
	settings, err := config.Load(path)
	return p.layer(path, settings), err
}

func (p *Project) layer(file string, s config.Settings) config.Layer {
	return config.Layer{Settings: s, File: file, Dir: p.Root, Home: p.home, Creatable: p.creatable}
}

// creatable lets the user lift the guard of a name that does not exist yet.
func (p *Project) creatable(path string) bool {
	return filepath.Dir(path) == p.Root && (guard.IsWorkspaceName(filepath.Base(path)) || path == p.File())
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

func (p *Project) userLayer() (config.Layer, error) {
	return p.loadIfAny(filepath.Join(p.dirs.Config, config.UserFile))
}

// trust reads the files that apply without being named.
func (p *Project) trust() (t config.Trust, err error) {
	user, err := p.userLayer()
	if err != nil {
		return t, err
	}
	t = config.Trust{StateDir: p.StateDir, Under: []config.Layer{user}}
	if p.own {
		return t, nil
	}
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
	main, err := p.deniedInMain(user)
	t.Under = append(t.Under, main...)
	return t, err
}

// mainWorkTree returns that of the project's repository, or "" if it has none.
func (p *Project) mainWorkTree() string {
	if main, ok := gitmeta.Open(filepath.Dir(p.repo.CommonDir)); ok && main.GitDir == p.repo.CommonDir && !p.holdsHome(main.WorkTree) {
		return main.WorkTree
	}
	return ""
}

// deniedInMain keeps hidden from a linked worktree what is hidden in the main one.
func (p *Project) deniedInMain(user config.Layer) ([]config.Layer, error) {
	if p.repo.GitDir == p.repo.CommonDir {
		return nil, nil
	}
	main := p.mainWorkTree()
	if main == "" || fspath.Within(p.Root, main) { // which it has inherited
		return nil, nil
	}
	layers, err := p.inherit(main, []config.Layer{user})
	if layers == nil {
		layers = []config.Layer{p.relativeDenies(user, main)}
	}
	for i, l := range layers {
		layers[i].Settings = config.Settings{Deny: l.Deny}
	}
	return layers, err
}

// relativeDenies returns what the user's file denies in the project at dir.
func (p *Project) relativeDenies(user config.Layer, dir string) config.Layer {
	relative := config.Layer{File: user.File, Dir: dir, Home: p.home}
	relative.Deny = slices.DeleteFunc(slices.Clone(user.Deny), func(path string) bool { return filepath.IsAbs(path) || strings.HasPrefix(path, "~") })
	return relative.Restrictions()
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
	return []config.Layer{p.relativeDenies(user, dir), inForce.Restrictions()}, err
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
	layers, err := p.layers(r)
	if err != nil {
		return config.Choices{}, err
	}
	if p.own {
		// The user's file may name paths of any project.
		layers[0].Optional = slices.Concat(layers[0].Write, layers[0].Read, layers[0].Deny)
	}
	c, err := config.Merge(layers...)
	if p.own {
		c.Rules, c.ReadOnly = slices.DeleteFunc(c.Rules, p.concerns), false
	}
	return c, err
}

// layers returns the sources of settings, beginning with the user's file.
func (p *Project) layers(r Request) ([]config.Layer, error) {
	t, err := p.trust()
	if err != nil {
		return nil, err
	}
	own, pending, err := t.Review()
	if err != nil {
		return nil, err
	}
	layers := append(slices.Clone(t.Under), own)
	if said := r.PolicyFileSaid; said != nil {
		layers = append(layers, p.layer(cmp.Or(r.PolicyFile, "--policy"), *said))
	} else if r.PolicyFile != "" {
		named, err := p.load(fspath.From(p.Dir, r.PolicyFile))
		if err != nil {
			return nil, fmt.Errorf("--policy: %w", err)
		}
		layers = append(layers, named)
	}
	if len(pending) > 0 {
		r.Notify(fmt.Sprintf("%s is not trusted to %s; to allow that, review it and run `berth trust`", p.File(), strings.Join(pending, ", ")))
	}
	for _, l := range layers[1:] {
		for _, key := range l.UsersOwn() {
			r.Notify(fmt.Sprintf("the %s in %s do not count; move them to %s", key, l.File, layers[0].File))
		}
	}
	if r.Agent != nil {
		layers = append(layers, r.Agent.layer(p, layers))
	}
	layers = append(layers, config.Layer{Settings: r.Flags, Dir: p.Dir, Home: p.home, Creatable: p.creatable})
	for i, l := range layers {
		if r.Again {
			layers[i].Optional = slices.Concat(l.Write, l.Read, l.Deny)
		}
	}
	return layers, nil
}
