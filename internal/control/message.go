package control

import (
	"errors"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/fileop"
)

// Op is what a request asks for.
type Op uint8

// The operations. Closing the socket for writing ends the sandbox.
const (
	// Seal follows the Plan, and says that the Landlock ruleset is complete.
	Seal Op = iota
	// Witness carries a file, which gets EndedMode when the sandbox has ended. It
	// replaces any earlier one.
	Witness
	// ServeFiles carries a socket on which each FileRequest is answered by an Event.
	ServeFiles
	// Transfer carries a socket on which a tree is sent or received.
	Transfer
	// ServeTree carries a socket on which a working tree is listed, read and changed.
	ServeTree
	// Connect and Listen carry a socket, on which an Event answers with sockets for
	// Port on the loopback.
	Connect
	Listen
	// HandOver carries the socket on which the init sends each Departure.
	HandOver
	// SetDoors replaces the Doors.
	SetDoors
	// Rest has the init give up what memory it can.
	Rest
	// Regrant carries the Landlock ruleset for later commands, and is answered by Tightened.
	Regrant
	// Tighten replaces the protections, and is answered by Tightened.
	Tighten
	// Start runs Argv with three descriptors, or with none on a new terminal. It
	// is answered by Started.
	Start
	// SignalProcess sends Signal to the command's own process.
	SignalProcess
	// SignalGroup sends Signal to its process group.
	SignalGroup
	// SignalTree sends Signal to all that descends from it.
	SignalTree
	// ReturnTerminal says that berth has closed the command's terminal, after all others.
	ReturnTerminal
	// Foreground gives the terminal to the job.
	Foreground
	// Sweep gives what is left of a command Grace to exit, kills it, and is answered by Swept.
	Sweep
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
	Grace  time.Duration

	Argv []string
	// Arg0, if set, is what the program sees as its name.
	Arg0      string
	Env       []string
	Dir       string
	Placement Placement
	// Rows and Cols, unless zero, ask for a terminal of that size.
	Rows, Cols uint32
	Port       uint32
	Doors      Doors

	// Mounts, which all protect, Pins and Reserved are as in a Plan.
	Mounts, Reserved []Mount
	Pins             []string
}

// Code implements [codec.Value].
func (r *Request) Code(c *codec.Coder) {
	codec.Int(c, &r.Op)
	codec.Int(c, &r.ID)
	codec.Int(c, &r.Signal)
	codec.Int(c, &r.Grace)
	codec.Strings(c, &r.Argv)
	codec.String(c, &r.Arg0)
	codec.Strings(c, &r.Env)
	codec.String(c, &r.Dir)
	codec.Int(c, &r.Placement)
	codec.Int(c, &r.Rows)
	codec.Int(c, &r.Cols)
	codec.Int(c, &r.Port)
	r.Doors.Code(c)
	codec.List(c, &r.Mounts)
	codec.List(c, &r.Reserved)
	codec.Strings(c, &r.Pins)
}

// FileRequest asks for a file call inside the boundary. The answer carries the
// descriptor, if the call opens one.
type FileRequest struct {
	fileop.Call
	// Zones, unless empty, apply from this call on.
	Zones []fileop.Zone
}

// Code implements [codec.Value].
func (r *FileRequest) Code(c *codec.Coder) {
	r.Call.Code(c)
	codec.List(c, &r.Zones)
}

// Kind is what an event reports.
type Kind uint8

// The kinds of event.
const (
	// Ready answers the Plan and Seal. It carries the terminal's two ends if one was
	// asked for, then CopiesDir if there are namespaces.
	Ready Kind = iota
	// Started answers Start. It carries the two ends of the terminal, if any.
	Started
	// Tightened answers Tighten and Regrant.
	Tightened
	// Filed answers a FileRequest. Its Errno is the call's, unless there is a Fault.
	Filed
	// Changed says that a command stopped or ended, with its wait Status.
	Changed
	// Emptied says that the last process, which was no command's own, has ended.
	Emptied
	// Closed says that the sandbox has ended and no process is left.
	Closed
	// Swept answers Sweep, with a Fault if a process would not die.
	Swept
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
	// PID is that of a command that has started, as the sandbox sees it.
	PID int

	Fault   Fault
	Errno   syscall.Errno
	Message string

	// Idle says that no process is left.
	Idle bool
	// Written grows when a process that wrote to a disk has ended.
	Written int64
	// Strayed says of a command that failed that it may have been for want of the network.
	Strayed bool
}

// Code implements [codec.Value].
func (e *Event) Code(c *codec.Coder) {
	codec.Int(c, &e.Kind)
	codec.Int(c, &e.ID)
	codec.Int(c, &e.Status)
	codec.Int(c, &e.PID)
	codec.Int(c, &e.Fault)
	codec.Int(c, &e.Errno)
	codec.String(c, &e.Message)
	codec.Bool(c, &e.Idle)
	codec.Int(c, &e.Written)
	codec.Bool(c, &e.Strayed)
}
