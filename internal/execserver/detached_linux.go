package execserver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/detached"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/wire"
)

// Detached has the commands of a lasting machine that belong to no client.
type Detached struct {
	server *Server
	// session has no connection, and ends with the server.
	session *session
	// lastID numbers processes and writes.
	lastID atomic.Uint64

	// starting is held to add to jobs, and mu to read or change it.
	starting, mu sync.Mutex
	jobs         []*job
}

// job is a process that is running, or whose end nobody has heard.
type job struct {
	*process
	info     detached.Info
	timedOut atomic.Bool
	// The process's lock guards these.
	followers []*Follower
	forgotten bool
}

// Detached must be called once, in a lasting machine.
func (s *Server) Detached() (*Detached, error) {
	session, err := s.attach("")
	return &Detached{server: s, session: session}, err
}

func (d *Detached) nextID() string { return strconv.FormatUint(d.lastID.Add(1), 10) }

// Start returns a command's first Follower. label is as in [sandbox.Command].
func (d *Detached) Start(spec detached.Spec, label uint32) (*Follower, error) {
	d.starting.Lock()
	defer d.starting.Unlock()
	if err := d.makeRoom(); err != nil {
		return nil, err
	}
	p, err := d.server.launch(d.session, label, &wire.StartParams{
		ProcessID: d.nextID(), Argv: spec.Argv, Cwd: wire.Path(spec.Dir), Env: spec.Env, TTY: spec.Size != detached.Size{}, PipeStdin: spec.Stdin,
		EnvPolicy: &wire.EnvPolicy{Inherit: wire.InheritAll, IgnoreDefaultExcludes: true}, Berth: wire.StartOptions{Rows: spec.Size.Rows, Cols: spec.Size.Cols},
	})
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Data.Kind != wire.SandboxUnavailable && refusal.Data.Kind != wire.SandboxPreparation {
		return nil, mux.Refusal(fs.ErrInvalid, refusal.Message)
	} else if err != nil {
		return nil, err
	}
	j := &job{process: p, info: detached.Info{PID: p.command.PID(), Spec: spec}}
	p.unannounced = true
	first := d.follow(j)
	d.add(j)
	d.session.add(p)
	p.run()
	go d.outlive(j)
	return first, nil
}

// makeRoom forgets the oldest that has ended, if need be.
func (d *Detached) makeRoom() error {
	all := d.all()
	if len(all) < detached.MaxRunning {
		return nil
	}
	if i := slices.IndexFunc(all, func(j *job) bool { return !j.running() }); i >= 0 {
		d.forget(all[i])
		return nil
	}
	return fmt.Errorf("%w: %d commands are running", mux.ErrBusy, len(all))
}

func (d *Detached) all() []*job {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.jobs)
}

func (d *Detached) add(j *job) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// A sandbox that was built anew numbers its processes from the start.
	const beyondPIDs = 1 << 22
	for slices.ContainsFunc(d.jobs, func(other *job) bool { return other.info.PID == j.info.PID }) {
		j.info.PID += beyondPIDs
	}
	d.jobs = append(d.jobs, j)
}

// outlive keeps to the command's time limit, and forgets it a while after its end.
func (d *Detached) outlive(j *job) {
	if limit := j.info.Spec.Limit(); limit > 0 {
		defer time.AfterFunc(limit, func() {
			j.timedOut.Store(true)
			j.command.Signal(sandbox.ToTree, unix.SIGKILL)
		}).Stop()
	}
	<-j.command.Done()
	id := j.id // and not j, which is most often forgotten long before
	time.AfterFunc(retention, func() {
		for _, old := range d.all() {
			if old.id == id {
				d.forget(old)
			}
		}
	})
}

func (d *Detached) forget(j *job) {
	d.mu.Lock()
	d.jobs = slices.DeleteFunc(d.jobs, func(other *job) bool { return other == j })
	d.mu.Unlock()
	d.session.remove(j.process)
	j.mu.Lock()
	j.forgotten = true
	unread := len(j.followers) == 0
	j.mu.Unlock()
	if unread {
		j.release()
	}
}

func (d *Detached) find(of detached.Selector, endedToo bool) (*job, error) {
	for _, j := range slices.Backward(d.all()) {
		if (j.info.PID == of.PID || of.PID == 0 && of.Tag != "" && j.info.Spec.Tag == of.Tag) && (endedToo || j.running()) {
			return j, nil
		}
	}
	if of.PID == 0 {
		return nil, mux.Refusal(fs.ErrNotExist, fmt.Sprintf("no process with the tag %q is running", clip(of.Tag)))
	}
	return nil, mux.Refusal(fs.ErrNotExist, fmt.Sprintf("no process %d is running", of.PID))
}

// Follow returns another Follower.
func (d *Detached) Follow(of detached.Selector) (*Follower, error) {
	j, err := d.find(of, true)
	if err != nil {
		return nil, err
	}
	return d.follow(j), nil
}

// List returns those that are running.
func (d *Detached) List() (running []detached.Info) {
	for _, j := range d.all() {
		if j.running() {
			running = append(running, j.info)
		}
	}
	return running
}

// Do carries out an order that has no answer.
func (d *Detached) Do(ctx context.Context, o detached.Order) error {
	j, err := d.find(o.Of, false)
	switch {
	case err != nil:
		return err
	case o.Op == detached.OpSignal && o.Signal == unix.SIGKILL:
		j.command.Signal(sandbox.ToTree, o.Signal)
		select {
		case <-j.command.Done():
		case <-ctx.Done():
		}
	case o.Op == detached.OpSignal:
		j.command.Signal(sandbox.ToGroup, o.Signal)
	case o.Op == detached.OpResize:
		if err := j.resize(o.Size.Rows, o.Size.Cols); err != nil {
			return mux.Refusal(fs.ErrInvalid, err.Error())
		}
	case o.Op != detached.OpWrite && o.Op != detached.OpCloseStdin:
		return fmt.Errorf("%w: berth in this machine is too old for %q", errors.ErrUnsupported, o.Op)
	case j.stdin == nil:
		return mux.Refusal(fs.ErrInvalid, "the process was started without stdin")
	case o.Op == detached.OpCloseStdin:
		j.stdin.close()
	default:
		return j.stdin.await(ctx, d.nextID(), o.Data)
	}
	return nil
}

// await returns once the data is queued, or taken if much is.
func (in *input) await(ctx context.Context, id string, data []byte) error {
	taken := make(chan error, 1)
	status, later, err := in.write(id, data, func(_ wire.Status, err error) { taken <- err })
	if later {
		select {
		case err = <-taken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err == nil && status != accepted {
		return mux.Refusal(fs.ErrInvalid, "the process's stdin is closed")
	}
	return err
}
