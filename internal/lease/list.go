package lease

import (
	"context"
	"sync"
	"time"

	"github.com/berth-sh/berth/provider"
)

// Status is how a machine is doing.
type Status string

// The statuses.
const (
	Running  Status = "running"
	Stopped  Status = "stopped"
	Creating Status = "creating"
	// Ending is a machine whose clean-up is owed.
	Ending Status = "pending_cleanup"
	// Overdue is one whose time is up, and Gone one that its provider does not have.
	Overdue Status = "expired"
	Gone    Status = "gone"
	// Unreachable is one whose provider did not answer.
	Unreachable Status = "unreachable"
	Broken      Status = "broken"
)

// listLimit is how long a provider has to say which machines run.
const listLimit = 10 * time.Second

// Listed is a lease that holds a machine.
type Listed struct {
	*Record
	Status Status
	// Problem says why it is Unreachable or Broken.
	Problem error
}

// List asks each place once, and all at a time.
func (m *Manager) List(ctx context.Context) ([]Listed, error) {
	records, err := m.Held()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	listed := make([]Listed, len(records))
	places := map[string]func() ([]provider.Found, error){}
	var asking sync.WaitGroup
	for i, r := range records {
		l := &listed[i]
		var p provider.Provider
		if *l, p = m.describe(r); p == nil {
			continue
		}
		where := r.Machine.Settings
		where.Dir, where.OwnDir, where.Bare, where.Image, where.Private = "", false, false, "", nil
		key := digest(r.Machine.Provider, where)
		if places[key] == nil {
			places[key] = sync.OnceValues(func() ([]provider.Found, error) { return p.List(ctx, m.store.installation, r.Machine.Settings) })
		}
		ask := places[key]
		asking.Go(func() { l.note(ask()) })
	}
	asking.Wait()
	return listed, nil
}

// describe returns the provider to ask, unless the record says enough.
func (m *Manager) describe(r *Record) (Listed, provider.Provider) {
	p, err := m.providerOf(r)
	switch {
	case r.Broken != nil:
		return Listed{r, Broken, r.Broken}, nil
	case !r.Machine.Ready && r.State == Active && m.claimed(r):
		return Listed{r, Creating, nil}, nil
	case r.State == PendingCleanup || !r.Machine.Ready:
		return Listed{r, Ending, nil}, nil
	case r.overdue(m.Now()):
		return Listed{r, Overdue, nil}, nil
	case err != nil:
		return Listed{r, Unreachable, err}, nil
	}
	return Listed{r, Gone, nil}, p
}

func (l *Listed) note(found []provider.Found, err error) {
	if err != nil {
		l.Status, l.Problem = Unreachable, err
	}
	for _, f := range found {
		// A plain machine has no process of its own to be running.
		if f.ID == l.Machine.ID && (f.Running || l.Machine.Plain && l.State == Active) {
			l.Status = Running
		} else if f.ID == l.Machine.ID {
			l.Status = Stopped
		}
	}
}

// Installation returns the label that all of these leases' machines have.
func (m *Manager) Installation() string { return m.store.installation }

// Holds reports whether a lease answers for the machine with an ID.
func (m *Manager) Holds(machineID string) (held bool, err error) {
	err = m.store.change(func(t *tx) error {
		held = t.one(holdsMachine, machineID) != nil
		return nil
	})
	return held, err
}
