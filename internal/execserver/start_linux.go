package execserver

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/permissions"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/wire"
	"github.com/berth-sh/berth/policy"
)

const maxProcessID = 1024

func (c *conn) start(r reply[wire.StartResult], params *wire.StartParams) {
	var label uint32
	if stream, ok := c.link.(*streamLink); ok {
		label = stream.label
	}
	p, err := c.server.launch(c.session, label, params)
	if err != nil {
		r.fail(err)
		return
	}
	c.session.add(p)
	result := wire.StartResult{ProcessID: p.id, SandboxType: "none"}
	if p.sandboxed {
		result.SandboxType = "linuxSeccomp"
	}
	r.send(result, nil)
	p.run()
}

func checkStart(p *wire.StartParams) error {
	hasNUL := func(text string) bool { return strings.Contains(text, "\x00") }
	switch {
	case len(p.Argv) == 0:
		return wire.Errorf(wire.InvalidParams, "argv must not be empty")
	case len(p.Cwd) >= 3 && p.Cwd[2] == ':' && (len(p.Cwd) == 3 || p.Cwd[3] == '/'):
		return wire.Errorf(wire.InvalidParams, "'%s' is invalid on 'linux'", p.Cwd.URI())
	case len(p.ProcessID) > maxProcessID:
		return wire.Errorf(wire.InvalidParams, "processId must not exceed %d bytes", maxProcessID)
	case p.NetworkProxy != nil || p.ManagedNetwork != nil:
		return wire.Errorf(wire.InvalidRequest,
			"berth does not have Codex's managed network proxy: turn that off in Codex, and restrict or enable the network as a whole")
	case hasNUL(p.Arg0) || slices.ContainsFunc(p.Argv, hasNUL):
		return spawnError(wire.SpawnFailed, "an argument holds a NUL byte")
	}
	for name, value := range p.Env {
		if hasNUL(name) || hasNUL(value) {
			return spawnError(wire.SpawnFailed, "the variable "+clip(name)+" holds a NUL byte")
		}
	}
	return nil
}

// variable returns the value that a command would get, without making all the others.
func (s *Server) variable(p *wire.StartParams, name string) string {
	var inheritable []string
	if value, set := s.getenv(name); set {
		inheritable = []string{name + "=" + value}
	}
	return environFor(p, inheritable)[name]
}

func (s *Server) policyFor(p *wire.StartParams) (*policy.Policy, error) {
	request, err := permissions.Policy(p.Sandbox, permissions.Call{
		Cwd:     string(p.Cwd),
		TempDir: func() string { return s.variable(p, "TMPDIR") },
	})
	if err != nil || !p.EnforceManagedNetwork || p.Sandbox == nil {
		return request, err
	}
	// All traffic is to go through a proxy, and there is none.
	if request == nil {
		request = &policy.Policy{Rules: []policy.Rule{{Path: "/", Access: policy.Write}}}
	}
	request.Network = policy.NoNetwork
	return request, nil
}

