package computers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/provider"
)

// The codes of a session's own refusals.
const (
	ConsentDeclined   provider.Code = "consent_declined"
	ConsentNeedsUser  provider.Code = "consent_needs_user"
	OwnedElsewhere    provider.Code = "computer_owned_elsewhere"
	ExceedsPolicy     provider.Code = "exceeds_policy"
	RouteChanged      provider.Code = "computer_route_changed"
	DockerUnavailable provider.Code = "docker_unavailable"
)

// Allowed is what the user approved before the session began.
type Allowed struct {
	// Providers may spawn machines, from their default image. Images may be spawned too.
	Providers, Images []string
	// Hosts may be registered, each written as [USER@]HOST[:PORT].
	Hosts []string
	// Computers are the names of machines to use, and Containers those of containers to register.
	Computers, Containers []string
}

// Ask puts a question to the user. It is nil if there is no way to.
type Ask func(ctx context.Context, question string) (yes bool, _ error)

// consent asks whether the agent may do something, for which flag would have spared the question.
func consent(ctx context.Context, ask Ask, what, flag string) error {
	what = printable.Line(what)
	if ask == nil {
		return provider.Errorf(ConsentNeedsUser, "only the user can agree to %s, and this client cannot ask; the user can start `berth mcp` with %s", what, flag)
	}
	yes, err := ask(ctx, "berth: allow the agent to "+what+"?")
	if err == nil && !yes {
		err = provider.Errorf(ConsentDeclined, "the user did not agree to %s", what)
	}
	return err
}

// admit returns the machine that the session may use under a name.
func (s *Session) admit(ctx context.Context, id string, ask Ask) (machineID string, _ error) {
	if id == Local {
		return "", s.approve(ctx, ask, Local, "", "use a sandbox on this host, which can write the project at "+s.top)
	}
	r, err := s.record(ctx, id)
	switch {
	case err != nil:
		return "", err
	case r.Broken != nil:
		return "", fmt.Errorf("%s is broken, and is not used: %w", id, r.Broken)
	case id != s.On && !s.owns(r):
		if err := s.checkCap(ctx, r); err != nil {
			return "", err
		}
	}
	return r.Machine.ID, s.approve(ctx, ask, id, r.Machine.ID, fmt.Sprintf("use the machine %s (%s)", id, whereabouts(r.Machine)))
}

func (s *Session) approve(ctx context.Context, ask Ask, id, machineID, what string) error {
	if approved, ok := s.approved[id]; ok && approved == machineID || id == s.home() || slices.Contains(s.Allowed.Computers, id) {
		return nil
	}
	err := consent(ctx, ask, what, "--allow-computer "+id)
	if err == nil {
		s.approved[id] = machineID
	}
	return err
}

func whereabouts(m lease.Machine) string {
	switch s := m.Settings; {
	case m.Checkout != nil:
		return m.Provider + ", with a checkout of " + m.Checkout.Repo
	case !fleet.IsBuiltIn(m.Provider):
		return strings.TrimSuffix(m.Provider+", at "+m.Handle, ", at ")
	case s.Container != "":
		return "in the container " + s.Container
	case s.Host != "":
		return "on " + destination(s) + ", in " + s.Dir
	default:
		return m.Provider + ", over " + s.Dir
	}
}

func destination(s provider.Settings) string {
	text := s.Host
	if s.Port != 0 && strings.Contains(text, ":") {
		text = "[" + text + "]"
	}
	if s.Port != 0 {
		text = fmt.Sprintf("%s:%d", text, s.Port)
	}
	if s.User != "" {
		text = s.User + "@" + text
	}
	return text
}
