package confine

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/placeholder"
)

// fileSystem is the mount namespace. It starts as a copy of the host's, which
// is made read-only where it stands; the plan's mounts then go on top.
type fileSystem struct {
	plan  *control.Plan
	rules landlock.Ruleset
	// grants are what was added to rules, if the sandbox is kept.
	grants []grant
	// stage is one tmpfs that holds every mask, skeleton, private directory
	// and copy. Commands see only the parts that are mounted for them.
	stage int
	// copies is the directory that commands see as control.CopiesDir.
	copies int
	// prepared has a detached mount, or -1, for each step of the plan.
	prepared []int
	// devices are detached mounts, on their way from the host's /dev to ours.
	devices map[string]int
	// overlays are the shared ones, by base, or -1 where that failed.
	overlays map[string]int
	workDirs []int
	lookups  lookups

	// repairing guards what follows.
	repairing sync.Mutex
	// protective are the mounts whose loss would widen access.
	protective []control.Mount
	reserved   []reservation
	// occupied is set while any process is in the sandbox.
	occupied bool
	// highest is the last descriptor that has led under the mounts.
	highest int
	// extras counts the names that tighten has added to the stage.
	extras int
}

// Names in the stage.
const (
	maskDir   = "mask.d"
	maskFile  = "mask"
	emptyDir  = "empty"
	copiesDir = "copies"
)

// stagePoint is any directory that the sandbox's own /proc will cover. A mount
// can be cloned only once it is attached somewhere.
const stagePoint = "/proc/fs"

// prepareFileSystem does every step whose failure would call for another tier.
// assemble must follow.
func prepareFileSystem(plan *control.Plan, rules landlock.Ruleset) (*fileSystem, error) {
	defer unix.Umask(unix.Umask(0))
	fs := &fileSystem{plan: plan, rules: rules, overlays: map[string]int{}}
	proc, err := fs.begin()
	if err != nil {
		return nil, fault(control.FaultHost, err)
	}
	// Whatever comes from the host is taken before any of it is covered.
	fs.prepared = make([]int, len(plan.Mounts))
	for i, m := range plan.Mounts {
		if fs.prepared[i], err = fs.prepare(i, proc); hasVanished(m, err) {
			fs.prepared[i] = vanished
		} else if err != nil {
			return nil, &os.PathError{Op: "prepare", Path: m.Path, Err: err}
		}
	}
	return fs, nil
}

// vanished stands in prepared for a mount that is not needed any more.
const vanished = -2

// hasVanished reports whether err only says that the host has removed something that m was to
// show, as it does a lock file. Leaving that out takes nothing but access away.
func hasVanished(m control.Mount, err error) bool {
	return m.Kind == control.ReadOnly && !m.Protects && errors.Is(err, unix.ENOENT)
}

// assemble puts the mounts in their places.
func (fs *fileSystem) assemble() (err error) {
	defer unix.Umask(unix.Umask(0))
	plan, mounts := fs.plan, fs.prepared
	for _, path := range slices.Backward(plan.Pins) {
		if err := fs.pin(path); err != nil {
			return err
		}
	}
	if err := fs.enterRoot(mounts[0]); err != nil {
		return err
	}
	for i := 1; i < len(mounts); i++ {
		if mounts[i] == vanished {
			continue
		}
		if err := fs.place(i, mounts); err != nil && !hasVanished(plan.Mounts[i], err) {
			return &os.PathError{Op: "mount", Path: plan.Mounts[i].Path, Err: err}
		}
	}
	fs.reserve(plan.Reserved)
	for i, m := range plan.Mounts {
		if m.Protects {
			fs.protective = append(fs.protective, m)
		}
		if m.Kind == control.Skeleton || m.Kind == control.Devices {
			if err := restrict(mounts[i], readOnly, 0); err != nil {
				return err
			}
		}
	}
	control.CloseAll(mounts)
	open, err := fspath.Descriptors()
	fs.highest = slices.Max(append(open, 0))
	return err
}

