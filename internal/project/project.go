// Package project opens a sandbox for the project around a directory: the
// default policy, the user's settings on top, caches, and the check of the
// workspace afterwards.
package project

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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
	// home is $HOME as written. accountHome is the account's, if that differs.
	home, accountHome string
	// realHomes are their real paths, in that order.
	realHomes []string
	dirs      state.Dirs
	// StateDir is berth's directory for the project.
	StateDir string
}

// Find returns the project around dir.
func Find(dir string) (*Project, error) {
	loc := fspath.Resolve(dir)
	if loc.Err != nil {
		return nil, fmt.Errorf("%s: %w", dir, loc.Err)
	}
	p := &Project{Dir: loc.Path, Root: loc.Path, accountHome: accountHome()}
	if p.home = filepath.Clean(cmp.Or(os.Getenv("HOME"), p.accountHome)); !filepath.IsAbs(p.home) {
		return nil, errors.New("cannot tell where your credentials are: set HOME to your home directory")
	}
	if p.accountHome == p.home {
		p.accountHome = ""
	}
	for _, home := range p.homes() {
		p.realHomes = append(p.realHomes, fspath.Resolve(home).Path)
	}
	// A repository of dotfiles does not make all of home one project.
	if repo, ok := gitmeta.Find(p.Dir); ok && (repo.WorkTree == p.Dir || !p.holdsHome(repo.WorkTree)) {
		p.Root, p.repo = repo.WorkTree, repo
	}
	var err error
	if p.dirs, err = state.Locate(p.home); err != nil {
		return nil, err
	}
	p.StateDir, err = p.dirs.Project(p.Root)
	return p, err
}

func (p *Project) homes() []string {
	if p.accountHome == "" {
		return []string{p.home}
	}
	return []string{p.home, p.accountHome}
}

// holdsHome reports whether dir is a home directory or lies above one.
func (p *Project) holdsHome(dir string) bool {
	return slices.ContainsFunc(p.realHomes, func(home string) bool { return fspath.Within(home, dir) })
}

// accountHome reads /etc/passwd. Package os/user would load the C library.
func accountHome() string {
	passwd, _ := fspath.ReadFile("/etc/passwd", 64<<20)
	uid := strconv.Itoa(os.Geteuid())
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[2] == uid && filepath.IsAbs(fields[5]) {
			return filepath.Clean(fields[5])
		}
	}
	return ""
}
