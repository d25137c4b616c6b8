// Package sandbox confines commands on this host.
//
//	box, err := sandbox.Open(ctx, p, sandbox.Options{})
//	...
//	defer box.Close()
//	process, err := box.Start(ctx, sandbox.Command{Argv: argv, Dir: dir, Env: env, Stdio: stdio})
//	...
//	<-process.Done()
//
// This is the side that stays on the host: it turns a policy into a plan, and
// hands that to an init (package confine), which then runs any number of
// commands.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/view"
)

// Tier is a way of confining.
type Tier string

// The tiers, from the stronger.
const (
	Namespaces Tier = "namespaces"
	Landlock   Tier = "landlock"
	// Container is not berth's doing: see [OpenShielded].
	Container Tier = "container"
)

// LandlockCapVariable names the variable that caps the version of Landlock
// that berth uses, to try what an older kernel would do.
const LandlockCapVariable = "BERTH_LANDLOCK_VERSION"

// Options are what a sandbox needs beside its policy.
type Options struct {
	// Tainted lists directories in which an agent may have made links, beyond
	// those that the policy makes writable.
	Tainted []string

	// View, if set, is used in place of the policy's rules.
	View *view.View

	// Kept prepares the sandbox for [Sandbox.Refresh] and for commands with a Size.
	Kept bool

	// Incidental, if set, names the files that a busy Kept sandbox can do without,
	// among those that the host adds beside one of berth's own denials.
	Incidental func(path string) bool

	// SharedLimits, if set, makes the sandboxes with this name share their limits,
	// where those are held by cgroups.
	SharedLimits string

	// Scratch, if set, holds the private directories, which then outlast the sandbox.
	Scratch *Scratch

	// Copies are like a Furnishing's, but come first, and Refresh can replace them.
	Copies []Copy

	// Eager says that the caller is in a hurry, and may learn of a failed mount only from Start.
	Eager bool

	// Terminal gives the sandbox a terminal, for one Command that is a job.
	Terminal bool

	// RunsSelf lets a Command be [initproc.Self], wherever the rules put this program's file.
	RunsSelf bool

	// Enclosed says that a container holds only berth and its sandboxes. Its /tmp, loopback,
	// processes and System V IPC are then as good as the sandbox's own.
	Enclosed bool

	// Exits prepares the sandbox for [Sandbox.HandOver].
	Exits Exits

	// Furnish, if set, adds to the sandbox what depends on the tier. It is
	// called again for each set-up that is tried.
	Furnish func(Site) (Furnishing, error)
}

// Site describes a set-up that is being tried.
type Site struct {
	Tier Tier
	// Overlays says whether a Furnishing may have any.
	Overlays bool
	View     *view.View
}

// Furnishing is what berth itself puts in a sandbox. All paths are real ones.
type Furnishing struct {
	// Grants are added to the view where it has no entry of its own.
	Grants   []view.Entry
	Overlays []Overlay
	// Copies need the tier Namespaces.
	Copies []Copy
	// Hold stays open for as long as any command may run.
	Hold []*os.File
	// Meanwhile, if set, runs while the init is mounting. It may return a file
	// for the init to hold, and to give [EndedMode] once no command is left.
	// Its change time then tells when that was, even if the caller was killed.
	Meanwhile func() (*os.File, error)
}

// EndedMode is the mode that says that a sandbox has ended.
const EndedMode = control.EndedMode

// Overlay shows the host's directory Path, writable, and keeps the changes in
// the directory Store, which no other sandbox may be using. The view must have
// nothing but denials below Path.
type Overlay struct {
	Path, Store string
	// Base is Path, or a directory above it other than the root. Overlays with
	// one Base must have one Store, and then cost little more than one does.
	Base string
	// Below are the Stores of other sandboxes, whose changes show where Store has none.
	Below []string
}

// Changes returns the directory that holds what commands have changed in Path.
func (o Overlay) Changes() string {
	return filepath.Join(o.Store, control.UpperDir, o.Path[len(o.Base):])
}

// Copy shows Files in place of Path. Commands can change them, and the host's
// stay as they are. If Dir is false there is one file.
type Copy struct {
	Path  string
	Dir   bool
	Files []File
}

// File is a file of a Copy.
type File = control.File

