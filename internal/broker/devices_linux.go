package broker

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/lineage"
	"github.com/berth-sh/berth/internal/seccomp"
)

// provideDevices gives commands terminals and shared memory of their own.
// Landlock denies /dev/pts and /dev/shm, where the host has its own, and still
// checks every call that proceeds.
func (b *Broker) provideDevices() {
	b.on(unix.SYS_IOCTL, b.openPeer, seccomp.Is(1, unix.TIOCGPTPEER))
	// Only the flags that C libraries use for these files, to keep the rest fast.
	for number, path := range map[uint32]int{seccomp.Open: 0, unix.SYS_OPENAT: 1} {
		b.on(number, b.open(path), seccomp.Masked(path+1, unix.O_ACCMODE, unix.O_RDWR))
		b.on(number, b.open(path), seccomp.Is(path+1, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC))
	}
	if seccomp.Unlink != seccomp.Absent {
		b.on(seccomp.Unlink, b.unlinkShared(0))
		b.on(seccomp.Link, b.linkShared(0, 1))
		return
	}
	cwd := int32(unix.AT_FDCWD)
	b.on(unix.SYS_UNLINKAT, b.unlinkShared(1), seccomp.Is(0, uint32(cwd)), seccomp.Is(2, 0))
	b.on(unix.SYS_LINKAT, b.linkShared(1, 3), seccomp.Is(0, uint32(cwd)), seccomp.Is(4, 0))
}

func (b *Broker) open(arg int) handler {
	return func(c *call) (int, error) {
		path, err := c.text(arg)
		if err != nil {
			return 0, errProceed
		}
		flags := c.int(arg + 1)
		if number, ok := strings.CutPrefix(path, "/dev/pts/"); ok {
			if index, err := strconv.Atoi(number); err == nil && b.holdsMaster(c, index) {
				return b.openTerminal(c, index, flags)
			}
		}
		if dir, name, ok := b.shared(path); ok {
			const passed = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND
			fd, err := unix.Openat(dir, name, flags&passed|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, uint32(c.args[arg+2])&0o777)
			if err != nil {
				return 0, err
			}
			return c.give(fd, none, flags&unix.O_CLOEXEC != 0)
		}
		return 0, errProceed
	}
}

func (b *Broker) openPeer(c *call) (int, error) {
	index, err := procField(c.proc("fdinfo/"+strconv.Itoa(c.int(0))), "tty-index", 10)
	if err != nil {
		return 0, errProceed
	}
	return b.openTerminal(c, index, c.int(2))
}

func (b *Broker) openTerminal(c *call, index, flags int) (int, error) {
	fd, err := unix.Open("/dev/pts/"+strconv.Itoa(index), flags&(unix.O_ACCMODE|unix.O_NONBLOCK)|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	// Now that the index cannot be reused, see that it is still the sandbox's.
	if !b.holdsMaster(c, index) {
		_ = unix.Close(fd)
		return 0, unix.EACCES
	}
	return c.give(fd, none, flags&unix.O_CLOEXEC != 0)
}

// holdsMaster reports whether a sandboxed process has the master of a terminal.
func (b *Broker) holdsMaster(c *call, index int) bool {
	holds := func(pid int) bool {
		fds, _ := fspath.Names(procPath(pid, "fd"))
		return slices.ContainsFunc(fds, func(fd string) bool {
			if target, _ := os.Readlink(procPath(pid, "fd/"+fd)); !strings.HasSuffix(target, "/ptmx") {
				return false
			}
			held, err := procField(procPath(pid, "fdinfo/"+fd), "tty-index", 10)
			return err == nil && held == index
		})
	}
	return holds(int(c.tid)) || slices.ContainsFunc(b.lineage.Members(lineage.AnyCommand), holds)
}

// shared maps a file in /dev/shm to the sandbox's own directory, unless the
// policy grants the host's.
func (b *Broker) shared(path string) (dir int, name string, ok bool) {
	name, ok = strings.CutPrefix(path, "/dev/shm/")
	if !ok || name == "" || name == "." || name == ".." || strings.Contains(name, "/") || fspath.WithinAny(path, b.plan.Writable) {
		return -1, "", false
	}
	dir, err := b.sharedMemory()
	return dir, name, err == nil
}

func (b *Broker) openSharedMemory() (int, error) {
	// A command that may write /tmp can put a link in the directory's place.
	temp, err := landlock.Pin(unix.AT_FDCWD, b.plan.TempDir)
	if err != nil {
		return -1, err
	}
	defer unix.Close(temp)
	const name = ".shm"
	if err := unix.Mkdirat(temp, name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return unix.Openat(temp, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

func (b *Broker) sharedArg(c *call, arg int) (dir int, name string, ok bool) {
	path, err := c.text(arg)
	if err != nil {
		return -1, "", false
	}
	return b.shared(path)
}

func (b *Broker) unlinkShared(arg int) handler {
	return func(c *call) (int, error) {
		if dir, name, ok := b.sharedArg(c, arg); ok {
			return 0, unix.Unlinkat(dir, name, 0)
		}
		return 0, errProceed
	}
}

func (b *Broker) linkShared(fromArg, toArg int) handler {
	return func(c *call) (int, error) {
		if dir, from, ok := b.sharedArg(c, fromArg); ok {
			if _, to, ok := b.sharedArg(c, toArg); ok {
				return 0, unix.Linkat(dir, from, dir, to, 0)
			}
		}
		return 0, errProceed
	}
}
