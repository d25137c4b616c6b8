package toolcache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/state"
)

const (
	// maxSlots bounds the sandboxes that one project can have at once.
	maxSlots = 4096
	// maxOthers bounds the slots of others that a sandbox sees. Each slows the lookup of a missing name.
	maxOthers = 3
	// maxDepth is deeper than any tool's cache.
	maxDepth = 64
)

// lockSlot takes a directory for the overlays' changes. Two overlays on one would
// corrupt it, so each running sandbox has a numbered one of its own. It sees those of
// the others below that, and if none is running, it takes over what they have left.
func (c *Caches) lockSlot() (err error) {
	if c.slot != nil {
		return nil
	}
	overlays, own := filepath.Join(c.request.StateDir, "overlays"), -1
	for err = state.ErrLocked; errors.Is(err, state.ErrLocked) && own < maxSlots; {
		own++
		c.slot, err = lock(filepath.Join(overlays, strconv.Itoa(own)))
	}
	if err != nil {
		return err
	}
	c.Hold = append(c.Hold, c.slot)
	names, _ := fspath.Names(overlays)
	var others []string
	for n := 0; len(others) < len(names)-1 && n <= maxSlots; n++ {
		if name := strconv.Itoa(n); n != own && slices.Contains(names, name) {
			others = append(others, filepath.Join(overlays, name))
		}
	}
	if own > 0 || !absorb(filepath.Dir(c.slot.Name()), others) {
		c.others = others[:min(len(others), maxOthers)]
	}
	return nil
}

func lock(slot string) (*os.File, error) {
	if err := os.MkdirAll(slot, 0o700); err != nil {
		return nil, err
	}
	held, err := state.TryLock(filepath.Join(slot, "lock"), os.O_CREATE)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, state.ErrLocked // it is being absorbed
	} else if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if unix.Fstat(int(held.Fd()), &st) == nil && st.Nlink == 0 {
		state.Unlock(held)
		return nil, state.ErrLocked
	}
	return held, nil
}

// absorb moves the changes in others to own, and removes them, unless one is in use.
func absorb(own string, others []string) bool {
	for _, other := range others {
		held, err := lock(other)
		if err != nil {
			return false
		}
		defer state.Unlock(held)
	}
	for _, other := range others {
		stores, _ := fspath.Names(other)
		for _, store := range stores {
			from, to := filepath.Join(other, store, control.UpperDir), filepath.Join(own, store, control.UpperDir)
			if fspath.IsDir(from) && os.MkdirAll(to, 0o700) == nil {
				merge(from, to, maxDepth)
			}
			if store != "lock" {
				_ = fspath.RemoveTree(filepath.Join(other, store))
			}
		}
		// Last, and only if empty: from here on another sandbox may take the number.
		_, _ = os.Remove(filepath.Join(other, "lock")), os.Remove(other)
	}
	return true
}

// merge moves what it can from one overlay's upper directory to another's. Commands have
// made both, so no link is followed, and none is running that could swap one in.
func merge(from, to string, depth int) {
	names, _ := fspath.Names(from)
	for _, name := range names {
		from, to := filepath.Join(from, name), filepath.Join(to, name)
		var theirs, ours unix.Stat_t
		if unix.Lstat(from, &theirs) != nil {
			continue
		}
		switch kind := theirs.Mode & unix.S_IFMT; {
		case unix.Lstat(to, &ours) != nil:
			move(from, to, &theirs)
		case kind == unix.S_IFDIR && ours.Mode&unix.S_IFMT == kind && !isOpaque(from):
			// One that is read-only is complete, as Go's modules are.
			if depth > 0 && ours.Mode&unix.S_IWUSR != 0 && syscall.Chmod(from, 0o700) == nil {
				merge(from, to, depth-1)
			}
		case theirs.Ctim.Nano() < ours.Ctim.Nano() || fspath.RemoveTree(to) != nil:
		case kind != unix.S_IFCHR: // which stands for a deletion
			move(from, to, &theirs)
		}
	}
}

// isOpaque reports whether a directory was made in place of one that was deleted.
func isOpaque(dir string) bool {
	var value [1]byte
	_, err := unix.Lgetxattr(dir, "user.overlay.opaque", value[:])
	return err == nil && value[0] == 'y'
}

// move can also move a directory that is read-only, as Go's modules are.
func move(from, to string, st *unix.Stat_t) {
	if mode := uint32(st.Mode); mode&unix.S_IFMT == unix.S_IFDIR && mode&unix.S_IWUSR == 0 { //nolint:unconvert // narrower on macOS
		_ = syscall.Chmod(from, 0o700)
		if syscall.Rename(from, to) == nil {
			_ = syscall.Chmod(to, mode&0o777)
		}
		return
	}
	_ = syscall.Rename(from, to)
}
