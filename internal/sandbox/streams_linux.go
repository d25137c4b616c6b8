package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// streams relays the standard streams that are files on the host. A descriptor
// for one belongs to the host's writable mount, so a command that had it could
// change the file's mode, or open it again for writing.
type streams struct {
	view    *view.View
	outputs sync.WaitGroup

	// mu guards what follows.
	mu     sync.Mutex
	inputs []func()
	failed error
}

// open returns the descriptors that a command gets for stdio. The caller closes
// them. own is the sandbox's terminal, if any.
func (s *streams) open(stdio [3]*os.File, own *os.File) (fds []int, err error) {
	var stats [3]unix.Stat_t
	for i, f := range stdio {
		var fd int
		err := withFD(f, func(original int) (err error) {
			if err := unix.Fstat(original, &stats[i]); err != nil {
				return err
			}
			switch st := &stats[i]; {
			case s.view == nil: // unconfined
			case st.Mode&unix.S_IFMT == unix.S_IFDIR:
				return errors.New("it is a directory")
			case f == own || harmless(original, st) || s.writable(original):
			case i == 0:
				fd, err = s.relayInput(original)
				return err
			case i == 2 && st.Dev == stats[1].Dev && st.Ino == stats[1].Ino:
				original = fds[1] // one pipe keeps the order of the two
			default:
				fd, err = s.relayOutput(original, f.Name())
				return err
			}
			fd, err = duplicate(original)
			return err
		})
		if err != nil {
			control.CloseAll(fds)
			return nil, fmt.Errorf("cannot pass %s to the command: %w", f.Name(), err)
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

// writable reports whether commands may change fd's file anyway. Passed as it
// is, it lets a tool notice that its output is among its inputs.
func (s *streams) writable(fd int) bool {
	path, err := os.Readlink(fspath.OfDescriptor(fd))
	return err == nil && s.view.At(path).Access == policy.Write
}

// harmless reports whether a file has no content on the host, or is a device that
// the init opens anew. A relay would take from a named pipe what nobody reads.
func harmless(fd int, st *unix.Stat_t) bool {
	if st.Mode&unix.S_IFMT == unix.S_IFCHR {
		return control.DeviceName(st.Rdev) != ""
	}
	if st.Mode&unix.S_IFMT == unix.S_IFSOCK {
		return hasItsPeerForGood(fd)
	}
	return st.Nlink == 0 || st.Mode&unix.S_IFMT == unix.S_IFIFO
}

// hasItsPeerForGood reports whether a socket is a connected Unix stream. Any other can be
// pointed at a new address, in the network in which it was made.
func hasItsPeerForGood(socket int) bool {
	peer, _ := unix.Getpeername(socket)
	_, isUnix := peer.(*unix.SockaddrUnix)
	kind, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	return isUnix && err == nil && kind != unix.SOCK_DGRAM
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3) }

// withFD lends f's descriptor without changing its mode, as f.Fd may.
func withFD(f *os.File, use func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}

// pipeTo returns a pipe, and a file of our own for the host's descriptor.
func pipeTo(host int, name string) (file *os.File, pipe [2]int, err error) {
	if host, err = duplicate(host); err != nil {
		return nil, pipe, err
	}
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		_ = unix.Close(host)
		return nil, pipe, err
	}
	return os.NewFile(uintptr(host), name), pipe, nil
}

func (s *streams) relayOutput(host int, name string) (int, error) {
	file, pipe, err := pipeTo(host, name)
	if err != nil {
		return -1, err
	}
	from := os.NewFile(uintptr(pipe[0]), "pipe")
	s.outputs.Go(func() {
		// As plain streams, or os would try calls that do not work on pipes.
		_, err := io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{from}, make([]byte, 64<<10))
		if _, _ = from.Close(), file.Close(); err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.failed = fmt.Errorf("output was lost: %w", err)
		}
	})
	return pipe[1], nil
}

func (s *streams) relayInput(host int) (int, error) {
	file, pipe, err := pipeTo(host, "stdin")
	if err != nil {
		return -1, err
	}
	_ = unix.SetNonblock(pipe[1], true) // so that closing it ends a write
	to := os.NewFile(uintptr(pipe[1]), "pipe")
	var from io.Reader = file
	start, seekErr := file.Seek(0, io.SeekCurrent)
	if seekErr == nil {
		from = io.NewSectionReader(file, start, 1<<63-1-start)
	}
	copied := make(chan int64, 1)
	go func() {
		n, _ := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
		_ = to.Close()
		copied <- n
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inputs = append(s.inputs, func() {
		_ = to.Close()
		if seekErr == nil {
			// The next reader of the file starts where the command stopped.
			n := <-copied
			unread, _ := unix.IoctlGetInt(pipe[0], unix.TIOCINQ)
			_, _ = file.Seek(start+max(n-int64(unread), 0), io.SeekStart)
		}
		_, _ = file.Close(), unix.Close(pipe[0])
	})
	return duplicate(pipe[0])
}

// finish completes the relays, once no command is left.
func (s *streams) finish() error {
	drained := make(chan struct{})
	go func() {
		s.outputs.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(patience):
		return errors.New("output was lost: its destination takes no more")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, finish := range s.inputs {
		finish()
	}
	return s.failed
}
