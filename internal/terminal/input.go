package terminal

import (
	"bytes"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// input runs one of two loops on the user's terminal, and can stop it without
// swallowing a key that is meant for the next program.
type input struct {
	tty    int
	master *os.File
	unread chan struct{}

	// A byte in the pipe interrupts the loop, which then closes done.
	wakeRead, wakeWrite *os.File
	done                chan struct{}

	// When the keys for SIGINT and SIGTSTP were last typed, in Unix nanoseconds.
	interrupted, suspended atomic.Int64
}

func newInput(tty int, master *os.File) (*input, error) {
	r, w, err := os.Pipe()
	return &input{tty: tty, master: master, unread: make(chan struct{}, 1), wakeRead: r, wakeWrite: w}, err
}

func (in *input) start(loop func()) {
	done := make(chan struct{})
	in.done = done
	go func() {
		defer close(done)
		loop()
	}()
}

func (in *input) stop() {
	if in.done == nil {
		return
	}
	_, _ = in.wakeWrite.Write([]byte{0})
	_ = in.master.SetWriteDeadline(time.Now())
	<-in.done
	_ = in.master.SetWriteDeadline(time.Time{})
	_, _ = in.wakeRead.Read([]byte{0})
	in.done = nil
}

func (in *input) close() {
	in.stop()
	_, _ = in.wakeRead.Close(), in.wakeWrite.Close()
}

// await waits for input, or for timeout if that is not negative. With a
// negative fd it only waits. ok is false if the loop must end.
func (in *input) await(fd int, timeout time.Duration) (readable, ok bool) {
	fds := []unix.PollFd{{Fd: int32(in.wakeRead.Fd()), Events: unix.POLLIN}, {Fd: int32(fd), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(fds, int(timeout.Milliseconds())); !errors.Is(err, unix.EINTR) {
			return fds[1].Revents&unix.POLLIN != 0, err == nil && fds[0].Revents == 0 && fds[1].Revents&^unix.POLLIN == 0
		}
	}
}

const (
	forever = -time.Millisecond
	// neglect is how long input must lie there before it counts as unread.
	neglect = 100 * time.Millisecond
)

func (in *input) pending() int {
	n, _ := unix.IoctlGetInt(in.tty, countInput)
	return int(int32(n))
}

// watch reports input that no other program takes. A command that only polls
// its terminal gives no other sign that it wants some. The first ahead bytes
// were typed before the command began, and do not count.
func (in *input) watch(ahead int) {
	in.start(func() {
		for {
			if _, ok := in.await(in.tty, forever); !ok {
				return
			}
			if _, ok := in.await(-1, neglect); !ok {
				return
			}
			if readable, _ := in.await(in.tty, 0); readable && (ahead == 0 || in.pending() > ahead) && inForeground(in.tty) {
				select {
				case in.unread <- struct{}{}:
				default:
				}
			}
		}
	})
}

// forwardLines passes on what was typed ahead, while an end of file can still
// be told from a NUL.
func (in *input) forwardLines(mode *unix.Termios) {
	if mode.Lflag&unix.ICANON == 0 {
		return
	}
	buf := make([]byte, 4096)
	for room := len(buf); room > 0; {
		if readable, ok := in.await(in.tty, 0); !readable || !ok {
			return
		}
		n, err := unix.Read(in.tty, buf)
		if err != nil {
			return
		}
		line := buf[:n]
		if !bytes.HasSuffix(line, []byte("\n")) {
			line = append(line, mode.Cc[unix.VEOF])
		}
		_, _ = in.master.Write(line)
		room -= len(line)
	}
}

// forward passes on every key. mode says which ones would have been signals.
func (in *input) forward(mode *unix.Termios) {
	in.start(func() {
		buf := make([]byte, 4096)
		for {
			if _, ok := in.await(in.tty, forever); !ok {
				return
			}
			n, err := unix.Read(in.tty, buf)
			if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
				continue
			}
			if err != nil || n == 0 {
				return
			}
			if bytes.IndexByte(buf[:n], mode.Cc[unix.VINTR]) >= 0 {
				in.interrupted.Store(time.Now().UnixNano())
			}
			if bytes.IndexByte(buf[:n], mode.Cc[unix.VSUSP]) >= 0 {
				in.suspended.Store(time.Now().UnixNano())
			}
			if _, err := in.master.Write(buf[:n]); err != nil {
				return
			}
		}
	})
}

// justNow is how long a program may take to act on a key.
const justNow = 2 * time.Second

func (in *input) typed(sig unix.Signal) bool {
	at := &in.interrupted
	if sig == unix.SIGTSTP {
		at = &in.suspended
	}
	return time.Since(time.Unix(0, at.Swap(0))) < justNow
}
