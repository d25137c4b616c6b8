package sandbox

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// spareTerminals is how many commands at once can open their terminal by name, in
// a sandbox without namespaces.
const spareTerminals = 8

// kept is what a sandbox remembers of the host, to tell when it has gone stale.
type kept struct {
	// blueprint is the last that the init has carried out, for the view asked.
	blueprint *blueprint
	asked     *view.View

	// roots are the trees that mounts and Landlock rules lead to. They follow the
	// directory and not its name, so replacing one takes a new sandbox.
	roots anchors
	// pins and covered are the files that protections sit on.
	pins, covered anchors
	// Of splits, the first so many are assembled from mounts.
	splits     []split
	assembled  int
	regrants   int
	hostMounts int

	// drifted is set once a new sandbox would be more exact, though no safer.
	drifted bool
}

// newKept must come before the init copies the host's mounts.
func newKept(b *blueprint) *kept {
	k := &kept{blueprint: b}
	k.hostMounts, _ = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return k
}

// note must come before the init acts on the blueprint, so that whatever the
// host changes in between looks changed.
func (k *kept) note(b *blueprint, asked *view.View) error {
	var roots, covered []string
	for _, e := range b.view.Entries {
		switch above := b.view.Above(e.Path).Access; {
		case e.Missing || e.Access == policy.Private || e.Access == above || e.Path == "/":
		case e.Access == policy.Deny || above == policy.Write:
			covered = append(covered, e.Path)
		default:
			roots = append(roots, b.source(e.Path))
		}
	}
	for _, o := range b.furnishing.Overlays {
		roots = append(roots, o.Path)
	}
	if !b.plan.Namespaces {
		b.plan.SpareTerminals = spareTerminals
	}
	k.blueprint, k.asked = b, asked
	b.sandbox.filer.setZones(b.zones())
	if err := k.roots.hold(roots); err != nil {
		return err
	}
	k.covered.note(covered)
	return k.pins.hold(b.plan.Pins)
}

func (k *kept) close() {
	if k != nil {
		k.roots.close()
		k.pins.close()
		_ = unix.Close(k.hostMounts)
	}
}

// Refresh reports whether a Kept sandbox can go on serving, now that its policy
// resolves to v and copies. If not, the caller needs a new one. Calls must not overlap.
//
// An idle sandbox serves only if nothing has changed. One with processes in it
// is worth more, since a new one could not reach their servers, so it takes on
// new protections and grants in place. Until it is idle it may then deny more than v does.
func (s *Sandbox) Refresh(v *view.View, copies []Copy) bool {
	k := s.kept
	change := k.checkSplits()
	if change == fatal || s.Ended() || !k.roots.stand() {
		return false
	}
	// A view is kept only while the files that it names stay what they were.
	same := (v == k.asked || v.Equal(k.asked) && k.covered.stand()) && k.pins.stand() && slices.EqualFunc(copies, k.blueprint.options.Copies, Copy.equal)
	remounted, _ := unix.Poll([]unix.PollFd{{Fd: int32(k.hostMounts), Events: unix.POLLPRI}}, 0)
	if k.drifted = k.drifted || !same || change != unchanged || remounted != 0; k.drifted && isClosed(s.Idle()) {
		return false
	}
	return same && change != material || s.tighten(v, copies, change == material)
}

