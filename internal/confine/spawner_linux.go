package confine

import (
	"errors"
	"iter"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
)

// spawner is the confined thread. Landlock, seccomp and capabilities belong to
// a thread and pass to what it forks, so a command needs no set-up of its own.
type spawner struct {
	work chan func()
}

func newSpawner() *spawner {
	s := &spawner{work: make(chan func(), 1)}
	go func() {
		// Never unlocked. The runtime clones no other thread from a locked one.
		runtime.LockOSThread()
		for f := range s.work {
			f()
		}
	}()
	return s
}

// begin starts f on the thread.
func (s *spawner) begin(f func() error) <-chan error {
	done := make(chan error, 1)
	s.work <- func() { done <- f() }
	return done
}

// do runs f on the thread.
func (s *spawner) do(f func() error) error { return <-s.begin(f) }

// hideDescriptors keeps a child from reaching the init's descriptors, up to highest,
// before it executes. Some lead under the mounts, and a directory or a program could
// be named through /proc/self/fd. It runs on the spawner, and moves that to the directory.
func hideDescriptors(attr *syscall.ProcAttr, highest int) error {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}
	dir, err := unix.Openat2(unix.AT_FDCWD, from("/", attr.Dir), &how)
	if err != nil {
		return fault(control.FaultDir, err)
	}
	defer unix.Close(dir)
	// The other threads stay where they are.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Fchdir(dir); err != nil {
		return fault(control.FaultDir, err)
	}
	const closed = ^uintptr(0)
	for len(attr.Files) <= highest {
		attr.Files = append(attr.Files, closed)
	}
	attr.Dir = "."
	return nil
}

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// forkExec starts program as execvp would. It runs on the spawner, so it finds
// only what the command may run.
func forkExec(program string, argv []string, attr *syscall.ProcAttr) (int, error) {
	var failed error = unix.ENOENT
	for path := range candidates(program, attr) {
		pid, err := syscall.ForkExec(path, argv, attr)
		if errors.Is(err, unix.ENOEXEC) && isText(from(attr.Dir, path)) {
			pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", path}, argv[1:]...), attr)
		}
		if err == nil {
			return pid, nil
		}
		if failed = err; !errors.Is(err, unix.EACCES) {
			break
		}
	}
	if errors.Is(failed, unix.EBADF) { // the child moves its descriptors above all others, which is beyond its limit
		return 0, os.NewSyscallError("fork", unix.EMFILE)
	}
	if err := unix.Access(attr.Dir+"/.", unix.X_OK); err != nil {
		return 0, fault(control.FaultDir, err)
	}
	return 0, fault(control.FaultExec, failed)
}

func candidates(name string, attr *syscall.ProcAttr) iter.Seq[string] {
	if strings.Contains(name, "/") {
		return slices.Values([]string{name})
	}
	search := defaultPath
	for _, entry := range attr.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	return func(yield func(string) bool) {
		for dir := range strings.SplitSeq(search, ":") {
			if dir == "" {
				dir = "."
			}
			var st unix.Stat_t
			if path := dir + "/" + name; unix.Stat(from(attr.Dir, path), &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG && !yield(path) {
				return
			}
		}
	}
}

func from(dir, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return dir + "/" + path
}

// isText tells a script with no "#!" line from a program for another machine.
func isText(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var head [128]byte
	n, err := unix.Read(fd, head[:])
	return err == nil && !strings.Contains(string(head[:n]), "\x00")
}
