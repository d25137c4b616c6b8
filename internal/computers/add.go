package computers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/pluginhost"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/provider"
)

// Wish describes a computer to register or to spawn.
type Wish struct {
	ID, Transport, Label string
	// Kind is by default DesktopOnly for one that is spawned, and otherwise Shell.
	Kind     Kind
	Settings provider.Settings
}

// prepare checks a wish, so that the user is asked only about what could work. It also returns
// the machine that has the name, if any.
func (s *Session) prepare(ctx context.Context, w *Wish) (*lease.Record, error) {
	old, err := s.record(ctx, w.ID)
	if err != nil && !errors.Is(err, provider.UnknownMachine) {
		return nil, err
	}
	// A plugin's program does not run before the user has agreed.
	leases, err := s.records.Leases(ctx)
	if w.Settings.Desktop = w.Kind != Shell; err == nil && !s.isPlugin(w.Transport) {
		w.Settings, err = leases.Prepare(w.Transport, w.Settings)
	}
	if err == nil && old != nil && old.Labels.Owner == spawner && !s.owns(old) {
		// Its session may be dead.
		if _, _ = s.fleet.Sweep(ctx); s.exists(ctx, w.ID) {
			return nil, ownedElsewhere(old)
		}
		old = nil
	}
	return old, err
}

func (s *Session) isPlugin(name string) bool {
	return s.records.IsPlugin(name) && slices.Contains(pluginhost.Installed(), name)
}

func (s *Session) exists(ctx context.Context, id string) bool {
	_, err := s.record(ctx, id)
	return !errors.Is(err, provider.UnknownMachine)
}

func ownedElsewhere(r *lease.Record) error {
	return provider.Errorf(OwnedElsewhere, "another session spawned %s, and it ends with that one; choose another id", r.Title())
}

func nameTaken(id string) error {
	return provider.Errorf(provider.NameTaken, "there is a computer %s already; switch to it, or choose another id", id)
}

// Register makes a lasting machine on an SSH host or in a container of the user's. One
// that a session has registered under the same name is replaced.
func (s *Session) Register(ctx context.Context, w Wish, ask Ask) (Entry, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return Entry{}, err
	}
	defer unlock()
	if err := w.completeForRegister(); err != nil {
		return Entry{}, err
	}
	old, err := s.prepare(ctx, &w)
	if err != nil {
		return Entry{}, err
	}
	if old != nil && (old.Labels.Owner != registrar || w.ID == s.On) {
		return Entry{}, nameTaken(w.ID)
	}
	if err := s.approveRegister(ctx, w, old, ask); err != nil {
		return Entry{}, err
	}
	p, _, choices, err := s.Policy()
	if err != nil {
		return Entry{}, err
	}
	env, claim := berth.Environment{Policy: choices.Elsewhere(p.Root)}, berth.Claim{Owner: registrar, Policy: berth.ReuseByEnvironment, Detached: true}
	_, entry, err := s.acquire(ctx, w, env, claim)
	if old != nil && errors.Is(err, provider.NameTaken) {
		if err = s.drop(ctx, old); err == nil {
			_, entry, err = s.acquire(ctx, w, env, claim)
		}
	}
	return entry, err
}

func (w *Wish) completeForRegister() error {
	w.Kind = cmp.Or(w.Kind, Shell)
	if w.Transport == "" && w.Settings.Container != "" {
		w.Transport = "docker"
	}
	switch w.Transport = cmp.Or(w.Transport, "ssh"); {
	case w.Transport == "ssh":
		w.Settings.Dir = cmp.Or(w.Settings.Dir, "berth/"+w.ID)
	case w.Transport != "docker":
		return cmp.Or[error](lease.CheckName(w.ID), provider.Errorf(provider.InvalidProvider, "%q cannot be registered: want ssh or docker", w.Transport))
	case w.Settings.Container == "":
		return provider.Errorf(provider.InvalidContainer, "container: name a running one, or spawn a new one")
	}
	return nil
}

func (s *Session) approveRegister(ctx context.Context, w Wish, old *lease.Record, ask Ask) error {
	settings := w.Settings
	flag, allowed := "--allow-container "+settings.Container, slices.Contains(s.Allowed.Containers, settings.Container)
	what := fmt.Sprintf("work %s, as %s", whereabouts(lease.Machine{Provider: w.Transport, Settings: settings}), w.ID)
	if settings.Host != "" {
		// What the user allowed is the host that their own ssh would trust, in a directory of the agent's own.
		flag = "--allow-ssh " + destination(settings)
		allowed = slices.Contains(s.Allowed.Hosts, destination(settings)) && settings.KnownHosts == "" && settings.Dir == "berth/"+w.ID
	} else if settings.Dir != "" {
		what, allowed = what+", in "+settings.Dir, false
	}
	if settings.KnownHosts != "" {
		what += ", trusting the host keys in " + settings.KnownHosts
	}
	if old != nil && s.approved[w.ID] != old.Machine.ID && !slices.Contains(s.Allowed.Computers, w.ID) {
		what, flag, allowed = what+", in place of the machine "+whereabouts(old.Machine), flag+" --allow-computer "+w.ID, false
	}
	if allowed {
		return nil
	}
	if settings.KnownHosts != "" || settings.Dir != "" && settings.Dir != "berth/"+w.ID {
		flag = "--allow-computer " + w.ID + ", having made that machine with `berth up`"
	}
	return consent(ctx, ask, what, flag)
}

func (s *Session) acquire(ctx context.Context, w Wish, env berth.Environment, claim berth.Claim) (*berth.Lease, Entry, error) {
	env.Name, env.Provider, env.Settings, claim.Name = printable.Line(w.Label), w.Transport, w.Settings, w.ID
	if w.Kind == DesktopOnly {
		claim.Task = desktopOnly
	}
	l, err := s.fleet.Acquire(ctx, env, claim)
	if err != nil {
		return nil, Entry{}, err
	}
	_ = l.Machine.Close() // the session connects while it uses it
	s.approved[w.ID] = l.MachineID
	r, err := s.record(context.WithoutCancel(ctx), w.ID)
	if err != nil {
		return nil, Entry{}, err
	}
	s.learnKind(ctx, w.ID)
	return l, s.describe(lease.Listed{Record: r, Status: lease.Running}), nil
}
