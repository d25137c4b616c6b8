package execclient

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/wire"
)

// Process is a command on the server. One goroutine calls [Process.Next] until
// it fails, and then [Process.Close]. Others may control the process meanwhile.
type Process struct {
	session *session
	id      string
	drain   time.Duration
	started chan struct{} // is closed once the start is settled
	killed  chan struct{}
	arrived signal
	taken   signal

	// mu guards the fields below.
	mu sync.Mutex
	inbox
	receipt
	lagging   bool // the consumer was too slow to be waited for again
	killing   bool
	unjammed  bool // the last write must not be made again
	lastWrite Pending[wire.Status]
}

// Start starts a command, and chooses its id and its window. Once it has
// exited, others that hold its output are listened to for the time drain.
func (c *Client) Start(ctx context.Context, params wire.StartParams, drain time.Duration) (*Process, error) {
	s, conn, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	p := &Process{
		session: s, id: "p" + strconv.FormatUint(c.lastID.Add(1), 10), drain: drain,
		started: make(chan struct{}), killed: make(chan struct{}),
		arrived: newSignal(), taken: newSignal(), inbox: inbox{next: 1},
	}
	if params.ProcessID = p.id; s.isBerth() {
		params.Berth.Window = window
	}
	if err := s.adopt(p); err != nil {
		return nil, err
	}
	// Encoded here, where the stack has grown already.
	call := send(conn, wire.ProcessStart, params)
	// The start is settled even if the caller leaves, so that it can be undone.
	var failure error
	c.spawn(func() {
		defer close(p.started)
		if failure = p.start(ctx, call, params); failure != nil {
			p.fail(failure)
		}
	})
	select {
	case <-p.started:
		if err = failure; err == nil {
			return p, nil
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	if refused(err) {
		s.forget(p)
	} else {
		p.Close()
	}
	return nil, err
}

// start waits for the first call, and makes it again if need be.
func (p *Process) start(ctx context.Context, call Pending[wire.StartResult], params wire.StartParams) (err error) {
	s := p.session
	for try := range maxAttempts {
		if try > 0 {
			conn, err := s.connection(ctx)
			if err != nil {
				return err
			}
			call = send(conn, wire.ProcessStart, params)
		}
		conn, request := call.conn, call.request
		unwatch := context.AfterFunc(ctx, func() { conn.withdraw(request, ctx.Err()) })
		// The end of the session fails the call, and says more than its context would.
		_, err = call.Wait(context.Background())
		unwatch()
		switch {
		case unsent(err):
		case Dropped(err):
			// The server knows the process if, and only if, the call arrived.
			if err := p.catchUp(s.ctx); err == nil {
				return nil
			} else if !refused(err) {
				return Uncertain(lost(err))
			}
		case try > 0 && refused(err) && p.catchUp(s.ctx) == nil:
			return nil // an earlier attempt was slow, and has taken the id
		default:
			return err
		}
	}
	return err
}

func (p *Process) catchUp(ctx context.Context) error {
	result, err := Call(ctx, p.session, wire.ProcessRead, p.missed())
	if err != nil && p.session.ctx.Err() != nil {
		return context.Cause(p.session.ctx)
	}
	if err == nil {
		p.merge(result)
	}
	return err
}

// Done reports whether the process has exited or is out of reach.
func (p *Process) Done() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.exit != nil || p.end != nil
}

// Resize changes the size of the terminal.
func (p *Process) Resize(ctx context.Context, rows, cols uint16) error {
	_, err := Call(ctx, p.session, wire.Resize, wire.ResizeParams{ProcessID: p.id, Rows: rows, Cols: cols})
	return err
}

// Signal sends the signal with a name such as "SIGHUP" to the process's group,
// or "SIGKILL" to all that it started.
func (p *Process) Signal(ctx context.Context, name string) (err error) {
	switch s := p.session; {
	case p.Done():
		err = os.ErrProcessDone
	case name == "SIGKILL":
		err = p.kill(ctx)
	case s.isBerth():
		_, err = CallOnce(ctx, s, wire.Signal, wire.SignalParams{ProcessID: p.id, Signal: name})
	case name == "SIGINT":
		_, err = CallOnce(ctx, s, wire.ProcessSignal, wire.InterruptParams{ProcessID: p.id, Signal: "interrupt"})
	default:
		err = Unsupported("send " + name)
	}
	return err
}

// Terminate sends SIGTERM to all that the process started. Only berth's server can.
func (p *Process) Terminate(ctx context.Context) error {
	_, err := CallOnce(ctx, p.session, wire.Signal, wire.SignalParams{ProcessID: p.id, Signal: "SIGTERM", Scope: wire.ToTree})
	return err
}

func (p *Process) kill(ctx context.Context) (err error) {
	if s := p.session; s.isBerth() {
		_, err = Call(ctx, s, wire.Signal, wire.SignalParams{ProcessID: p.id, Signal: "SIGKILL", Scope: wire.ToTree})
	} else {
		defer time.AfterFunc(s.client.timing.jam, p.unjam).Stop()
		_, err = Call(ctx, s, wire.ProcessTerminate, wire.TerminateParams{ProcessID: p.id})
	}
	return err
}

// Kill kills the process and all that it started, as soon as the server can be
// reached. The channel is closed when that is done or has become impossible.
func (p *Process) Kill() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.killing {
		p.killing = true
		p.session.client.spawn(func() {
			defer close(p.killed)
			<-p.started
			_ = p.kill(p.session.ctx) // it is refused if there is nothing to kill
		})
	}
	return p.killed
}

// Close frees the process without waiting, and kills it if it has not exited.
func (p *Process) Close() {
	s := p.session
	p.mu.Lock()
	settled := p.exit != nil && !p.killing
	p.mu.Unlock()
	if settled {
		s.forget(p)
	}
	s.client.spawn(func() {
		if !settled {
			<-p.Kill()
			p.discard()
			s.forget(p)
		}
		if s.isBerth() {
			_, _ = Call(s.ctx, s, wire.Release, wire.ProcessRef{ProcessID: p.id}) // or it expires
		}
	})
}

// discard takes the last output of a killed process, which its exit follows.
func (p *Process) discard() {
	ctx, cancel := context.WithTimeout(p.session.ctx, p.session.client.timing.resume)
	defer cancel()
	for {
		if _, err := p.Next(ctx); err != nil {
			return
		}
	}
}

// Unsupported is the error for something that a server cannot do.
func Unsupported(what string) error {
	return fmt.Errorf("%w: this server cannot %s, which `berth exec-server` can", errors.ErrUnsupported, what)
}
