package project

import (
	"context"
	"os"
	"slices"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/toolcache"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// Request is what a caller adds to the project's settings.
type Request struct {
	Flags config.Settings
	// PolicyFile ranks between the flags and the project's own file.
	PolicyFile string

	// Prestarted and Terminal are as in [sandbox.Options].
	Prestarted *sandbox.Init
	Terminal   bool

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
	// View is what they can reach.
	View *view.View

	project *Project
	policy  policy.Policy
	survey  *guard.Survey
	request Request
	caches  *toolcache.Caches
	copies  []sandbox.Copy
	watch   *guard.Watch
}

// Open builds the project's sandbox.
func (p *Project) Open(ctx context.Context, r Request) (*Session, error) {
	for _, notice := range guard.Recover(p.StateDir) {
		r.Notify(notice)
	}
	choices, err := p.choices(r)
	if err != nil {
		return nil, err
	}
	s := &Session{project: p, request: r}
	if s.policy, s.survey, err = p.policy(choices, r); err != nil {
		return nil, err
	}
	s.Sandbox, err = sandbox.Open(ctx, s.policy, sandbox.Options{
		Tainted: []string{p.Root}, Prestarted: r.Prestarted, Terminal: r.Terminal, Furnish: s.furnish,
	})
	if err != nil {
		s.abandon()
		return nil, err
	}
	return s, nil
}

// furnish prepares what depends on the tier.
func (s *Session) furnish(site sandbox.Site) (_ sandbox.Furnishing, err error) {
	s.abandon()
	p, sealing := s.project, site.Tier == sandbox.Namespaces
	s.caches, err = toolcache.Prepare(toolcache.Request{
		Home: p.home, Project: p.Root, StateDir: p.StateDir, Offline: s.policy.Network == policy.NoNetwork, Site: site,
	})
	if err != nil {
		return sandbox.Furnishing{}, err
	}
	furnishing := s.caches.Furnishing
	if sealing {
		furnishing.Copies = append(furnishing.Copies, p.gitCopies(site.View, s.survey)...)
	}
	s.View, s.copies = site.View, furnishing.Copies
	furnishing.Meanwhile = func() (_ *os.File, err error) {
		env := policy.Policy{Env: slices.Concat(p.defaultEnv(s.policy.Network), s.caches.Env, s.policy.Env)}.Environ(os.Environ())
		s.Env = p.withGitSettings(env, s.View, s.survey.UserConfig)
		if s.watch, err = guard.Begin(s.survey, s.View, sealing); err != nil {
			return nil, err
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
	s.caches, s.watch = nil, nil
}

// Finish ends the sandbox, then checks the workspace and tells the user what it
// found. It must be called once.
func (s *Session) Finish() (sandbox.Summary, error) {
	defer s.caches.Release()
	summary, _ := s.Stop() // Close has the error
	// Checked before anything is said, since a write to a closed pipe is fatal.
	notices := s.watch.End(summary.Wrote)
	for _, c := range s.copies {
		if content, changed := summary.Changed[c.Path]; changed {
			notices = append(notices, unsaved(c, content))
		}
	}
	for _, notice := range notices {
		if notice != "" {
			s.request.Notify(notice)
		}
	}
	return summary, s.Close()
}
