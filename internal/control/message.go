package control

import (
	"errors"
	"syscall"

	"github.com/berth-sh/berth/internal/codec"
)

// Op is what a request asks for.
type Op uint8

// The operations. Closing the socket for writing ends the sandbox.
const (
	// Seal follows the Plan, and says that the Landlock ruleset is complete.
	Seal Op = iota
	// Witness carries a file, which gets EndedMode when the sandbox has ended.
	Witness
	// Start runs Argv with three descriptors, and is answered by Started.
	Start
	// SignalProcess sends Signal to the command's own process.
	SignalProcess
	// SignalGroup sends Signal to its process group.
	SignalGroup
	// SignalTree sends Signal to all that descends from it.
	SignalTree
	// Foreground gives the terminal to the job.
	Foreground
)

// EndedMode is the mode that marks the file sent with Witness.
const EndedMode = 0o700

// Placement is where a command stands in job control.
type Placement uint8

// The placements.
const (
	OwnSession    Placement = iota
	BackgroundJob           // in the init's session, so that it can be suspended
	ForegroundJob           // the same, holding the terminal
)

// Request goes from berth to the init, after the Plan.
type Request struct {
	Op Op
	// ID numbers the command, from 1.
	ID     uint32
	Signal syscall.Signal

	Argv      []string
	Env       []string
	Dir       string
	Placement Placement
}

// Code implements [codec.Value].
func (r *Request) Code(c *codec.Coder) {
	codec.Int(c, &r.Op)
	codec.Int(c, &r.ID)
	codec.Int(c, &r.Signal)
	codec.Strings(c, &r.Argv)
	codec.Strings(c, &r.Env)
	codec.String(c, &r.Dir)
	codec.Int(c, &r.Placement)
}

// Kind is what an event reports.
type Kind uint8

// The kinds of event.
const (
	// Ready answers the Plan and Seal. It carries the terminal's two ends if one was
	// asked for, then CopiesDir if there are namespaces.
	Ready Kind = iota
	// Started answers Start.
	Started
	// Changed says that a command stopped or ended, with its wait Status.
	Changed
	// Idle says that no process is left.
	Idle
	// Closed says that the sandbox has ended and no process is left.
	Closed
)

// Fault is the class of a failure.
type Fault uint8

// The faults.
const (
	NoFault      Fault = iota
	FaultOther         // anything not below
	FaultHost          // this host cannot do this tier, whatever the policy
	FaultOverlay       // an Overlay cannot be mounted
	FaultDir           // the command's directory cannot be entered
	FaultExec          // the program cannot be executed
)

// Exhausted reports whether err is a passing lack of some resource, which says
// nothing about what the host can do.
func Exhausted(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.EAGAIN || errno == syscall.ENOMEM || errno == syscall.EMFILE || errno == syscall.ENFILE
}

// Event goes from the init to berth.
type Event struct {
	Kind   Kind
	ID     uint32
	Status syscall.WaitStatus

	Fault   Fault
	Errno   syscall.Errno
	Message string

	// Wrote is set in Idle and Closed if any command has written to a disk.
	Wrote bool
}

// Code implements [codec.Value].
func (e *Event) Code(c *codec.Coder) {
	codec.Int(c, &e.Kind)
	codec.Int(c, &e.ID)
	codec.Int(c, &e.Status)
	codec.Int(c, &e.Fault)
	codec.Int(c, &e.Errno)
	codec.String(c, &e.Message)
	codec.Bool(c, &e.Wrote)
}
