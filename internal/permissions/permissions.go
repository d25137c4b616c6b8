// Package permissions turns the sandbox that a client of the exec-server asks
// for into a policy.
package permissions

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/internal/wire"
	"github.com/berth-sh/berth/policy"
)

var (
	// protectedNames stay read-only directly below a writable root, unless an entry says otherwise.
	protectedNames = []string{".git", ".codex", ".agents", ".aws"}
	// minimal is what programs need to run.
	minimal = []string{"/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store", "/run/current-system/sw"}
)

// The server resolves a policy with every call, so its size is bounded.
const (
	maxRules = 4096
	maxPath  = 4096
)

// Call is what a sandbox is asked for with.
type Call struct {
	// Cwd is a command's directory. It is empty for a call on files.
	Cwd string
	// TempDir returns the value of TMPDIR.
	TempDir func() string
}

// Policy returns what s allows the call, or nil if it restricts nothing.
func Policy(s *wire.Sandbox, call Call) (*policy.Policy, error) {
	if s == nil {
		return nil, nil
	}
	p := s.Permissions
	switch {
	case p.Type == wire.Disabled:
		return nil, nil
	case p.Type == wire.Managed && p.FileSystem == nil:
		return nil, wire.MissingField("file_system")
	case p.Network == "":
		return nil, wire.MissingField("network")
	}
	t := translation{call: call, cwd: s.Cwd, roots: s.WorkspaceRoots, home: string(s.UserHomeDir)}
	if c := s.PolicyContext; c != nil {
		t.cwd, t.roots = c.Cwd, c.WorkspaceRoots
	}
	t.cwd = cmp.Or(t.cwd, wire.Path(call.Cwd))
	if p.Network == wire.NetworkEnabled {
		t.Network = policy.HostNetwork
	}
	if p.Type == wire.External || p.FileSystem.Type == wire.Unrestricted {
		if t.Network == policy.HostNetwork || call.Cwd == "" {
			return nil, nil
		}
		t.add(wire.Write, "/")
		return &t.Policy, nil
	}
	if p.FileSystem.Entries == nil {
		return nil, wire.MissingField("entries")
	}
	for _, e := range p.FileSystem.Entries {
		if err := t.entry(e, int(p.FileSystem.GlobDepth)); err != nil {
			return nil, err
		}
		if len(t.Rules) > maxRules {
			return nil, wire.Errorf(wire.InvalidParams, "a sandbox may name at most %d paths", maxRules)
		}
	}
	if call.Cwd == "" && !slices.ContainsFunc(t.Rules, func(r policy.Rule) bool { return r.Path == "/" && r.Access != policy.Deny }) {
		t.addMinimal(wire.Read)
	}
	t.protect()
	if err := t.Validate(); err != nil {
		return nil, wire.Errorf(wire.InvalidParams, "invalid sandbox entry: %v", err)
	}
	return &t.Policy, nil
}

type translation struct {
	policy.Policy
	call  Call
	cwd   wire.Path
	roots []wire.Path
	home  string
}

func (t *translation) add(access wire.Access, path string) {
	rule := policy.Rule{Path: path, Access: policy.Deny, IfMissing: policy.Reserve}
	switch access {
	case wire.Read:
		rule.Access = policy.Read
	case wire.Write:
		rule.Access, rule.IfMissing = policy.Write, policy.Skip
	default:
	}
	t.Rules = append(t.Rules, rule)
}

func (t *translation) addMinimal(access wire.Access) {
	for _, dir := range minimal {
		t.add(access, dir)
		t.Rules[len(t.Rules)-1].IfMissing = policy.Skip
	}
}

func needsCwd() error {
	return wire.Errorf(wire.InvalidParams, "file system sandbox context with dynamic permissions requires cwd")
}

func (t *translation) entry(e wire.Entry, globDepth int) error {
	switch place := e.Path; {
	case place.Type == wire.BySpecial:
		return t.special(e.Access, place.Special)
	case place.Type == wire.ByPath && place.Path == "":
		return wire.MissingField("path")
	case place.Type == wire.ByPath:
		t.add(e.Access, string(place.Path))
	case place.Pattern == "":
		return wire.MissingField("pattern")
	case len(place.Pattern) > maxPath:
		return wire.Errorf(wire.InvalidParams, "a pattern may have at most %d bytes", maxPath)
	case e.Access == wire.Deny:
		pattern, err := t.anchor(place.Pattern)
		t.Rules = append(t.Rules, policy.Rule{Path: pattern, Access: policy.Deny, Glob: true, GlobDepth: globDepth})
		return err
	}
	return nil
}

// anchor makes a pattern absolute.
func (t *translation) anchor(pattern string) (string, error) {
	base := string(t.cwd)
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		if base, pattern = t.home, rest; base == "" {
			return "", wire.Errorf(wire.InvalidParams, "the pattern `~/%s` requires userHomeDir", rest)
		}
	}
	switch {
	case path.IsAbs(pattern):
		return path.Clean(pattern), nil
	case base == "":
		return "", needsCwd()
	}
	return path.Join(view.QuoteGlob(base), pattern), nil
}

func (t *translation) special(access wire.Access, s wire.Special) error {
	switch s.Kind {
	case "":
		return wire.MissingField("value")
	case wire.Root:
		t.add(access, "/")
	case wire.Minimal:
		t.addMinimal(access)
	case wire.SlashTmp:
		t.add(access, "/tmp")
	case wire.TmpDir:
		if dir := t.call.TempDir(); path.IsAbs(dir) {
			t.add(access, path.Clean(dir))
		}
	case wire.ProjectRoots:
		if t.cwd == "" {
			return needsCwd()
		}
		if len(s.Subpath) > maxPath || len(t.roots) > maxRules {
			return wire.Errorf(wire.InvalidParams, "a subpath may have at most %d bytes, and there may be %d roots", maxPath, maxRules)
		}
		for _, root := range t.roots {
			t.add(access, fspath.From(string(root), s.Subpath))
		}
	}
	return nil
}

// protect guards the protected names. A host that cannot then reports the gap,
// so entries that only repeat those names must not count as asked for.
func (t *translation) protect() {
	t.ReserveGuarded = true
	for _, r := range t.Rules {
		if r.Access != policy.Write || r.Path == "/" || !fspath.IsDir(r.Path) {
			continue
		}
		for _, name := range protectedNames {
			t.Guarded = append(t.Guarded, r.Path+"/"+name)
		}
		if gitDir, ok := gitmeta.Pointer(r.Path+"/.git", "gitdir: "); ok {
			t.Guarded = append(t.Guarded, gitDir)
		}
	}
	guarded := make(map[string]bool, len(t.Guarded))
	for _, path := range t.Guarded {
		guarded[path] = true
	}
	t.Rules = slices.DeleteFunc(t.Rules, func(r policy.Rule) bool { return r.Access == policy.Read && guarded[r.Path] })
}
