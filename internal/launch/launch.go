// Package launch starts the process of one run of package code, here or in a machine, and
// ends it. That process is this program, in the role that package worker plays.
package launch

import (
	"context"
	"io"
	"time"

	"github.com/berth-sh/berth/internal/role"
)

// Mode is a preset of the policy. A machine's own policy caps it.
type Mode string

// The modes.
const (
	ReadOnly       Mode = "read-only"
	WorkspaceWrite Mode = "workspace-write"
	FullAccess     Mode = "danger-full-access"
)

// Spec describes a process. Its paths are the machine's.
type Spec struct {
	Mode Mode   `json:"mode"`
	Root string `json:"root"`
	Dir  string `json:"dir"`
	// Node is the program to run, or empty for the embedded engine.
	Node string `json:"node"`
	// Bootstrap, if set, is the script that Node runs in place of the bundled one.
	Bootstrap string `json:"bootstrap"`
	HeapMB    int    `json:"heap_mb"`
	// Spare says that it is started before there is a program for it.
	Spare bool `json:"spare"`
	// Search makes it answer one query of package search, in place of running a program.
	Search bool `json:"search"`
	// Grace is how long it has between SIGTERM and SIGKILL.
	Grace time.Duration `json:"grace"`
}

// isSealed reports whether the process gives up all but computing, whatever its sandbox allows.
func (s Spec) isSealed() bool { return s.Node == "" && s.Mode != FullAccess }

func (s Spec) role() role.Role {
	return role.Role{HeapMB: s.HeapMB, Sealed: s.isSealed(), Spare: s.Spare, Bootstrap: s.Bootstrap}
}

// Func starts a process. ctx bounds only the starting.
type Func func(ctx context.Context, spec Spec) (*Process, error)

// Process is one that was started. The caller calls Terminate and then Wait, once each,
// and closes the three streams.
type Process struct {
	Confinement
	// Control ends when the process does.
	Control        io.ReadWriteCloser
	Stdout, Stderr io.ReadCloser
	// Expect, unless nil, waits for a moment, without sleeping, until Control has input.
	Expect func()
	// Begin, unless nil, comes before the process gets its program. With an error, it must not get one.
	Begin func(context.Context) error
	// Terminate begins to end the process and all that it started.
	Terminate func()
	// Wait returns when they are gone, with the exit status of the first.
	Wait func() (status int, err error)
}

// Confinement says what holds a process.
type Confinement struct {
	// Partial is set if some protection is missing.
	Partial bool `json:"partial"`
	// Denials are, in lower case, what the errors of a refused action say.
	Denials []string `json:"denials"`
}

// UnavailableError says that the sandbox could not be had.
type UnavailableError struct{ Err error }

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// Site is a way to start processes that a public type can embed without showing it.
type Site struct{ start Func }

// SiteOf returns the Site that calls start.
func SiteOf(start Func) Site { return Site{start} }

func (s Site) starter() Func { return s.start }

// In returns the way of a type that embeds a Site.
func In(site interface{ starter() Func }) Func { return site.starter() }
