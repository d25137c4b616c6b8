package executor

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/files"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/policy"
)

// lease is one use of a sandbox.
type lease struct {
	client *Client
	box    *box
	bounds bounds
	// watching is set if the workspace is to be checked afterwards.
	watching bool
	// quiet is set if the findings are only for the caller to pass on.
	quiet bool
	// swept is set if the use is known to leave no process behind.
	swept bool
}

// end gives the sandbox back, and returns what the check of the workspace found.
// wrote says that this process has written for the client.
func (l *lease) end(wrote bool) (notices []string) {
	defer l.client.put(l.box)
	// Asked before the check, since a process could act after it and then exit.
	if idle := l.box.Idle(); !l.swept && !isClosed(idle) && l.box.lingering.CompareAndSwap(false, true) {
		l.linger(idle)
	}
	if l.watching {
		notices = l.client.host.watcher.leave(l.box, wrote)
	}
	for _, notice := range notices {
		if !l.quiet {
			l.client.host.Notify(notice)
		}
	}
	return notices
}

// linger keeps the sandbox, and the watch, until no process is left in it.
func (l *lease) linger(idle <-chan struct{}) {
	rest := &lease{client: l.client, box: l.box}
	l.client.hold(l.box)
	if l.bounds.outlook != nil {
		rest.bounds.outlook = l.bounds.outlook
		rest.watching = l.client.host.watcher.enter(l.bounds.outlook, l.box) == nil
	}
	go func() {
		<-idle
		rest.box.lingering.Store(false)
		rest.end(false)
	}()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Process is a command that was started.
type Process struct {
	*sandbox.Process
	// Confined is false if neither the request nor a ceiling restricts it.
	Confined bool
	lease    *lease
}

// Start runs cmd under request, which may be nil. Its environment is what
// environ makes of the variables that it may inherit.
func (c *Client) Start(ctx context.Context, request *policy.Policy, cmd sandbox.Command, environ func([]string) []string) (*Process, error) {
	l, err := c.acquire(ctx, request, true)
	if err != nil {
		return nil, &PreparationError{err}
	}
	cmd.Env = environ(l.environ())
	p, err := l.box.Start(ctx, cmd)
	if err != nil {
		l.end(false)
		return nil, err
	}
	return &Process{Process: p, Confined: l.bounds.view != nil, lease: l}, nil
}

func (l *lease) environ() []string {
	env := l.bounds.inlet.Environ(l.bounds.environ(l.box.caches, l.bounds.inlet.Online()), l.box.Report().Tier)
	for _, entry := range l.client.host.exported {
		name, _, _ := strings.Cut(entry, "=")
		env = append(slices.DeleteFunc(slices.Clone(env), func(old string) bool { return strings.HasPrefix(old, name+"=") }), entry)
	}
	return env
}

// Environ returns the variables that a command may inherit now.
func (c *Client) Environ(ctx context.Context) ([]string, error) {
	l, err := c.acquire(ctx, nil, false)
	if err != nil {
		return nil, err
	}
	defer c.put(l.box)
	return l.environ(), nil
}

// Check checks the workspace while the command goes on, and tells the user what it finds.
func (p *Process) Check() {
	if l := p.lease; l.watching && l.client.host.watcher.enter(l.bounds.outlook, l.box) == nil {
		for _, notice := range l.client.host.watcher.leave(l.box, false) {
			l.client.host.Notify(notice)
		}
	}
}

// Finish waits for the command's own process, checks the workspace, and returns a
// line about each thing that it found, which in a lasting machine nobody else is told.
// It must be called once.
func (p *Process) Finish() (status syscall.WaitStatus, notices []string, err error) {
	status, err = p.Wait()
	l := p.lease
	l.quiet = l.client.host.lasting != nil
	p.lease = nil // the record of a process outlives it, and need not keep a view
	return status, l.end(false), err
}

// PreparationError says that no sandbox could be had for a call.
type PreparationError struct{ Err error }

func (e *PreparationError) Error() string { return e.Err.Error() }
func (e *PreparationError) Unwrap() error { return e.Err }

// Files returns the files as request, which may be nil, lets a client see them.
// changes says whether it may write. The caller calls done when it has finished
// with them, and with every file that it opened for writing.
func (c *Client) Files(ctx context.Context, request *policy.Policy, changes bool) (system files.System, done func(), err error) {
	if request == nil && !c.host.Confined() {
		return fileop.Caller{}.Do, func() {}, nil
	}
	l, err := c.acquire(ctx, request, changes)
	if err != nil {
		return nil, nil, &PreparationError{err}
	}
	return l.box.File, func() { l.end(changes) }, nil
}
