package lease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/provider"
)

// IdleLimit is how long a machine with a checkout runs after its last caller has left.
const IdleLimit = 30 * time.Minute

// Visitor works in a machine whose lease is claimed, and closes the link. What it changes
// in the record is kept.
type Visitor func(context.Context, *Link) error

// Visit lets a Visitor into a machine with a checkout, even one that is over. One that was
// not in use is stopped again.
func (m *Manager) Visit(ctx context.Context, k Key, visit Visitor) error {
	var r *Record
	claimant := &token{dir: m.holders}
	defer claimant.drop()
	err := m.whenFree(ctx, func(t *tx) (err error) {
		if r, err = m.find(t, k); err != nil {
			return err
		}
		if _, err := m.providerOf(r); err != nil {
			return err
		}
		switch {
		case r.Machine.Checkout == nil:
			return fmt.Errorf("%s has no checkout of its own; `berth up --checkout` makes a machine that does", r.Title())
		case !r.Holds || !r.Machine.Ready:
			return provider.Errorf(provider.Gone, "%s has been released, or was never finished", r.Title())
		}
		t.claim(r, claimant)
		return nil
	})
	if err != nil {
		return err
	}
	if r.State == Active && !r.overdue(m.Now()) {
		err = m.enter(ctx, r, visit)
	} else {
		err = m.enterAlone(ctx, r, m.ref(r), visit)
	}
	r.Claimant = ""
	return errors.Join(err, m.store.put(r))
}

func (m *Manager) enter(ctx context.Context, r *Record, visit Visitor) error {
	ctx, cancel := context.WithTimeout(ctx, guestconfig.Reprieve)
	defer cancel()
	link, err := m.connect(ctx, r)
	if err != nil {
		return err
	}
	return visit(ctx, link)
}

// enterAlone ends the machine's processes before the visit, and the machine after it.
func (m *Manager) enterAlone(ctx context.Context, r *Record, ref provider.Ref, visit Visitor) (err error) {
	if err := m.stop(ctx, r, ref); err != nil {
		return err
	}
	// By its own clock, the machine's time may have ended only during the first attempt.
	for range 2 {
		var link *Link
		if link, err = m.connectAs(ctx, r, ref); err != nil {
			break
		}
		bounded, cancel := context.WithTimeout(ctx, guestconfig.Reprieve)
		err = visit(bounded, link)
		if cancel(); err == nil || !r.overdue(m.Now()) {
			break
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
	defer cancel()
	_ = m.stop(ctx, r, ref) // or it stops when it has been idle
	return err
}

// salvage saves the work in a machine that is about to be destroyed.
func (m *Manager) salvage(ctx context.Context, r *Record, ref provider.Ref) error {
	if r.Machine.Checkout == nil || !r.Machine.Ready || r.Cleanup.Keep || r.Cleanup.Discard {
		return nil
	}
	err := errors.New("this program cannot do that")
	if m.Salvage != nil {
		err = m.enterAlone(ctx, r, ref, m.Salvage)
	}
	if errors.Is(err, provider.Gone) {
		m.Notify(fmt.Sprintf("%s had ended by itself, so any work that had not been pulled is lost: %v", r.Title(), err))
		return nil
	} else if err == nil {
		return nil
	}
	return fmt.Errorf("its work must be saved first, unless you run `berth rm --discard %s`: %v", r.Title(), err) //nolint:errorlint // none of its kinds may count as the machine's end
}
