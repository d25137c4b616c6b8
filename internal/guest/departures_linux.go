package guest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/egress"
	"github.com/berth-sh/berth/internal/mux"
)

// callers are those that are attached, oldest first.
type callers struct {
	mu        sync.Mutex
	attached  []*caller
	lastLabel uint32
}

func (cs *callers) add(attached context.Context) *caller {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.lastLabel++
	c := &caller{label: cs.lastLabel, departures: make(chan departure), tasks: map[uint32]*task{}}
	c.carrying, c.stopCarrying = context.WithCancel(attached)
	cs.attached = append(cs.attached, c)
	return c
}

func (cs *callers) remove(c *caller) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.attached = slices.DeleteFunc(cs.attached, func(other *caller) bool { return other == c })
}

// carrierOf prefers the caller that started a command, since a connection ends with its
// carrier. Failing that, the oldest is the likeliest to stay. It may return nil.
func (cs *callers) carrierOf(label uint32) (carrier *caller) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.attached {
		if c.carrying.Err() == nil && (carrier == nil || c.label == label) {
			carrier = c
		}
	}
	return carrier
}

// departure is a connection on its way to a caller, or a knock.
type departure struct {
	doors.Departure
	conn egress.Conn
	done chan struct{}
}

// takeLimit is how long a caller has to take a departure. It may be suspended.
const takeLimit = 30 * time.Second

// Serve implements [inlet.Exit].
func (g *guest) Serve(ctx context.Context, conn egress.Conn, t egress.Target, label uint32) {
	if gate := g.doors.gate.Load(); gate != nil {
		gate.Serve(ctx, conn, t)
		return
	}
	d := departure{doors.Departure{Target: t}, conn, make(chan struct{})}
	if !g.depart(ctx, d, label) {
		egress.Refuse(conn, "this machine reaches the network only through a caller, and none is attached")
		return
	}
	<-d.done
}

// Knock implements [inlet.Exit].
func (g *guest) Knock(port uint16, label uint32) {
	if gate := g.doors.gate.Load(); gate != nil {
		gate.Knock(port)
		return
	}
	ctx, cancel := context.WithTimeout(g.ctx, time.Second)
	defer cancel()
	g.depart(ctx, departure{Departure: doors.Departure{Target: egress.Target{Port: port}, Knock: true}}, label)
}

func (g *guest) depart(ctx context.Context, d departure, label uint32) (taken bool) {
	ctx, cancel := context.WithTimeout(ctx, takeLimit)
	defer cancel()
	for c := g.callers.carrierOf(label); c != nil && ctx.Err() == nil; c = g.callers.carrierOf(label) {
		select {
		case c.departures <- d:
			return true
		case <-c.carrying.Done():
		case <-ctx.Done():
		}
	}
	return false
}

func (*guest) onlook(_ context.Context, t *task) {
	t.caller.stopCarrying()
	_ = t.Reply(nil)
}

// handOut gives a caller the next departure.
func (g *guest) handOut(ctx context.Context, t *task) {
	select {
	case d := <-t.caller.departures:
		announce := func() { _ = mux.WriteMessage(t, d.Departure) }
		if d.Knock {
			_ = t.Reply(nil)
			announce()
			return
		}
		defer close(d.done)
		t.carry(ctx, d.conn, announce)
	case <-ctx.Done():
	}
}
