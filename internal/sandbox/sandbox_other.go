//go:build !linux

package sandbox

import (
	"context"
	"os"
	"runtime"
	"syscall"

	"github.com/berth-sh/berth/policy"
)

// Open refuses: only Linux confines.
func Open(context.Context, policy.Policy, Options) (*Sandbox, error) {
	return nil, unenforceable("a local sandbox needs Linux, and this is %s: run berth on a Linux host, over SSH or in Docker", runtime.GOOS)
}

// GrantsAroundDenials is false on this system.
func GrantsAroundDenials() bool { return false }

// Scratch is nothing on this system.
type Scratch struct{}

// Sandbox has no values on this system.
type Sandbox struct{ never }

// Process has no values on this system.
type Process struct{ neverProcess }

type never interface {
	Report() Report
	Terminal() (master, slave *os.File)
	Idle() <-chan struct{}
	Start(context.Context, Command) (*Process, error)
	Connect(uint16) (*os.File, error)
	SetDoors(Doors)
	HandOver(func(Departure)) (<-chan struct{}, error)
	Stop() (Summary, error)
	Close() error
}

type neverProcess interface {
	Done() <-chan struct{}
	Wait() (syscall.WaitStatus, error)
	Stops() <-chan syscall.Signal
	Signal(Scope, syscall.Signal)
	Foreground()
}
