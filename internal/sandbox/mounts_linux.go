package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// mountPlanner keeps only the mounts that change what a path shows.
type mountPlanner struct {
	*blueprint
	kinds map[string]control.MountKind
}

// planMounts works out the mounts and pins of the tier Namespaces.
func (b *blueprint) planMounts() {
	p := mountPlanner{blueprint: b, kinds: map[string]control.MountKind{}}
	root := control.Mount{Kind: control.Skeleton, Path: "/", Dir: true}
	if e := b.view.At("/"); e.Access != policy.Deny {
		root.Kind = mountKinds[e.Access]
	}
	p.add(root)
	for _, m := range p.wanted() {
		p.consider(m)
	}
	for _, link := range b.view.Links {
		p.keepLink(link)
	}
	slices.SortStableFunc(b.plan.Mounts, byPath)
	for _, m := range b.plan.Mounts {
		if m.Protects {
			p.pinAbove(m.Path)
		}
		if m.Kind == control.Private || m.Kind == control.Overlay {
			b.plan.Writable = append(b.plan.Writable, m.Path)
		}
	}
	for _, e := range b.view.Reserved {
		b.plan.Reserved = append(b.plan.Reserved, control.Mount{Kind: mountKinds[e.Access], Path: e.Path, Dir: true})
		p.pinAbove(e.Path)
	}
	slices.Sort(b.plan.Pins)
	b.plan.Pins = slices.Compact(b.plan.Pins)
	b.plan.TmpfsSize = b.policy.Memory
}

func byPath(a, b control.Mount) int { return strings.Compare(a.Path, b.Path) }

var mountKinds = [...]control.MountKind{
	policy.Deny: control.Mask, policy.Read: control.ReadOnly, policy.Private: control.Private, policy.Write: control.Writable,
}

// wanted lists a mount for everything that might need one, parents first.
func (p mountPlanner) wanted() []control.Mount {
	wanted := []control.Mount{
		{Kind: control.Devices, Path: "/dev", Dir: true},
		{Kind: control.Proc, Path: "/proc", Dir: true},
	}
	if p.view.At(sharedMemory).Path != sharedMemory {
		wanted = append(wanted, control.Mount{Kind: control.Private, Path: sharedMemory, Dir: true})
	}
	if e := p.view.At("/sys"); e.Access == policy.Write && e.Path == "/" {
		wanted = append(wanted, control.Mount{Kind: control.ReadOnly, Path: "/sys", Dir: true})
	}
	for _, c := range p.copies {
		wanted = append(wanted, control.Mount{Kind: control.Copy, Path: c.Path, Dir: c.Dir, Protects: true, Name: c.name, Files: c.Files})
	}
	for _, o := range p.furnishing.Overlays {
		m := control.Mount{Kind: control.Overlay, Path: o.Path, Dir: true, Name: o.Store, Base: o.Base, Below: o.Below}
		var hidden []string
		for _, e := range p.view.Below(o.Path) {
			if !fspath.WithinAny(e.Path, hidden) {
				hidden = append(hidden, e.Path)
				m.Files = append(m.Files, control.File{Name: e.Path[len(o.Path)+1:]})
			}
		}
		wanted = append(wanted, m)
	}
	for _, e := range p.view.Entries {
		// Landlock keeps a path that is missing now out of reach, except in a
		// writable tree. There, the init covers it once it appears.
		_, inWritable := p.view.WritableAbove(e.Path)
		covered := e.Missing && (p.plan.Landlock > 0 && !inWritable || slices.ContainsFunc(p.view.Reserved, func(r view.Entry) bool {
			return r.Access == policy.Deny && fspath.Within(e.Path, r.Path)
		}))
		if e.Path != "/" && !provided(e.Path) && !covered {
			wanted = append(wanted, control.Mount{Kind: mountKinds[e.Access], Path: e.Path, Dir: e.Dir, Name: p.scratchFor(e)})
		}
	}
	slices.SortStableFunc(wanted, byPath)
	return wanted
}

func (p mountPlanner) add(m control.Mount) {
	p.kinds[m.Path] = m.Kind
	p.plan.Mounts = append(p.plan.Mounts, m)
}

// showing returns the kind of the deepest mount at or above path, and its path.
func (p mountPlanner) showing(path string) (control.MountKind, string) {
	for {
		if kind, ok := p.kinds[path]; ok {
			return kind, path
		}
		path = filepath.Dir(path)
	}
}

func (p mountPlanner) consider(m control.Mount) {
	under, at := p.showing(m.Path)
	if at == m.Path && (under == control.Copy || under == control.Overlay) || under == control.Mask {
		return
	}
	switch m.Kind {
	case control.Writable:
		if under == control.Writable {
			return
		}
	case control.ReadOnly:
		if under == control.ReadOnly {
			return
		}
		if holes := p.holes(m.Path); under == control.Private && len(holes) > 0 {
			p.assemble(m.Path, holes)
			return
		}
		m.Protects = under == control.Writable
	case control.Mask:
		if under != control.ReadOnly && under != control.Writable && under != control.Copy {
			return
		}
		m.Protects = true
		if slices.ContainsFunc(p.view.Below(m.Path), func(e view.Entry) bool { return e.Access != policy.Deny }) {
			m.Kind = control.Skeleton
		}
	default:
	}
	p.add(m)
}

// assemble shows dir piece by piece. Below a private directory Landlock allows
// everything, so a hole must be left out and not merely covered.
func (p mountPlanner) assemble(dir string, holes []string) {
	p.add(control.Mount{Kind: control.Skeleton, Path: dir, Dir: true})
	_ = p.around(dir, holes, func(part piece) error {
		switch path := part.path(); {
		case slices.ContainsFunc(p.furnishing.Overlays, func(o Overlay) bool { return fspath.Within(path, o.Path) }):
		case part.split:
			p.add(control.Mount{Kind: control.Skeleton, Path: path, Dir: true})
		case part.kind == unix.DT_LNK:
			p.addLink(path)
		case part.kind == unix.DT_DIR || part.kind == unix.DT_REG:
			p.add(control.Mount{Kind: control.ReadOnly, Path: path, Dir: part.kind == unix.DT_DIR})
		}
		return nil
	})
}

func (p mountPlanner) addLink(path string) {
	if target, err := os.Readlink(path); err == nil {
		p.add(control.Mount{Kind: control.Symlink, Path: path, Name: target})
	}
}

// keepLink makes a rule's path lead where it does on the host, and go on doing so.
func (p mountPlanner) keepLink(link view.Link) {
	switch under, _ := p.showing(link.Path); {
	case under == control.Skeleton || under == control.Private:
		p.addLink(link.Path)
	case under == control.Writable && link.Restricts:
		p.plan.Pins = append(p.plan.Pins, link.Path)
		p.pinAbove(link.Path)
	}
}

// pinAbove pins the writable directories above path. Renaming one would carry
// the protection away, and leave the name free for another file.
func (p mountPlanner) pinAbove(path string) {
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if under, at := p.showing(dir); under == control.Writable && at != dir && fspath.IsDir(dir) {
			p.plan.Pins = append(p.plan.Pins, dir)
		}
	}
}
