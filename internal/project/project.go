// Package project opens a sandbox for the project around a directory: the
// default policy, the user's settings on top, caches, and the check of the
// workspace afterwards.
package project

import (
	"fmt"
	"slices"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/state"
)

// Project is the directory tree that a sandbox works on. Paths are real ones.
type Project struct {
	// Dir is where the user is. Root is the git work tree around it, else Dir.
	Dir, Root string

	// repo is zero outside a repository.
	repo gitmeta.Repo
	// own is set if Root is a machine's own.
	own bool
	// bareHome is empty unless that machine is bare.
	bareHome string
	// home is the first of homes, which are as written.
	home             string
	homes, realHomes []string
	dirs             state.Dirs
	// StateDir is berth's directory for the project.
	StateDir string
}

// Find returns the project around dir.
func Find(dir string) (*Project, error) {
	p, err := locate(dir)
	if err != nil {
		return nil, err
	}
	p.StateDir, err = p.dirs.Project(p.Root)
	return p, err
}

// Workspaces returns where an agent that starts in dir can write by default. It leaves no state for that.
func Workspaces(dir string) []string {
	p, err := locate(dir)
	if err != nil {
		return nil
	}
	return p.Tainted()
}

func locate(dir string) (*Project, error) {
	loc := fspath.Resolve(dir)
	if loc.Err != nil {
		return nil, fmt.Errorf("%s: %w", dir, loc.Err)
	}
	p, err := blank(loc.Path)
	if err != nil {
		return nil, err
	}
	// A repository of dotfiles does not make all of home one project.
	if repo, ok := gitmeta.Find(p.Dir); ok && (repo.WorkTree == p.Dir || !p.holdsHome(repo.WorkTree)) {
		p.Root, p.repo = repo.WorkTree, repo
	}
	return p, nil
}

// blank returns a project at dir, without looking there.
func blank(dir string) (*Project, error) {
	homes, err := state.Homes()
	if err != nil {
		return nil, err
	}
	p := &Project{Dir: dir, Root: dir, home: homes[0], homes: homes}
	for _, home := range homes {
		p.realHomes = append(p.realHomes, fspath.Resolve(home).Path)
	}
	p.dirs, err = state.Locate(p.home)
	return p, err
}

// holdsHome reports whether dir is a home directory or lies above one.
func (p *Project) holdsHome(dir string) bool {
	return slices.ContainsFunc(p.realHomes, func(home string) bool { return fspath.Within(home, dir) })
}
