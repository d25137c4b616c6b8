package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/control"
)

// Process is a command that was started.
type Process struct {
	sandbox *Sandbox
	id      uint32
	pid     int
	// asked is zero once the init has answered. The sandbox's lock guards it.
	asked   time.Time
	started chan control.Event
	stops   chan syscall.Signal

	master, slave *os.File

	done   chan struct{}
	status syscall.WaitStatus
	err    error
}

// Start runs c. If the program cannot be executed, the error is an [*ExecError].
func (s *Sandbox) Start(ctx context.Context, c Command) (*Process, error) {
	if len(c.Argv) == 0 {
		return nil, errors.New("no command to run")
	}
	var fds []int
	var err error
	if c.Size == (Size{}) {
		if fds, err = s.streams.open(c.Stdio, s.slave); err != nil {
			return nil, err
		}
	}
	if s.redirectsTemp {
		c.Env = withTempDir(c.Env, s.tempDir)
	}
	p, err := s.register(c.Label)
	if err != nil {
		control.CloseAll(fds)
		return nil, err
	}
	err = s.conn.Send(&control.Request{
		Op: control.Start, ID: p.id, Argv: c.Argv, Arg0: c.Arg0, Env: c.Env, Dir: c.Dir, Placement: c.Placement,
		Rows: uint32(c.Size.Rows), Cols: uint32(c.Size.Cols),
	}, fds...)
	control.CloseAll(fds)
	if err != nil {
		s.dispatch(control.Event{Kind: control.Started, ID: p.id, Fault: control.FaultOther, Message: err.Error()}, nil)
	}
	select {
	case event := <-p.started:
		if err := c.startError(event); err != nil {
			return nil, err
		}
		if c.Size != (Size{}) && p.master == nil {
			p.Signal(ToTree, syscall.SIGKILL)
			return nil, os.NewSyscallError("recvmsg", syscall.EMFILE)
		}
		p.pid = event.PID
		return p, nil
	case <-ctx.Done():
		p.Signal(ToTree, syscall.SIGKILL)
		return nil, ctx.Err()
	}
}

// withTempDir points programs at dir, those that ignore TMPDIR too.
func withTempDir(env []string, dir string) []string {
	for _, entry := range []string{"TMPDIR=", "TMUX_TMPDIR=", "JAVA_TOOL_OPTIONS=-Djava.io.tmpdir="} {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.ContainsFunc(env, func(e string) bool { return strings.HasPrefix(e, name+"=") }) {
			env = append(slices.Clip(env), entry+dir)
		}
	}
	return env
}

func (c Command) startError(event control.Event) error {
	switch event.Fault {
	case control.NoFault:
		return nil
	case control.FaultExec:
		return &ExecError{Program: c.Argv[0], Errno: event.Errno}
	case control.FaultDir:
		return &DirError{Dir: c.Dir, Errno: event.Errno}
	default:
		return fmt.Errorf("cannot start %s: %s", c.Argv[0], event.Message)
	}
}

func (s *Sandbox) register(label uint32) (*Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.processes == nil {
		return nil, s.endedError()
	}
	if s.stopping {
		return nil, ErrEnded
	}
	s.lastID = max(s.lastID+1, 1)
	p := &Process{
		sandbox: s,
		id:      s.lastID,
		started: make(chan control.Event, 1),
		stops:   make(chan syscall.Signal, 1),
		done:    make(chan struct{}),
	}
	s.processes[p.id] = p
	s.labels.note(p.id, label)
	if p.asked = time.Now(); s.watchdog == nil {
		s.watchdog = time.AfterFunc(patience, s.checkStarts)
	}
	return p, nil
}

// checkStarts ends a sandbox whose init is stuck, and so can start or kill nothing.
// One timer serves all commands, since setting one wakes a thread.
func (s *Sandbox) checkStarts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchdog = nil
	for _, p := range s.processes {
		switch {
		case p.asked.IsZero():
		case time.Since(p.asked) >= patience:
			_ = syscall.Kill(s.pid, syscall.SIGKILL)
		case s.watchdog == nil:
			s.watchdog = time.AfterFunc(patience, s.checkStarts)
		}
	}
}

func (s *Sandbox) dispatch(event control.Event, fds []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if event.Kind != control.Started {
		s.written, s.strayed = event.Written, s.strayed || event.Strayed
	}
	if event.Idle {
		s.markIdle()
	}
	switch p := s.processes[event.ID]; {
	case p == nil:
	case event.Kind == control.Started && event.Fault != control.NoFault:
		delete(s.processes, p.id)
		p.started <- event
	case event.Kind == control.Started:
		if p.asked = (time.Time{}); isClosed(s.idle) {
			s.idle = make(chan struct{})
		}
		if len(fds) == 2 {
			_ = syscall.SetNonblock(fds[0], true) // so that calls can have deadlines
			p.master, p.slave = os.NewFile(uintptr(fds[0]), "terminal"), os.NewFile(uintptr(fds[1]), "terminal")
		} else {
			control.CloseAll(fds)
		}
		p.started <- event
	case event.Status.Stopped():
		select {
		case p.stops <- event.Status.StopSignal():
		default:
		}
	default:
		delete(s.processes, p.id)
		p.finish(event.Status, nil)
	}
}

func (p *Process) finish(status syscall.WaitStatus, err error) {
	p.status, p.err = status, err
	// Held until now, or a command that closed its streams would seem to have gone.
	_ = p.slave.Close()
	if err != nil {
		select {
		case p.started <- control.Event{Fault: control.FaultOther, Message: err.Error()}:
		default:
		}
	}
	close(p.done)
}

// PID returns the command's own, as the sandbox sees it.
func (p *Process) PID() int { return p.pid }

// Done is closed when the command's own process has ended. Others that it
// started may live on.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns how the process ended, or [ErrEnded] if the sandbox did first.
func (p *Process) Wait() (syscall.WaitStatus, error) {
	<-p.done
	return p.status, p.err
}

// Terminal returns the master of the command's own terminal, if it has one.
func (p *Process) Terminal() *os.File { return p.master }

// CloseTerminal frees the terminal, once reading it has ended.
func (p *Process) CloseTerminal() {
	_ = p.master.Close()
	_ = p.sandbox.conn.Send(&control.Request{Op: control.ReturnTerminal, ID: p.id})
}

// Stops delivers the signal each time that the process is stopped.
func (p *Process) Stops() <-chan syscall.Signal { return p.stops }

// Signal sends sig to the processes in scope, if any are left.
func (p *Process) Signal(scope Scope, sig syscall.Signal) {
	_ = p.sandbox.conn.Send(&control.Request{Op: scope, ID: p.id, Signal: sig})
}

// Foreground gives the sandbox's terminal to a background job.
func (p *Process) Foreground() {
	_ = p.sandbox.conn.Send(&control.Request{Op: control.Foreground, ID: p.id})
}
