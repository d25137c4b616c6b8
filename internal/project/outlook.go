package project

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/toolcache"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// Outlook is a project's policy for the files as they stand at one moment.
type Outlook struct {
	Policy policy.Policy
	// View is what commands can reach.
	View *view.View

	project *Project
	survey  *guard.Survey
	// mounted is set if a container's mounts hold the guards in View, whatever the tier.
	mounted bool

	// footprint, unless nil, has all that was read for the Outlook and for its methods,
	// whose answers are then kept.
	footprint *fspath.Footprint
	answers   sync.Mutex
	copies    []sandbox.Copy
	env       []string
	envCaches *toolcache.Caches
	envOnline bool
}

// lookout keeps the last Outlook, for as long as nothing that it depends on has changed.
type lookout struct {
	last atomic.Pointer[sighting]
}

type sighting struct {
	outlook *Outlook
	environ []string
}

func (l *lookout) current(look func() (*Outlook, error)) (o *Outlook, err error) {
	environ := os.Environ()
	if last := l.last.Load(); last != nil && slices.Equal(last.environ, environ) && last.outlook.footprint.Stands() {
		return last.outlook, nil
	}
	footprint := new(fspath.Footprint)
	if footprint.Record(func() { o, err = look() }); err != nil {
		return nil, err
	}
	o.footprint = footprint
	l.last.Store(&sighting{o, environ})
	return o, nil
}

// Caches prepares the tools' caches for one sandbox.
func (o *Outlook) Caches(site sandbox.Site) (*toolcache.Caches, error) {
	p := o.project
	if p.bareHome != "" {
		return p.furnishBare(site)
	}
	return toolcache.Prepare(toolcache.Request{
		Home: p.home, Project: p.Root, StateDir: p.StateDir, Offline: o.Policy.Network == policy.NoNetwork, Site: site,
	})
}

// Copies returns what commands get only a copy of.
func (o *Outlook) Copies() []sandbox.Copy {
	o.answers.Lock()
	defer o.answers.Unlock()
	if o.copies == nil {
		o.footprint.Record(func() { o.copies = append([]sandbox.Copy{}, o.project.gitCopies(o.View, o.survey)...) })
	}
	return slices.Clip(o.copies)
}

// Environ returns the environment of commands. caches may be nil. online says that some
// hosts are allowed.
func (o *Outlook) Environ(caches *toolcache.Caches, online bool) []string {
	o.answers.Lock()
	defer o.answers.Unlock()
	if o.env == nil || o.envCaches != caches || o.envOnline != online {
		o.footprint.Record(func() { o.env, o.envCaches, o.envOnline = o.environ(caches, online), caches, online })
	}
	return slices.Clone(o.env)
}

func (o *Outlook) environ(caches *toolcache.Caches, online bool) []string {
	if o.project.bareHome != "" {
		return policy.Policy{Env: append(o.bareEnv(), o.Policy.Env...)}.Environ(os.Environ())
	}
	entries := o.project.defaultEnv(o.Policy.Network)
	if caches != nil {
		entries = append(entries, caches.Env...)
	}
	if caches != nil && !online {
		entries = append(entries, caches.OfflineEnv...)
	}
	env := policy.Policy{Env: append(entries, o.Policy.Env...)}.Environ(os.Environ())
	return o.project.withGitSettings(env, o.View, o.survey.UserConfig)
}

// Watch notes the guarded files, before commands run in a sandbox of the given tier.
func (o *Outlook) Watch(tier sandbox.Tier) (*guard.Watch, error) {
	if o.mounted || tier == sandbox.Namespaces {
		return guard.Begin(o.survey, o.View, true, o.footprint)
	}
	// Its baseline also depends on which other commands are running.
	return guard.Begin(o.survey, o.View, false, nil)
}

// Ceiling is a project's policy over many commands. The settings are read once,
// and what they come to follows the files.
type Ceiling struct {
	project *Project
	request Request
	choices config.Choices
	lookout lookout
	notify  func(string)
}

// Ceiling reads the project's settings.
func (p *Project) Ceiling(r Request) (*Ceiling, error) {
	choices, err := p.begin(r)
	if err != nil {
		return nil, err
	}
	c := &Ceiling{project: p, request: r, choices: choices, notify: r.Notify}
	if _, err := c.Outlook(); err != nil {
		return nil, err
	}
	c.request.Notify = func(string) {} // all was said just now
	c.choices.Rules = slices.Clone(choices.Rules)
	for i, rule := range c.choices.Rules {
		if rule.IfMissing == policy.Fail {
			c.choices.Rules[i].IfMissing = policy.Skip // it was no typing error
		}
	}
	return c, nil
}

// Outlook applies the settings to the files as they are now. It returns the same one
// for as long as they stay so.
func (c *Ceiling) Outlook() (*Outlook, error) { return c.lookout.current(c.look) }

func (c *Ceiling) look() (o *Outlook, err error) {
	o = &Outlook{project: c.project}
	if o.Policy, o.survey, err = c.project.policy(c.choices, c.request); err != nil {
		return nil, err
	}
	if o.View, err = view.Resolve(o.Policy, c.project.Root); err != nil {
		return nil, err
	}
	if c.project.bareHome == BareHome {
		o.View = o.View.Replacing(view.Entry{Path: BareHome, Access: policy.Private, Dir: true}) // which the host need not have
	}
	// These were real paths when the settings were read.
	for _, link := range o.View.Links {
		for _, dir := range []string{c.project.Root, c.project.repo.CommonDir} {
			if fspath.Within(dir, link.Path) && (dir == c.project.Root || !fspath.Within(link.Path, c.project.Root)) {
				return nil, fmt.Errorf("%s has become a symbolic link, which berth does not follow; put the directory back, or start berth again", link.Path)
			}
		}
	}
	return o, nil
}

// begin makes the checks that killed runs still owe, and reads the settings.
func (p *Project) begin(r Request) (config.Choices, error) {
	for _, notice := range guard.Recover(p.StateDir) {
		r.Notify(notice)
	}
	return p.choices(r)
}
