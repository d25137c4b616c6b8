package fleet

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/provider"
)

// Tether is a caller's one connection to a machine. If that is lost, the next use makes another.
type Tether struct {
	fleet *Fleet
	// key finds the same machine, and never a later one with its name.
	key     lease.Key
	link    atomic.Pointer[lease.Link]
	denials doors.Denials
	// once keeps it from connecting again.
	once bool
	// open ends when Close begins.
	open  context.Context
	close context.CancelFunc
	// turn is held to replace link, and guards what follows.
	turn chan struct{}
	// hangUp collects the last notices.
	hangUp func()
}

// Tie takes link over. With byLease, the Tether works only while that lease is active.
// With an error, the Tether works but the machine may lack some of its doors.
func (f *Fleet) Tie(ctx context.Context, link *lease.Link, byLease bool) (*Tether, error) {
	t := &Tether{fleet: f, key: lease.ByName(link.Record.Machine.ID), turn: make(chan struct{}, 1)}
	t.open, t.close = context.WithCancel(context.Background())
	if byLease {
		t.key = lease.ByID(link.Record.ID)
	}
	return t, t.adopt(ctx, link)
}

// Borrow is Tie for a [lease.Visitor], which cannot connect again while it has the claim.
func (f *Fleet) Borrow(ctx context.Context, link *lease.Link, withDoors bool) (*Tether, error) {
	t := &Tether{fleet: f, once: true, turn: make(chan struct{}, 1), hangUp: func() {}}
	t.open, t.close = context.WithCancel(context.Background())
	if withDoors {
		return t, t.adopt(ctx, link)
	}
	t.link.Store(link)
	return t, nil
}

func (t *Tether) adopt(ctx context.Context, link *lease.Link) error {
	t.link.Store(link)
	if t.hangUp = func() {}; link.Session != nil {
		t.hangUp = follow(link.Session, t.notifier(link))
	}
	return t.openDoors(ctx, link)
}

// notifier returns what tells the user of the notices of link's machine.
func (t *Tether) notifier(link *lease.Link) func(string) {
	if link.Record.Machine.Ready {
		return t.fleet.Notify
	}
	return func(line string) { t.fleet.Notify(doors.WithFlagCures(line)) }
}

// follow passes on a machine's notices, until the function that it returns has had the last.
func follow(session *mux.Session, notify func(string)) func() {
	enough, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		stream, err := session.Open(context.Background(), mux.Request{Service: mux.Notices})
		if err != nil {
			return
		}
		go func() {
			select {
			case <-enough:
				_ = stream.CloseWrite()
			case <-done:
			}
		}()
		for line := ""; mux.ReadMessage(stream, &line) == nil; {
			notify(line)
		}
	}()
	return sync.OnceFunc(func() {
		close(enough)
		select {
		case <-done:
		case <-time.After(time.Second):
		}
	})
}

// Last returns the newest link, which may have been lost.
func (t *Tether) Last() *lease.Link { return t.link.Load() }

// Link returns one that is not known to be lost.
func (t *Tether) Link(ctx context.Context) (*lease.Link, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	old := t.Last()
	switch {
	case t.open.Err() != nil:
		return nil, execclient.ErrClosed
	case old.Session == nil || !old.Session.Ended():
		return old, nil
	case t.once:
		return nil, execclient.ErrLost
	}
	leases, err := t.fleet.Leases(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()
	link, err := leases.Reach(ctx, t.key)
	if err != nil && t.open.Err() != nil {
		err = execclient.ErrClosed
	} else if errors.Is(err, provider.UnknownMachine) {
		err = provider.Errorf(provider.Gone, "%s has been removed", old.Record.Title())
	}
	if err != nil {
		return nil, err
	}
	if err := t.adopt(ctx, link); err != nil {
		t.fleet.Notify(err.Error())
	}
	return link, nil
}

// Calls returns a new stream for the exec-server protocol.
func (t *Tether) Calls(ctx context.Context, resumable bool) (io.ReadWriteCloser, error) {
	link, err := t.Link(ctx)
	if err != nil {
		return nil, err
	}
	return Calls(ctx, link, resumable)
}

// Close disconnects for good, and interrupts a Link that is connecting.
func (t *Tether) Close() {
	t.close()
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	t.hangUp()
	t.Last().Close()
}
