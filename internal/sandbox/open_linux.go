package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/lineage"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"

	_ "github.com/berth-sh/berth/internal/confine" // lets this program act as the init
)

// Open builds a sandbox that enforces p, in the strongest tier whose whole
// set-up works on this host.
func Open(ctx context.Context, p policy.Policy, o Options) (*Sandbox, error) {
	version, err := landlockVersion()
	if err != nil {
		return nil, err
	}
	resolve := sync.OnceValues(func() (*view.View, error) { return view.Resolve(p, o.Tainted...) })
	report := Report{Tier: Namespaces, Landlock: version}
	for {
		s, err := try(ctx, p, o, report, resolve)
		// Only a fault of the host leads to a weaker tier. Anything else might be
		// an agent's doing.
		switch fault, ok := errors.AsType[*initError](err); {
		case !ok:
			return s, err
		case fault.class == control.FaultOverlay && report.NoOverlays == "":
			report.NoOverlays = fault.message
		case fault.class == control.FaultHost && report.Tier == Namespaces && version > 0:
			report.Tier, report.NoNamespaces, report.NoOverlays = Landlock, fault.message, ""
		case fault.class == control.FaultHost && report.Tier == Namespaces:
			return nil, unenforceable("this host has neither usable user namespaces (%s) nor Landlock", fault.message)
		case fault.class == control.FaultHost:
			return nil, unenforceable("this host can use neither user namespaces (%s) nor Landlock alone (%s)", report.NoNamespaces, fault.message)
		default:
			return nil, fmt.Errorf("cannot build the sandbox: %w", err)
		}
	}
}

func landlockVersion() (int, error) {
	version := landlock.Version()
	if text := os.Getenv(LandlockCapVariable); text != "" {
		limit, err := strconv.Atoi(text)
		if err != nil || limit < 0 {
			return 0, fmt.Errorf("%s=%s: want a version of Landlock, such as 4", LandlockCapVariable, text)
		}
		version = min(version, limit)
	}
	return version, nil
}

// try builds the sandbox in one tier. The init boots while the plan is made.
func try(ctx context.Context, p policy.Policy, o Options, report Report, resolve func() (*view.View, error)) (_ *Sandbox, err error) {
	if report.Tier == Namespaces && report.Landlock < landlock.SinceRename {
		// That version would break every rename between directories.
		report.Landlock = 0
	}
	s := newSandbox(report)
	planned := make(chan error, 1)
	b := &blueprint{policy: p, options: o, sandbox: s}
	go func() { planned <- b.draw(resolve) }()
	launchErr := s.launch(p.Network)
	planErr := <-planned
	if launchErr == nil {
		go s.listen()
	}
	defer func() {
		control.CloseAll(b.fds)
		if err != nil {
			s.discard()
		}
	}()
	if launchErr != nil {
		return nil, launchErr
	}
	if planErr != nil {
		return nil, planErr
	}
	if err := s.setUp(ctx, &b.plan, b.descriptors()); err != nil {
		return nil, err
	}
	if p.Strict && len(s.report.Missing) > 0 {
		return nil, unenforceable("--strict refuses %s", s.report.Partial())
	}
	return s, nil
}

// blueprint is a plan in the making.
type blueprint struct {
	policy  policy.Policy
	options Options
	sandbox *Sandbox
	view    *view.View

	plan control.Plan
	// fds go with the plan, and are closed once it is sent.
	fds  []int
	hold []*os.File
}

func (b *blueprint) descriptors() []int {
	fds := slices.Clone(b.fds)
	for _, f := range b.hold {
		fds = append(fds, int(f.Fd()))
	}
	return fds
}

// lacks notes a protection that the sandbox will run without.
func (b *blueprint) lacks(protection string) {
	b.sandbox.report.Missing = append(b.sandbox.report.Missing, protection)
}

func (b *blueprint) draw(resolve func() (*view.View, error)) (err error) {
	s := b.sandbox
	if b.view, err = resolve(); err != nil {
		return err
	}
	if s.lineage, err = lineage.New(); err != nil {
		return err
	}
	b.plan = control.Plan{
		Namespaces:  s.report.Tier == Namespaces,
		HostNetwork: b.policy.Network == policy.HostNetwork,
		Landlock:    s.report.Landlock,
		Tag:         s.lineage.Tag,
		TagResource: s.lineage.Resource,
		SystemRoot:  isSystemRoot(),
		Terminal:    b.options.Terminal,
	}
	if err := b.assess(); err != nil {
		return err
	}
	var furnishing Furnishing
	if b.options.Furnish != nil {
		site := Site{Tier: s.report.Tier, Overlays: b.plan.Namespaces && s.report.NoOverlays == "", View: b.view}
		if furnishing, err = b.options.Furnish(site); err != nil {
			return err
		}
	}
	b.view, b.hold, s.copies = b.view.With(furnishing.Grants...), furnishing.Hold, furnishing.Copies
	b.plan.Writable = b.view.Writable()
	if b.plan.Namespaces {
		b.planMounts(furnishing)
	} else if err := b.planTempDir(); err != nil {
		return err
	}
	if err := b.planRuleset(); err != nil {
		return err
	}
	return b.planLimits()
}
