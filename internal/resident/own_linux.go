package resident

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/provider"
)

const (
	// ownParent holds a machine's own directory, unless ownLink leads to it.
	ownParent = "own"
	ownLink   = "own-elsewhere"
	// OwnState has the caches of such a machine.
	OwnState = "state"
)

// makeOwn makes the directory of a machine that has its own, and returns its real path.
func (h Host) makeOwn(machine string, c guestconfig.Config) (string, error) {
	if c.Bare {
		c.Name = "user"
	}
	if c.Dir == "" {
		dir := filepath.Join(fspath.Resolve(machine).Path, ownParent, cmp.Or(c.Name, c.ID))
		return dir, os.MkdirAll(dir, 0o777)
	}
	if err := os.MkdirAll(filepath.Dir(c.Dir), 0o777); err != nil {
		return "", err
	}
	dir := filepath.Join(fspath.Resolve(filepath.Dir(c.Dir)).Path, filepath.Base(c.Dir))
	others, _ := fspath.Names(h.dir)
	if slices.ContainsFunc(others, func(other string) bool {
		theirs := ownElsewhere(filepath.Join(h.dir, other))
		return theirs != "" && (fspath.Within(dir, theirs) || fspath.Within(theirs, dir))
	}) {
		return "", provider.Errorf(provider.InvalidSettings, "%s is another machine's own; name another directory", dir)
	}
	if err := syscall.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", provider.Errorf(provider.InvalidSettings, "%s cannot be the machine's own (%w); name a directory that is missing or empty, or none", dir, err)
	}
	// In this order, a crash leaves at worst an empty directory.
	if err := os.Mkdir(dir, 0o777); err != nil {
		return "", err
	}
	return dir, os.Symlink(dir, filepath.Join(machine, ownLink))
}

func ownElsewhere(machine string) string {
	dir, _ := os.Readlink(filepath.Join(machine, ownLink))
	return dir
}

// removeOwn removes what makeOwn made outside the machine's directory.
func removeOwn(machine string) error {
	dir := ownElsewhere(machine)
	if dir == "" {
		return nil
	}
	if links := fspath.Resolve(dir).Links; len(links) > 0 {
		return fmt.Errorf("%s has become a symbolic link, so %s may not be the machine's; remove the link", links[0], dir)
	}
	if err := fspath.RemoveTree(dir); err != nil {
		return err
	}
	return os.Remove(filepath.Join(machine, ownLink))
}
