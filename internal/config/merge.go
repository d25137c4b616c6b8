package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/glob"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// Layer is the settings of one source.
type Layer struct {
	Settings
	// File is where they come from. Empty means the command line.
	File string
	// Dir is where relative paths start, and Home is what "~" means.
	Dir, Home string
	// Optional lists the paths that need not exist.
	Optional []string
	// Creatable, if set, reports whether a missing path may be named as writable.
	Creatable func(path string) bool
	// Untrusted lists the paths in Read that may only take writing away.
	Untrusted []string
}

// Choices are the user's settings, merged, with absolute paths.
type Choices struct {
	// Policy holds only what the user named.
	policy.Policy
	ReadOnly bool
	Doors    Doors
}

// Merge combines layers, of which later ones take precedence. Lists add up,
// but a path that a later layer names again is that layer's to decide, and
// read_only drops the writable paths of earlier ones.
func Merge(layers ...Layer) (Choices, error) {
	var c Choices
	var scalars Settings
	for _, l := range layers {
		rules, err := l.rules()
		if err != nil {
			return Choices{}, err
		}
		type target struct {
			path string
			glob bool
		}
		// outright has each path that l names, and is true unless l only narrows it.
		outright := map[target]bool{}
		for _, r := range rules {
			outright[target{r.Path, r.Glob}] = outright[target{r.Path, r.Glob}] || !r.Narrows
		}
		c.Rules = slices.DeleteFunc(c.Rules, func(old policy.Rule) bool {
			replaced, named := outright[target{old.Path, old.Glob}]
			return replaced || old.Access == policy.Write && (named || isTrue(l.ReadOnly))
		})
		c.Rules = append(c.Rules, rules...)
		for _, entry := range l.Env {
			if err := checkEnv(entry); err != nil {
				name, _, _ := strings.Cut(entry, "=")
				return Choices{}, l.errorAbout("env", name, err)
			}
		}
		c.Env = append(c.Env, l.Env...)
		if err := l.addDoors(&c.Doors); err != nil {
			return Choices{}, err
		}
		if scalars = scalars.under(l.Settings); l.namesHosts() {
			scalars.Net = Net{}
		}
	}
	c.Env = append(c.Env, c.Doors.Placeholders()...) // last, so that no pattern passes a value
	c.ReadOnly, c.Strict = isTrue(scalars.ReadOnly), isTrue(scalars.Strict)
	c.Memory, c.Pids = scalars.Memory.Bytes, scalars.Pids.N
	if scalars.Net.Host {
		c.Network = policy.HostNetwork
	}
	return c, nil
}

func setOf[E comparable](list []E) map[E]bool {
	set := make(map[E]bool, len(list))
	for _, entry := range list {
		set[entry] = true
	}
	return set
}

func isTrue(b *bool) bool { return b != nil && *b }

// under returns the single values of s, overridden by those of top.
func (s Settings) under(top Settings) Settings {
	return Settings{
		ReadOnly: cmp.Or(top.ReadOnly, s.ReadOnly),
		Strict:   cmp.Or(top.Strict, s.Strict),
		Net:      cmp.Or(top.Net, s.Net),
		Memory:   cmp.Or(top.Memory, s.Memory),
		Pids:     cmp.Or(top.Pids, s.Pids),
	}
}

// With returns one source that says what s and then top do, but for their doors. Their paths
// must not be relative.
func (s Settings) With(top Settings) Settings {
	named := setOf(slices.Concat(top.Write, top.Read, top.Deny))
	paths := func(under, over []string) []string {
		return append(slices.DeleteFunc(slices.Clone(under), func(path string) bool { return named[path] }), over...)
	}
	both := s.under(top)
	if (Layer{Settings: top}).namesHosts() {
		both.Net = Net{Set: true}
	}
	both.Write, both.Read, both.Deny = paths(s.Write, top.Write), paths(s.Read, top.Read), paths(s.Deny, top.Deny)
	both.Env = slices.Concat(s.Env, top.Env)
	return both
}