// Report says how a sandbox enforces its policy.
type Report struct {
	Tier Tier `json:"tier"`
	// Landlock is the version in use. Zero means none.
	Landlock int `json:"landlock"`
	// NoNamespaces is why the stronger tier could not be used.
	NoNamespaces string `json:"no_namespaces,omitempty"`
	// NoOverlays is why overlays could not be used in the tier Namespaces.
	NoOverlays string `json:"no_overlays,omitempty"`
	// Memory and Pids say what holds each limit, if it is set.
	Memory Limiter `json:"memory,omitempty"`
	Pids   Limiter `json:"pids,omitempty"`
	// Missing lists the protections that are absent. Empty means full.
	Missing []string `json:"missing"`
}

// Limiter is a way of holding a limit.
type Limiter string

// The limiters.
const (
	Cgroup        Limiter = "cgroup"
	ResourceLimit Limiter = "rlimit"
)

// Partial describes what is missing in one line, or is empty.
func (r Report) Partial() string {
	if len(r.Missing) == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s tier), without %s", partial, r.Tier, strings.Join(r.Missing, "; without "))
}

const partial = "partial enforcement"

// IsPartial reports whether a notice begins with such a line.
func IsPartial(notice string) bool { return strings.HasPrefix(notice, partial) }

// UnenforceableError says that this host cannot enforce a policy.
type UnenforceableError struct {
	Reason string
}

func (e *UnenforceableError) Error() string { return e.Reason + "; see `berth doctor`" }

// Is matches [errors.ErrUnsupported].
func (e *UnenforceableError) Is(target error) bool { return target == errors.ErrUnsupported }

func unenforceable(format string, args ...any) error {
	return &UnenforceableError{Reason: fmt.Sprintf(format, args...)}
}

// ErrEnded says that the sandbox was closed, or that its init died.
var ErrEnded = errors.New("the sandbox has ended")

// Placement is where a command stands in job control.
type Placement = control.Placement

// The placements.
const (
	OwnSession    = control.OwnSession
	BackgroundJob = control.BackgroundJob
	ForegroundJob = control.ForegroundJob
)

// Command is a program to run.
type Command struct {
	// Argv[0] is looked up inside the sandbox, in the PATH of Env.
	Argv []string
	// Arg0, if set, is what the program sees as its name.
	Arg0 string
	// Env is the whole environment. Where /tmp cannot be private, TMPDIR and its
	// like are added if they are unset.
	Env []string
	Dir string
	// Stdio are passed as they are, except files that the policy does not make
	// writable, which the command gets through pipes. Those are complete once Stop returns.
	Stdio     [3]*os.File
	Placement Placement
	// Size, unless zero, gives the command a terminal of its own in place of Stdio.
	Size Size
	// Label comes back with each [Departure] of the command and its descendants.
	Label uint32
}

// Exits says which connections can leave a sandbox through berth.
type Exits = control.Exits

// The kinds of exits.
const (
	NoExits   = control.NoExits
	UnixExits = control.UnixExits
	AllExits  = control.AllExits
)

// Doors say which connections do.
type Doors = control.Doors

// Departure is a connection that a command has made to the outside.
type Departure struct {
	control.Departure
	// Socket is the far end of it. It is nil for a Knock.
	Socket *os.File
	Label  uint32
}

// Size is the size of a terminal.
type Size struct{ Rows, Cols uint16 }

// ExecError says that a command's program could not be executed.
type ExecError struct {
	Program string
	Errno   syscall.Errno
}

func (e *ExecError) Error() string { return e.Program + ": " + e.Errno.Error() }
func (e *ExecError) Unwrap() error { return e.Errno }

// DirError says that a command's directory could not be entered.
type DirError struct {
	Dir   string
	Errno syscall.Errno
}

func (e *DirError) Error() string {
	return "cannot enter " + e.Dir + " in the sandbox: " + e.Errno.Error()
}
func (e *DirError) Unwrap() error { return e.Errno }

// Summary is what is known of a sandbox once it has ended.
type Summary struct {
	// Strayed is set if a command failed, having tried to reach a network that it has no door to.
	Strayed bool
	// Wrote is false only if no command is known to have written to a disk.
	Wrote bool
	// OutOfMemory is set if the kernel killed a process for the memory limit.
	OutOfMemory bool
	Changed     []ChangedCopy
}

// ChangedCopy is a Copy that commands changed, with the new content of one of its files.
type ChangedCopy struct {
	Copy
	Content string
}

// Scope is which of a command's processes a signal goes to.
type Scope = control.Op

// The scopes.
const (
	ToProcess = control.SignalProcess
	ToGroup   = control.SignalGroup
	ToTree    = control.SignalTree
)
