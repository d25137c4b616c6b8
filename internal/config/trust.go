package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/state"
)

// Trust decides how far a project's file counts. An agent or a stranger may
// have written it, so it can narrow access by itself but widen it only once the
// user has agreed. A restriction, once seen, stays until the user agrees too.
type Trust struct {
	// StateDir is berth's directory for the project.
	StateDir string
	// Project is what the file says now.
	Project Layer
	// Under are the layers that it overrides.
	Under []Layer
}

// accepted is what was last in force. It is stored as JSON.
type accepted struct {
	Version  int      `json:"version"`
	Settings Settings `json:"settings"`
	// Targets has the real location of each trusted path, Go-quoted. A path
	// that leads elsewhere now is a new grant.
	Targets map[string]string `json:"targets,omitempty"`
}

const acceptedVersion = 1

func (t Trust) path() string { return filepath.Join(t.StateDir, "trust.json") }

// Review returns the layer that is in force, and describes each change that
// awaits the user's trust.
func (t Trust) Review() (inForce Layer, pending []string, err error) {
	old, stored, err := t.load()
	if err != nil {
		return Layer{}, nil, err
	}
	inForce, pending = t.compare(old)
	if err := t.Project.checkDoors(); err != nil {
		return Layer{}, nil, err
	}
	if _, err := Merge(inForce); err != nil {
		return Layer{}, nil, err // a mistake must not be remembered
	}
	return inForce, pending, t.store(inForce, stored)
}

// Peek is Review for another project than the current one. It records nothing.
func (t Trust) Peek() (Layer, error) {
	old, _, err := t.load()
	inForce, _ := t.compare(old)
	return inForce, err
}

// Accept trusts the file as it is, and describes what that changes.
func (t Trust) Accept() (changes []string, err error) {
	if _, err := Merge(t.Project); err != nil {
		return nil, err
	}
	old, stored, err := t.load()
	if errors.Is(err, errDamaged) {
		old, err = accepted{}, nil
	}
	if err != nil {
		return nil, err
	}
	_, changes = t.compare(old)
	return changes, t.store(t.Project, stored)
}

var errDamaged = errors.New("the record of what you trusted is damaged; review berth.toml and run `berth trust`")

func (t Trust) load() (old accepted, stored []byte, err error) {
	stored, err = fspath.ReadFile(t.path(), 16*maxFile)
	if errors.Is(err, fs.ErrNotExist) {
		return accepted{}, nil, nil
	}
	if err != nil {
		return accepted{}, nil, err
	}
	// The version comes first, and is known even if the rest has another shape.
	if err := json.Unmarshal(stored, &old); old.Version > acceptedVersion {
		return accepted{}, nil, fmt.Errorf("%s was written by a newer berth; upgrade this one", t.path())
	} else if err != nil {
		return accepted{}, stored, fmt.Errorf("%s: %w", t.path(), errDamaged)
	}
	return old, stored, nil
}

func (t Trust) store(l Layer, stored []byte) error {
	s := l.Settings
	if stored == nil && s.empty() {
		return nil
	}
	record := accepted{Version: acceptedVersion, Settings: s, Targets: map[string]string{}}
	untrusted := setOf(l.Untrusted)
	for _, written := range slices.Concat(s.Write, s.Read, s.Sockets) {
		if !untrusted[written] {
			record.Targets[written] = t.target(written)
		}
	}
	data, err := json.Marshal(record)
	if err != nil || bytes.Equal(data, stored) {
		return err
	}
	return state.WriteFile(t.path(), data)
}

func (s Settings) empty() bool {
	return len(s.Write)+len(s.Read)+len(s.Deny)+len(s.Env) == 0 && s.ReadOnly == nil && s.Strict == nil &&
		s.Net == Net{} && s.Memory == Size{} && s.Pids == Count{} && s.Empty() && s.SSHAgent == nil
}

func (t Trust) target(written string) string {
	return strconv.Quote(fspath.Resolve(t.Project.Absolute(written)).Path)
}

