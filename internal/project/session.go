package project

import (
	"context"
	"os"
	"slices"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/inlet"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/toolcache"
	"github.com/berth-sh/berth/policy"
)

// Request is what a caller adds to the project's settings.
type Request struct {
	Flags config.Settings
	// PolicyFile ranks between the flags and the project's own file.
	PolicyFile string
	// PolicyFileSaid, if set, is used in place of that file's content.
	PolicyFileSaid *config.Settings
	// Again says that the settings have served before, so a path that is missing
	// is no typing error.
	Again bool

	// Agent, if set, is what will run. Secret, if set, stands in for the environment.
	Agent  *Agent
	Secret doors.Lookup

	// Eager and Terminal are as in [sandbox.Options].
	Eager, Terminal bool

	// Meanwhile, if set, is called while berth waits for the sandbox, at least once.
	Meanwhile func()

	// Notify gets each line that the user should see. It may quote file names
	// that an agent chose.
	Notify func(string)
}

// Session is a sandbox over a project.
type Session struct {
	*sandbox.Sandbox
	// Env is the environment for its commands.
	Env []string
	Outlook

	request Request
	caches  *toolcache.Caches
	watch   *guard.Watch
	index   indexWatch
	// doors is nil if there are none.
	doors   *doors.Local
	closers []func()
}

// Open builds the project's sandbox.
func (p *Project) Open(ctx context.Context, r Request) (*Session, error) {
	choices, err := p.begin(r)
	if err != nil {
		return nil, err
	}
	s := &Session{Outlook: Outlook{project: p}, request: r}
	if s.Policy, s.survey, err = p.policy(choices, r); err != nil {
		return nil, err
	}
	if s.doors, err = p.openDoors(ctx, choices, r.Secret, r.Notify); err != nil {
		return nil, err
	}
	s.Sandbox, err = sandbox.Open(ctx, s.Policy, sandbox.Options{
		Tainted: []string{p.Root}, Eager: r.Eager, Terminal: r.Terminal, Furnish: s.furnish,
		Exits: s.inlet().Exits(s.Policy.Network == policy.HostNetwork),
	})
	if err == nil {
		if err = s.serveDoors(); err != nil {
			_ = s.Close() // nothing has run
		}
	}
	if err != nil {
		s.abandon()
		s.closeDoors()
		return nil, err
	}
	return s, nil
}

func (s *Session) inlet() *inlet.Inlet {
	if s.doors == nil {
		return nil
	}
	return s.doors.Inlet
}

// furnish prepares what depends on the tier.
func (s *Session) furnish(site sandbox.Site) (_ sandbox.Furnishing, err error) {
	s.abandon()
	s.View = site.View
	if s.caches, err = s.Caches(site); err != nil {
		return sandbox.Furnishing{}, err
	}
	furnishing := s.caches.Furnishing
	furnishing.Grants = slices.Concat(furnishing.Grants, s.inlet().Grants(), s.request.Agent.grants(site.View))
	if site.Tier == sandbox.Namespaces {
		furnishing.Copies = slices.Concat(s.inlet().Copies(site.View), furnishing.Copies, s.Copies())
	}
	furnishing.Meanwhile = func() (_ *os.File, err error) {
		s.Env = s.inlet().Environ(s.Environ(s.caches, s.inlet().Online()), site.Tier)
		if s.watch, err = s.Watch(site.Tier); err != nil {
			return nil, err
		}
		if site.Tier == sandbox.Namespaces {
			s.index = s.project.watchIndex(site.View, s.survey)
		}
		if s.request.Meanwhile != nil {
			s.request.Meanwhile()
		}
		return s.watch.Record(), nil
	}
	return furnishing, nil
}

// abandon undoes furnish for a sandbox in which nothing has run.
func (s *Session) abandon() {
	if s.caches != nil {
		s.caches.Release()
	}
	if s.watch != nil {
		s.watch.Cancel()
	}
	s.caches, s.watch, s.index = nil, nil, indexWatch{}
}

// Finish ends the sandbox, then checks the workspace and tells the user what it
// found. It must be called once.
func (s *Session) Finish() (sandbox.Summary, error) {
	defer s.caches.Release()
	summary, _ := s.Stop() // Close has the error
	// Checked before anything is said, since a write to a closed pipe is fatal.
	notices := append(s.watch.End(summary.Wrote), s.index.notice())
	for _, c := range summary.Changed {
		notices = append(notices, Unsaved(c))
	}
	for _, notice := range append(notices, s.closeDoors()...) {
		if notice != "" {
			s.request.Notify(notice)
		}
	}
	return summary, s.Close()
}