// begin does the steps that fail on a host without usable namespaces, whatever
// the policy. It returns the new /proc.
func (fs *fileSystem) begin() (proc int, err error) {
	private := unix.MountAttr{Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &private); err != nil {
		return -1, os.NewSyscallError("mount_setattr", err)
	}
	attrs := inert | unix.MOUNT_ATTR_NOEXEC
	if fs.plan.SystemRoot {
		// User 0 needs no capability to write /proc/sys and its like.
		attrs |= readOnly
	}
	if proc, err = newMount("proc", attrs); err != nil {
		return -1, err
	}
	var options []string
	if fs.plan.TmpfsSize > 0 {
		options = append(options, "size="+strconv.FormatInt(fs.plan.TmpfsSize, 10))
	}
	if fs.stage, err = newMount("tmpfs", inert, options...); err != nil {
		return -1, err
	}
	err = errors.Join(
		attach(fs.stage, unix.AT_FDCWD, stagePoint),
		makeNode(fs.stage, maskDir, true, 0),
		makeNode(fs.stage, maskFile, false, 0),
		makeNode(fs.stage, emptyDir, true, placeholder.Mode),
		makeNode(fs.stage, copiesDir, true, 0o755))
	if err != nil {
		return -1, err
	}
	fs.copies, err = unix.Openat(fs.stage, copiesDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return proc, os.NewSyscallError("open", err)
}

// prepare returns the detached mount for step i, or -1 if it needs none yet.
func (fs *fileSystem) prepare(i, proc int) (mount int, err error) {
	m, name := fs.plan.Mounts[i], strconv.Itoa(i)
	var access landlock.Access
	switch m.Kind {
	case control.ReadOnly, control.Writable:
		if m.Kind == control.ReadOnly && (i == 0 || m.Protects) {
			return -1, nil // made from what is there by then
		}
		if m.Name != "" {
			return clonePath(m.Name, hostAttrs(m))
		}
		return clonePath(m.Path, hostAttrs(m))
	case control.Mask, control.Symlink:
		return -1, nil
	case control.Copy:
		return -1, fs.writeCopy(m)
	case control.Skeleton:
		mount, err = fs.stageDir(name, 0o555)
		access = landlock.List
	case control.Devices:
		mount, err = fs.stageDir(name, 0o755)
		access = landlock.List
	case control.Private:
		if m.Name != "" {
			mount, err = clonePath(m.Name, inert)
		} else {
			mount, err = fs.stageDir(name, 0o777|unix.S_ISVTX)
		}
		// A grant would reach the host's sockets in whatever is mounted below.
		if access = landlock.Write; !slices.ContainsFunc(fs.plan.Mounts, func(o control.Mount) bool { return fspath.Below(o.Path, m.Path) }) {
			access |= landlock.Sockets
		}
	case control.Overlay:
		mount, err = fs.overlay(i)
		access, err = landlock.Write, fault(control.FaultOverlay, err)
	case control.Proc:
		mount, access = proc, landlock.Read|landlock.WriteFile
	}
	if err == nil && m.Kind == control.Devices {
		err = fs.takeDevices()
	}
	if err != nil {
		return -1, err
	}
	return mount, fs.allow(mount, access)
}

func hostAttrs(m control.Mount) uint64 {
	attrs := uint64(inert)
	if fspath.Below(m.Path, "/dev") && !fspath.Within(m.Path, "/dev/shm") {
		// A device works on a read-only mount, and its mode cannot be changed.
		return unix.MOUNT_ATTR_NOSUID | readOnly
	}
	if m.Kind == control.ReadOnly {
		attrs |= readOnly
	}
	return attrs
}

func (fs *fileSystem) allow(fd int, access landlock.Access) error {
	if fs.rules.Version == 0 {
		return nil
	}
	if fs.plan.Kept {
		kept, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("fcntl", err)
		}
		fs.grants = append(fs.grants, grant{kept, access})
	}
	// Only a later ruleset needs Sockets, to reach the servers of earlier commands.
	return fs.rules.Allow(fd, access&^landlock.Sockets)
}

