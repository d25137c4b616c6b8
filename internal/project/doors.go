package project

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/egress"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/inlet"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/policy"
)

// Tainted returns where an agent can write by default.
func (p *Project) Tainted() []string {
	if p.holdsHome(p.Root) {
		return nil
	}
	return []string{p.Root}
}

func (p *Project) resolveDoors(ctx context.Context, choices config.Choices) (doors.Plan, error) {
	if choices.Doors.Empty() {
		return doors.Plan{}, nil
	}
	tainted := p.Tainted()
	for _, rule := range choices.Rules {
		if path := fspath.Resolve(rule.Path).Path; rule.Access == policy.Write && !fspath.Within(path, "/dev") {
			tainted = append(tainted, path)
		}
	}
	return doors.Resolve(ctx, doors.Wish{Choices: choices, Tainted: tainted, Git: func() gitmeta.Config {
		survey := &guard.Survey{Home: p.realHomes[0]}
		survey.ReadUserConfig(p.userGitConfigs()...)
		return p.gitConfig(survey.UserConfig)
	}})
}

// Doors works out the doors of a lasting machine over the project. It notifies nobody.
func (p *Project) Doors(ctx context.Context, r Request) (doors.Plan, error) {
	r.Notify = func(string) {}
	choices, err := p.choices(r)
	if err != nil {
		return doors.Plan{}, err
	}
	return p.resolveDoors(ctx, choices)
}

// DoorsElsewhere is Doors for a machine that does not work on the project, whose file then
// has no say. Only with mine does the user's.
func (p *Project) DoorsElsewhere(ctx context.Context, r Request, mine bool) (doors.Plan, error) {
	sources := []config.Settings{{}, *cmp.Or(r.PolicyFileSaid, new(config.Settings)), r.Flags}
	if mine {
		user, err := p.userLayer()
		if err != nil {
			return doors.Plan{}, err
		}
		sources[0] = user.Settings
	}
	var layers []config.Layer
	for _, s := range sources {
		// Their paths are another host's.
		layers = append(layers, config.Layer{Settings: config.Settings{Env: s.Env, Net: s.Net, Doors: s.Doors}, Dir: p.Dir, Home: p.home})
	}
	choices, err := config.Merge(layers...)
	if err != nil {
		return doors.Plan{}, err
	}
	return p.resolveDoors(ctx, choices)
}

// OpenDoors opens the doors of the sandboxes under c, if it has any. Denials are told as they come.
func (c *Ceiling) OpenDoors(ctx context.Context) (*doors.Local, error) {
	return c.project.openDoors(ctx, c.choices, c.request.Secret, c.notify)
}

func (p *Project) openDoors(ctx context.Context, choices config.Choices, secret doors.Lookup, notify func(string)) (*doors.Local, error) {
	plan, err := p.resolveDoors(ctx, choices)
	if err != nil {
		return nil, err
	}
	return doors.Open(plan, secret, p.dirs.State, notify)
}

// serveDoors serves the doors of a sandbox that has just been built, until closeDoors.
func (s *Session) serveDoors() (err error) {
	if s.doors == nil {
		return nil
	}
	online := s.Policy.Network == policy.HostNetwork
	if s.doors.Inlet.Exits(online) != sandbox.NoExits {
		ctx, cancel := context.WithCancel(context.Background())
		done, err := s.doors.Inlet.Attach(ctx, s.Sandbox)
		if err != nil {
			cancel()
			return err
		}
		s.closers = append(s.closers, func() { drain(done, cancel) })
	}
	stop, err := doors.Publish(s.doors.Publish, online || s.Report().Tier == sandbox.Landlock, func(_ context.Context, port uint16) (egress.Conn, error) {
		socket, err := s.Connect(port)
		if err != nil {
			return nil, err
		}
		return inlet.Adopt(socket)
	})
	if err == nil {
		s.closers = append(s.closers, stop)
	}
	return err
}

// Denials is nil for a sandbox without doors. Finish tells of those that nobody has taken.
func (s *Session) Denials() *doors.Denials {
	if s.doors == nil {
		return nil
	}
	return &s.doors.Denials
}

// drain gives what commands have sent a moment to arrive, and then ends their connections.
func drain(done <-chan struct{}, cancel func()) {
	defer cancel()
	defer time.AfterFunc(drainLimit, cancel).Stop()
	<-done
}

const drainLimit = 250 * time.Millisecond

// closeDoors returns a line about each host that was blocked. The sandbox must have been stopped.
func (s *Session) closeDoors() []string {
	if s.doors == nil {
		return nil
	}
	for _, closer := range s.closers {
		closer()
	}
	s.doors.Close()
	return s.doors.Denials.Summary()
}
