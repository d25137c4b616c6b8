package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/provider"
)

// Execute implements [provider.Executor]. Ending the session is what kills a command:
// execute.sh notices within a fraction of a second.
func (p Provider) Execute(ctx context.Context, ref provider.Ref, c provider.Command) (int, error) {
	if len(c.Argv) == 0 || strings.ContainsRune(strings.Join(c.Argv, "")+c.Dir, 0) {
		return 0, errors.New("a command needs a program, and cannot hold a NUL byte")
	}
	env, err := exports(c.Env)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout, stderr := sink{c.Stdout, cancel}, sink{c.Stderr, cancel}
	s, err := p.open(ctx, ref, script{
		files: []string{"groups", "execute"}, args: c.Argv, tagged: true,
		vars: map[string]string{"dir": ref.Settings.Dir, "cwd": c.Dir, "env": env},
	}, stderr)
	if err != nil {
		return 0, err
	}
	defer s.close()
	go func() {
		if c.Stdin != nil {
			_, _ = io.Copy(s.stdin, source{c.Stdin, cancel}) // a write fails if the command takes no more
		}
		if ctx.Err() == nil { // or it would take a failure for the end
			_ = s.stdin.Close()
		}
	}()
	for {
		word, rest, err := s.out.next(stdout)
		switch {
		case err != nil:
			return 0, fmt.Errorf("the command's outcome is unknown: %w", s.failure(ctx))
		case word == "alive":
		case word == "exit":
			return s.exitCode(ctx, rest)
		case word == "gone":
			return 0, errGone(ref)
		case word == "nodir":
			return 0, &fs.PathError{Op: "chdir", Path: oneLine(rest), Err: fs.ErrNotExist}
		case word == "fail":
			return 0, s.refusal(rest)
		default:
			return 0, s.unexpected(word)
		}
	}
}

// exitCode waits for the rest of stderr.
func (s *session) exitCode(ctx context.Context, status string) (int, error) {
	code, err := strconv.Atoi(status)
	if err != nil || code < 0 {
		return 0, s.unexpected(status)
	}
	if <-s.heard; s.stderrErr != nil {
		return 0, fmt.Errorf("the command's output is incomplete: %w", cmp.Or(context.Cause(ctx), s.stderrErr))
	}
	if code > 255 { // ksh adds 256 to a signal, and yash 384
		code = 128 + code%128
	}
	return code, nil
}

// sink is where a command's output goes. If that fails, the command is ended.
type sink struct {
	w      io.Writer
	cancel context.CancelCauseFunc
}

func (s sink) Write(data []byte) (int, error) {
	if s.w == nil {
		return len(data), nil
	}
	n, err := s.w.Write(data)
	if err != nil {
		s.cancel(err)
	}
	return n, err
}

// source ends the command if its input fails.
type source struct {
	r      io.Reader
	cancel context.CancelCauseFunc
}

func (s source) Read(data []byte) (int, error) {
	n, err := s.r.Read(data)
	if err != nil && !errors.Is(err, io.EOF) {
		s.cancel(fmt.Errorf("reading the command's input: %w", err))
	}
	return n, err
}
