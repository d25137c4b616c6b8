package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth/code"
	"github.com/berth-sh/berth/internal/computers"
	"github.com/berth-sh/berth/internal/upstream"
)

// Globals are the names in a program that a server's cannot be.
var Globals = []string{"tools", "api", "ToolError"}

const (
	maxProgramTime   = 60 * 60
	maxProgramOutput = 8 << 20
	// A program may begin thousands of calls at once. So many are worked on at a time.
	maxPendingCalls = 10_000
	maxRunningCalls = 32
)

type runCodeArgs struct {
	Code    string  `json:"code"                      jsonschema:"the body of an async function"`
	Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"default 120"`
	onComputer
}

func runCodeTool(servers []*upstream.Server) *Tool {
	text := "Run TypeScript or JavaScript that calls many tools, and get back only what it logs or returns. " +
		"Each other tool is an async function with the same arguments, which returns its structured result or throws a ToolError: " +
		"`const {output, exit_code} = await tools.exec({command: \"ls\"})`, `(await tools.read_file({path})).content`, `(await tools.search({pattern})).matches`. " +
		"There are no imports, fetch or Node APIs, and nothing persists. " +
		"`await api.search(\"words\")` finds functions, and `await api.describe(\"tools.exec\")` gives their TypeScript declarations."
	if len(servers) > 0 {
		var globals []string
		for _, server := range servers {
			globals = append(globals, server.Global)
		}
		text += " The user's other MCP servers are globals too, so search them first: " + strings.Join(globals, ", ") + "."
	}
	return define(Tool{Name: "run_code", Title: "Run code", Description: text},
		(*Set).runCode, between("timeout_seconds", 0, maxProgramTime))
}

// programs has the session's runtime, from its first use on.
type programs struct {
	mu      sync.Mutex
	runtime *code.Runtime
	// home is set if it runs in that.
	home *computers.Computer
}

// get returns a runtime on this host, where the calls are answered, unless that has no sandbox.
func (p *programs) get(computer *computers.Computer, notify func(string)) (_ *code.Runtime, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runtime != nil {
		return p.runtime, nil
	}
	o := code.Options{MaxTimeout: maxProgramTime * time.Second, MaxOutputBytes: maxProgramOutput, MaxPendingCalls: maxPendingCalls, Notify: notify}
	if runtime.GOOS != "linux" {
		o.Machine = computer.Machine
	}
	if p.runtime, err = code.New(o); err == nil && o.Machine != nil {
		p.home = computer
		computer.Hold()
	}
	return p.runtime, err
}

func (p *programs) close() error {
	if p.home != nil {
		defer p.home.Done()
	}
	if p.runtime == nil {
		return nil
	}
	return p.runtime.Close()
}

// run is one program's calls.
type run struct {
	set    *Set
	call   *call
	slots  chan struct{}
	made   atomic.Int64
	latest atomic.Pointer[string]

	// running is held by each call, and for good once the program has ended.
	running sync.RWMutex
	over    bool
}

func (s *Set) runCode(ctx context.Context, c *call, args runCodeArgs) (r runCodeResult, _ error) {
	computer, err := s.use(ctx, c, args.onComputer)
	if err != nil {
		return r, err
	}
	engine, err := s.programs.get(computer, s.Computers.Notify)
	if computer.Done(); err != nil {
		return r, err
	}
	p := &run{set: s, call: c, slots: make(chan struct{}, maxRunningCalls)}
	request, err := engine.Resolve(code.Request{Program: args.Code, Timeout: seconds(args.Timeout), Bindings: p.bindings(ctx, args.Code)})
	if err != nil {
		return r, err
	}
	c.watch(p.status)
	result, err := engine.Run(ctx, request)
	// What the program left running has been cancelled, and is gone before the model hears so.
	p.running.Lock()
	p.over = true
	p.running.Unlock()
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return r, err
	}
	r.keep(c, result)
	r.images, c.computer = c.images.add(), s.Computers.Active()
	return r, nil
}

func (p *run) status() string {
	if latest := p.latest.Load(); latest != nil {
		return fmt.Sprintf("call %d: %s", p.made.Load(), *latest)
	}
	return ""
}

// bind returns the function for a tool, which work calls.
func (p *run) bind(name string, work func(context.Context, json.RawMessage, Caller) Reply) code.Func {
	return func(ctx context.Context, arg json.RawMessage) (json.RawMessage, error) {
		p.running.RLock()
		defer p.running.RUnlock()
		select {
		case p.slots <- struct{}{}:
			defer func() { <-p.slots }()
		case <-ctx.Done():
		}
		if p.over || ctx.Err() != nil {
			return nil, context.Canceled
		}
		p.made.Add(1)
		p.latest.Store(&name)
		// However the program ends, that is a cancellation for its calls.
		calling, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		reply := work(calling, arg, Caller{Client: p.call.Client, Ask: p.call.AskNow, program: p.call, parent: p.call.number})
		switch {
		case reply.Failure == nil:
			p.call.images.add(reply.Images...)
			return reply.Data, nil
		case reply.Failure.Code == computers.ConsentNeedsUser && p.call.Ask != nil:
			return nil, errors.New(string(computers.ConsentNeedsUser) + ": make this call outside run_code, so that the user can be asked")
		}
		return nil, errors.New(reply.Text)
	}
}
