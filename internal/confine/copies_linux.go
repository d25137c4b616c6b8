package confine

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/landlock"
)

// writeCopy puts the files of a Copy in the stage. A single file is shown
// through a link, since a program that replaces it by renaming cannot do that
// to a mount point but does follow a link.
func (fs *fileSystem) writeCopy(m control.Mount) error {
	if err := makeNode(fs.copies, m.Name, true, 0o755); err != nil {
		return err
	}
	for _, f := range m.Files {
		name := m.Name + "/" + f.Name
		makeParents(fs.copies, name)
		fd, err := unix.Openat(fs.copies, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, f.Mode)
		if err != nil {
			return os.NewSyscallError("create", err)
		}
		file := os.NewFile(uintptr(fd), name)
		_, err = file.WriteString(f.Data)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	if m.Dir {
		return nil
	}
	return os.NewSyscallError("symlink", unix.Symlinkat(control.CopiesDir+"/"+m.Name+"/"+m.Files[0].Name, fs.stage, copySource(m)))
}

func copySource(m control.Mount) string {
	if m.Dir {
		return copiesDir + "/" + m.Name
	}
	return "link." + m.Name
}

// overlay returns a mount that shows the host's tree at m.Path and keeps all
// changes in the directory m.Name. A layer of whiteouts between the two leaves
// out m.Files, even those that the host makes later.
func (fs *fileSystem) overlay(m control.Mount, stageName string) (int, error) {
	var opened []int
	defer func() { control.CloseAll(opened) }()
	var failed error
	open := func(dirfd int, path string) string {
		fd, err := landlock.Pin(dirfd, path)
		if err != nil {
			failed = err
			return ""
		}
		opened = append(opened, fd)
		return fdPath(fd)
	}
	lower := open(unix.AT_FDCWD, m.Path)
	for _, f := range m.Files {
		name := stageName + "/" + f.Name
		makeParents(fs.stage, name)
		if err := unix.Mknodat(fs.stage, name, unix.S_IFCHR, 0); err != nil {
			return -1, os.NewSyscallError("whiteout", err)
		}
	}
	if len(m.Files) > 0 {
		lower = open(fs.stage, stageName) + ":" + lower
	}
	upper, work := open(unix.AT_FDCWD, m.Name+"/upper"), open(unix.AT_FDCWD, m.Name+"/work")
	if failed != nil {
		return -1, failed
	}
	// Without volatile, unmounting syncs the host's whole file system. With it,
	// the kernel leaves a marker that would refuse the next mount.
	marker := work + "/work/incompat/volatile"
	_, _ = unix.Unlink(marker+"/dirty"), unix.Rmdir(marker)
	return newMount("overlay", inert, "lowerdir="+lower, "upperdir="+upper, "workdir="+work, "userxattr", "volatile", "xino=off")
}
