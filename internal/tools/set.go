package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/berth-sh/berth/internal/audit"
	"github.com/berth-sh/berth/internal/computers"
	"github.com/berth-sh/berth/internal/jobs"
	"github.com/berth-sh/berth/internal/upstream"
	"github.com/berth-sh/berth/provider"
)

// Options configure a Set. The caller closes what is in them, after the Set.
type Options struct {
	Computers *computers.Session
	Log       *audit.Log
	Servers   []*upstream.Server
	// Only, unless empty, names the tools that may be called.
	Only []string
	// NoCheckpoint spares the one before the first change.
	NoCheckpoint bool
	// ListDesktop lists the desktop tools at all times, for a client that asks only once.
	ListDesktop bool
}

// Set is the tools of one session. It is safe for concurrent use, and must be closed.
type Set struct {
	Options
	// Tools are those that may be called.
	Tools []*Tool
	all   []*Tool

	jobs       jobs.Table
	background atomic.Int32
	// editing keeps one edit from undoing another.
	editing  sync.Mutex
	safety   safetyNet
	programs programs
	// pressed has the IDs of the computers on which a button may be down.
	pressed sync.Map
}

// New returns the tools.
func New(o Options) (*Set, error) {
	s := &Set{Options: o, all: []*Tool{execTool(), processTool(), readTool(), writeTool(), editTool(), searchTool(), checkpointTool(), computerTool()}}
	s.all = append(append(s.all, runCodeTool(o.Servers)), desktopTools()...)
	for _, name := range o.Only {
		if find(s.all, name) == nil {
			return nil, fmt.Errorf("there is no tool %q; the tools are %s", name, names(s.all))
		}
	}
	s.Tools = slices.DeleteFunc(slices.Clone(s.all), func(t *Tool) bool { return len(o.Only) > 0 && !slices.Contains(o.Only, t.Name) })
	s.safety.turn = make(chan struct{}, 1)
	return s, nil
}

func find(tools []*Tool, name string) *Tool {
	if i := slices.IndexFunc(tools, func(t *Tool) bool { return t.Name == name }); i >= 0 {
		return tools[i]
	}
	return nil
}

func names(tools []*Tool) string {
	var all []string
	for _, t := range tools {
		all = append(all, t.Name)
	}
	return strings.Join(all, ", ")
}

// Listed returns the tools that are of use now.
func (s *Set) Listed() []*Tool {
	if s.ListDesktop || s.Computers.SeesDesktop() {
		return s.Tools
	}
	return slices.DeleteFunc(slices.Clone(s.Tools), func(t *Tool) bool { return t.Desktop })
}

// Has reports whether there is such a tool, even if it may not be called.
func (s *Set) Has(name string) bool { return find(s.all, name) != nil }

func (s *Set) granted(name string) (*Tool, error) {
	if t := find(s.Tools, name); t != nil {
		return t, nil
	} else if s.Has(name) {
		return nil, provider.Errorf(codeNotGranted, "the user has not enabled %s; the tools are %s", name, names(s.Listed()))
	}
	return nil, provider.Errorf(codeUnknownTool, "there is no tool %.80q; the tools are %s", name, names(s.Listed()))
}

// Call runs a tool, and records that.
func (s *Set) Call(ctx context.Context, name string, arguments json.RawMessage, caller Caller) Reply {
	t, refusal := s.granted(name)
	// A desktop tool's own errors say whether the outcome is known.
	return s.record(name, arguments, caller, t != nil && !t.ReadOnly && !t.Desktop, func(c *call) (Reply, error) {
		if refusal != nil {
			return Reply{}, refusal
		}
		return t.run(s, ctx, c, arguments)
	})
}

// ErrAsked is for a [computers.Ask] to return if the call will be made again with the answer.
var ErrAsked = provider.Errorf("asked", "the user is being asked")

// record does work only once it is in the audit log.
func (s *Set) record(name string, arguments json.RawMessage, caller Caller, changes bool, work func(*call) (Reply, error)) (reply Reply) {
	c := &call{Caller: caller}
	entry, err := s.Log.Begin(c.Client, name, arguments, c.parent)
	if c.number = entry.Number; err == nil {
		reply, err = work(c)
	}
	if err != nil {
		s.letGo()
		reply = failed(cmp.Or(c.computer, s.Computers.Active()), err, changes)
	}
	ending := audit.Ending{Computer: c.computer, Outcome: cmp.Or(reply.outcome, "ok"), ExitCode: reply.exitCode}
	if reply.Failure != nil {
		ending.Outcome = string(reply.Failure.Code)
	}
	entry.End(ending)
	return reply
}

// reach returns the computer for a call, whose Done the caller calls.
func (s *Set) reach(ctx context.Context, c *call, on onComputer) (*computers.Computer, error) {
	computer, err := s.Computers.Use(ctx, on.Computer, c.Ask)
	if err == nil {
		c.computer = computer.ID
	}
	return computer, err
}

// use is reach for a call that needs a shell.
func (s *Set) use(ctx context.Context, c *call, on onComputer) (*computers.Computer, error) {
	computer, err := s.reach(ctx, c, on)
	if err == nil && computer.Kind == computers.DesktopOnly {
		computer.Done()
		return nil, provider.Errorf(codeUnsupported, "%s is only a desktop; for commands, files and code, name another computer, or spawn one of the kind both", computer.ID)
	}
	return computer, err
}

// useToChange is use for a call that may change files.
func (s *Set) useToChange(ctx context.Context, c *call, on onComputer) (*computers.Computer, error) {
	computer, err := s.use(ctx, c, on)
	if err != nil {
		return nil, err
	}
	if err := s.beforeChange(ctx, c, computer); err != nil {
		computer.Done()
		return nil, err
	}
	return computer, nil
}

// Close kills what is running in the background. No call may be in progress.
func (s *Set) Close() error {
	var ending sync.WaitGroup
	defer ending.Wait()
	for _, j := range s.jobs.All() {
		ending.Go(j.Kill)
	}
	return s.programs.close()
}
