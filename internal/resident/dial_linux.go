package resident

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/guestproc"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/provider"
)

// patience bounds the wait for a guest that is starting or ending.
const patience = 30 * time.Second

// Dial connects to a machine's guest, and starts that if need be. [Greet] comes next.
func (h Host) Dial(ctx context.Context, installation, id string) (*net.UnixConn, error) {
	dir, err := h.Dir(installation, id)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if conn, err := DialRunning(dir); err == nil {
			return conn, nil
		}
		lock, err := state.TryLock(filepath.Join(dir, lockFile), os.O_CREATE)
		switch {
		case err == nil:
			defer lock.Close() // the guest has a copy
			return start(dir, lock)
		case errors.Is(err, fs.ErrNotExist):
			return nil, errGone
		case !errors.Is(err, state.ErrLocked):
			return nil, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, provider.Errorf(provider.Unavailable, "the machine's process does not answer; `berth stop` ends it: %w", ctx.Err())
		}
	}
}

// DialRunning connects to the guest of the machine in dir, if that is running.
func DialRunning(dir string) (conn *net.UnixConn, err error) {
	err = atSocket(dir, func(address *net.UnixAddr) error {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}

// atSocket names the socket through its directory, whose path may be too long for one.
func atSocket(dir string, use func(*net.UnixAddr) error) error {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: dir, Err: err}
	}
	defer unix.Close(fd)
	return use(&net.UnixAddr{Net: "unix", Name: fspath.OfDescriptor(fd) + "/" + socketFile})
}

// start makes the socket and connects before there is a guest. So nobody polls for it,
// and one that cannot build its sandbox has a caller to tell.
func start(dir string, lock *os.File) (*net.UnixConn, error) {
	c, err := guestconfig.Load(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errGone
	}
	if err == nil {
		err = c.CheckDeadline()
	}
	if err != nil {
		return nil, err
	}
	listener, err := listen(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot make the machine's socket in %s: %w", dir, err)
	}
	defer listener.Close()
	log, err := os.OpenFile(filepath.Join(dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// Made here, where a full disk can be reported.
	if err := unix.Mknod(filepath.Join(dir, pidFile), unix.S_IFREG|0o600, 0); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return nil, &os.PathError{Op: "create", Path: filepath.Join(dir, pidFile), Err: err}
	}
	conn, err := DialRunning(dir)
	if err != nil {
		return nil, err
	}
	m := guestproc.Machine{Dir: dir, Log: int(log.Fd()), Listener: int(listener.Fd()), Lock: int(lock.Fd())}
	// BERTH_HOME may be relative, and the sandbox must hide the real one.
	if err := guestproc.Start(m, state.Environ()); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start the machine's process: %w", err), conn.Close())
	}
	return conn, nil
}

func listen(dir string) (file *os.File, err error) {
	_ = os.Remove(filepath.Join(dir, socketFile))
	err = atSocket(dir, func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		file, err = listener.File()
		return errors.Join(err, listener.Close())
	})
	return file, err
}

// Inherit is the guest's side of start. It returns the machine's directory and socket, and
// holds the locks for good. With no error and no socket, the guest is not needed.
func Inherit() (dir string, _ *net.UnixListener, _ error) {
	_ = fspath.CloseInherited(guestproc.SocketFD + 1)
	m, err := guestproc.Receive()
	if m.Dir == "" {
		return "", nil, err
	}
	_, _ = unix.Dup3(m.Log, unix.Stderr, 0), unix.Close(m.Log)
	file := os.NewFile(uintptr(m.Listener), socketFile)
	defer file.Close()
	fd, err := unix.Open(filepath.Join(m.Dir, pidFile), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err == nil {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	if err != nil {
		return "", nil, &os.PathError{Op: "lock", Path: filepath.Join(m.Dir, pidFile), Err: err}
	}
	listener, err := net.FileListener(file)
	unixListener, _ := listener.(*net.UnixListener)
	return m.Dir, unixListener, err
}
