package confine

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/landlock"
)

// overlay returns the mount for the Overlay of step i.
//
// Mounting an overlay takes a dozen writes to the disk, so the steps with one
// base share one, and each shows only its own part. The kernel refuses a base
// with mounts or other layers below it; then each part gets an overlay of its own.
func (fs *fileSystem) overlay(i int) (int, error) {
	m := fs.plan.Mounts[i]
	part := "." + m.Path[len(m.Base):]
	shared, tried := fs.overlays[m.Base]
	if !tried {
		var err error
		if len(m.Below) > 0 && fspath.Within(m.Name, m.Base) {
			shared = -1
		} else if shared, err = fs.shareOverlay(m, "base."+strconv.Itoa(i)); err != nil {
			shared = -1
		}
		fs.overlays[m.Base] = shared
	}
	if shared < 0 {
		return fs.mountOverlay(m, m.Path, part, "hidden."+strconv.Itoa(i))
	}
	source, err := landlock.Pin(shared, part)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	return clone(source, "", 0)
}

func (fs *fileSystem) shareOverlay(m control.Mount, stageName string) (int, error) {
	mount, err := fs.mountOverlay(m, m.Base, ".", stageName+".hidden")
	if err != nil {
		return -1, err
	}
	return mount, errors.Join(makeNode(fs.stage, stageName, true, 0), attach(mount, fs.stage, stageName))
}

// mountOverlay returns an overlay on the host's directory lower, which keeps its
// changes in the given part of m's store. A layer of whiteouts between the two
// leaves out the hidden files, even those that the host makes later.
func (fs *fileSystem) mountOverlay(m control.Mount, lower, part, layer string) (int, error) {
	store := m.Name
	var opened []int
	defer func() { control.CloseAll(opened) }()
	var failed error
	// Descriptors spare the options from quoting paths.
	open := func(dirfd int, path string) string {
		fd, err := landlock.Pin(dirfd, path)
		if err != nil {
			failed = err
			return ""
		}
		opened = append(opened, fd)
		return fspath.OfDescriptor(fd)
	}
	if err := fs.makeWhiteouts(lower, layer); err != nil {
		return -1, err
	}
	upperDir, workDir := filepath.Join(store, control.UpperDir, part), filepath.Join(store, "work"+strings.ReplaceAll(part[1:], "/", "-"))
	if err := errors.Join(os.MkdirAll(upperDir, 0o700), os.MkdirAll(workDir, 0o700)); err != nil {
		return -1, err
	}
	lowers := []string{open(fs.stage, layer)}
	for _, other := range m.Below {
		if fd, err := landlock.Pin(unix.AT_FDCWD, filepath.Join(other, control.UpperDir, part)); err == nil {
			if opened = append(opened, fd); isDir(fd) {
				lowers = append(lowers, fspath.OfDescriptor(fd))
			}
		}
	}
	lowers = append(lowers, open(unix.AT_FDCWD, lower))
	upper, work := open(unix.AT_FDCWD, upperDir), open(unix.AT_FDCWD, workDir)
	if failed != nil {
		return -1, failed
	}
	// A mount of its own, since the host's is about to become read-only.
	writable, err := clonePath(workDir, 0)
	if err != nil {
		return -1, err
	}
	fs.workDirs = append(fs.workDirs, writable)
	removeMarker(writable)
	// Without volatile, unmounting would sync the host's whole file system. With an index, no layer could be in use.
	mount, err := newMount("overlay", inert, "lowerdir="+strings.Join(lowers, ":"), "upperdir="+upper, "workdir="+work, "userxattr", "volatile", "xino=off", "index=off")
	if err == nil {
		if root, err := unix.FcntlInt(uintptr(mount), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			fs.lookups.roots = append(fs.lookups.roots, root)
		}
	}
	return mount, err
}

// removeMarker removes what a volatile overlay leaves in its work directory,
// which would refuse the next mount. A cache need not be crash-proof.
func removeMarker(workDir int) {
	const marker = "work/incompat/volatile"
	_ = unix.Unlinkat(workDir, marker+"/dirty", 0)
	_ = unix.Unlinkat(workDir, marker, unix.AT_REMOVEDIR)
	_ = unix.Unlinkat(workDir, filepath.Dir(marker), unix.AT_REMOVEDIR)
}

// tidyOverlays does now, while commands run, what would delay the next sandbox.
func (fs *fileSystem) tidyOverlays() {
	for _, dir := range fs.workDirs {
		removeMarker(dir)
	}
	control.CloseAll(fs.workDirs)
}

func (fs *fileSystem) makeWhiteouts(lower, layer string) error {
	if err := makeNode(fs.stage, layer, true, 0o755); err != nil {
		return err
	}
	for _, m := range fs.plan.Mounts {
		if m.Kind != control.Overlay || !fspath.Within(m.Path, lower) {
			continue
		}
		for _, f := range m.Files {
			name := layer + m.Path[len(lower):] + "/" + f.Name
			if err := inParent(fs.stage, name, func(dirfd int, name string) error { return unix.Mknodat(dirfd, name, unix.S_IFCHR, 0) }); err != nil {
				return os.NewSyscallError("whiteout", err)
			}
		}
	}
	return nil
}
