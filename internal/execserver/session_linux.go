package execserver

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/sandbox"
)

// What a session keeps of closed processes, beyond which the oldest go early.
const (
	maxClosed       = 8192
	maxClosedOutput = 16 << 20
)

// session owns a client's processes.
type session struct {
	id   string
	host *executor.Host
	// client is the session's own, except in a lasting machine.
	client *executor.Client
	// conn gets the notifications. It is nil while the session is detached.
	conn atomic.Pointer[conn]
	// expiry is set while it is detached. The server's lock guards it.
	expiry *time.Timer
	// queuedInput counts the bytes that wait for any process to read them.
	queuedInput atomic.Int64

	// mu guards what follows.
	mu        sync.Mutex
	processes map[string]*process
	// closed is in the order of closing. The first trimmed have given up their output.
	closed       []closedProcess
	trimmed      int
	closedOutput int
	forgetter    *time.Timer
	ended        bool
}

type closedProcess struct {
	*process
	at   time.Time
	size int
}

// notify sends whole messages to the client, if it is there. It can read what it missed.
func (s *session) notify(lines []byte) {
	if c := s.conn.Load(); c != nil {
		c.send(lines)
	}
}

func (s *session) find(id string) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.processes[id]
}

func (s *session) add(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes[p.id] = p
}

func (s *session) remove(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(p)
	// Or a busy client's would hold their memory until they expire.
	for i, old := range slices.Backward(s.closed) {
		if old.process == p {
			if i < s.trimmed {
				s.trimmed--
			}
			s.closed, s.closedOutput = slices.Delete(s.closed, i, i+1), s.closedOutput-old.size
			return
		}
	}
}

func (s *session) forget(p *process) {
	if s.processes[p.id] == p {
		delete(s.processes, p.id)
	}
}

// all returns the processes, oldest first.
func (s *session) all() []*process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.processes), func(a, b *process) int { return cmp.Compare(a.started.Sub(b.started), 0) })
}

// retire keeps a closed process for a while, with size bytes of output.
func (s *session) retire(p *process, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || s.processes[p.id] != p {
		return
	}
	s.closed = append(s.closed, closedProcess{p, time.Now(), size})
	for s.closedOutput += size; s.closedOutput > maxClosedOutput; s.trimmed++ {
		old := &s.closed[s.trimmed]
		old.trim()
		s.closedOutput, old.size = s.closedOutput-old.size, 0
	}
	if len(s.closed) > maxClosed {
		s.dropOldest()
	}
	if s.forgetter == nil {
		s.forgetter = time.AfterFunc(retention, s.expire)
	}
}

func (s *session) dropOldest() {
	old := s.closed[0]
	s.forget(old.process)
	s.closed[0] = closedProcess{}
	s.closed, s.trimmed, s.closedOutput = s.closed[1:], max(s.trimmed-1, 0), s.closedOutput-old.size
}

func (s *session) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.closed) > 0 && time.Since(s.closed[0].at) >= retention {
		s.dropOldest()
	}
	if len(s.closed) == 0 || s.ended {
		s.forgetter = nil
	} else {
		s.forgetter.Reset(max(retention-time.Since(s.closed[0].at), time.Second))
	}
}

func (s *session) close() error {
	s.conn.Store(nil)
	s.mu.Lock()
	if s.ended = true; s.forgetter != nil {
		s.forgetter.Stop()
	}
	s.mu.Unlock()
	for _, p := range s.all() {
		// In a lasting machine, only what a finished command left behind lives on.
		if p.release(); s.host.Lasting() != nil && p.running() {
			p.command.Signal(sandbox.ToTree, unix.SIGKILL)
		}
	}
	if s.host.Lasting() != nil {
		return nil
	}
	return s.client.Close()
}