// Restrictions returns the part of l that only narrows access, for a project
// that lies inside l's.
func (l Layer) Restrictions() Layer {
	only := Layer{File: l.File, Dir: l.Dir, Home: l.Home, Optional: slices.Concat(l.Deny, l.Read), Untrusted: l.Read}
	only.Settings = Settings{Deny: l.Deny, Read: l.Read, Memory: l.Memory, Pids: l.Pids}
	if isTrue(l.ReadOnly) {
		only.ReadOnly = l.ReadOnly
	}
	if isTrue(l.Strict) {
		only.Strict = l.Strict
	}
	if !l.Net.Host {
		only.Net = l.Net
	}
	if !isTrue(l.SSHAgent) {
		only.SSHAgent = l.SSHAgent
	}
	return only
}

func (l Layer) errorAbout(key, value string, err error) error {
	if l.File == "" {
		return fmt.Errorf("--%s %q: %w", key, value, err)
	}
	return fmt.Errorf("%s: %s %q: %w", l.File, key, value, err)
}

func (l Layer) rules() ([]policy.Rule, error) {
	var rules []policy.Rule
	optional, untrusted := setOf(l.Optional), setOf(l.Untrusted)
	for _, list := range []struct {
		access policy.Access
		paths  []string
	}{{policy.Write, l.Write}, {policy.Read, l.Read}, {policy.Deny, l.Deny}} {
		for _, written := range list.paths {
			more, err := l.rulesFor(list.access, written, optional[written], untrusted[written])
			if err != nil {
				return nil, l.errorAbout(list.access.String(), written, err)
			}
			rules = append(rules, more...)
		}
	}
	return rules, nil
}

func (l Layer) rulesFor(access policy.Access, written string, optional, untrusted bool) ([]policy.Rule, error) {
	if written == "" || strings.ContainsRune(written, 0) {
		return nil, errors.New("that is not a path")
	}
	rule := policy.Rule{Path: l.Absolute(written), Access: access, Narrows: access == policy.Read && untrusted}
	patterned := strings.ContainsAny(written, "*?[{")
	if access == policy.Deny && patterned {
		// Names such as "[id]" are also denied as they stand.
		rule.IfMissing = policy.Skip
		dir, rest := l.split(written)
		pattern := policy.Rule{Path: filepath.Join(view.QuoteGlob(dir), rest), Access: policy.Deny, Glob: true}
		if doublestar.ValidatePattern(pattern.Path) {
			return []policy.Rule{rule, pattern}, glob.CheckCost(pattern.Path)
		}
		if !fspath.Exists(rule.Path) {
			return nil, errors.New("the pattern is malformed; put a backslash before a literal [ or {")
		}
	}
	if optional {
		rule.IfMissing = policy.Skip
		return []policy.Rule{rule}, nil
	}
	switch err := fspath.Resolve(rule.Path).Err; {
	case err == nil:
		return []policy.Rule{rule}, nil
	case !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w", rule.Path, err)
	case access == policy.Write && l.Creatable != nil && l.Creatable(rule.Path):
		rule.IfMissing = policy.Skip
		return []policy.Rule{rule}, nil
	case access == policy.Deny:
		return nil, fmt.Errorf("%s does not exist; to deny it only where it does, use a pattern such as %q", rule.Path, "**/"+filepath.Base(rule.Path))
	case patterned:
		return nil, fmt.Errorf("%s does not exist, and only deny takes patterns", rule.Path)
	default:
		return nil, fmt.Errorf("%s does not exist; create it or correct the path", rule.Path)
	}
}

// split separates a written path from the directory that it starts in.
func (l Layer) split(written string) (dir, rest string) {
	switch {
	case written == "~" || strings.HasPrefix(written, "~/"):
		return l.Home, written[1:]
	case filepath.IsAbs(written):
		return "/", written
	}
	return l.Dir, written
}

// Absolute returns the path that a written one means.
func (l Layer) Absolute(written string) string {
	dir, rest := l.split(written)
	return filepath.Join(dir, rest)
}
