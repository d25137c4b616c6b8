package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/egress"
	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/launch"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/resident"
	"github.com/berth-sh/berth/internal/sandbox"
)

// service serves one stream, and returns when it is done with it or ctx ends.
type service func(g *guest, ctx context.Context, t *task)

var services = map[mux.Service]service{
	mux.Calls:   (*guest).calls,
	mux.Notices: (*guest).tell,
	mux.Dial:    (*guest).dial,
	mux.Listen:  (*guest).listen,
	mux.Accept:  (*guest).accept,
	mux.Channel: (*guest).channel,
	mux.Furnish: (*guest).furnish,
	mux.Depart:  (*guest).handOut,
	mux.Denials: (*guest).followDenials,
	mux.Kill:    (*guest).kill,
	mux.Abort:   (*guest).abort,
	mux.SyncIn:  (*guest).sync,
	mux.SyncOut: (*guest).sync,
	mux.Tree:    (*guest).tree,
	mux.Worker:  (*guest).work,
	mux.Begin:   (*guest).beginWork,
	mux.Halt:    (*guest).haltWork,
	mux.Desktop: (*guest).visitDesktop,

	mux.Detached: (*guest).detach,
	mux.Watch:    (*guest).watchDir,
	mux.Activity: (*guest).showActivity,
	mux.Blocked:  (*guest).hearBlocked,
	mux.Onlook:   (*guest).onlook,
}

var verbs = []capability.Verb{
	capability.Resume, capability.Release, capability.Destroy,
	capability.Execute, capability.SyncIn, capability.SyncOut, capability.DuplexOpen,
}

// silentPeriods is how long a caller on another host may not answer, about two
// minutes, before its commands are killed.
const silentPeriods = 12

// caller is one connection.
type caller struct {
	// label marks its commands.
	label      uint32
	departures chan departure
	// carrying ends once it will take no more of those.
	carrying     context.Context
	stopCarrying context.CancelFunc

	mu    sync.Mutex
	tasks map[uint32]*task
}

// task is one stream.
type task struct {
	*mux.Stream
	request mux.Request
	caller  *caller
	cancel  context.CancelFunc
	done    chan struct{}
	// These are for other streams to find. The caller's lock guards them.
	listener *executor.Listener
	process  *executor.Process
	worker   *launch.Process
	conn     egress.Conn
}

func (g *guest) hello() mux.Hello {
	report := g.report()
	return mux.Hello{
		Machine: g.config.ID, Verbs: verbs, Dir: g.config.Dir, Bare: g.config.Bare, Notices: g.notices.take(),
		Enforcement:    mux.Enforcement{Tier: string(report.Tier), Missing: report.Missing},
		SharedLoopback: g.sharesLoopback(), MayGetHosts: !g.online(), WantsDoors: g.doors.wanting.Load(),
		Desktop: g.desktop.orders != nil, NoDesktop: g.desktop.problem,
	}
}

func (g *guest) report() sandbox.Report {
	report := g.server.Host().Report()
	if g.inPod {
		report.Tier, report.Missing = sandbox.Container, slices.Concat(g.podLacks, report.Missing)
	}
	return report
}

func (g *guest) sharesLoopback() bool {
	tier := g.report().Tier
	return tier == sandbox.Landlock || tier == sandbox.Namespaces && g.online()
}

func (g *guest) online() bool {
	return g.server.Host().HasNetwork()
}

func (g *guest) client() *executor.Client { return g.server.Host().Lasting() }

func (g *guest) serve(conn *net.UnixConn) {
	defer g.settle.Reset(settleAfter)
	defer g.idle.hold()()
	link, manner := resident.Greeted(conn)
	if manner == resident.Express {
		g.express(conn)
	}
	if link == nil {
		return
	}
	session, err := mux.Greet(link, g.hello())
	if err != nil {
		return
	}
	defer session.Close() //nolint:errcheck // nobody is left to tell
	if manner == resident.Relayed {
		go session.Watch(silentPeriods)
	}
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	c := g.callers.add(ctx)
	defer g.callers.remove(c)
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		// Noted here, in order, so that an Abort finds it.
		ctx, cancel := context.WithCancel(ctx)
		t := &task{Stream: stream, caller: c, cancel: cancel, done: make(chan struct{})}
		c.update(func() { c.tasks[t.ID()] = t })
		go g.perform(ctx, t)
	}
}

func (c *caller) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// target returns a copy of the task that t's request names, which is zero if that has ended.
func (t *task) target() (other task) {
	t.caller.update(func() {
		if found := t.caller.tasks[t.request.Stream]; found != nil && found != t {
			other = task{Stream: found.Stream, cancel: found.cancel, done: found.done, listener: found.listener, process: found.process, worker: found.worker, conn: found.conn}
		}
	})
	return other
}

func (g *guest) perform(ctx context.Context, t *task) {
	defer close(t.done)
	defer t.caller.update(func() { delete(t.caller.tasks, t.ID()) })
	defer t.cancel()
	context.AfterFunc(ctx, func() { _ = t.Close() })
	if mux.ReadMessage(t, &t.request) != nil {
		return
	}
	if serve := services[t.request.Service]; serve != nil {
		serve(g, ctx, t)
	} else {
		_ = t.Reply(fmt.Errorf("%w: berth in this machine is too old for %q; make the machine anew", errors.ErrUnsupported, t.request.Service))
	}
}

func (g *guest) calls(ctx context.Context, t *task) {
	g.server.ServeCaller(ctx, t, t.request.Resumable, t.caller.label)
}

func (g *guest) abort(_ context.Context, t *task) {
	switch other := t.target(); {
	case other.conn != nil:
		other.finishConn()
	case other.cancel != nil:
		other.cancel()
		<-other.done
	}
	_ = t.Reply(nil)
}
