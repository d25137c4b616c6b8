package computers

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-sh/berth/internal/lease"
)

// The owners in the leases of machines that a session made. A spawned one's run is the session.
const (
	spawner   = "berth mcp: spawned"
	registrar = "berth mcp: registered"
)

// spawnedLife is how long a spawned machine lasts at most.
const spawnedLife = 6 * time.Hour

// Entry describes a computer.
type Entry struct {
	ID        string `json:"id"`
	Transport string `json:"transport"`
	Label     string `json:"label,omitempty"`
	Platform  string `json:"platform"`
	Kind      Kind   `json:"kind"`
	// State is as in [berth.MachineInfo], and Problem explains it.
	State      string `json:"state"`
	Problem    string `json:"problem,omitempty"`
	Active     bool   `json:"active"`
	Dir        string `json:"dir,omitempty"`
	Host       string `json:"host,omitempty"`
	User       string `json:"user,omitempty"`
	Port       int    `json:"port,omitempty"`
	KnownHosts string `json:"known_hosts,omitempty"`
	Image      string `json:"image,omitempty"`
	Container  string `json:"container,omitempty"`
	// Owned says that a session spawned it, and Session which.
	Owned        bool      `json:"owned"`
	Session      string    `json:"session,omitempty"`
	RegisteredAt time.Time `json:"registered_at,omitzero"`
	ExpiresAt    time.Time `json:"expires_at,omitzero"`
}

// List returns the local computer, and the machines that have names.
func (s *Session) List(ctx context.Context) ([]Entry, error) {
	leases, err := s.records.Leases(ctx)
	if err != nil {
		return nil, err
	}
	listed, err := leases.List(ctx)
	entries := []Entry{{ID: Local, Transport: "local", Platform: "linux", Kind: Shell, State: string(lease.Running), Active: s.Active() == Local, Dir: s.localDir()}}
	for _, l := range listed {
		if l.Machine.Name != "" && !l.Doomed() || l.Machine.ID == s.On {
			entries = append(entries, s.describe(l))
		}
	}
	return entries, err
}

func (s *Session) describe(l lease.Listed) Entry {
	m, settings := l.Machine, l.Machine.Settings
	e := Entry{
		ID: l.Title(), Transport: m.Provider, Label: l.Labels.Environment, Platform: settings.Platform, Kind: kindOf(l.Record), State: string(l.Status),
		Active: l.Title() == s.Active(), Dir: settings.Dir, Host: settings.Host, User: settings.User, Port: settings.Port,
		KnownHosts: settings.KnownHosts, Image: settings.Image, Container: settings.Container,
		RegisteredAt: m.CreatedAt, ExpiresAt: m.ExpiresAt,
	}
	if e.Owned = l.Labels.Owner == spawner; e.Owned {
		e.Session = l.Labels.Run
	}
	if m.Provider == "docker" {
		e.Container = cmp.Or(e.Container, m.Handle)
	}
	if l.Problem != nil {
		e.Problem = l.Problem.Error()
	}
	return e
}

func (s *Session) owns(r *lease.Record) bool {
	return r.Labels.Owner == spawner && r.Labels.Run == s.ID
}
