package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/role"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/search"
	"github.com/berth-sh/berth/internal/spin"
	"github.com/berth-sh/berth/internal/view"
)

// With starts processes in a client's sandboxes.
func With(client *executor.Client) Func {
	return func(ctx context.Context, spec Spec) (*Process, error) { return start(ctx, client, spec) }
}

func start(ctx context.Context, client *executor.Client, spec Spec) (_ *Process, err error) {
	ours, theirs, err := role.Streams()
	if err != nil {
		return nil, err
	}
	defer func() {
		if theirs.Close(); err != nil {
			ours.Close()
		}
	}()
	w, err := client.StartWorker(ctx, spec.request(), spec.isSealed(), func(v *view.View, env []string) (sandbox.Command, error) {
		cmd, err := spec.command(v, env)
		cmd.Stdio = theirs
		return cmd, err
	})
	_, unprepared := errors.AsType[*executor.PreparationError](err)
	_, unexecuted := errors.AsType[*sandbox.ExecError](err)
	if unprepared || unexecuted || errors.Is(err, sandbox.ErrEnded) {
		return nil, &UnavailableError{err}
	} else if err != nil {
		return nil, err
	}

	p := &Process{Confinement: confinement(w.Report), Control: ours[0], Stdout: ours[1], Stderr: ours[2], Expect: expect(ours[0]), Begin: w.Begin}
	grace := spec.Grace
	if spec.Node == "" {
		grace = 0 // it has nothing to finish
	}
	if spec.isSealed() {
		p.Confinement, p.Begin = Confinement{}, nil
	}
	end := sync.OnceValues(func() (int, error) { return exitStatus(w.End(grace)) })
	p.Wait, p.Terminate = end, func() { go end() } //nolint:errcheck // the caller's Wait has the result
	return p, nil
}

func expect(control *os.File) func() {
	var spinner spin.Spinner
	raw, _ := control.SyscallConn() // fails only for nil
	return func() { _ = raw.Control(func(fd uintptr) { spinner.Readable(fd) }) }
}

func exitStatus(status syscall.WaitStatus, err error) (int, error) {
	if status.Signaled() {
		return 128 + int(status.Signal()), err
	}
	return status.ExitStatus(), err
}

func confinement(report sandbox.Report) Confinement {
	c := Confinement{Partial: len(report.Missing) > 0}
	if report.Tier == sandbox.Namespaces || report.Tier == sandbox.Container {
		c.Denials = append(c.Denials, "read-only file system")
	}
	if report.Landlock > 0 && report.Tier != sandbox.Container {
		c.Denials = append(c.Denials, "permission denied")
	}
	return c
}

// command finds Node and its script among the files in v, which is nil for all.
func (s Spec) command(v *view.View, env []string) (sandbox.Command, error) {
	if s.Search {
		return sandbox.Command{Argv: []string{initproc.Self}, Arg0: search.Role, Dir: "/"}, nil
	}
	cmd := sandbox.Command{Argv: append([]string{initproc.Self}, s.role().Args()...), Arg0: role.Name, Dir: "/", Env: role.Environ()}
	if s.Node == "" {
		return cmd, nil
	}
	search := "/usr/local/bin:/usr/bin:/bin"
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		} else if strings.HasPrefix(entry, "TMPDIR=") {
			cmd.Env = append(cmd.Env, entry)
		}
	}
	node, err := findProgram(v, s.Node, search)
	if err != nil {
		return cmd, err
	}
	if s.Bootstrap != "" && !reachable(v, s.Bootstrap, unix.R_OK) {
		return cmd, fmt.Errorf("bootstrap is unavailable: %s is no file that the sandbox can read", s.Bootstrap)
	}
	r := s.role()
	r.Node = node
	cmd.Argv, cmd.Dir, cmd.Env = append(cmd.Argv[:1], r.Args()...), s.Dir, append(cmd.Env, "PATH="+search)
	return cmd, nil
}

func findProgram(v *view.View, name, search string) (string, error) {
	if filepath.IsAbs(name) {
		if !reachable(v, name, unix.X_OK) {
			return "", fmt.Errorf("%s is no program that the sandbox can run", name)
		}
		return name, nil
	}
	for dir := range strings.SplitSeq(search, ":") {
		if path := filepath.Join(dir, name); filepath.IsAbs(path) && reachable(v, path, unix.X_OK) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not in the machine's PATH; install Node.js there, or use the engine quickjs", name)
}

// reachable only gives a better error. The kernel decides.
func reachable(v *view.View, path string, access uint32) bool {
	loc := fspath.Resolve(path)
	return loc.Err == nil && !loc.Dir && (v == nil || v.Readable(loc.Path)) && unix.Access(loc.Path, access) == nil
}