func (s *Server) launch(owner *session, label uint32, params *wire.StartParams) (*process, error) {
	if err := checkStart(params); err != nil {
		return nil, err
	}
	if owner.find(params.ProcessID) != nil {
		return nil, wire.Errorf(wire.InvalidRequest, "process %s already exists", params.ProcessID)
	}
	if params.TTY && !strings.Contains(params.Argv[0], "/") && s.variable(params, "PATH") == "" {
		return nil, spawnError(wire.SpawnFailed, "cannot look for "+clip(params.Argv[0])+": PATH is not set")
	}
	request, err := s.policyFor(params)
	if err != nil {
		return nil, err
	}
	p := &process{
		id: params.ProcessID, argv: params.Argv, cwd: params.Cwd, started: time.Now(), session: owner,
		window: min(uint64(params.Berth.Window), wire.KeptOutput),
	}
	if p.window == 0 {
		p.log.held = math.MaxUint64
	}
	cmd := sandbox.Command{Argv: params.Argv, Arg0: params.Arg0, Dir: string(params.Cwd), Label: label}
	if params.TTY {
		cmd.Size = sandbox.Size{Rows: cmp.Or(params.Berth.Rows, 24), Cols: cmp.Or(params.Berth.Cols, 80)}
	} else {
		cmd.Stdio, err = p.makePipes(params)
	}
	if err == nil {
		p.command, err = owner.client.Start(s.ctx, request, cmd, s.environ(params, request != nil))
	}
	for _, end := range cmd.Stdio {
		_ = end.Close() // nil is harmless
	}
	if err != nil {
		p.closePipes()
		return nil, explainStart(err, params.TTY)
	}
	if master := p.command.Terminal(); master != nil {
		p.sources = []*source{newSource(master, pty)}
		p.stdin = &input{file: master, terminal: true, budget: &owner.queuedInput}
	}
	p.journal = s.options.Journal.Start(params.Argv, cmd.Dir, params.TTY)
	p.sandboxed = p.command.Confined || params.Sandbox != nil
	return p, nil
}

func (s *Server) environ(p *wire.StartParams, restricted bool) func([]string) []string {
	return func(inheritable []string) []string {
		env := environFor(p, inheritable)
		if _, inherited := env["PWD"]; p.Env["PWD"] == "" && (inherited || restricted) {
			env["PWD"] = string(p.Cwd)
		}
		if _, set := env["SHELL"]; p.TTY && !set {
			env["SHELL"] = s.info.Shell.Path
		}
		return environList(env)
	}
}

// makePipes returns the command's ends, and keeps the others.
func (p *process) makePipes(params *wire.StartParams) (stdio [3]*os.File, err error) {
	var ours *os.File
	if params.PipeStdin {
		if ours, stdio[0], err = executor.Pipe(true); err == nil {
			p.stdin = &input{file: ours, budget: &p.session.queuedInput}
		}
	} else {
		stdio[0], err = openNull()
	}
	for _, stream := range []uint8{stdout, stderr} {
		if err != nil {
			break
		}
		if stream == stderr && params.Berth.Combined {
			stdio[2] = stdio[1]
		} else if ours, stdio[stream+1], err = executor.Pipe(false); err == nil {
			p.sources = append(p.sources, newSource(ours, stream))
		}
	}
	return stdio, err
}

func openNull() (*os.File, error) {
	fd, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open "+os.DevNull, err)
	}
	return os.NewFile(uintptr(fd), os.DevNull), nil
}

func (p *process) closePipes() {
	for _, s := range p.sources {
		_ = s.file.Close()
	}
	if p.stdin != nil {
		p.stdin.abandon()
	}
}

func spawnError(kind wire.SpawnFault, message string) error {
	return &wire.Error{Code: wire.Internal, Message: message, Data: wire.ErrorData{Kind: kind}}
}

func explainStart(err error, tty bool) error {
	if _, ok := errors.AsType[*sandbox.UnenforceableError](err); ok {
		return spawnError(wire.SandboxUnavailable, err.Error())
	}
	if _, ok := errors.AsType[*executor.PreparationError](err); ok {
		return spawnError(wire.SandboxPreparation, err.Error())
	}
	kind, message := wire.SpawnFailed, err.Error()
	searched := false
	if e, ok := errors.AsType[*sandbox.ExecError](err); ok {
		message, searched = "cannot run "+clip(e.Program)+": "+wire.OSMessage(e.Errno), !strings.Contains(e.Program, "/")
	} else if e, ok := errors.AsType[*sandbox.DirError](err); ok {
		message = "cannot enter " + clip(e.Dir) + ": " + wire.OSMessage(e.Errno)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && (!tty || !searched):
		kind = wire.SpawnNotFound
	case errors.Is(err, fs.ErrPermission):
		kind = wire.SpawnPermissionDenied
	}
	return spawnError(kind, message)
}
