// Package policy describes what a sandboxed command may reach.
//
// A policy is plain data. This one reads the whole file system but for a key
// directory, and writes one project except its git hooks:
//
//	p := policy.Policy{
//		Rules: []policy.Rule{
//			{Path: "/", Access: policy.Read},
//			{Path: "/srv/app", Access: policy.Write},
//			{Path: "/srv/keys", Access: policy.Deny},
//		},
//		Guarded: []string{"/srv/app/.git/hooks"},
//		Env:     []string{"PATH", "CI=1"},
//	}
//
// Access goes by a file's real location, so a symbolic link grants nothing.
// A hard link that already exists is a real location of its own.
package policy

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/berth-sh/berth/internal/glob"
)

// Policy is the whole of what a sandbox allows. The zero value allows nothing.
type Policy struct {
	// Rules decide access to files. A path that no rule covers is out of
	// reach, and the deepest rule that covers it wins. On one path, Deny beats
	// Write, Write beats Private, and Private beats Read.
	Rules []Rule

	// Guarded paths stay read-only where Rules make them writable, and cannot
	// be renamed or removed. They grant nothing, and a Write rule that names
	// one lifts its guard. A host that cannot enforce a guard reports the gap
	// and runs the command, unless Strict is set.
	Guarded []string

	// ReserveGuarded also keeps commands from creating a guarded path that is
	// missing, as [Reserve] does for a rule.
	ReserveGuarded bool

	// Network is the network that commands get.
	Network Network

	// Env lists the variables that commands get. "NAME=VALUE" sets one, "NAME"
	// passes on the caller's if it is set, and "PREFIX*" passes on all that
	// begin so. Later entries win.
	Env []string

	// Memory limits the commands' memory, in bytes. Zero means no limit.
	Memory int64

	// Pids limits the commands' processes and threads. Zero means no limit.
	Pids int

	// Strict refuses a host that would enforce the policy only in part.
	Strict bool
}

// Rule gives one kind of access to a path and everything below it.
type Rule struct {
	// Path is absolute. With Glob it is a pattern.
	Path string

	Access Access

	// Glob makes Path a pattern, in which "*" stays within a directory and
	// "**" spans several. It works only with Deny, and covers the files that
	// exist when a command starts. The choices in its braces may multiply to 1,024.
	Glob bool

	// GlobDepth bounds how many levels are searched below the pattern's fixed
	// prefix. Zero means all.
	GlobDepth int

	// IfMissing says what happens when Path does not exist.
	IfMissing Missing

	// Narrows makes a Read rule apply only where the others allow writing, so
	// that it can never reveal anything.
	Narrows bool

	// Default marks a rule that the user did not name. A rule without the mark
	// replaces it on the same path, whatever the access of either.
	Default bool
}

// Access is what a rule allows.
type Access uint8

const (
	// Deny allows nothing.
	Deny Access = iota
	// Read allows reading, listing and executing.
	Read
	// Private replaces a directory by an empty, writable one that ends with
	// the sandbox. Where the host cannot do that, the directory is denied and
	// TMPDIR names a private one.
	Private
	// Write allows reading, creating, changing and removing.
	Write
)

func (a Access) String() string {
	switch a {
	case Deny:
		return "deny"
	case Read:
		return "read"
	case Private:
		return "private"
	case Write:
		return "write"
	}
	return fmt.Sprintf("Access(%d)", uint8(a))
}

// Missing is what a rule does when its path does not exist.
type Missing uint8

const (
	// Fail makes the policy an error.
	Fail Missing = iota
	// Skip grants nothing and leaves the path to the rules above it.
	Skip
	// Reserve is like Skip, but commands must not be able to create the path.
	// While any runs, the host shows an empty directory in its place. A sandbox
	// that cannot ensure this refuses the policy.
	Reserve
)

// Network is the network that a sandbox has. The host's Unix sockets are out
// of reach with either value.
type Network uint8

const (
	// NoNetwork lets commands reach only the sandbox's own servers.
	NoNetwork Network = iota
	// HostNetwork shares the host's network, its loopback included.
	HostNetwork
)

// Validate reports the first thing that makes p meaningless. It does not look
// at the file system.
func (p Policy) Validate() error {
	for _, r := range p.Rules {
		if err := r.validate(); err != nil {
			return fmt.Errorf("%s %q: %w", r.Access, r.Path, err)
		}
	}
	for _, g := range p.Guarded {
		if err := validatePath(g); err != nil {
			return fmt.Errorf("guarded path %q: %w", g, err)
		}
	}
	for _, e := range p.Env {
		// The value stays out of the message: it may be a secret.
		if name, _, _ := strings.Cut(e, "="); name == "" || strings.ContainsRune(e, 0) {
			return fmt.Errorf("variable %q: want NAME or NAME=VALUE, with no NUL byte", name)
		}
	}
	switch {
	case p.Network > HostNetwork:
		return fmt.Errorf("unknown network %d", p.Network)
	case p.Memory < 0:
		return errors.New("the memory limit is negative")
	case p.Pids < 0:
		return errors.New("the process limit is negative")
	}
	return nil
}

func (r Rule) validate() error {
	switch {
	case r.Access > Write:
		return errors.New("unknown access")
	case r.IfMissing > Reserve:
		return errors.New("unknown value of IfMissing")
	case r.Glob && r.Access != Deny:
		return errors.New("a pattern can only deny")
	case r.Narrows && r.Access != Read:
		return errors.New("only a read rule can narrow")
	case r.GlobDepth < 0:
		return errors.New("the search depth is negative")
	case r.Access == Private && path.Clean(r.Path) == "/":
		return errors.New("the root cannot be private")
	case r.Glob:
		if err := glob.CheckCost(r.Path); err != nil {
			return err
		}
	}
	return validatePath(r.Path)
}

func validatePath(p string) error {
	if !path.IsAbs(p) {
		return errors.New("the path is not absolute")
	}
	if strings.ContainsRune(p, 0) {
		return errors.New("the path holds a NUL byte")
	}
	return nil
}

// Environ returns the variables that p gives a command whose caller has the
// environment host. Both are lists of "NAME=VALUE".
func (p Policy) Environ(host []string) []string {
	env := []string{}
	index := map[string]int{}
	set := func(entry string) {
		name, _, _ := strings.Cut(entry, "=")
		if i, ok := index[name]; ok {
			env[i] = entry
			return
		}
		index[name] = len(env)
		env = append(env, entry)
	}
	values := make(map[string]string, len(host))
	for _, entry := range host {
		if name, _, ok := strings.Cut(entry, "="); ok {
			values[name] = entry
		}
	}
	for _, want := range p.Env {
		switch prefix, wild := strings.CutSuffix(want, "*"); {
		case strings.Contains(want, "="):
			set(want)
		case wild:
			for _, entry := range host {
				if strings.HasPrefix(entry, prefix) {
					set(entry)
				}
			}
		case values[want] != "":
			set(values[want])
		}
	}
	return env
}
