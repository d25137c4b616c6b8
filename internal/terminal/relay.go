// Package terminal joins the user's terminal to one inside a sandbox.
//
// A command never gets the user's terminal itself, so it cannot read what is
// typed for others, or leave the terminal in another mode. Output is always
// relayed. Input is relayed only once the relay has taken the terminal, which
// lets berth stand in a pipeline or in the background like any other program.
package terminal

import (
	"bytes"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Relay copies between the two terminals. One goroutine controls it.
type Relay struct {
	stdio [3]*os.File
	isTTY [3]bool
	// in and out are descriptors of the user's terminal.
	in, out int

	master, slave *os.File
	drained       chan struct{}
	// saved is the mode to go back to. It is nil unless the terminal is taken.
	saved *unix.Termios
	input *input
}

// New returns a relay for the terminal among the standard streams, or nil if
// there is none.
func New(stdio [3]*os.File) *Relay {
	r := &Relay{stdio: stdio, in: -1, out: -1}
	for fd := range stdio {
		r.isTTY[fd] = term.IsTerminal(fd)
	}
	for _, fd := range []int{2, 1, 0} {
		if r.isTTY[fd] {
			r.in = fd
		}
	}
	for _, fd := range []int{0, 2, 1} {
		if r.isTTY[fd] {
			r.out = fd
		}
	}
	if r.in < 0 {
		return nil
	}
	return r
}

// Attach starts to relay the output of the inner terminal, which it takes over.
// It returns the standard streams for the command.
func (r *Relay) Attach(master, slave *os.File) ([3]*os.File, error) {
	input, err := newInput(r.in, master)
	if err != nil {
		return r.stdio, errors.Join(err, master.Close(), slave.Close())
	}
	r.master, r.slave, r.input, r.drained = master, slave, input, make(chan struct{})
	// In a pipeline or in the background, the mode may be another program's.
	if mode, err := unix.IoctlGetTermios(r.in, getMode); err == nil && r.Interactive() {
		_ = unix.IoctlSetTermios(int(slave.Fd()), setMode, mode)
	}
	r.Resize()
	go r.copyOutput()
	if r.isTTY[0] {
		input.watch(r.input.pending())
	}
	stdio := r.stdio
	for fd := range stdio {
		if r.isTTY[fd] {
			stdio[fd] = slave
		}
	}
	return stdio, nil
}

// Interactive reports whether berth has the terminal to itself.
func (r *Relay) Interactive() bool { return r.isTTY[0] && r.isTTY[1] && r.InForeground() }

// TypedAhead reports whether input is waiting, which may be meant for the shell.
func (r *Relay) TypedAhead() bool { return r.input.pending() > 0 }

// InForeground reports whether berth may read the terminal without being stopped.
func (r *Relay) InForeground() bool { return inForeground(r.in) }

func inForeground(fd int) bool {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err != nil || int32(group) == int32(unix.Getpgrp())
}

// Unread delivers when the user has typed something that nobody is reading.
func (r *Relay) Unread() <-chan struct{} { return r.input.unread }

// Taken reports whether input is being relayed.
func (r *Relay) Taken() bool { return r.saved != nil }

// Take starts to relay input, key by key. In the background, it first stops
// berth until the user brings it to the foreground.
func (r *Relay) Take() error {
	if r.Taken() {
		return nil
	}
	err := awaitForeground(r.in)
	for errors.Is(err, unix.EINTR) { // the kernel does not restart this one
		err = awaitForeground(r.in)
	}
	if err != nil {
		return err
	}
	mode, err := unix.IoctlGetTermios(r.in, getMode)
	if err != nil {
		return err
	}
	r.input.stop()
	r.input.forwardLines(mode)
	raw := *mode
	raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
	if r.isTTY[1] {
		raw.Oflag &^= unix.OPOST // otherwise the rest of a pipeline still needs it
	}
	if err := unix.IoctlSetTermios(r.in, setMode, &raw); err != nil {
		return err
	}
	r.saved = mode
	r.Resize()
	r.input.forward(mode)
	return nil
}

// Release gives the terminal back as it was.
func (r *Relay) Release() {
	if !r.Taken() {
		return
	}
	r.input.stop()
	_ = unix.IoctlSetTermios(r.in, setMode, r.saved)
	r.saved = nil
	r.input.watch(0)
}

// Typed reports whether the user has just typed the key for SIGINT or SIGTSTP,
// which only the sandbox saw.
func (r *Relay) Typed(sig unix.Signal) bool { return r.input.typed(sig) }

// LineEnd returns what ends a line of berth's own on stderr. It returns false if one could garble
// a program that draws on the terminal: the command, or another that shares the user's. r may be nil.
func (r *Relay) LineEnd() (end string, ok bool) {
	if r == nil || !r.isTTY[2] {
		return "\n", true
	}
	inner, innerErr := unix.IoctlGetTermios(int(r.slave.Fd()), getMode)
	outer, outerErr := unix.IoctlGetTermios(2, getMode)
	switch {
	case innerErr != nil || outerErr != nil || inner.Lflag&unix.ICANON == 0 || !r.Taken() && outer.Lflag&unix.ICANON == 0:
		return "", false
	case outer.Oflag&unix.OPOST == 0:
		return "\r\n", true
	}
	return "\n", true
}

// WriteStderr is for a line while a command runs. Unlike [os.Stderr], it survives a closed pipe.
func WriteStderr(text string) { writeAll(2, []byte(text)) }

// Resize passes the window's size on.
func (r *Relay) Resize() {
	if size, err := unix.IoctlGetWinsize(r.out, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(int(r.slave.Fd()), unix.TIOCSWINSZ, size)
	}
}

func (r *Relay) copyOutput() {
	defer close(r.drained)
	buf := make([]byte, 32<<10)
	for {
		n, err := r.master.Read(buf)
		if err != nil {
			return
		}
		data := buf[:n]
		// Both terminals would put a carriage return before each newline.
		const addsReturn = unix.OPOST | unix.ONLCR
		if mode, err := unix.IoctlGetTermios(r.out, getMode); err == nil && mode.Oflag&addsReturn == addsReturn {
			data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		}
		writeAll(r.out, data)
	}
}

// writeAll drops what cannot be written: the command must not block on a
// terminal that has hung up.
func writeAll(fd int, data []byte) {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		switch {
		case err == nil:
			data = data[n:]
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1)
		case !errors.Is(err, unix.EINTR):
			return
		}
	}
}

// drainLimit bounds the wait for a terminal that takes no more output.
const drainLimit = 5 * time.Second

// Close relays the last of the output and gives the terminal back. The sandbox
// must have ended.
func (r *Relay) Close() {
	_ = r.slave.Close()
	select {
	case <-r.drained:
	case <-time.After(drainLimit):
	}
	_ = r.master.Close()
	r.Release()
	r.input.close()
}
