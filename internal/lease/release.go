package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/provider"
)

// The waits between attempts to clean up.
const (
	firstRetry = 30 * time.Second
	lastRetry  = 30 * time.Minute
	// After so many failures the user is warned, and each wait is the longest.
	warnAfter = 5
	// cleanupLimit bounds one attempt.
	cleanupLimit = 2 * time.Minute
)

// Release ends a lease as its policy says. failure is empty if its run went well.
// It does nothing to a lease that has ended, except to try a pending clean-up again.
func (m *Manager) Release(ctx context.Context, id, failure string) error {
	err := m.finish(ctx, ByID(id), func(r *Record) {
		if r.State == Active {
			m.endRun(r, failure != "", failure)
		}
	})
	if errors.Is(err, provider.UnknownMachine) {
		return nil // it ended long ago
	}
	return err
}

func (m *Manager) endRun(r *Record, failed bool, reason string) {
	switch {
	case failed && r.Policy == RetainOnFailure:
		r.end(m.Now(), Retained, true, reason)
	case failed:
		r.end(m.Now(), Failed, false, reason)
	default:
		r.end(m.Now(), Released, m.reusable(r), reason)
	}
}

func (m *Manager) reusable(r *Record) bool {
	if !m.hasProvider(r) {
		// This program cannot tell, so the machine is spared.
		return r.Machine.Scope != "" && !r.Narrowing.NoReuse
	}
	return r.Machine.Scope != "" && capability.Gate(m.Capabilities(r), capability.Resume) == nil
}

// Stop ends the processes of a machine, and keeps its files.
func (m *Manager) Stop(ctx context.Context, name string) error {
	var unnamed *Record
	err := m.finish(ctx, ByName(name), func(r *Record) {
		switch m.settle(r); {
		case r.State == PendingCleanup:
		case r.Machine.Name == "":
			unnamed = r
		default:
			r.end(m.Now(), Released, true, "")
		}
	})
	if err != nil || unnamed == nil {
		return err
	}
	// Its lease is a run's to end.
	return m.stop(ctx, unnamed, m.ref(unnamed))
}

// Remove destroys a machine, whoever holds it. One whose record is broken is only forgotten.
// The work in its checkout is saved first.
func (m *Manager) Remove(ctx context.Context, name string) error { return m.remove(ctx, name, false) }

// Discard is Remove, but saves nothing.
func (m *Manager) Discard(ctx context.Context, name string) error { return m.remove(ctx, name, true) }

func (m *Manager) remove(ctx context.Context, name string, discard bool) error {
	return m.withReserve(func() error { return m.tryRemove(ctx, name, discard) })
}

func (m *Manager) tryRemove(ctx context.Context, name string, discard bool) error {
	if r, err := m.Get(ByName(name)); err == nil && r.Broken != nil {
		m.Notify(fmt.Sprintf("%s is forgotten, but its machine %s may be left: %v", name, r.Machine.ID, r.Broken))
		return m.store.change(func(t *tx) error { t.forget(r); return nil })
	}
	return m.finish(ctx, ByName(name), func(r *Record) {
		if !r.Doomed() {
			r.end(m.Now(), Expired, false, "it was removed")
		}
		r.Cleanup.Discard = r.Cleanup.Discard || discard
	})
}

// Abandon is Discard, but forgets a machine that cannot be destroyed, as when its cluster or host is no more.
func (m *Manager) Abandon(ctx context.Context, name string) error {
	failure := m.Discard(ctx, name)
	if failure == nil || ctx.Err() != nil || errors.Is(failure, provider.UnknownMachine) {
		return failure
	}
	var r *Record
	err := m.whenFree(ctx, func(t *tx) (err error) {
		if r, err = m.find(t, ByName(name)); err == nil {
			t.forget(r)
		}
		return err
	})
	if err != nil {
		return err
	}
	m.Notify(fmt.Sprintf("%s is forgotten, but the %s machine %s may be left", name, r.Machine.Provider, cmp.Or(r.Machine.Handle, r.Machine.ID)))
	if m.Forget != nil {
		return m.Forget(r.Machine.ID)
	}
	return nil
}

// finish lets decide end a lease, records that, and cleans up.
func (m *Manager) finish(ctx context.Context, k Key, decide func(*Record)) error {
	var r *Record
	claimant := &token{dir: m.holders}
	defer claimant.drop()
	err := m.whenFree(ctx, func(t *tx) (err error) {
		if r, err = m.find(t, k); err != nil {
			return err
		}
		if r.Broken != nil {
			_, err = m.providerOf(r)
			return err
		}
		if decide(r); r.State == PendingCleanup {
			t.claim(r, claimant)
		}
		return nil
	})
	if err != nil || r.State != PendingCleanup {
		return err
	}
	return m.cleanUp(ctx, r, false)
}

// cleanUp makes one attempt for a lease that is claimed, and gives up the claim.
func (m *Manager) cleanUp(ctx context.Context, r *Record, unattended bool) error {
	p, err := m.providerOf(r)
	if r.Claimant = ""; err != nil {
		// That is no attempt, since another program may have the provider.
		return errors.Join(err, m.store.put(r))
	}
	ref, act, verb := m.ref(r), m.destroyer(p), "remove"
	if ref.Unattended = unattended; r.Cleanup.Keep {
		act, verb = p.Stop, "stop"
	}
	if worker, ok := p.(plugin); ok && r.Cleanup.Keep && r.Machine.Name == "" {
		act = worker.Release
	}
	if err = m.salvage(ctx, r, ref); err == nil {
		ctx, cancel := context.WithTimeout(ctx, cleanupLimit)
		defer cancel()
		err = act(ctx, ref)
	}
	c := &r.Cleanup
	if err == nil || errors.Is(err, provider.Gone) {
		r.State, r.Holds, c.Status, c.NextAttempt, c.Failure = c.Then, c.Keep, "success", time.Time{}, ""
		if !r.Machine.Made {
			c.NextAttempt = m.Now().Add(firstRetry)
		}
		return m.store.put(r)
	}
	attempted := !errors.Is(err, provider.WorkerDown)
	if attempted {
		c.Attempts++
	}
	c.Status, c.NextAttempt, c.Failure = "failed", m.Now().Add(lastRetry), provider.CleanupFailed
	if c.Attempts < warnAfter {
		c.NextAttempt = m.Now().Add(firstRetry << max(c.Attempts-1, 0))
	}
	if code, ok := errors.AsType[provider.Code](err); ok && isPlain(code) {
		c.Failure = code
	}
	if c.Attempts == warnAfter && attempted {
		m.Notify(fmt.Sprintf("%d attempts to %s %s have failed (%s); `berth gc` tries again and says why", warnAfter, verb, r.Title(), c.Failure))
	}
	return errors.Join(provider.Errorf(provider.CleanupFailed, "cannot %s %s, so `berth gc` will try again: %w", verb, r.Title(), err), m.store.put(r))
}

func (m *Manager) destroyer(p provider.Provider) func(context.Context, provider.Ref) error {
	return func(ctx context.Context, ref provider.Ref) error {
		err := p.Destroy(ctx, ref)
		if m.Forget != nil && (err == nil || errors.Is(err, provider.Gone)) {
			return m.Forget(ref.ID)
		}
		return err
	}
}

// isPlain reports whether code is a mere word, as a machine's own need not be.
func isPlain(code provider.Code) bool {
	return len(code) <= 32 && strings.Trim(string(code), "abcdefghijklmnopqrstuvwxyz_") == ""
}
