package fleet

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/egress"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/mux"
)

// carrier makes the connections of a remote machine.
type carrier struct {
	tether *Tether
	link   *lease.Link
	leases *lease.Manager
	gate   egress.Gate
	slots  chan struct{}

	// reading guards plan.
	reading sync.Mutex
	plan    doors.Plan
}

const (
	// maxCarried bounds the connections at once.
	maxCarried = 1024
	// takers is how many can begin in one round trip.
	takers = 8
)

func (c *carrier) start(s doors.Setup) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-c.link.Session.Done()
		cancel()
	}()
	c.slots = make(chan struct{}, maxCarried)
	c.gate.Denied, c.gate.Cure, c.gate.Reconsider = c.denied, doors.MachineCure(c.link.Record.Title()), c.reconsider
	c.gate.Configure(s.Outside)
	c.tether.denials.Tell(c.tether.notifier(c.link), c.gate.Cure)
	go func() {
		if !c.take(ctx) {
			return
		}
		for range takers {
			go func() {
				for c.take(ctx) {
				}
			}()
		}
	}()
	if len(s.Publish) > 0 {
		c.publish(ctx, s.Publish)
	}
}

// denied also tells the machine, for whoever watches that.
func (c *carrier) denied(d egress.Denial) {
	c.tether.denials.Add(d)
	data, _ := json.Marshal(d) // it has only plain data
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.link.Session.Ask(ctx, mux.Request{Service: mux.Blocked, Order: data})
}

// reconsider takes up what `berth allow` has recorded.
func (c *carrier) reconsider() {
	c.reading.Lock()
	defer c.reading.Unlock()
	if r, err := c.leases.Get(lease.ByID(c.link.Record.ID)); err == nil && !reflect.DeepEqual(r.Doors(), c.plan) {
		c.plan = r.Doors()
		s, _ := c.plan.Setup(c.tether.fleet.caller(c.leases, c.link)) // what is missing has been said
		c.gate.Configure(s.Outside)
	}
}

// take waits for one departure, and reports whether there may be more.
func (c *carrier) take(ctx context.Context) bool {
	c.slots <- struct{}{}
	stream, err := c.link.Session.Open(ctx, mux.Request{Service: mux.Depart})
	if err != nil {
		<-c.slots
		return false
	}
	go func() {
		defer func() { <-c.slots }()
		defer stream.Close() //nolint:errcheck // nobody is left to tell
		var d doors.Departure
		if err := mux.ReadSmallMessage(stream, &d); err == nil && d.Knock {
			c.gate.Knock(d.Port)
		} else if err == nil {
			c.gate.Serve(ctx, stream, d.Target)
		}
	}()
	return true
}

// publish takes the ports over from another caller that has them, once that has left.
func (c *carrier) publish(ctx context.Context, ports []config.Ports) {
	stop, err := doors.Publish(ports, false, func(ctx context.Context, port uint16) (egress.Conn, error) {
		return c.link.Session.Open(ctx, mux.Request{Service: mux.Dial, Port: port})
	})
	switch {
	case err == nil:
		context.AfterFunc(ctx, stop)
	case !errors.Is(err, syscall.EADDRINUSE):
		c.tether.fleet.Notify(err.Error())
	case ctx.Err() == nil:
		time.AfterFunc(time.Second, func() { c.publish(ctx, ports) })
	}
}
