package lease

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/berth-sh/berth/provider"
)

const (
	// sweepSize is how many leases one sweep claims.
	sweepSize = 20
	// passingLimit is how long another call waits for the sweep that it makes in passing.
	passingLimit = 10 * time.Second
	// history is how long a lease that holds nothing is remembered.
	history = 7 * 24 * time.Hour
	// inFlight is how long a provider might go on making a machine whose caller was killed.
	inFlight = 10 * time.Minute
)

// nextLook is when a lease that holds nothing is checked again, or forgotten.
func (r *Record) nextLook() time.Time {
	if !r.Cleanup.NextAttempt.IsZero() {
		return time.Time{}
	}
	return r.EndedAt.Add(history)
}

// settle ends a lease that nobody has claimed, if it is over.
func (m *Manager) settle(r *Record) {
	switch {
	case r.Doomed() || r.retained():
	case !r.Machine.Ready || r.overdue(m.Now()):
		m.settleUnfit(r)
	case r.State != Active:
	case r.Lapsed(m.Now()):
		r.lapse(m.Now())
	case r.RunEnded:
		m.endRun(r, false, "")
	case len(r.Holders) > 0 && !slices.ContainsFunc(r.Holders, m.holders.alive):
		// Nothing says that a reusable machine is any the worse for that.
		m.endRun(r, !m.reusable(r), "the process that held it has ended")
	}
}

func (m *Manager) settleUnfit(r *Record) {
	if r.Machine.Ready {
		r.end(m.Now(), Expired, false, "its time to live has ended")
	} else {
		r.end(m.Now(), Failed, false, "the process that was making it has ended")
	}
}

// EndRun records that a run is over, and releases its leases.
func (m *Manager) EndRun(ctx context.Context, owner, run string) error {
	var ended []*Record
	err := m.whenFree(ctx, func(t *tx) error {
		ended = nil
		for _, r := range t.all(holds) {
			if r.State != Active || run == "" || r.Labels.Owner != owner || r.Labels.Run != run {
				continue
			}
			if r.RunEnded, ended = true, append(ended, r); m.claimed(r) {
				return errClaimed
			}
			t.put(r)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, r := range ended {
		err = errors.Join(err, m.Release(ctx, r.ID, ""))
	}
	return err
}

// Swept is what a sweep did about one lease.
type Swept struct {
	Record *Record
	Err    error
}

// Sweep cleans up after some of the leases that are over, and whose wait has passed.
func (m *Manager) Sweep(ctx context.Context) ([]Swept, error) {
	swept, _, err := m.sweep(ctx, nil)
	return swept, err
}

func (m *Manager) sweepInPassing(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, passingLimit)
	defer cancel()
	if ctx.Err() == nil {
		_, _ = m.Sweep(ctx) // the records have it all
	}
}

// Collect tries once for every lease that is over, whatever its wait.
func (m *Manager) Collect(ctx context.Context) (all []Swept, err error) {
	defer m.holders.prune()
	tried := map[string]bool{}
	for more := true; more && err == nil; {
		var swept []Swept
		swept, more, err = m.sweep(ctx, tried)
		all = append(all, swept...)
	}
	return all, err
}

// sweep heeds the waits unless tried is set, in which case it skips and adds to those.
func (m *Manager) sweep(ctx context.Context, tried map[string]bool) (swept []Swept, more bool, err error) {
	var due []*Record
	claimant := &token{dir: m.holders}
	defer claimant.drop()
	if err := m.store.change(func(t *tx) error { due = m.claimDue(t, claimant, tried); return nil }); err != nil {
		return nil, false, err
	}
	results := make([]Swept, len(due))
	var working sync.WaitGroup
	for i, r := range due {
		working.Go(func() {
			if r.Holds {
				results[i] = Swept{r, m.cleanUp(ctx, r, true)}
			} else {
				m.lookAgain(ctx, r)
			}
		})
	}
	working.Wait()
	for _, result := range results {
		if result.Record != nil {
			swept = append(swept, result)
		}
	}
	return swept, len(due) == sweepSize, nil
}

func (m *Manager) claimDue(t *tx, claimant *token, tried map[string]bool) (due []*Record) {
	now := m.Now()
	for _, r := range append(t.all(holds), t.all(historyDue, now.Unix())...) {
		if !r.Holds && (r.Cleanup.NextAttempt.IsZero() || now.Sub(r.EndedAt) > history) {
			t.forget(r)
			continue
		}
		if len(due) == sweepSize || r.Broken != nil || tried[r.ID] || m.claimed(r) {
			continue
		}
		was := r.State
		if r.Holds {
			m.settle(r)
		}
		if (r.State == PendingCleanup || !r.Holds) && (tried != nil || !now.Before(r.Cleanup.NextAttempt) && m.hasProvider(r)) {
			t.claim(r, claimant)
			if due = append(due, r); tried != nil {
				tried[r.ID] = true
			}
		} else if r.State != was {
			t.put(r)
		}
	}
	return due
}

// lookAgain destroys a machine that its provider may have finished making only after
// the clean-up.
func (m *Manager) lookAgain(ctx context.Context, r *Record) {
	p, err := m.providerOf(r)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, cleanupLimit)
		defer cancel()
		ref := m.ref(r)
		ref.Unattended = true
		err = p.Destroy(ctx, ref)
	}
	switch r.Claimant = ""; {
	case err != nil && !errors.Is(err, provider.Gone):
		r.Cleanup.NextAttempt = m.Now().Add(lastRetry)
	case m.Now().Sub(r.EndedAt) < inFlight:
		r.Cleanup.NextAttempt = r.EndedAt.Add(inFlight)
	default:
		r.Cleanup.NextAttempt = time.Time{}
	}
	_ = m.store.put(r) // or it is looked at once more
}
