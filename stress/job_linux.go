package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/berth-sh/berth"
)

// job is a command, and what must come of it.
type job struct {
	kind  string
	argv  []string
	stdin []byte
	// timeout, unless zero, ends it. With killed, it is killed at its first output.
	timeout time.Duration
	killed  bool
	want    outcome
}

type outcome struct {
	stdout, stderr string
	code           int
}

// The exit codes of a job that does not end by itself.
const (
	timedOut  = 124
	wasKilled = 128 + 9
)

// stubborn leaves a child in another session, which berth must find.
const stubborn = "setsid sleep 86400 & "

func randomJob(r *rand.Rand) job {
	switch n := r.IntN(100); {
	case n < 2:
		return job{kind: "killed", argv: sh(stubborn + "echo ready; wait"), killed: true, want: outcome{stdout: "ready\n", code: wasKilled}}
	case n < 4:
		return job{kind: "timed out", argv: sh(stubborn + "wait"), timeout: time.Duration(1+r.IntN(50)) * time.Millisecond, want: outcome{code: timedOut}}
	case n < 14:
		return catJob(noise(r, upTo(r, 17)))
	case n < 18:
		return countJob(r.IntN(1e6), upTo(r, 14))
	}
	return echoJob(r)
}

func sh(script string, args ...string) []string {
	return append([]string{"sh", "-c", script, "sh"}, args...)
}

func echoJob(r *rand.Rand) job {
	out, errOut, code := fmt.Sprint(r.Uint64()), fmt.Sprint(r.Uint64()), r.IntN(100)
	return job{kind: "plain", argv: sh(`echo $1; echo $2 >&2; exit $3`, out, errOut, strconv.Itoa(code)), want: outcome{out + "\n", errOut + "\n", code}}
}

func catJob(input []byte) job {
	return job{kind: "with input", argv: []string{"cat"}, stdin: input, want: outcome{stdout: string(input)}}
}

func countJob(first, lines int) job {
	return job{kind: "with long output", argv: []string{"seq", strconv.Itoa(first), strconv.Itoa(first + lines - 1)}, want: outcome{stdout: counted(first, lines)}}
}

// counted is the output of seq.
func counted(first, lines int) string {
	var text []byte
	for n := range lines {
		text = append(strconv.AppendInt(text, int64(first+n), 10), '\n')
	}
	return string(text)
}

func (j job) judge(got outcome) error {
	if got == j.want {
		return nil
	}
	return fmt.Errorf("%q gave the code %d, %d bytes %.80q and %.600q; want %d, %d bytes %.80q and %q",
		j.argv, got.code, len(got.stdout), got.stdout, got.stderr, j.want.code, len(j.want.stdout), j.want.stdout, j.want.stderr)
}

// tripwire is an output that acts on each write.
type tripwire struct {
	text strings.Builder
	trip func()
}

func (t *tripwire) Write(data []byte) (int, error) {
	if t.trip != nil {
		t.trip()
	}
	return t.text.Write(data)
}

// throughSDK runs the job on m.
func (j job) throughSDK(ctx context.Context, m *berth.Machine) error {
	limited := ctx
	if j.timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, j.timeout)
		defer cancel()
	}
	cmd := m.Command(limited, j.argv[0], j.argv[1:]...)
	var stdout, stderr tripwire
	if cmd.Stdout, cmd.Stderr = &stdout, &stderr; j.stdin != nil {
		cmd.Stdin = bytes.NewReader(j.stdin)
	}
	printed := make(chan struct{})
	stdout.trip = sync.OnceFunc(func() { close(printed) })
	err := cmd.Start()
	if err == nil && j.killed {
		select {
		case <-printed:
			err = cmd.Signal(os.Kill)
		case <-ctx.Done():
		}
	}
	if err == nil {
		err = cmd.Wait()
	}
	code := 0
	switch exit, exited := errors.AsType[*berth.ExitError](err); {
	case ctx.Err() != nil:
		return fmt.Errorf("%q: %w", j.argv, context.Cause(ctx))
	case errors.Is(err, context.DeadlineExceeded):
		code = timedOut
	case exited:
		code = exit.Code
	case err != nil:
		return fmt.Errorf("%q: %w", j.argv, err)
	}
	return j.judge(outcome{stdout.text.String(), stderr.text.String(), code})
}

// throughCLI runs the job with "run", or with "exec" and a name.
func (j job) throughCLI(ctx context.Context, c cli, verb ...string) error {
	if j.timeout > 0 {
		verb = append(slices.Clip(verb), "--timeout", j.timeout.String())
	}
	cmd := c.command(ctx, slices.Concat(verb, []string{"--"}, j.argv)...)
	var stdout, stderr tripwire
	if cmd.Stdout, cmd.Stderr = &stdout, &stderr; j.stdin != nil {
		cmd.Stdin = bytes.NewReader(j.stdin)
	}
	if j.killed {
		stdout.trip = func() { _ = cmd.Process.Kill() }
	}
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil || err != nil && !exited {
		return fmt.Errorf("%q: %w", cmd.Args, errors.Join(context.Cause(ctx), err))
	}
	got := outcome{stdout: stdout.text.String(), stderr: stderr.text.String(), code: cmd.ProcessState.ExitCode()}
	if diedOfKill(cmd) {
		got.code = wasKilled
	}
	if got.code == j.want.code {
		got.stderr = ownMessages.ReplaceAllString(got.stderr, "")
	}
	return j.judge(got)
}

// ownMessages matches berth's lines in a command's stderr.
var ownMessages = regexp.MustCompile(`(?m)^berth: .*\n`)

func diedOfKill(cmd *exec.Cmd) bool {
	status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() == syscall.SIGKILL
}