func (s *Sandbox) tighten(v *view.View, copies []Copy, regrant bool) bool {
	s.copying.Lock()
	defer s.copying.Unlock()
	k := s.kept
	old := k.blueprint
	b := &blueprint{
		policy: old.policy, options: old.options, sandbox: s, view: v, furnishing: old.furnishing,
		plan: control.Plan{Namespaces: old.plan.Namespaces, HostNetwork: old.plan.HostNetwork, Landlock: old.plan.Landlock, TempDir: old.plan.TempDir},
	}
	b.options.Copies, b.options.Kept = copies, false
	b.spreadRoot()
	b.layOut(copies)
	if !b.plan.Namespaces {
		regrant = regrant || !sameGrants(old.view, b.view, k.ungranted)
		return sameGrants(old.view, b.view, func(string) bool { return true }) && k.note(b, v) == nil && (!regrant || s.regrant(b))
	}
	layout, protective := divide(b.plan.Mounts)
	if oldLayout, _ := divide(old.plan.Mounts); !slices.EqualFunc(layout, oldLayout, sameMount) {
		return false
	}
	for _, was := range old.plan.Reserved {
		if !slices.ContainsFunc(b.plan.Reserved, func(m control.Mount) bool { return m.Path == was.Path }) {
			return false // the host has filled its placeholder, which stays covered
		}
	}
	pins := slices.DeleteFunc(slices.Clone(b.plan.Pins), k.pins.has)
	if k.note(b, v) != nil || s.conn.Send(&control.Request{Op: control.Tighten, Mounts: protective, Reserved: b.plan.Reserved, Pins: pins}) != nil {
		return false
	}
	s.copies = b.copies
	return s.awaitTightened() && (!regrant || s.regrant(b))
}

// Rest says that the sandbox is not likely to be used soon.
func (s *Sandbox) Rest() { _ = s.conn.Send(&control.Request{Op: control.Rest}) }

// maxRegrants bounds the threads that an older kernel leaves waiting for brokered calls.
const maxRegrants = 200

// regrant gives later commands a new ruleset. They must still reach the earlier ones,
// which to Landlock are strangers, so what keeps them from the host's processes is
// then the PID namespace or the broker, as on an older kernel.
func (s *Sandbox) regrant(b *blueprint) bool {
	k, plan := s.kept, &b.plan
	if k.regrants++; k.regrants > maxRegrants {
		return false
	}
	var err error
	reach := landlock.Reach{TCP: plan.Namespaces || plan.HostNetwork, Signals: true, AbstractSockets: plan.Namespaces && !plan.HostNetwork}
	if b.rules, err = landlock.New(plan.Landlock, reach); err != nil {
		return false
	}
	defer unix.Close(b.rules.FD)
	k.splits, b.options.Kept = k.splits[:k.assembled], true
	defer s.filer.outdate()
	return b.fillRuleset() == nil && s.conn.Send(&control.Request{Op: control.Regrant}, b.rules.FD) == nil && s.awaitTightened()
}

func (s *Sandbox) awaitTightened() bool {
	select {
	case answer := <-s.tightened:
		return answer.Fault == control.NoFault
	case <-s.ended:
	case <-time.After(patience):
	}
	return false
}

// divide parts the mounts that only a new sandbox can have from those that can be added.
func divide(mounts []control.Mount) (layout, protective []control.Mount) {
	for _, m := range mounts {
		if m.Protects {
			protective = append(protective, m)
		}
		if !m.Protects || m.Kind == control.Skeleton {
			layout = append(layout, m)
		}
	}
	return layout, protective
}

func sameMount(a, b control.Mount) bool {
	return a.Kind == b.Kind && a.Path == b.Path && a.Dir == b.Dir && a.Name == b.Name && slices.Equal(a.Files, b.Files)
}

// sameGrants reports whether Landlock alone would enforce b with the rules for a,
// given the denied paths that those leave out anyway.
func sameGrants(a, b *view.View, ungranted func(path string) bool) bool {
	enforced := func(v *view.View) []view.Entry {
		return slices.DeleteFunc(slices.Concat(v.Entries, v.Reserved), func(e view.Entry) bool {
			_, inWritable := v.WritableAbove(e.Path)
			return e.Guard || e.Access == policy.Deny && !inWritable && ungranted(e.Path)
		})
	}
	return slices.EqualFunc(enforced(a), enforced(b), func(x, y view.Entry) bool {
		_, inWritable := b.WritableAbove(y.Path)
		return x.Path == y.Path && x.Access == y.Access && (x.Missing == y.Missing || !inWritable)
	})
}
