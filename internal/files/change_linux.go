package files

import (
	"cmp"
	"crypto/rand"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/wire"
)

func parent(name wire.Path) wire.Path { return wire.Path(path.Dir(string(name))) }

// WriteFile creates or replaces a file. One whose new content has no room keeps the old.
func (s System) WriteFile(name wire.Path, data []byte, noLinks bool) error {
	f, err := s.open(name, unix.O_WRONLY|unix.O_CREAT, 0o666, noLinks)
	if err != nil {
		return err
	}
	if f.is(unix.S_IFREG) && f.Stat.Size > 0 {
		err = f.makeRoom(int64(len(data)))
	}
	if err == nil {
		err = f.WriteAt(data, 0)
	}
	return cmp.Or(err, f.Close())
}

// makeRoom empties the file, unless the disk could not then take size bytes.
func (f *File) makeRoom(size int64) error {
	const sector = 512
	if size > f.Stat.Blocks*sector {
		// Any other error is that of a file system which cannot tell.
		if err := unix.Fallocate(f.FD, unix.FALLOC_FL_KEEP_SIZE, 0, size); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			return err
		}
	}
	return unix.Ftruncate(f.FD, 0)
}

// WriteAtomic replaces a file, or a link's target, by renaming a complete one.
// Without a mode, the file keeps the one that it had.
func (s System) WriteAtomic(name wire.Path, data []byte, mode *uint32) error {
	if err := checkMode(mode); err != nil {
		return err
	}
	if target, err := s.Canonicalize(name); err == nil {
		name = target
	}
	initial := uint32(0o666)
	switch old, err := s.stat(name, false); {
	case errors.Is(err, unix.ENOENT):
	case err != nil:
		return err
	case !old.is(unix.S_IFREG):
		return wire.Errorf(wire.InvalidRequest, "path `%s` is not a file", name)
	case mode == nil:
		mode = new(old.Stat.Mode & 0o7777)
	}
	if mode != nil {
		initial = 0o600
	}
	temporary := join(parent(name), ".berth-"+rand.Text()[:12]+".tmp")
	f, err := s.CreateDraft(temporary, initial)
	if err != nil {
		return err
	}
	if err = f.WriteAt(data, 0); err == nil && mode != nil {
		err = unix.Fchmod(f.FD, *mode)
	}
	if err = cmp.Or(err, unix.Fsync(f.FD), f.Close()); err == nil {
		err = s.Rename(temporary, name)
	}
	if err != nil {
		s.Discard(temporary)
	}
	return err
}

// CreateDraft makes a new file that is to be renamed or discarded.
func (s System) CreateDraft(name wire.Path, mode uint32) (*File, error) {
	f, err := s.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode, false)
	if errors.Is(err, unix.EMFILE) { // an init may have made it, and this process had no room for the descriptor
		s.Discard(name)
	}
	return f, err
}

// Discard removes a draft, if it is still there.
func (s System) Discard(name wire.Path) { _ = s.do(fileop.Call{Op: fileop.Remove, Path: string(name)}) }

func checkMode(mode *uint32) error {
	if mode != nil && *mode > 0o7777 {
		return wire.Errorf(wire.InvalidParams, "mode must be at most 4095 (0o7777)")
	}
	return nil
}

// Mkdir makes a directory. With parents it makes those too, and one that is there is no error.
func (s System) Mkdir(name wire.Path, parents, noLinks bool) error {
	call := fileop.Call{Op: fileop.Mkdir, Path: string(name), Mode: 0o777, NoLinks: noLinks}
	err := s.do(call)
	if parents && errors.Is(err, unix.ENOENT) && name != "/" {
		if err = s.Mkdir(parent(name), true, noLinks); err != nil {
			return err
		}
		err = s.do(call)
	}
	if err == nil {
		return nil
	}
	switch f, statErr := s.open(name, unix.O_PATH, 0, noLinks); {
	case statErr == nil:
		if _ = f.Close(); parents && f.is(unix.S_IFDIR) {
			return nil
		}
		if parents && noLinks {
			return unix.ENOTDIR
		}
	case errors.Is(err, unix.EEXIST) && errors.Is(statErr, unix.ENOENT):
		// A placeholder stays once it has lost its mark. For a dangling link this fails.
		if s.Chmod(name, 0o755) == nil {
			return nil
		}
	}
	return err
}

// Remove removes a file, a link or a directory. With force it need not exist.
func (s System) Remove(name wire.Path, tree, force, noLinks bool) error {
	if tree && noLinks {
		return wire.Errorf(wire.Internal, "recursive no-follow removal is unsupported")
	}
	f, err := s.open(name, unix.O_PATH|unix.O_NOFOLLOW, 0, noLinks)
	if err == nil {
		if _ = f.Close(); noLinks && f.is(unix.S_IFLNK) {
			return linkRefused()
		}
		call := fileop.Call{Op: fileop.Remove, Path: string(name), NoLinks: noLinks}
		if tree && f.is(unix.S_IFDIR) {
			call.Op = fileop.RemoveTree
		}
		err = s.do(call)
	}
	if force && errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// Rename moves a file, and replaces what is at the destination.
func (s System) Rename(from, to wire.Path) error {
	return s.do(fileop.Call{Op: fileop.Rename, Path: string(from), Other: string(to)})
}

// Chmod sets the permissions of a file, or of a link's target.
func (s System) Chmod(name wire.Path, mode uint32) error {
	if err := checkMode(&mode); err != nil {
		return err
	}
	return s.do(fileop.Call{Op: fileop.Chmod, Path: string(name), Mode: mode})
}

// Symlink makes name a link to target.
func (s System) Symlink(target string, name wire.Path) error {
	if target == "" || strings.Contains(target, "\x00") {
		return wire.Errorf(wire.InvalidParams, "target must not be empty or hold a NUL byte")
	}
	return s.do(fileop.Call{Op: fileop.Symlink, Path: string(name), Other: target})
}
