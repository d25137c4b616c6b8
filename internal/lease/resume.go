package lease

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/provider"
)

// The waits between attempts to resume.
const (
	firstResumePause = 250 * time.Millisecond
	lastResumePause  = 5 * time.Second
	resumeLimit      = time.Minute
)

// resume connects to the machine of a lease that is claimed, and hands it to wanted.
// If the machine is certainly unfit it dooms the lease instead, and returns nil.
func (m *Manager) resume(ctx context.Context, old, wanted *Record) (*Link, error) {
	link, err := m.connect(ctx, old)
	limit := m.Now().Add(resumeLimit)
	// Whoever names a machine is waiting to hear what is wrong with it.
	for pause := firstResumePause; errors.Is(err, provider.Unavailable) && old.Machine.Name == ""; pause = min(2*pause, lastResumePause) {
		wait := pause - rand.N(pause/4)
		if m.Now().Add(wait).After(limit) {
			break
		}
		if why := m.Sleep(ctx, wait); why != nil {
			err = fmt.Errorf("%w: %w", why, err)
			break
		}
		link, err = m.connect(ctx, old)
	}
	if err == nil && old.Machine.Name == "" && !m.mayResume(old, wanted) {
		if link.Close(); old.State != Active {
			_ = m.stop(ctx, old, m.ref(old)) // or `berth ls` shows it running
		}
		err = fmt.Errorf("%s can no longer be resumed: %w", old.Title(), capability.ErrNotGranted)
	}
	// A named machine may hold work that its user can still get at.
	if errors.Is(err, provider.Gone) || errors.Is(err, provider.Expired) || errors.Is(err, provider.DifferentWorkspace) && old.Machine.Name == "" {
		code, _ := errors.AsType[provider.Code](err)
		old.end(m.Now(), Expired, false, "it could not be resumed: "+string(code))
		return nil, m.store.put(old)
	}
	if old.Claimant = ""; err != nil {
		return nil, errors.Join(err, m.store.put(old))
	}
	return m.handOver(link, old, wanted)
}

func (m *Manager) handOver(link *Link, old, wanted *Record) (*Link, error) {
	next := old
	if old.State == Active || old.Machine.Name != "" {
		old.Holders = m.share(old, wanted)
		old.reactivate(m.Now())
		old.Narrowing.NoNativeSync = old.Narrowing.NoNativeSync || wanted.Narrowing.NoNativeSync
		old.Narrowing.NoDuplex = old.Narrowing.NoDuplex || wanted.Narrowing.NoDuplex
	} else {
		next, old.Holds = wanted, false
		next.Machine = old.Machine
	}
	if err := m.store.change(func(t *tx) error { t.put(old); t.put(next); return nil }); err != nil {
		link.Close()
		return nil, err
	}
	link.Record, link.Capabilities = next, m.Capabilities(next)
	return link, nil
}

// share returns the holders of a lease that is taken again. It is detached if either is.
func (m *Manager) share(old, wanted *Record) []string {
	if wanted.Holders == nil || old.State == Active && old.Holders == nil {
		return nil
	}
	needless := func(name string) bool { return slices.Contains(wanted.Holders, name) || !m.holders.alive(name) }
	return append(slices.DeleteFunc(old.Holders, needless), wanted.Holders...)
}

func (r *Record) reactivate(now time.Time) {
	if r.State != Active {
		r.Timer.wind(now)
	}
	r.State, r.EndedAt, r.Reason, r.Cleanup = Active, time.Time{}, "", Cleanup{}
}
