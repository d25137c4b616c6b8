package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/provider"
)

// Link is a way into a lease's machine.
type Link struct {
	Record       *Record
	Capabilities provider.Capabilities
	// Session is nil for a plain machine, which has only Execute.
	Session *mux.Session
	Execute func(context.Context, provider.Command) (int, error)
}

// Close disconnects.
func (l *Link) Close() {
	if l.Session != nil {
		_ = l.Session.Close() // which says only how the far end took it
	}
}

// helloLimit leaves a user the time to answer ssh's prompts.
const helloLimit = 2 * time.Minute

// connect starts r's machine if need be, and notes in r what it says of itself.
func (m *Manager) connect(ctx context.Context, r *Record) (*Link, error) {
	return m.connectAs(ctx, r, m.ref(r))
}

func (m *Manager) connectAs(ctx context.Context, r *Record, ref provider.Ref) (*Link, error) {
	p, err := m.providerOf(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, helloLimit)
	defer cancel()
	var listed []capability.Verb
	worker, isPlugin := p.(plugin)
	if isPlugin {
		if listed, err = worker.Resume(ctx, ref); err != nil {
			return nil, err
		}
	}
	link := &Link{Record: r}
	if executor, ok := p.(provider.Executor); ok && r.Machine.Plain {
		link.Execute = func(ctx context.Context, c provider.Command) (int, error) { return executor.Execute(ctx, ref, c) }
		r.Machine.Verbs = slices.DeleteFunc(listed, func(verb capability.Verb) bool { return verb == capability.DuplexOpen })
		link.Capabilities = m.Capabilities(r)
		return link, nil
	}
	// A guest that was just ending hangs up, and the next attempt starts another.
	for range 2 {
		stream, dialErr := p.Dial(ctx, ref)
		if dialErr != nil {
			return nil, dialErr
		}
		if link.Session, err = mux.Connect(ctx, stream); !errors.Is(err, mux.ErrNoHello) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	hello := link.Session.Hello
	if hello.Machine != r.Machine.ID {
		link.Close()
		return nil, provider.Errorf(provider.OtherOwner, "another machine has answered in place of %s", r.Title())
	}
	for _, line := range hello.Notices {
		m.Notify(line)
	}
	if r.Machine.Verbs, r.Machine.Enforcement = hello.Verbs, hello.Enforcement; isPlugin {
		r.Machine.Verbs = through(listed, hello.Verbs)
	}
	link.Capabilities = m.Capabilities(r)
	return link, nil
}

// Reach connects to the machine of an active lease. Asking by name also resumes a
// machine that was stopped or retained.
func (m *Manager) Reach(ctx context.Context, k Key) (*Link, error) { return m.reach(ctx, k, true) }

// Join is Reach, but gives ErrStopped for a machine that was stopped.
func (m *Manager) Join(ctx context.Context, k Key) (*Link, error) { return m.reach(ctx, k, false) }

func (m *Manager) reach(ctx context.Context, k Key, resumes bool) (*Link, error) {
	var r *Record
	err := m.whenFree(ctx, func(t *tx) (err error) {
		if r, err = m.find(t, k); err != nil || r.Broken != nil {
			return err
		}
		switch {
		case r.overdue(m.Now()) && r.retained() && r.Holds:
			return provider.Errorf(provider.Expired, "the time to live of %s has ended; `berth rm %[1]s` removes it", r.Title())
		case r.overdue(m.Now()) && r.Machine.Checkout != nil && r.Holds:
			return provider.Errorf(provider.Expired, "the time to live of %s has ended; `berth gc` saves its work, if that is still there, and removes it", r.Title())
		case r.overdue(m.Now()):
			return provider.Errorf(provider.Expired, "the time to live of %s has ended; `berth gc` removes it", r.Title())
		case !r.Holds || r.Doomed() || !r.Machine.Ready:
			return provider.Errorf(provider.Gone, "%s has been released, or is on its way out", r.Title())
		case r.State != Active && !resumes:
			return ErrStopped
		case r.State == Active || r.State == Retained:
		case r.Machine.Name == "":
			return fmt.Errorf("the lease on %s has been released", r.Title())
		default:
			r.reactivate(m.Now())
			t.put(r)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	was := r.Machine
	link, err := m.connect(ctx, r)
	if errors.Is(err, provider.Gone) {
		return nil, fmt.Errorf("%w; `berth rm %s` forgets it", err, r.Title())
	}
	if err == nil && (r.Machine.Name == "" || !resumes) && r.State == Active {
		if err := m.stillActive(ctx, r); err != nil {
			link.Close()
			return nil, err
		}
	}
	if now := r.Machine; err == nil && (!slices.Equal(was.Verbs, now.Verbs) || was.Enforcement.Tier != now.Enforcement.Tier ||
		!slices.Equal(was.Enforcement.Missing, now.Enforcement.Missing)) {
		_ = m.store.change(func(t *tx) error { // only `berth ls` would be behind
			if current := t.one(hasID, r.ID); current != nil && current.Broken == nil {
				current.Machine.Verbs, current.Machine.Enforcement = now.Verbs, now.Enforcement
				t.put(current)
			}
			return nil
		})
	}
	return link, err
}

// stillActive refuses a lease that ended while its machine was being dialed, since the
// next run may have that by now. If none has, it stops what the dial has started.
func (m *Manager) stillActive(ctx context.Context, r *Record) error {
	var ended error
	err := m.finish(ctx, ByID(r.ID), func(current *Record) {
		if current.State != Active {
			ended = fmt.Errorf("the lease on %s has been released", r.Title())
		}
		if ended != nil && r.Machine.Name != "" {
			ended = ErrStopped
		}
		if current.Holds && (current.State == Released || current.State == Retained) {
			current.end(current.EndedAt, current.State, true, current.Reason)
		}
	})
	return cmp.Or(ended, err)
}
