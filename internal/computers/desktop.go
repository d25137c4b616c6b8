package computers

import (
	"context"
	"io"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/desktop"
	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/provider"
)

// Kind says what a computer is for.
type Kind string

// The kinds.
const (
	Shell       Kind = "shell"
	DesktopOnly Kind = "desktop"
	Both        Kind = "both"
)

// desktopOnly is the task in the lease of such a machine, so that other sessions know too.
const desktopOnly = "desktop only"

func kindOf(r *lease.Record) Kind {
	switch {
	case !r.Machine.Settings.Desktop:
		return Shell
	case r.Labels.Task == desktopOnly:
		return DesktopOnly
	}
	return Both
}

// SeesDesktop reports whether a computer that the agent may use without asking has one.
func (s *Session) SeesDesktop() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kind := range s.kinds {
		if kind != Shell {
			return true
		}
	}
	return false
}

// learnKind notes that of a machine which the agent may use, if it exists.
func (s *Session) learnKind(ctx context.Context, id string) Kind {
	r, err := s.record(ctx, id)
	if err != nil {
		return Shell
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kinds[id] = kindOf(r)
	return kindOf(r)
}

// Desktop returns the session's view of the computer's. That goes with the name and outlasts
// connections, so that it notices when the name comes to stand for another machine.
func (c *Computer) Desktop() *desktop.Desktop {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.desktops[c.ID] == nil {
		s.desktops[c.ID] = desktop.New(deskwire.SiteOf(func(ctx context.Context) (io.ReadWriteCloser, string, error) {
			return s.dialDesktop(ctx, c.ID)
		}))
	}
	return s.desktops[c.ID]
}

// ReleaseButtons disconnects from a computer's desktop, which keeps what was seen of it.
func (s *Session) ReleaseButtons(id string) {
	s.mu.Lock()
	d := s.desktops[id]
	s.mu.Unlock()
	if d != nil {
		d.Close()
	}
}

func (s *Session) dialDesktop(ctx context.Context, id string) (io.ReadWriteCloser, string, error) {
	s.mu.Lock()
	current := s.connected[id]
	s.mu.Unlock()
	if current == nil {
		return nil, "", errRouteChanged(id)
	}
	return deskwire.DialOf(current.Machine)(ctx)
}

func errRouteChanged(id string) error {
	return provider.Errorf(RouteChanged, "%s was removed or replaced during the call; %w", id, berth.ErrOutcomeUnknown)
}

// CheckRoute returns an error if the computer's name no longer stands for its machine.
func (c *Computer) CheckRoute() error {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if c.session.connected[c.ID] != c {
		return errRouteChanged(c.ID)
	}
	return nil
}
