package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/cgroup"
	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/lineage"
)

// patience bounds every wait for the init to do something that takes no time.
const patience = 30 * time.Second

// Sandbox is a running sandbox. Its methods may be called concurrently.
type Sandbox struct {
	report  Report
	lineage lineage.Lineage
	pid     int
	conn    *control.Conn

	streams       streams
	filer         filer
	groups        []cgroup.Group
	master, slave *os.File
	kept          *kept // nil unless asked for

	tempDir     string
	ownsTempDir bool
	// redirectsTemp is set if tempDir stands in for a private /tmp.
	redirectsTemp bool

	// copying guards the three that follow.
	copying     sync.Mutex
	copies      []namedCopy
	copiesNamed int
	// copiesDir holds the copies as commands left them; nil without namespaces.
	copiesDir *os.File

	tightened chan control.Event

	// ended is closed when the init has said its last, which is then in last.
	ended   chan struct{}
	last    control.Event
	stop    func() (Summary, error)
	release func() error

	// mu guards what follows.
	mu        sync.Mutex
	processes map[uint32]*Process
	sweeps    map[uint32]chan<- control.Event
	lastID    uint32
	labels    labels
	// idle is closed while no process is left.
	idle     chan struct{}
	written  int64
	strayed  bool
	stopping bool
	watchdog *time.Timer
}

func newSandbox(report Report) *Sandbox {
	s := &Sandbox{
		report:    report,
		ended:     make(chan struct{}),
		processes: map[uint32]*Process{},
		sweeps:    map[uint32]chan<- control.Event{},
		idle:      make(chan struct{}),
		tightened: make(chan control.Event, 1),
	}
	close(s.idle)
	s.stop, s.release = sync.OnceValues(s.shutDown), sync.OnceValue(s.close)
	return s
}

// awaitReady waits until the sandbox stands.
func (s *Sandbox) awaitReady(ctx context.Context, plan *control.Plan) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pid := s.pid
	keep := context.AfterFunc(ctx, func() { _ = unix.Kill(pid, unix.SIGKILL) })
	var event control.Event
	fds, err := s.conn.Receive(&event)
	wanted := 0
	if plan.Terminal {
		wanted += 2
	}
	if plan.Namespaces {
		wanted++
	}
	switch {
	case !keep():
		err = fmt.Errorf("the sandbox was not ready in time: %w", ctx.Err())
	case err != nil:
		err = &initError{class: control.FaultOther, message: initDied}
	case event.Fault != control.NoFault:
		err = &initError{class: event.Fault, message: event.Message}
	case len(fds) != wanted:
		err = os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	if err != nil {
		control.CloseAll(fds)
		return err
	}
	if plan.Terminal {
		_ = unix.SetNonblock(fds[0], true) // so that writes can have deadlines
		s.master, s.slave = os.NewFile(uintptr(fds[0]), "terminal"), os.NewFile(uintptr(fds[1]), "terminal")
	}
	if plan.Namespaces {
		s.copiesDir = os.NewFile(uintptr(fds[wanted-1]), control.CopiesDir)
	}
	if s.kept != nil || plan.Unconfined {
		s.conn.UsePoller()
	}
	go s.listen()
	return nil
}

const initDied = "its init died"

