package checkpoint

import (
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/livetree"
)

// plan is how a tree differs from a checkpoint, and the way back.
type plan struct {
	store *store
	// bounds hides what the policy denied then, or denies now.
	bounds *livetree.Bounds
	// undoing leaves out what an undo cannot or must not do, and confined what a command could not.
	undoing, confined bool
	// err is the store's first.
	err error

	changes []change
	steps   []livetree.Step
	// sources has what each step makes, and replaced the files that the steps do away with.
	sources, replaced []entry
	left              []Left
	spared            []string
	// unseen are the checkpoint's paths that are ignored by now, and locked those that cannot
	// be read by now. The plan is whole only after a scan that covers them.
	unseen []string
	locked []livetree.Step
}

// change has no entries unless a patch can show it.
type change struct {
	Change
	then, now entry
}

// spot is a path, with what the ignore rules said of it then and say now.
type spot struct {
	path      string
	then, now livetree.Ignorer
}

func (s *store) plan(target record, c *scan, undoing, confined bool) (*plan, error) {
	scope := c.Scope
	scope.Hidden, scope.HiddenGlobs = slices.Concat(scope.Hidden, target.hidden, target.spared), slices.Concat(scope.HiddenGlobs, target.hiddenGlobs)
	p := &plan{store: s, bounds: scope.Bounds(), undoing: undoing, confined: confined}
	if target.tree != c.tree {
		p.within(spot{}, dirEntry(target.tree), dirEntry(c.tree))
	}
	return p, p.err
}

func (p *plan) read(dir entry) manifest {
	m, err := p.store.manifest(dir)
	if p.err == nil {
		p.err = err
	}
	return m
}

// within handles what is in a directory, and reports whether any of what is there now stays.
func (p *plan) within(dir spot, thenDir, nowDir entry) (stays bool) {
	then, now := p.read(thenDir), p.read(nowDir)
	removing := thenDir.kind != livetree.Dir
	if removing {
		then.Repository = now.Repository // outer rules never applied to a new repository's files
	}
	dir.then, dir.now = dir.then.Enter(dir.path, then.Rules), dir.now.Enter(dir.path, now.Rules)
	disarmed := p.disarmed(dir.path, then, now)
	for a, b := then.entries, now.entries; len(a)+len(b) > 0 && p.err == nil; {
		var was, is entry
		switch {
		case len(b) == 0 || len(a) > 0 && a[0].name < b[0].name:
			was, a = a[0], a[1:]
		case len(a) == 0 || b[0].name < a[0].name:
			is, b = b[0], b[1:]
		default:
			was, is, a, b = a[0], b[0], a[1:], b[1:]
		}
		name := max(was.name, is.name)
		if was == is || slices.Contains(disarmed, name) || is.kind == livetree.Special && !removing && !was.kind.Covered() {
			stays = true
			continue
		}
		path, isDir := livetree.Join(dir.path, name), is.kind == livetree.Dir || is.kind == livetree.IgnoredDir
		at := spot{path, dir.then.At(path, isDir), dir.now.At(path, isDir)}
		if (p.excepted(at, was, is) || !p.revert(at, was, is)) && is.kind != livetree.Missing {
			stays = true
		}
	}
	return stays
}

// disarmed returns the names in the checkpoint that the guard has set aside since, and their new names.
func (p *plan) disarmed(dir string, then, now manifest) (names []string) {
	for _, aside := range now.entries {
		if !p.undoing || !strings.HasSuffix(aside.name, guard.DisarmedSuffix) || then.find(aside.name) == aside {
			continue
		}
		for _, e := range then.entries {
			path := livetree.Join(dir, e.name)
			if strings.HasPrefix(aside.name, e.name+".") && e.kind.Covered() && e.kind == aside.kind && e.ref == aside.ref &&
				now.find(e.name) != e && !p.bounds.Hides(path) {
				names = append(names, e.name, aside.name)
				p.leave(path, "berth has disarmed it")
			}
		}
	}
	return names
}

func (p *plan) leave(path, reason string) { p.left = append(p.left, Left{path, reason}) }

