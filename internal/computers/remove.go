package computers

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/provider"
)

// Remove destroys a machine that the session spawned, or forgets one that was registered.
// The outcome is "destroyed", "container_gone" or "not_spawned".
func (s *Session) Remove(ctx context.Context, id string, ask Ask) (outcome string, _ error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	r, err := s.record(ctx, id)
	switch {
	case err != nil:
		return "", err
	case s.owns(r):
		if outcome = "destroyed"; s.isGone(ctx, r) {
			outcome = string(provider.Gone)
		}
	case r.Labels.Owner == spawner:
		return "", ownedElsewhere(r)
	case r.Labels.Owner != registrar || id == s.On:
		return "", provider.Errorf(provider.NotOurs, "%s is the user's own machine, and only `berth rm %[1]s` removes it", id)
	default:
		outcome = string(provider.NotOurs)
		if err := s.approve(ctx, ask, id, r.Machine.ID, fmt.Sprintf("remove the machine %s (%s)", id, whereabouts(r.Machine))); err != nil {
			return "", err
		}
	}
	return outcome, s.drop(ctx, r)
}

func (s *Session) isGone(ctx context.Context, r *lease.Record) bool {
	leases, err := s.records.Leases(ctx)
	if err != nil {
		return false
	}
	link, err := leases.Reach(ctx, lease.ByID(r.ID))
	if err == nil {
		link.Close()
	}
	return errors.Is(err, provider.Gone)
}

// drop leaves the machine to sweeps if it cannot be destroyed now.
func (s *Session) drop(ctx context.Context, r *lease.Record) error {
	id := r.Title()
	s.mu.Lock()
	c := s.connected[id]
	delete(s.kinds, id)
	if delete(s.connected, id); s.active == id {
		s.active = s.home()
	}
	s.mu.Unlock()
	if c != nil {
		_ = c.Close() // it is about to end
	}
	delete(s.spawned, id)
	delete(s.approved, id)
	err := s.fleet.Remove(ctx, r.Machine.ID)
	if _, coded := errors.AsType[provider.Code](err); err != nil && (!coded || errors.Is(err, provider.Unavailable)) {
		err = &provider.Error{Code: provider.CleanupFailed, Err: err}
	}
	return err
}
