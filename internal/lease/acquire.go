package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/provider"
)

// Outcome says where an acquired machine came from.
type Outcome string

// The outcomes.
const (
	Created     Outcome = "created"
	Resumed     Outcome = "resumed"
	Replacement Outcome = "replacement"
)

// Acquired is a lease, with a connection to its machine.
type Acquired struct {
	*Link
	Outcome Outcome
	// Why is the reason for a Replacement.
	Why string
}

// Acquire returns a lease on a machine that answers.
func (m *Manager) Acquire(ctx context.Context, q Request) (a Acquired, err error) {
	if err := m.keepReserve(); err != nil {
		return a, err
	}
	wanted, access, err := m.draft(q)
	if err != nil {
		return a, err
	}
	if !q.Detached {
		self, err := m.self.name()
		if err != nil {
			return a, err
		}
		wanted.Holders = []string{self}
		m.holding.Store(true)
	}
	sweep := sync.OnceFunc(func() { m.sweepInPassing(ctx) })
	defer sweep()
	claimant := &token{dir: m.holders}
	defer claimant.drop()
	// Each round that goes on has taken one lease out of the running for good.
	for {
		var found *Record
		if found, err = m.choose(ctx, wanted, claimant); err != nil {
			return a, err
		}
		if found == wanted {
			if a.Outcome = Created; a.Why != "" {
				a.Outcome = Replacement
			}
			go sweep() // while the machine starts
			a.Link, err = m.create(ctx, q, wanted, access)
			return a, err
		}
		if !found.Doomed() {
			if link, err := m.resume(ctx, found, wanted); link != nil || err != nil {
				return Acquired{Link: link, Outcome: Resumed}, err
			}
		}
		// One without a name is out of the way in any case, and a sweep will try again.
		if err = m.cleanUp(ctx, found, false); q.Name == "" && ctx.Err() == nil {
			err = nil
		}
		if err != nil {
			return a, err
		}
		a.Why = found.Reason
	}
}

// choose claims one lease: a candidate to resume, a doomed one that is in the way, or
// else wanted, which it records.
func (m *Manager) choose(ctx context.Context, wanted *Record, claimant *token) (found *Record, err error) {
	err = m.whenFree(ctx, func(t *tx) (err error) {
		if wanted.Machine.Name != "" {
			found, err = m.namesake(t, wanted)
		} else {
			found, err = m.candidate(t, wanted)
		}
		if err == nil {
			found = cmp.Or(found, wanted)
			t.claim(found, claimant)
		}
		return err
	})
	return found, err
}

func (m *Manager) namesake(t *tx, wanted *Record) (*Record, error) {
	r := t.one(holdsName, wanted.Machine.Name)
	switch {
	case r == nil:
		return nil, nil
	case m.claimed(r):
		return nil, errClaimed
	case r.Broken != nil:
		return nil, provider.Errorf(provider.NameTaken, "%s exists and is broken (%v); `berth rm` it first", r.Title(), r.Broken)
	}
	if m.settle(r); !r.Doomed() && r.Machine.Fingerprint != wanted.Machine.Fingerprint {
		return nil, provider.Errorf(provider.NameTaken, "%s exists, with other settings, over %s; `berth rm` it first, or choose another name", r.Title(), r.Machine.Project())
	}
	return r, nil
}

func (m *Manager) candidate(t *tx, wanted *Record) (*Record, error) {
	if wanted.Machine.Scope == "" || wanted.Narrowing.NoReuse {
		return nil, nil
	}
	var idle, own *Record
	for _, r := range t.all(holdsScope, wanted.Machine.Scope) {
		same := r.Machine.Fingerprint == wanted.Machine.Fingerprint
		sameRun := r.State == Active && r.Labels.Run == wanted.Labels.Run && !r.RunEnded && r.Policy == Reuse && same
		switch {
		case r.Broken != nil:
		case m.claimed(r) && sameRun:
			return nil, errClaimed
		case m.claimed(r), !sameRun && r.State != Released && r.State != Retained:
		case !same:
			r.end(m.Now(), Expired, false, "its settings have changed")
			return r, nil
		case !r.Machine.Ready || r.overdue(m.Now()):
			m.settleUnfit(r)
			return r, nil
		case !m.mayResume(r, wanted):
		case sameRun:
			own = r
		default:
			idle = r
		}
	}
	if own != nil {
		return own, nil
	}
	return idle, nil
}

