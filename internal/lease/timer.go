package lease

import (
	"context"
	"errors"
	"time"
)

// Timer ends a lease at a time that can be moved. Unlike a time to live, only a sweep heeds it.
type Timer struct {
	// Until is zero if there is no timer. It is Term ahead again when a stopped machine is resumed.
	Until time.Time     `json:"until,omitzero"`
	Term  time.Duration `json:"term,omitempty"`
	// Keep stops the machine, which must have a name, and does not destroy it.
	Keep bool `json:"keep,omitempty"`
}

func (t *Timer) wind(now time.Time) {
	if t.Term > 0 {
		t.Until = now.Add(t.Term)
	}
}

// Lapsed reports whether the next sweep will end the lease for its timer.
func (r *Record) Lapsed(now time.Time) bool {
	return r.State == Active && !r.Timer.Until.IsZero() && !now.Before(r.Timer.Until)
}

func (r *Record) lapse(now time.Time) {
	if r.Timer.Keep {
		r.end(now, Released, true, "its timeout has passed")
	} else {
		r.end(now, Expired, false, "its timeout has passed")
	}
}

// ErrStopped is the error of a call that would have had to resume a machine.
var ErrStopped = errors.New("the machine is stopped")

// Renew sets the timer of an active lease to term from now. With onlyLater it takes no time away.
func (m *Manager) Renew(ctx context.Context, k Key, term time.Duration, onlyLater bool) (r *Record, err error) {
	err = m.whenFree(ctx, func(t *tx) (err error) {
		now := m.Now()
		switch r, err = m.find(t, k); {
		case err != nil:
			return err
		case r.Broken != nil || r.State != Active || r.Lapsed(now):
			return ErrStopped
		case !onlyLater || now.Add(term).After(r.Timer.Until):
			r.Timer.Term = term
			r.Timer.wind(now)
			t.put(r)
		}
		return nil
	})
	return r, err
}

// SetTerm sets how long a lease's timer runs when it is next resumed.
func (m *Manager) SetTerm(ctx context.Context, k Key, term time.Duration) error {
	return m.whenFree(ctx, func(t *tx) error {
		r, err := m.find(t, k)
		if err == nil && r.Broken == nil {
			r.Timer.Term = term
			t.put(r)
		}
		return err
	})
}

// Held returns the leases that hold a machine, oldest first. Unlike List, it asks no provider.
func (m *Manager) Held() (records []*Record, err error) {
	err = m.store.change(func(t *tx) error { records = t.all(holds); return nil })
	return records, err
}