func (t Trust) compare(old accepted) (inForce Layer, pending []string) {
	want, had := t.Project.Settings, old.Settings
	inForce = t.Project
	hadWrite, hadRead, hadEnv := setOf(had.Write), setOf(had.Read), setOf(had.Env)
	denied := denialsOf(append([]Layer{t.Project, {Settings: had, Dir: t.Project.Dir, Home: t.Project.Home}}, t.Under...))
	granted := func(set map[string]bool, written string) bool {
		return set[written] && old.Targets[written] == t.target(written)
	}
	inForce.Write = keepOnly(want.Write, &pending, func(p string) (string, bool) { return "write " + t.target(p), granted(hadWrite, p) })
	inForce.Read = keepOnly(want.Read, &pending, func(p string) (string, bool) {
		return "read " + t.target(p), granted(hadRead, p) || t.narrows(p, denied)
	})
	inForce.Env = keepOnly(want.Env, &pending, func(e string) (string, bool) {
		return "pass the variable " + strconv.Quote(e), strings.Contains(e, "=") || hadEnv[e]
	})

	// keep adds to list what it has lost of the restrictions that it had.
	keep := func(list, before []string, change string) []string {
		all := union(list, before)
		for _, written := range all[len(list):] {
			inForce.Optional, pending = append(inForce.Optional, written), append(pending, change+strconv.Quote(written))
		}
		return all
	}
	inForce.Deny = keep(inForce.Deny, had.Deny, "stop denying ")
	narrowed := slices.DeleteFunc(slices.Clone(had.Read), func(p string) bool { return !t.narrows(p, denied) })
	inForce.Read = keep(inForce.Read, narrowed, "stop keeping read-only ")
	inForce.Untrusted = slices.DeleteFunc(slices.Clone(inForce.Read), func(p string) bool { return granted(hadRead, p) })
	pending = append(pending, t.compareScalars(&inForce.Settings, had)...)
	return inForce, append(pending, t.compareDoors(&inForce.Settings, old)...)
}

// compareScalars puts back each single value that want has loosened.
func (t Trust) compareScalars(want *Settings, had Settings) (pending []string) {
	var base Settings
	for _, l := range t.Under {
		if base = base.under(l.Settings); l.namesHosts() {
			base.Net = Net{}
		}
	}
	before, after := base.under(had), base.under(*want)
	looser := func(before, after int64) bool { return before != 0 && (after == 0 || after > before) }
	if isTrue(before.ReadOnly) && !isTrue(after.ReadOnly) {
		want.ReadOnly, pending = had.ReadOnly, append(pending, "stop being read-only")
	}
	if isTrue(before.Strict) && !isTrue(after.Strict) {
		want.Strict, pending = had.Strict, append(pending, "stop being strict")
	}
	if !before.Net.Host && after.Net.Host {
		want.Net, pending = had.Net, append(pending, "use the host's network")
	} else if want.Net.Host && !had.Net.Host {
		want.Net = Net{} // the user's own choice, which must not be recorded as trust
	}
	if looser(before.Memory.Bytes, after.Memory.Bytes) {
		want.Memory, pending = had.Memory, append(pending, "raise the memory limit")
	}
	if looser(int64(before.Pids.N), int64(after.Pids.N)) {
		want.Pids, pending = had.Pids, append(pending, "raise the process limit")
	}
	return pending
}

// narrows reports whether reading a path seems meant to take away the right to
// write it. Unless it is trusted, it can do nothing else.
func (t Trust) narrows(written string, denied denials) bool {
	path := t.Project.Absolute(written)
	return len(fspath.Resolve(path).Links) == 0 && fspath.Within(path, t.Project.Dir) && !denied.cover(path)
}

// Inherit starts t off with what the user has accepted for from, of which t's project is a copy.
// Review then holds t's file to that. It does nothing if t has a record of its own.
func (t Trust) Inherit(from Trust) error {
	record, stored, err := from.load()
	if err != nil || stored == nil || fspath.Exists(t.path()) {
		return err
	}
	// A path in the project stands for the same one in the copy. Any other must lead where it did.
	for written, quoted := range record.Targets {
		target, _ := strconv.Unquote(quoted)
		if fspath.Within(target, from.Project.Dir) && fspath.Within(t.Project.Absolute(written), t.Project.Dir) {
			target = t.Project.Dir + target[len(from.Project.Dir):]
		}
		record.Targets[written] = strconv.Quote(target)
		// Granted, one that is missing would keep every command from running.
		if !fspath.Exists(target) && (t.Project.Creatable == nil || !t.Project.Creatable(target)) {
			delete(record.Targets, written)
		}
	}
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return state.WriteFile(t.path(), data)
}