func (m *Manager) mayResume(r, wanted *Record) bool {
	return capability.Gate(m.Capabilities(&Record{Machine: r.Machine, Narrowing: wanted.Narrowing}), capability.Resume) == nil
}

// create makes the machine of a lease that is recorded and claimed.
func (m *Manager) create(ctx context.Context, q Request, r *Record, access guestconfig.Policy) (*Link, error) {
	spec := provider.Spec{Ref: m.ref(r), Run: q.Labels.Run, Policy: q.Access, Deadline: r.Machine.Deadline}
	if q.Checkout != nil {
		spec.IdleLimit = IdleLimit
	}
	spec.Config = guestconfig.With(spec, access).Encode()
	var made provider.Created
	p, err := m.providerOf(r)
	if err = provider.NothingMade(err); err == nil {
		made, err = p.Create(ctx, spec)
	}
	if refusal, ok := errors.AsType[*provider.Error](err); ok && refusal.NothingMade {
		return nil, errors.Join(err, m.store.change(func(t *tx) error { t.forget(r); return nil }))
	}
	var link *Link
	if err == nil {
		r.Machine.Made, r.Machine.Handle, r.Machine.Plain, r.Machine.ExpiresAt = true, made.Handle, made.Plain, made.ExpiresAt
		if q.TTL > 0 && !q.SoftTTL && (made.ExpiresAt.IsZero() || made.ExpiresAt.After(r.Machine.Deadline.Add(deadlineSlack))) {
			err = fmt.Errorf("%w: this machine cannot end itself in %v, so it cannot have that time to live; drop --ttl", errors.ErrUnsupported, q.TTL)
		}
	}
	if err == nil {
		link, err = m.connect(ctx, r)
	}
	if err == nil && r.Machine.Settings.Desktop {
		err = needDesktop(link)
	}
	if err == nil && q.Fill != nil {
		if err = q.Fill(ctx, link); err == nil {
			link, err = m.connect(ctx, r)
		}
	}
	if err == nil {
		r.Machine.Ready, r.Claimant = true, ""
		r.Timer.wind(m.Now())
		if err = m.store.put(r); err == nil {
			return link, nil
		}
		link.Close()
	}
	return nil, m.abandon(ctx, r, err)
}

// needDesktop closes a link to a machine that has none. Later starts go on without, so that its files can be had.
func needDesktop(link *Link) error {
	why := "this kind of machine cannot have one"
	if link.Session != nil {
		if link.Session.Hello.Desktop {
			return nil
		}
		why = cmp.Or(printable.Line(link.Session.Hello.NoDesktop), why)
	}
	link.Close()
	return provider.Errorf(provider.StartFailed, "the desktop did not start: %.2000s", why)
}

// deadlineSlack allows for the time that a request takes to reach another clock.
const deadlineSlack = 5 * time.Second

// abandon destroys what a failed acquisition made, even if that cannot be recorded.
func (m *Manager) abandon(ctx context.Context, r *Record, cause error) error {
	r.end(m.Now(), Failed, false, "it could not be made")
	_ = m.store.put(r) // the intent is there already
	if err := m.cleanUp(context.WithoutCancel(ctx), r, false); err != nil && r.Holds {
		return fmt.Errorf("%w; the %s machine %s may be left, for `berth gc` to remove", cause, r.Machine.Provider, r.Machine.ID)
	}
	return cause
}
