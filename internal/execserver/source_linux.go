package execserver

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// readSize is as much as a pipe holds, and its frames go out in one write.
	readSize = 64 << 10
	// terminalBuffer is more than a terminal holds. Unlike a pipe, it does not say how much.
	terminalBuffer = 128 << 10
)

// source is one stream of a process's output.
type source struct {
	file   *os.File
	raw    syscall.RawConn
	stream uint8
	// ended is set once every writer has closed it. The process's lock guards it.
	ended bool
}

func newSource(file *os.File, stream uint8) *source {
	raw, _ := file.SyscallConn() // fails only for a nil file
	return &source{file: file, raw: raw, stream: stream}
}

// relay has the buffers for one read. A silent process holds none.
type relay struct {
	data  [readSize]byte
	lines []byte
}

var relays = sync.Pool{New: func() any { return new(relay) }}

// pump sends a source's output as it comes.
func (p *process) pump(s *source) {
	if s.stream == pty {
		defer p.command.CloseTerminal()
	} else {
		defer s.file.Close()
	}
	for p.awaitRoom(s) {
		err := s.raw.Read(func(fd uintptr) bool {
			p.emitting.Lock()
			defer p.emitting.Unlock()
			n, ended := p.forward(s, int(fd))
			if ended {
				p.closeIfDone(nil)
			}
			return n > 0 || ended
		})
		if err != nil {
			return
		}
	}
}

// awaitRoom waits until the window is open, and reports whether s has more to give.
func (p *process) awaitRoom(s *source) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.window > 0 && !s.ended && !p.released && p.log.end()-p.log.held >= p.window {
		changed := p.nextChange()
		p.mu.Unlock()
		<-changed
		p.mu.Lock()
	}
	return !s.ended
}

// forward sends one read's worth of output, without waiting for any.
func (p *process) forward(s *source, fd int) (n int, ended bool) {
	r, _ := relays.Get().(*relay)
	defer relays.Put(r)
	n, err := unix.Read(fd, r.data[:])
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(fd, r.data[:])
	}
	switch {
	case errors.Is(err, unix.EAGAIN):
		return 0, false
	case n <= 0: // a terminal ends with EIO
		p.mu.Lock()
		defer p.mu.Unlock()
		s.ended = true
		p.announce()
		return 0, true
	}
	p.journal.Output(r.data[:n])
	if r.lines = p.record(r.lines[:0], s.stream, r.data[:n]); len(r.lines) > 0 {
		p.session.notify(r.lines)
	}
	return n, false
}

// drain sends what a source holds now. A process in the background cannot keep it going.
func (p *process) drain(s *source) {
	_ = s.raw.Control(func(fd uintptr) {
		left := terminalBuffer
		if s.stream != pty {
			left, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		}
		for n := 1; n > 0 && left >= 0; left -= n {
			n, _ = p.forward(s, int(fd))
		}
	})
}
