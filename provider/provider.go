// Package provider is the interface between berth and the places where machines
// live.
//
// Every machine runs the same berth program, the guest. A [Provider] only makes
// a machine, opens a byte stream to the guest in it, and destroys it. Commands,
// files, sync, ports and leases are then berth's work. To bring the guest into
// a container or a virtual machine:
//
//  1. Put the program that [Ref.Guest] names, and [Spec.Config] under the name
//     [ConfigFile], in one directory that commands cannot write.
//  2. Run [ServeArgs] as the machine's main process. The machine has stopped
//     when that exits.
//  3. For each Dial, run [AttachArgs] in it, and return its stdin and stdout.
//
// Package providertest checks the result, and package plugin makes it a program that
// the berth command can use.
package provider

import (
	"context"
	"io"
	"time"

	"github.com/berth-sh/berth/policy"
)

// Provider makes machines of one kind. Its methods may be called concurrently,
// and from several processes. Any process may be killed at any moment, so all
// that it makes must carry the Ref's Installation and ID from the start, and it
// must touch nothing that lacks them.
type Provider interface {
	Describe() Description

	// Prepare checks settings, and fills in what depends on the caller's
	// directory or variables, so that any later process finds the same place. It
	// changes nothing and reaches no other host. Its result passes unchanged.
	Prepare(Settings) (Settings, error)

	// Create makes a machine, and may leave it stopped. After an error berth calls
	// Destroy, unless the error is an [*Error] with NothingMade.
	Create(ctx context.Context, spec Spec) (Created, error)

	// Dial starts the machine if it is stopped, and returns a stream to its guest.
	// ctx bounds only the dialing. Close must interrupt Read and Write, and should
	// return the reason if the stream ended by itself.
	Dial(ctx context.Context, ref Ref) (io.ReadWriteCloser, error)

	// Stop ends the machine's processes, and keeps its files.
	Stop(ctx context.Context, ref Ref) error

	// Destroy removes all that has the Ref's labels. If there was nothing, it may
	// return [Gone]. Handle is empty if Create never returned.
	Destroy(ctx context.Context, ref Ref) error

	// List returns an installation's machines in the place that settings name,
	// half-made ones included. It never prompts.
	List(ctx context.Context, installation string, settings Settings) ([]Found, error)
}

// Description says what a provider is.
type Description struct {
	// ID and Version tell its machines from those of another provider that later
	// has the same name. Version changes when old machines are unfit for reuse.
	ID, Version string
	// Declared has capabilities by their JSON names. One that is left out is off
	// if it is an opt-in, and otherwise on if the machine serves it.
	Declared map[string]bool
}

// Ref names a machine, and has what any call on it may need from the caller.
type Ref struct {
	// Installation and ID are its ownership labels: lower-case letters and digits.
	Installation, ID string
	// Name is what the user calls it, or empty.
	Name string
	// Owner and Environment are the caller's own labels, or empty.
	Owner, Environment string
	// Handle is what Create returned.
	Handle   string
	Settings Settings
	// Unattended is set if nobody is there to answer a prompt.
	Unattended bool

	// Guest returns the path of the guest for a Linux architecture, named as in
	// GOARCH. Its error tells the user how to get one.
	Guest func(arch string) (path string, err error) `json:"-"`
	// Notify gets a line that the user should see, and Progress one about slow work.
	Notify, Progress func(line string) `json:"-"`
}

// Spec describes a machine to be made.
type Spec struct {
	Ref
	// Run is the caller's word for the session that the machine is made for, or empty. It is only for labels.
	Run string
	// Policy must be enforced, or refused with an error.
	Policy policy.Settings
	// Deadline, unless zero, is when the machine is to end by itself.
	Deadline time.Time
	// IdleLimit, unless zero, is how long after its last caller has left it is to stop.
	IdleLimit time.Duration

	// Config makes a guest work in Settings.Dir with the policy's variables, and
	// keep to Deadline and IdleLimit. It may hold secrets.
	Config []byte
}

// Created describes a new machine.
type Created struct {
	// Handle is the provider's own name for it.
	Handle string
	// ExpiresAt is when it will end by itself, by the caller's clock. It is zero if
	// nothing enforces that.
	ExpiresAt time.Time
	// Plain says that it has no guest, so that nothing confines it and it has no
	// capabilities. berth then uses the provider as an [Executor].
	Plain bool
}

// Found is a machine that exists.
type Found struct {
	ID      string `json:"id"`
	Running bool   `json:"running"`

	// The rest is only for a [Surveyor]. Host names the computer from which the machine was made.
	Installation string `json:"installation,omitempty"`
	Name         string `json:"name,omitempty"`
	Host         string `json:"host,omitempty"`
	// OwnDir is as in its Settings.
	OwnDir bool `json:"own_dir,omitempty"`
	// Over says why it can never be used again, not even to save its files, or is empty.
	Over string `json:"over,omitempty"`
}

// Surveyor is a Provider whose places are shared by many computers, so that one can
// clean up after another.
type Surveyor interface {
	// Survey is List for all installations.
	Survey(ctx context.Context, settings Settings) ([]Found, error)
}

// Executor is a Provider with machines that can only run commands.
type Executor interface {
	// Execute runs a command and returns its exit code, which is 128+n after signal
	// n. It returns once the command's own process has ended and its output has been
	// written. If ctx ends first, or the caller dies, the command is killed. An
	// error means that the outcome is unknown.
	Execute(ctx context.Context, ref Ref, c Command) (code int, err error)
}

// Command is a program for an [Executor].
type Command struct {
	// Argv must reach the program unchanged.
	Argv []string
	// Env adds "NAME=VALUE" entries, which must appear on no command line.
	Env []string
	// Dir is the working directory. Empty means the machine's.
	Dir string
	// Any of the streams may be nil. Execute does not wait for a Read of Stdin.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// ConfigFile is the name of [Spec.Config] in the guest's directory.
const ConfigFile = "machine.json"

// GuestFlag makes a program act as a guest, if it is the first argument.
const GuestFlag = "--berth-guest"

// ServeArgs returns the command that runs the guest in dir, under the name "berth".
func ServeArgs(dir string) []string { return []string{dir + "/berth", GuestFlag, "serve", dir} }

// AttachArgs returns the command that joins its stdin and stdout to that guest.
func AttachArgs(dir string) []string { return []string{dir + "/berth", GuestFlag, "attach", dir} }
