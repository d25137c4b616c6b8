package sandbox

import (
	"context"
	"errors"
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

	streams streams
	groups  []cgroup.Group
	tempDir string
	copies  []Copy
	// copiesDir holds the copies as commands left them; nil without namespaces.
	copiesDir     *os.File
	master, slave *os.File

	ready chan answer
	// ended is closed when the init has said its last, which is then in last.
	ended   chan struct{}
	last    control.Event
	stop    func() (Summary, error)
	release func()

	// mu guards what follows.
	mu        sync.Mutex
	processes map[uint32]*Process
	lastID    uint32
	// idle is closed while no process is left.
	idle chan struct{}
}

type answer struct {
	event control.Event
	fds   []int
}

func newSandbox(report Report) *Sandbox {
	s := &Sandbox{
		report:    report,
		ready:     make(chan answer, 1),
		ended:     make(chan struct{}),
		processes: map[uint32]*Process{},
		idle:      make(chan struct{}),
	}
	close(s.idle)
	s.stop, s.release = sync.OnceValues(s.shutDown), sync.OnceFunc(s.free)
	return s
}

// awaitReady waits until the sandbox stands.
func (s *Sandbox) awaitReady(ctx context.Context, plan *control.Plan) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var a answer
	select {
	case a = <-s.ready:
	case <-ctx.Done():
		return fmt.Errorf("the sandbox was not ready in time: %w", ctx.Err())
	}
	take := func(name string) *os.File {
		if len(a.fds) == 0 {
			a.event.Fault, a.event.Message = control.FaultOther, "too many open files"
			return nil
		}
		f := os.NewFile(uintptr(a.fds[0]), name)
		a.fds = a.fds[1:]
		return f
	}
	if a.event.Fault == control.NoFault && plan.Terminal {
		if len(a.fds) > 0 {
			_ = unix.SetNonblock(a.fds[0], true) // so that reads can have deadlines
		}
		s.master, s.slave = take("terminal"), take("terminal")
	}
	if a.event.Fault == control.NoFault && plan.Namespaces {
		s.copiesDir = take(control.CopiesDir)
	}
	if a.event.Fault != control.NoFault {
		return &initError{class: a.event.Fault, message: a.event.Message}
	}
	return nil
}

// listen passes on the init's events until it ends.
func (s *Sandbox) listen() {
	s.last = control.Event{Kind: control.Closed, Fault: control.FaultOther, Message: "its init died", Wrote: true}
	for {
		var event control.Event
		fds, err := s.conn.Receive(&event)
		if err != nil {
			break
		}
		if event.Kind == control.Closed {
			s.last = event
			break
		}
		if event.Kind == control.Ready {
			s.ready <- answer{event, fds}
		} else {
			s.dispatch(event)
		}
	}
	if s.last.Fault != control.NoFault && s.report.Tier == Landlock && s.lineage.Tag != 0 {
		// Without a PID namespace, commands outlive their init.
		s.lineage.Signal(lineage.AnyCommand, unix.SIGKILL)
	}
	select {
	case s.ready <- answer{event: s.last}:
	default:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.processes {
		p.finish(0, s.endedError())
	}
	s.processes = nil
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
	select {
	case <-s.idle:
	default:
		close(s.idle)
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

// Stop kills every process in the sandbox and waits until they are gone. It may
// be called again, with the same result.
func (s *Sandbox) Stop() (Summary, error) { return s.stop() }

// Close is Stop, and also waits for the kernel to take the sandbox down.
func (s *Sandbox) Close() error {
	_, err := s.Stop()
	s.release()
	return err
}

func (s *Sandbox) shutDown() (Summary, error) {
	summary := Summary{OutOfMemory: slices.ContainsFunc(s.groups, cgroup.Group.KilledForMemory)}
	s.conn.CloseWrite()
	timer := time.AfterFunc(control.ShutdownLimit+patience, func() { _ = unix.Kill(s.pid, unix.SIGKILL) })
	<-s.ended
	timer.Stop()
	summary.Wrote = s.last.Wrote || s.last.Fault != control.NoFault
	summary.Changed = s.changedCopies()
	err := s.streams.finish()
	if s.last.Fault != control.NoFault {
		err = s.endedError()
	}
	return summary, err
}

// discard ends a sandbox that was never handed out.
func (s *Sandbox) discard() {
	if s.conn != nil {
		_ = unix.Kill(s.pid, unix.SIGKILL)
		<-s.ended
	}
	if s.master != nil {
		_, _ = s.master.Close(), s.slave.Close()
	}
	s.last.Fault = control.FaultOther
	s.free()
}

func (s *Sandbox) free() {
	if s.copiesDir != nil {
		_ = s.copiesDir.Close()
	}
	if s.conn != nil {
		s.conn.Close()
		s.reapInit()
	}
	if s.last.Fault == control.NoFault {
		return // the init has cleaned up
	}
	for _, g := range s.groups {
		g.Remove()
	}
	if s.tempDir != "" {
		_ = fspath.RemoveTree(s.tempDir)
	}
}

func (s *Sandbox) reapInit() {
	reaped := make(chan struct{})
	go func() {
		defer close(reaped)
		for {
			if _, err := unix.Wait4(s.pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	}()
	select {
	case <-reaped:
	case <-time.After(control.ShutdownLimit):
	}
}
