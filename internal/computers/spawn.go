package computers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

// Spawn makes a machine that ends with the session, and makes it the active one. It works on the
// session's project, unless it is a plugin's.
func (s *Session) Spawn(ctx context.Context, w Wish, ask Ask) (Entry, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return Entry{}, err
	}
	defer unlock()
	w.Transport, w.Kind, w.Settings.Dir = cmp.Or(w.Transport, "docker"), cmp.Or(w.Kind, DesktopOnly), s.top
	if w.Transport == "ssh" || w.Settings.Container != "" {
		return Entry{}, provider.Errorf(provider.InvalidProvider, "an SSH host or an existing container cannot be spawned; register it")
	}
	if s.isPlugin(w.Transport) {
		w.Settings = provider.Settings{Image: w.Settings.Image, Platform: w.Settings.Platform} // the rest is the user's to set
	}
	if old, err := s.prepare(ctx, &w); err != nil {
		return Entry{}, err
	} else if old != nil {
		return Entry{}, nameTaken(w.ID)
	}
	if err := s.approveSpawn(ctx, w, ask); err != nil {
		return Entry{}, err
	}
	access, err := s.spawnedPolicy(w)
	if err != nil {
		return Entry{}, err
	}
	l, entry, err := s.acquire(ctx, w, berth.Environment{Policy: access, TTL: spawnedLife}, berth.Claim{Owner: spawner, Run: s.ID, Agent: s.ID})
	if w.Transport == "docker" && errors.Is(err, provider.Unavailable) {
		err = &provider.Error{Code: DockerUnavailable, Err: err}
	}
	if err != nil {
		return Entry{}, err
	}
	s.spawned[w.ID] = l
	c, err := s.activate(ctx, w.ID, l.MachineID)
	if err == nil {
		entry.Active = true
		c.Done()
	}
	return entry, err
}

func (s *Session) approveSpawn(ctx context.Context, w Wish, ask Ask) error {
	what, image := fmt.Sprintf("spawn the %s machine %s", w.Transport, w.ID), w.Settings.Image
	if !s.isPlugin(w.Transport) {
		what += " over " + s.top
	}
	var flags []string
	// An image that the user has allowed for Docker is no leave to use their cluster, or their account with a vendor.
	if (image == "" || s.isPlugin(w.Transport)) && !slices.Contains(s.Allowed.Providers, w.Transport) {
		flags = append(flags, "--allow-provider "+w.Transport)
	}
	if image != "" {
		if what += ", from the image " + image; !slices.Contains(s.Allowed.Images, image) {
			flags = append(flags, "--allow-image "+image)
		}
	}
	if len(flags) == 0 {
		return nil
	}
	return consent(ctx, ask, what, strings.Join(flags, " "))
}

func (s *Session) spawnedPolicy(w Wish) (policy.Settings, error) {
	if !s.isPlugin(w.Transport) {
		place, err := s.Later()
		place.Settings.Publish = nil // the local sandbox has those ports
		return place.Settings, err
	}
	p, _, choices, err := s.Policy()
	if err != nil {
		return policy.Settings{}, err
	}
	access := choices.Elsewhere(p.Root)
	access.Deny, access.ReadOnly = nil, nil // it has none of the project's files
	return access, nil
}
