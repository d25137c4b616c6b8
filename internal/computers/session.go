// Package computers is the machines as one agent's session sees them: a sandbox of its own
// called "local", and the user's lasting machines by their names.
//
// The user sets the policy when the session begins. The agent reaches another machine only
// with the user's approval, and only if that gives no more than the policy.
package computers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/desktop"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

// Local is the ID of the session's own sandbox.
const Local = "local"

// Options configure a Session.
type Options struct {
	// ID tells it from other sessions.
	ID string
	// Dir and Settings are as in [berth.Options].
	Dir      string
	Settings policy.Settings
	// Private, if set, is the absolute path of a file that the agent must not change, nor read unless it is in the project.
	Private string
	// On, if set, names the machine to begin with, whose policy then stands for itself.
	On      string
	Allowed Allowed
	Notify  func(line string)

	// top is that of the project, from [Options.Locate] on.
	top string
}

// Session is safe for concurrent use, and must be closed.
type Session struct {
	Options
	fleet *berth.Fleet
	// records only reads what the SDK does not show.
	records *fleet.Fleet
	// changing is held while the computers or the active one change, which can take long.
	changing chan struct{}
	// approved has the machine that each name stood for when the user agreed.
	approved map[string]string
	spawned  map[string]*berth.Lease
	progress atomic.Pointer[string]

	mu        sync.Mutex
	active    string
	connected map[string]*Computer
	// kinds has those of the machines that the agent may use.
	kinds    map[string]Kind
	desktops map[string]*desktop.Desktop
}

// Open connects to the first computer.
func Open(ctx context.Context, o Options) (*Session, error) {
	s := &Session{
		Options: o, records: &fleet.Fleet{Notify: o.Notify, Progress: o.Notify},
		changing: make(chan struct{}, 1), approved: map[string]string{}, spawned: map[string]*berth.Lease{}, connected: map[string]*Computer{},
		kinds: map[string]Kind{}, desktops: map[string]*desktop.Desktop{},
	}
	s.fleet = berth.NewFleet(berth.FleetOptions{Notify: o.Notify, Progress: func(line string) {
		s.progress.Store(&line)
		o.Notify(line)
	}})
	for _, id := range o.Allowed.Computers {
		s.learnKind(ctx, id)
	}
	c, err := s.Use(ctx, s.home(), nil)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	c.Done()
	return s, nil
}

// Progress returns a function for the latest line about slow work from now on, such as building an image.
func (s *Session) Progress() func() string {
	s.progress.Store(new(""))
	return func() string { return *s.progress.Load() }
}

// home is the computer that the user chose.
func (s *Session) home() string { return cmp.Or(s.On, Local) }

// Active returns the ID of the computer that calls go to.
func (s *Session) Active() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active
}

// Use makes a computer the active one, unless id is empty, and returns that. The caller calls its Done.
func (s *Session) Use(ctx context.Context, id string, ask Ask) (*Computer, error) {
	s.mu.Lock()
	id = cmp.Or(id, s.active)
	if c := s.connected[id]; c != nil && id == s.active {
		defer s.mu.Unlock()
		c.users++
		return c, nil
	}
	s.mu.Unlock()
	return s.Switch(ctx, id, ask)
}

// Switch is Use, but always looks at what the name stands for now.
func (s *Session) Switch(ctx context.Context, id string, ask Ask) (*Computer, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	machineID, err := s.admit(ctx, id, ask)
	if err != nil {
		return nil, err
	}
	return s.activate(ctx, id, machineID)
}

// Host returns the local computer for berth's own work, and leaves the active one as it is.
func (s *Session) Host(ctx context.Context) (*Computer, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return s.connect(ctx, Local, "")
}

func (s *Session) lock(ctx context.Context) (unlock func(), _ error) {
	select {
	case s.changing <- struct{}{}:
		return func() { <-s.changing }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// record returns the lease of the machine with a name, unless that is on its way out.
func (s *Session) record(ctx context.Context, id string) (*lease.Record, error) {
	if err := lease.CheckName(id); err != nil {
		return nil, err
	}
	leases, err := s.records.Leases(ctx)
	if err != nil {
		return nil, err
	}
	r, err := leases.Get(lease.ByName(id))
	if errors.Is(err, provider.UnknownMachine) || err == nil && r.Doomed() {
		return nil, provider.Errorf(provider.UnknownMachine, "there is no computer %s; `berth ls` and the action list show them", id)
	}
	return r, err
}

func (s *Session) activate(ctx context.Context, id, machineID string) (*Computer, error) {
	c, err := s.connect(ctx, id, machineID)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.active = id
	s.mu.Unlock()
	s.hangUpIdle()
	return c, nil
}

func (s *Session) connect(ctx context.Context, id, machineID string) (*Computer, error) {
	s.mu.Lock()
	old := s.connected[id]
	if old != nil && old.MachineID == machineID {
		defer s.mu.Unlock()
		old.users++
		return old, nil
	}
	s.mu.Unlock()

	c := &Computer{ID: id, MachineID: machineID, Kind: Shell, session: s, users: 1}
	var err error
	if id == Local {
		var options berth.Options
		if options, err = s.local(); err == nil {
			options.Notify = c.notify
			c.Machine, err = berth.Open(ctx, options)
		}
	} else {
		c.Machine, err = s.fleet.Attach(ctx, machineID)
		c.Spawned, c.Kind = s.spawned[id] != nil, s.learnKind(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	c.followDenials()
	s.mu.Lock()
	s.connected[id] = c
	s.mu.Unlock()
	if old != nil {
		_ = old.Close() // its machine is gone
	}
	return c, nil
}

// hangUpIdle closes the connections that nothing uses. The local sandbox would lose its files in /tmp.
func (s *Session) hangUpIdle() {
	var idle []*Computer
	s.mu.Lock()
	for id, c := range s.connected {
		if c.users == 0 && id != s.active && id != Local {
			idle = append(idle, c)
			delete(s.connected, id)
		}
	}
	s.mu.Unlock()
	for _, c := range idle {
		s.ReleaseButtons(c.ID)
		_ = c.Close() // nothing runs on it
	}
}

// reapLimit bounds the removal of what the session spawned. Sweeps finish what is left.
const reapLimit = 30 * time.Second

// Close kills the session's commands, and destroys the machines that it spawned. No call may be in progress.
func (s *Session) Close() error {
	var closing sync.WaitGroup
	s.mu.Lock()
	for id, c := range s.connected {
		closing.Go(func() { _ = c.Close() }) // whatever the connection says, it is over
		delete(s.connected, id)
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), reapLimit)
	defer cancel()
	for id, l := range s.spawned {
		closing.Go(func() {
			if err := s.fleet.Remove(ctx, l.MachineID); err != nil && !errors.Is(err, provider.UnknownMachine) {
				s.Notify(fmt.Sprintf("%s is left for `berth gc`: %v", id, err))
			}
		})
	}
	closing.Wait()
	return errors.Join(s.fleet.Close(), s.records.Close())
}