// excepted deals with a path that is not to be reverted, or not yet.
func (p *plan) excepted(at spot, was, is entry) bool {
	unknown := !was.kind.Covered() && was.kind != livetree.Missing && was.kind != livetree.Special
	switch ignored := is.kind == livetree.Ignored || is.kind == livetree.IgnoredDir; {
	case unknown || is.kind == livetree.Hidden || p.bounds.Hides(at.path):
	case !was.kind.Covered() && (is.kind == livetree.Missing || at.then.Ignored && (ignored || !at.now.Ignored)):
	case ignored && was.kind.Covered():
		p.ask(at.path, was)
	case ignored:
		p.spared = append(p.spared, at.path)
		p.leave(at.path, "it is new, but ignored")
	case p.confined && p.bounds.Protects(at.path) && (was.kind != livetree.Dir || is.kind != livetree.Dir):
		p.leave(at.path, "the policy keeps it read-only")
	case is.kind == livetree.Unreadable:
		if p.leave(at.path, "it cannot be read"); was.kind.Covered() && was.kind != livetree.Link && was.mode != is.mode {
			p.locked = append(p.locked, livetree.Step{Path: at.path, Was: is.live(), Now: livetree.Entry{Kind: is.kind, Mode: was.mode}})
		}
		if !p.undoing {
			p.note(at.path, was, is)
		}
	default:
		return false
	}
	return true
}

func (p *plan) ask(path string, was entry) {
	p.unseen = append(p.unseen, path)
	for _, e := range p.read(was).entries {
		if e.kind.Covered() {
			p.ask(livetree.Join(path, e.name), e)
		}
	}
}

// revert turns is into was, and reports whether it could.
func (p *plan) revert(at spot, was, is entry) (done bool) {
	if was.kind == livetree.Special {
		was = entry{}
	}
	steps, changes, shown := len(p.steps), len(p.changes), at.path
	var ownChange bool
	if was.kind == livetree.Dir || is.kind == livetree.Dir {
		done, shown = p.revertDir(at, was, is), at.path+"/"
		ownChange = len(p.changes) == changes || was.kind == is.kind && was.mode != is.mode
	} else {
		done = true
		p.step(at.path, is, was)
		p.noteFile(at.path, was, is)
	}
	// Git applies no patch to a ".git", so all of that is one change.
	if _, name := livetree.Split(at.path); isGitName(name) {
		p.changes, ownChange = p.changes[:changes], true
	}
	if ownChange && len(p.steps) > steps {
		p.note(shown, was, is)
	}
	return done
}

// isGitName is also for the names that some file system takes for ".git".
func isGitName(name string) bool {
	name = strings.TrimRight(name, ". ")
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

func (p *plan) revertDir(at spot, was, is entry) (done bool) {
	const owner = 0o700
	now := is
	if is.kind != livetree.Dir {
		if is.kind != livetree.Missing {
			p.step(at.path, is, entry{})
			p.noteFile(at.path, entry{}, is)
		}
		now = entry{kind: livetree.Dir, mode: was.mode | owner}
		p.step(at.path, entry{}, now)
	}
	fixed := p.confined && p.bounds.Protects(at.path)
	stays := true
	if was.kind != is.kind || was.ref != is.ref {
		first := len(p.steps)
		if stays = p.within(at, was, is); len(p.steps) > first && now.mode&owner != owner && !fixed {
			opened := entry{kind: livetree.Dir, mode: now.mode | owner}
			p.steps = slices.Insert(p.steps, first, livetree.Step{Path: at.path, Was: now.live(), Now: opened.live()})
			p.sources, now = slices.Insert(p.sources, first, opened), opened
		}
	}
	final := was
	switch {
	case was.kind == livetree.Dir:
	case !stays || !p.undoing && was.kind != livetree.Missing:
		if p.step(at.path, now, entry{}); was.kind != livetree.Missing {
			p.step(at.path, entry{}, was)
			p.noteFile(at.path, was, entry{})
		}
		return true
	case was.kind != livetree.Missing:
		p.leave(at.path, "it is a directory now, with files that must stay")
		fallthrough
	default:
		final = is
	}
	if now.mode != final.mode && !fixed {
		p.step(at.path, now, final)
	}
	return was.kind == livetree.Dir
}

func (e entry) live() livetree.Entry {
	live := livetree.Entry{Kind: e.kind, Mode: e.mode}
	if e.kind == livetree.Link {
		live.Target = e.ref
	}
	return live
}

func (p *plan) step(path string, from, to entry) {
	p.steps, p.sources = append(p.steps, livetree.Step{Path: path, Was: from.live(), Now: to.live()}), append(p.sources, to)
	if from.kind == livetree.File {
		p.replaced = append(p.replaced, from)
	}
}

func (p *plan) noteFile(path string, was, is entry) {
	c := p.note(path, was, is)
	c.then, c.now = was, is
}

func (p *plan) note(path string, was, is entry) *change {
	kind := "modified"
	if was.kind == livetree.Missing {
		kind = "added"
	} else if is.kind == livetree.Missing {
		kind = "deleted"
	}
	p.changes = append(p.changes, change{Change: Change{Path: path, Kind: kind}})
	return &p.changes[len(p.changes)-1]
}
