package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/state"
)

// workspaceFile, in a project's state, has the path of a workspace that berth has made.
const workspaceFile = "workspace"

// AdoptWorkspace notes that the user has asked, in p, for the workspace at the real path dir. It gets
// p's trust now and once, since all that could later tell where it came from is an agent's to write.
func (p *Project) AdoptWorkspace(dir string) error {
	w, err := blank(dir)
	if err != nil {
		return err
	}
	if w.StateDir, err = w.dirs.Project(dir); err != nil {
		return err
	}
	mark := filepath.Join(w.StateDir, workspaceFile)
	if fspath.Exists(mark) {
		return nil
	}
	if fspath.Exists(w.File()) {
		trustOf := func(p *Project) config.Trust {
			return config.Trust{StateDir: p.StateDir, Project: p.layer(p.File(), config.Settings{})}
		}
		err = trustOf(w).Inherit(trustOf(p))
	}
	return errors.Join(err, state.WriteFile(mark, []byte(dir)))
}

// ForgetWorkspaces removes the trust and the caches of the workspaces that are gone.
func ForgetWorkspaces(notify func(string)) error {
	dirs, err := state.OfUser()
	if err != nil {
		return err
	}
	parent := filepath.Dir(dirs.ProjectPath("/"))
	names, _ := fspath.Names(parent)
	for _, name := range names {
		dir := filepath.Join(parent, name)
		root, _ := os.ReadFile(filepath.Join(dir, workspaceFile))
		if _, gone := os.Lstat(string(root)); len(root) == 0 || !errors.Is(gone, fs.ErrNotExist) {
			continue
		}
		// A check that is owed also covers the repository, which is still there.
		for _, notice := range guard.Recover(dir) {
			notify(notice)
		}
		if !guard.Owed(dir) {
			err = errors.Join(err, fspath.RemoveTree(dir))
		}
	}
	return err
}
