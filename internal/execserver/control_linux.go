package execserver

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/wire"
)

// grace is how long a graceful terminate lets handlers run.
const grace = 200 * time.Millisecond

func (c *conn) process(id string) (*process, error) {
	if p := c.session.find(id); p != nil {
		return p, nil
	}
	return nil, wire.Errorf(wire.InvalidRequest, "unknown process id %s", clip(id))
}

func (c *conn) read(r reply[wire.ReadResult], params *wire.ReadParams) {
	p, err := c.process(params.ProcessID)
	if err != nil {
		r.fail(err)
		return
	}
	result, changed := p.snapshot(params)
	if changed == nil || params.WaitMs == 0 {
		r.send(result, nil)
		return
	}
	c.aside(r.id, func() {
		limit := time.NewTimer(milliseconds(params.WaitMs))
		defer limit.Stop()
		for waiting := true; waiting; {
			select {
			case <-changed:
				_, changed = p.snapshot(&wire.ReadParams{AfterSeq: params.AfterSeq, MaxBytes: new(uint64)})
				waiting = changed != nil
			case <-limit.C:
				waiting = false
			case <-c.ctx.Done():
				return
			}
		}
		// One at a time, or a client that does not read would have a copy kept for each.
		c.answering.Lock()
		defer c.answering.Unlock()
		result, _ := p.snapshot(params)
		r.send(result, nil)
	})
}

func milliseconds(n uint64) time.Duration {
	const year = 365 * 24 * time.Hour
	return time.Duration(min(n, uint64(year/time.Millisecond))) * time.Millisecond
}

func (c *conn) write(r reply[wire.Status], params *wire.WriteParams) {
	switch p := c.session.find(params.ProcessID); {
	case params.WriteID == "":
		r.fail(wire.Errorf(wire.InvalidParams, "writeId must not be empty"))
	case len(params.WriteID) > maxWriteID:
		r.fail(wire.Errorf(wire.InvalidParams, "writeId must not exceed %d bytes", maxWriteID))
	case p == nil:
		r.send(wire.Status{Status: wire.UnknownProcess}, nil)
	case p.stdin == nil:
		r.send(wire.Status{Status: wire.StdinClosed}, nil)
	default:
		if status, later, err := p.stdin.write(params.WriteID, params.Chunk, r.send); !later {
			r.send(status, err)
		}
	}
}

func (c *conn) interrupt(params *wire.InterruptParams) (wire.Empty, error) {
	if p := c.session.find(params.ProcessID); p != nil && p.running() {
		p.command.Signal(sandbox.ToGroup, unix.SIGINT)
	}
	return wire.Empty{}, nil
}

// terminate leaves alone what a command that has exited put in the background:
// Codex terminates every command, and servers must live on.
func (c *conn) terminate(params *wire.TerminateParams) (wire.TerminateResult, error) {
	p := c.session.find(params.ProcessID)
	running := p != nil && p.running()
	switch {
	case running && params.Graceful:
		p.command.Signal(sandbox.ToTree, unix.SIGTERM)
		time.AfterFunc(grace, func() { p.command.Signal(sandbox.ToTree, unix.SIGKILL) })
	case running:
		p.command.Signal(sandbox.ToTree, unix.SIGKILL)
	}
	return wire.TerminateResult{Running: running}, nil
}

func (c *conn) closeStdin(params *wire.ProcessRef) (wire.Empty, error) {
	p, err := c.process(params.ProcessID)
	if err == nil && p.stdin != nil {
		p.stdin.close()
	}
	return wire.Empty{}, err
}

func (c *conn) resize(params *wire.ResizeParams) (wire.Empty, error) {
	p, err := c.process(params.ProcessID)
	if err == nil {
		err = p.resize(params.Rows, params.Cols)
	}
	return wire.Empty{}, err
}

func (p *process) resize(rows, cols uint16) (err error) {
	switch {
	case rows == 0 || cols == 0:
		err = wire.Errorf(wire.InvalidParams, "rows and cols must be greater than zero")
	case p.command.Terminal() == nil:
		err = wire.Errorf(wire.InvalidRequest, "process %s has no terminal", p.id)
	default:
		p.stdin.control(func(fd int) { err = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols}) })
	}
	return err
}

func (c *conn) signal(params *wire.SignalParams) (wire.Empty, error) {
	const lastSignal = 64
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(params.Signal), "SIG"))
	if n, err := strconv.Atoi(params.Signal); err == nil {
		sig = unix.Signal(n)
	}
	if sig < 1 || sig > lastSignal {
		return wire.Empty{}, wire.Errorf(wire.InvalidParams, "unknown signal `%s`: want a name such as SIGTERM, or a number", clip(params.Signal))
	}
	p, err := c.process(params.ProcessID)
	if err != nil {
		return wire.Empty{}, err
	}
	switch params.Scope {
	case wire.ToProcess:
		p.command.Signal(sandbox.ToProcess, sig)
	case wire.ToTree:
		p.command.Signal(sandbox.ToTree, sig)
	default:
		p.command.Signal(sandbox.ToGroup, sig)
	}
	return wire.Empty{}, nil
}

func (c *conn) list(*wire.Empty) (result wire.ListResult, _ error) {
	for _, p := range c.session.all() {
		result.Processes = append(result.Processes, p.describe())
	}
	return result, nil
}

func (c *conn) ack(params *wire.AckParams) (wire.Empty, error) {
	p, err := c.process(params.ProcessID)
	if err == nil {
		p.acknowledge(params.Seq)
	}
	return wire.Empty{}, err
}

func (c *conn) release(params *wire.ProcessRef) (wire.Empty, error) {
	switch p := c.session.find(params.ProcessID); {
	case p == nil:
	case p.running():
		return wire.Empty{}, wire.Errorf(wire.InvalidRequest, "process %s is still running", p.id)
	default:
		p.release()
		c.session.remove(p)
	}
	return wire.Empty{}, nil
}
