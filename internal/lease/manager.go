package lease

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth/provider"
)

// Options configure a Manager. Those from Plugin on may be nil.
type Options struct {
	// Dir is where the records are.
	Dir       string
	Providers map[string]provider.Provider
	// Guest, Notify and Progress are as in a [provider.Spec].
	Guest            func(arch string) (string, error)
	Notify, Progress func(line string)

	// Plugin returns the provider with a name that Providers lacks, for a machine that works on
	// project. It returns neither that nor an error if there is none. Plugins names all there may be.
	Plugin  func(name, project string) (provider.Provider, error)
	Plugins func() []string
	// Salvage saves the work in a checkout that is about to be destroyed.
	Salvage Visitor
	// Forget removes what else this host keeps for the machine with an ID.
	Forget func(id string) error

	// Now and Sleep are the clock for deadlines and for the waits between attempts.
	Now   func() time.Time
	Sleep func(context.Context, time.Duration) error
}

// Manager acquires and ends leases. It is safe for concurrent use.
type Manager struct {
	Options
	store   *store
	holders holders
	self    token
	// holding is set once a run is tied to this process.
	holding atomic.Bool
	// spentReserve is set once this has taken the reserve away.
	spentReserve atomic.Bool
}

// Open returns a Manager, which the caller closes.
func Open(ctx context.Context, o Options) (m *Manager, err error) {
	m = &Manager{Options: o, holders: holders(filepath.Join(o.Dir, holdersDir))}
	m.self.dir = m.holders
	if m.Now == nil {
		m.Now = time.Now
	}
	if m.Sleep == nil {
		m.Sleep = sleep
	}
	err = m.withReserve(func() (err error) {
		m.store, err = openStore(ctx, o.Dir)
		return err
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends the runs that are tied to this process.
func (m *Manager) Close() error {
	if m.self.drop(); m.holding.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), passingLimit)
		defer cancel()
		for more := true; more && ctx.Err() == nil; {
			_, more, _ = m.sweep(ctx, nil) // the records have it all
		}
	}
	err := m.store.explain(m.store.db.Close())
	if m.spentReserve.Load() {
		_ = m.keepReserve() // or else the next machine's making does
	}
	return err
}

// errClaimed makes [Manager.whenFree] wait and try again.
var errClaimed = errors.New("another berth is working on the machine")

func (m *Manager) claimed(r *Record) bool { return r != nil && m.holders.alive(r.Claimant) }

// whenFree repeats a transaction while it finds that another has the claim.
func (m *Manager) whenFree(ctx context.Context, work func(*tx) error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := m.store.change(work); !errors.Is(err, errClaimed) {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return fmt.Errorf("%w: %w", errClaimed, err)
		}
	}
}

// Key finds a lease.
type Key struct {
	where condition
	value string
}

// ByName finds the lease that holds the machine with a name, or else with that ID.
func ByName(name string) Key { return Key{holdsNameOrMachine, name} }

// ByID finds a lease by its own ID.
func ByID(id string) Key { return Key{hasID, id} }

func (m *Manager) find(t *tx, k Key) (*Record, error) {
	r := t.one(k.where, k.value)
	switch {
	case r == nil:
		if err := CheckName(k.value); err != nil {
			return nil, err
		}
		return nil, provider.Errorf(provider.UnknownMachine, "there is no machine %s; `berth ls` lists them, and `berth up` makes one", k.value)
	case m.claimed(r):
		return nil, errClaimed
	}
	return r, nil
}

// Get returns a lease as it stands.
func (m *Manager) Get(k Key) (r *Record, err error) {
	err = m.store.change(func(t *tx) (err error) {
		if r = t.one(k.where, k.value); r == nil {
			_, err = m.find(t, k)
		}
		return err
	})
	return r, err
}
