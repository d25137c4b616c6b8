package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"

	_ "github.com/berth-sh/berth/internal/confine" // lets this program act as the init
	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/lineage"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// Open builds a sandbox that enforces p, in the strongest tier whose whole
// set-up works on this host.
func Open(ctx context.Context, p policy.Policy, o Options) (*Sandbox, error) {
	version, err := landlockVersion()
	if err != nil {
		return nil, err
	}
	resolve := sync.OnceValues(func() (*view.View, error) {
		if o.View != nil {
			return o.View, nil
		}
		return view.Resolve(p, o.Tainted...)
	})
	report := Report{Tier: Namespaces, Landlock: version}
	for {
		s, err := try(ctx, p, o, report, resolve)
		// Only a fault of the host leads to a weaker tier, never one of the policy.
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

// GrantsAroundDenials reports whether, in a directory that is only readable, one
// denial also keeps out every file that is made there later.
func GrantsAroundDenials() bool {
	version, _ := landlockVersion()
	return version >= landlock.SinceRename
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

// try builds the sandbox in one tier. The init boots while the plan is made,
// and mounts while the ruleset is filled.
func try(ctx context.Context, p policy.Policy, o Options, report Report, resolve func() (*view.View, error)) (_ *Sandbox, err error) {
	if report.Tier == Namespaces && report.Landlock < landlock.SinceRename {
		// That version would break every rename between directories.
		report.Landlock = 0
	}
	s := newSandbox(report)
	b := &blueprint{policy: p, options: o, sandbox: s}
	if o.Kept {
		s.kept = newKept(b)
	}
	init := initproc.Start(initproc.Kind{Namespaces: report.Tier == Namespaces, Offline: p.Network == policy.NoNetwork, Kept: o.Kept})
	b.launched = sync.OnceValue(func() error { return s.adopt(init) })
	planErr := b.draw(resolve)
	launchErr := b.launched()
	defer func() {
		control.CloseAll(slices.Concat(b.fds, b.held))
		if err != nil {
			s.discard()
		}
	}()
	if err := cmp.Or(launchErr, planErr); err != nil {
		return nil, err
	}
	// A send fails if the init has given up, and then its answer says why.
	_ = s.conn.Send(&b.plan, b.descriptors()...)
	if err := b.fillRuleset(); err != nil {
		return nil, err
	}
	_ = s.conn.Send(&control.Request{Op: control.Seal})
	if b.furnishing.Meanwhile != nil {
		f, err := b.furnishing.Meanwhile()
		if err != nil {
			return nil, err
		}
		if f != nil {
			s.Witness(f)
		}
	}
	if err := s.awaitReady(ctx, &b.plan); err != nil {
		return nil, err
	}
	return s, nil
}

// blueprint is a plan in the making.
type blueprint struct {
	policy  policy.Policy
	options Options
	sandbox *Sandbox
	view    *view.View
	// launched waits until the sandbox has its init.
	launched func() error

	furnishing Furnishing
	copies     []namedCopy
	rules      landlock.Ruleset
	// unmade is why a directory in the Scratch is missing.
	unmade error

	plan control.Plan
	// fds and then held go with the plan, and are closed once it is sent.
	fds, held []int
}

func (b *blueprint) descriptors() []int {
	fds := slices.Concat(b.fds, b.held)
	for _, f := range b.furnishing.Hold {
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
	asked, kind := b.view, lineage.Offline
	if b.policy.Network == policy.HostNetwork {
		kind = lineage.Online
	}
	if s.lineage, err = lineage.New(kind); err != nil {
		return err
	}
	b.plan = control.Plan{
		Namespaces:  s.report.Tier == Namespaces,
		HostNetwork: b.policy.Network == policy.HostNetwork,
		Exits:       b.options.Exits,
		UID:         os.Geteuid(),
		GID:         os.Getegid(),
		Landlock:    s.report.Landlock,
		Tag:         s.lineage.Tag,
		TagResource: s.lineage.Resource,
		SystemRoot:  isSystemRoot(),
		Terminal:    b.options.Terminal,
		Kept:        b.options.Kept,
		Enclosed:    b.options.Enclosed,
		Eager:       b.options.Eager,
	}
	if b.spreadRoot() {
		b.lacks("new files directly in /")
	}
	if err := b.assess(); err != nil {
		return err
	}
	if b.options.Furnish != nil {
		site := Site{Tier: s.report.Tier, Overlays: b.plan.Namespaces && s.report.NoOverlays == "", View: b.view}
		if b.furnishing, err = b.options.Furnish(site); err != nil {
			return err
		}
	}
	if err := b.planTempDir(); err != nil {
		return err
	}
	if b.layOut(b.options.Copies); b.unmade != nil {
		return fmt.Errorf("cannot make the sandbox's temporary directory: %w", b.unmade)
	}
	s.copies, s.streams.view = b.copies, b.view
	if s.kept != nil {
		s.kept.assembled = len(s.kept.splits)
		if err := s.kept.note(b, asked); err != nil {
			return err
		}
	}
	if b.plan.Landlock > 0 {
		if b.rules, err = landlock.New(b.plan.Landlock, landlock.Reach{TCP: b.plan.Namespaces || b.plan.HostNetwork}); err != nil {
			return err
		}
		b.fds = append(b.fds, b.rules.FD)
	}
	if err := b.planLimits(); err != nil {
		return err
	}
	if b.policy.Strict && len(s.report.Missing) > 0 {
		return unenforceable("--strict refuses %s", s.report.Partial())
	}
	return nil
}

// layOut adds the furnishing to the view, and plans the mounts.
func (b *blueprint) layOut(copies []Copy) {
	b.view = b.view.With(b.furnishing.Grants...)
	if b.plan.TempDir != "" {
		b.view = b.view.With(view.Entry{Path: b.plan.TempDir, Access: policy.Write, Dir: true})
	}
	b.plan.Writable = b.view.Writable()
	if b.plan.Namespaces {
		b.copies = b.sandbox.nameCopies(slices.Concat(copies, b.furnishing.Copies))
		b.planMounts()
	}
}