func (fs *fileSystem) stageDir(name string, mode uint32) (int, error) {
	if err := makeNode(fs.stage, name, true, mode); err != nil {
		return -1, err
	}
	return clone(fs.stage, name, 0)
}

// pin keeps path from being renamed or removed, by mounting on it in the
// host's tree, which is about to be covered. The kernel then refuses those
// calls through any mount, while commands see a plain directory that files can
// be moved into and out of.
func (fs *fileSystem) pin(path string) error {
	target, err := landlock.Pin(unix.AT_FDCWD, path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if err := bind(fs.stage, maskFor(isDir(target)), target, readOnly); err != nil {
		return &os.PathError{Op: "pin", Path: path, Err: err}
	}
	return nil
}

func maskFor(dir bool) string {
	if dir {
		return maskDir
	}
	return maskFile
}

func isDir(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR
}

// enterRoot makes the host's tree read-only, and moves to mount if there is one.
func (fs *fileSystem) enterRoot(mount int) error {
	all := unix.MountAttr{Attr_set: inert | readOnly}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &all); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	// The stage lies in that tree too, and copies are cloned from it.
	if err := unix.MountSetattr(fs.stage, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: readOnly}); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	if mount < 0 {
		return nil
	}
	// On top of the old root, this is the namespace's root and no mere chroot.
	if err := attach(mount, unix.AT_FDCWD, "/"); err != nil {
		return err
	}
	if err := unix.Fchdir(mount); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	return os.NewSyscallError("chroot", unix.Chroot("."))
}

// place carries out step i.
func (fs *fileSystem) place(i int, mounts []int) error {
	m := fs.plan.Mounts[i]
	// Mount points are made only in file systems of our own, never the host's.
	if under := fs.covering(i); ownKind(fs.plan.Mounts[under].Kind) && fs.plan.Mounts[under].Path != m.Path {
		name := strings.TrimPrefix(m.Path[len(fs.plan.Mounts[under].Path):], "/")
		err := inParent(mounts[under], name, func(dirfd int, name string) error { return makeMountPoint(dirfd, name, m) })
		if err != nil || m.Kind == control.Symlink {
			return err
		}
	}
	if mounts[i] < 0 {
		return fs.cover(m)
	}
	target, err := landlock.Pin(unix.AT_FDCWD, m.Path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if err := attach(mounts[i], target, ""); err != nil || m.Kind != control.Devices {
		return err
	}
	return fs.fillDevices(mounts[i])
}

// makeMountPoint makes what m needs. A private directory may have served before.
func makeMountPoint(dirfd int, name string, m control.Mount) (err error) {
	if m.Kind == control.Symlink || m.Dir {
		_ = unix.Unlinkat(dirfd, name, 0) // fails for a directory
	}
	if m.Kind == control.Symlink {
		return os.NewSyscallError("symlink", unix.Symlinkat(m.Name, dirfd, name))
	}
	if err = makeNode(dirfd, name, m.Dir, 0o755); errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

func ownKind(kind control.MountKind) bool {
	return kind == control.Skeleton || kind == control.Private || kind == control.Devices
}

// covering returns the step whose mount step i is made in.
func (fs *fileSystem) covering(i int) int {
	under := i - 1
	for !fspath.Within(fs.plan.Mounts[i].Path, fs.plan.Mounts[under].Path) {
		under--
	}
	return under
}

// cover protects whatever is at m.Path now, if anything is.
func (fs *fileSystem) cover(m control.Mount) error {
	target, err := landlock.Pin(unix.AT_FDCWD, m.Path)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(target)
	switch dir := isDir(target); {
	case m.Kind == control.Copy && dir == m.Dir:
		return bind(fs.stage, copySource(m), target, 0)
	case m.Kind == control.ReadOnly:
		return bind(target, "", target, inert|readOnly)
	default:
		return bind(fs.stage, maskFor(dir), target, readOnly)
	}
}
