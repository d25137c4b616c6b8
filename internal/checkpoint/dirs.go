package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/state"
)

// A store is a directory with these files.
const (
	lockFile = "lock"
	// rootFile has the path of the tree.
	rootFile     = "root"
	databaseFile = "checkpoints.db"
)

const localPrefix = "dir-"

// LocalDir returns the store of the directory on this host that has the real path root.
func LocalDir(stateDir, root string) string {
	return filepath.Join(stateDir, "checkpoints", localPrefix+state.Digest(root))
}

// MachineDir returns the store of a machine that has a tree of its own.
func MachineDir(stateDir, id string) (string, error) {
	if id != filepath.Base(id) || id[0] == '.' || id[0] == '/' {
		return "", fmt.Errorf("%q is no machine's ID", id)
	}
	return filepath.Join(stateDir, "checkpoints", id), nil
}

// Machines returns the IDs of the machines that have a store of their own.
func Machines(stateDir string) (ids []string) {
	entries, _ := os.ReadDir(filepath.Join(stateDir, "checkpoints"))
	for _, e := range entries {
		if h := (History{Dir: filepath.Join(stateDir, "checkpoints", e.Name())}); !strings.HasPrefix(e.Name(), localPrefix) && h.exists() {
			ids = append(ids, e.Name())
		}
	}
	return ids
}

// RemoveMachine removes a machine's checkpoints, if it has any.
func RemoveMachine(stateDir, id string) error {
	dir, err := MachineDir(stateDir, id)
	if err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// lock waits for its turn at a store, which it makes if need be.
func lock(ctx context.Context, dir string) (*os.File, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		held, err := state.TryLock(filepath.Join(dir, lockFile), os.O_CREATE)
		if err == nil {
			var st syscall.Stat_t
			if syscall.Fstat(int(held.Fd()), &st) == nil && st.Nlink == 0 {
				state.Unlock(held) // the store was removed meanwhile
				continue
			}
			return held, nil
		}
		if !errors.Is(err, state.ErrLocked) {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// removeOrphans removes the stores in parent whose local directories are gone, once
// they have not been written for keepOrphans.
func removeOrphans(parent string, now time.Time) {
	entries, _ := os.ReadDir(parent)
	for _, e := range entries {
		dir := filepath.Join(parent, e.Name())
		info, err := os.Stat(filepath.Join(dir, databaseFile))
		if !strings.HasPrefix(e.Name(), localPrefix) || err != nil || now.Sub(info.ModTime()) < keepOrphans {
			continue
		}
		root, _ := os.ReadFile(filepath.Join(dir, rootFile))
		if _, err := os.Lstat(string(root)); len(root) == 0 || !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if held, err := state.TryLock(filepath.Join(dir, lockFile), 0); err == nil {
			_ = os.RemoveAll(dir) // or the next attempt will
			state.Unlock(held)
		}
	}
}
