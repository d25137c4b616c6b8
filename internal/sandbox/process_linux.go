package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/control"
)

// Process is a command that was started.
type Process struct {
	sandbox *Sandbox
	id      uint32
	started chan control.Event
	stops   chan syscall.Signal

	done   chan struct{}
	status syscall.WaitStatus
	err    error
}

// Start runs c. If the program cannot be executed, the error is an [*ExecError].
func (s *Sandbox) Start(ctx context.Context, c Command) (*Process, error) {
	if len(c.Argv) == 0 {
		return nil, errors.New("no command to run")
	}
	fds, err := s.streams.open(c.Stdio, s.slave)
	if err != nil {
		return nil, err
	}
	if s.tempDir != "" {
		c.Env = withTempDir(c.Env, s.tempDir)
	}
	p, err := s.register()
	if err != nil {
		control.CloseAll(fds)
		return nil, err
	}
	err = s.conn.Send(&control.Request{Op: control.Start, ID: p.id, Argv: c.Argv, Env: c.Env, Dir: c.Dir, Placement: c.Placement}, fds...)
	control.CloseAll(fds)
	if err != nil {
		s.dispatch(control.Event{Kind: control.Started, ID: p.id, Fault: control.FaultOther, Message: err.Error()})
	}
	select {
	case event := <-p.started:
		if err := c.startError(event); err != nil {
			return nil, err
		}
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
		return fmt.Errorf("cannot enter %s in the sandbox: %w", c.Dir, event.Errno)
	default:
		return fmt.Errorf("cannot start %s: %s", c.Argv[0], event.Message)
	}
}

func (s *Sandbox) register() (*Process, error) {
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
	return p, nil
}

func (s *Sandbox) dispatch(event control.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch p := s.processes[event.ID]; {
	case event.Kind == control.Idle:
		s.markIdle()
		s.wrote = event.Wrote
	case p == nil:
	case event.Kind == control.Started && event.Fault != control.NoFault:
		delete(s.processes, p.id)
		p.started <- event
	case event.Kind == control.Started:
		if isClosed(s.idle) {
			s.idle = make(chan struct{})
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
	if err != nil {
		select {
		case p.started <- control.Event{Fault: control.FaultOther, Message: err.Error()}:
		default:
		}
	}
	close(p.done)
}

// Done is closed when the command's own process has ended. Others that it
// started may live on.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns how the process ended, or [ErrEnded] if the sandbox did first.
func (p *Process) Wait() (syscall.WaitStatus, error) {
	<-p.done
	return p.status, p.err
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