// listen passes on the init's events until it ends.
func (s *Sandbox) listen() {
	for s.last.Kind != control.Closed {
		var event control.Event
		switch fds, err := s.conn.Receive(&event); {
		case err != nil:
			s.last = control.Event{Kind: control.Closed, Fault: control.FaultOther, Message: initDied}
		case event.Kind == control.Closed:
			s.last = event
		case event.Kind == control.Tightened:
			s.tightened <- event
		case event.Kind == control.Swept:
			s.swept(event)
		default:
			s.dispatch(event, fds)
		}
	}
	if s.last.Fault != control.NoFault && s.report.Tier != Namespaces {
		// Without a PID namespace, commands outlive their init.
		s.lineage.Signal(lineage.AnyCommand, unix.SIGKILL)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.processes {
		p.finish(0, s.endedError())
	}
	if s.processes = nil; s.watchdog != nil {
		s.watchdog.Stop()
	}
	s.markIdle()
	close(s.ended)
}

func (s *Sandbox) endedError() error {
	if s.last.Fault == control.NoFault {
		return ErrEnded
	}
	return fmt.Errorf("%w: %s", ErrEnded, s.last.Message)
}

func (s *Sandbox) markIdle() {
	if !isClosed(s.idle) {
		close(s.idle)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Report says how the policy is enforced.
func (s *Sandbox) Report() Report { return s.report }

// Terminal returns both ends of the terminal that Options asked for. The caller
// closes them; the master can still be read after Close.
func (s *Sandbox) Terminal() (master, slave *os.File) { return s.master, s.slave }

// Idle returns a channel that is closed once no process is left of the commands
// started so far.
func (s *Sandbox) Idle() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.idle
}

// Written returns a count that changes when a process that wrote to a disk has
// ended, or -1 if that is not known.
func (s *Sandbox) Written() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.written
}

// Witness has the init give f [EndedMode] when the sandbox ends, in place of any
// earlier file.
func (s *Sandbox) Witness(f *os.File) {
	_ = s.conn.Send(&control.Request{Op: control.Witness}, int(f.Fd()))
}

// Ended reports whether the sandbox was stopped, or its init died.
func (s *Sandbox) Ended() bool { return isClosed(s.ended) }

// Stop kills every process in the sandbox and waits until they are gone. It may
// be called again, with the same result.
func (s *Sandbox) Stop() (Summary, error) { return s.stop() }

// Close is Stop, and also waits until the init has cleaned up.
func (s *Sandbox) Close() error { return s.release() }

func (s *Sandbox) shutDown() (Summary, error) {
	summary := Summary{OutOfMemory: slices.ContainsFunc(s.groups, cgroup.Group.KilledForMemory)}
	s.mu.Lock()
	idle := s.processes != nil && len(s.processes) == 0 && isClosed(s.idle)
	s.stopping, summary.Wrote, summary.Strayed = true, s.written != 0, s.strayed
	s.mu.Unlock()
	s.conn.CloseWrite()
	var err error
	if !idle {
		err = s.awaitEnd()
		summary.Wrote = s.last.Written != 0 || err != nil
	}
	summary.Changed = s.ChangedCopies()
	return summary, cmp.Or(err, s.streams.finish())
}

func (s *Sandbox) awaitEnd() error {
	timer := time.AfterFunc(control.ShutdownLimit+patience, func() { _ = unix.Kill(s.pid, unix.SIGKILL) })
	defer timer.Stop()
	if <-s.ended; s.last.Fault != control.NoFault {
		return s.endedError()
	}
	return nil
}

func (s *Sandbox) close() error {
	_, err := s.Stop()
	err = cmp.Or(err, s.awaitEnd())
	s.free()
	return err
}

// discard ends a sandbox that never became ready.
func (s *Sandbox) discard() {
	if s.conn != nil {
		_ = unix.Kill(s.pid, unix.SIGKILL)
	}
	s.last.Fault = control.FaultOther
	s.free()
}

func (s *Sandbox) free() {
	s.filer.close()
	s.kept.close()
	s.copying.Lock()
	if s.copies = nil; s.copiesDir != nil {
		_ = s.copiesDir.Close()
	}
	s.copying.Unlock()
	if s.conn != nil {
		s.conn.Close()
		if s.report.Tier == Namespaces && s.last.Fault == control.NoFault {
			go reap(s.pid) // all that is left is for the kernel to unmount
		} else {
			reap(s.pid)
		}
	}
	if s.last.Fault == control.NoFault {
		return // the init has cleaned up
	}
	for _, g := range s.groups {
		g.Remove()
	}
	if s.ownsTempDir {
		_ = fspath.RemoveTree(s.tempDir)
	}
}
