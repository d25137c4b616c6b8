package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/fspath"
	_ "github.com/berth-sh/berth/internal/headstart" // starts the init
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/shell"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/terminal"
)

func runCommand() *cobra.Command {
	request := project.Request{Notify: say}
	var timeout time.Duration
	var agent string
	var checkpoint bool
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]\n  berth run --agent NAME [flags] [-- ARG...]",
		Short: "Run one command in a fresh sandbox",
		Long: `Run one command in a fresh sandbox.

It can write the project and read the rest of the disk, except your credentials.
It reaches no host that you have not allowed. The exit code is the command's, or 124
timed out, 125 berth failed, 126 not executable, 127 not found, 128+n killed by signal n.`,
		Example: `  berth run -- npm test
  berth run --allow-host @npm -- npm install
  berth run --secret GH_TOKEN@api.github.com -- gh pr list
  berth run --checkpoint --agent claude
  berth run --deny '**/.env' --write ../out --timeout 10m -- make
  berth run -- bash`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, argv []string) error {
			defer initproc.Discard()
			if cmd.Flags().Changed("agent") {
				p, err := currentProject()
				if err == nil {
					request.Agent, err = p.Agent(agent)
				}
				if err != nil {
					return err
				}
			} else if len(argv) == 0 {
				return errors.New("no command to run; try `berth run -- make test`")
			}
			if checkpoint {
				if err := saveBeforeRun(cmd.Context(), &request, strings.TrimSpace(agent+" "+strings.Join(argv, " "))); err != nil {
					return err
				}
			}
			return run(cmd.Context(), request, argv, timeout)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&agent, "agent", "", "run the agent `NAME` unattended: claude, codex, or one from your config.toml")
	flags.BoolVar(&checkpoint, "checkpoint", false, "take a checkpoint first, to compare with or go back to")
	addPolicyFlags(flags, &request)
	flags.Func("timeout", "kill the command after `DURATION`, such as 90s or 10m", setDuration(&timeout))
	return cmd
}

// parseDuration takes a bare number as seconds, as timeout(1) does.
func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("want a duration such as 90s or 10m")
	}
	return d, nil
}

func run(ctx context.Context, request project.Request, argv []string, timeout time.Duration) error {
	stdio := [3]*os.File{os.Stdin, os.Stdout, os.Stderr}
	j := &job{relay: terminal.New(stdio), timeout: timeout, signals: make(chan os.Signal, 16)}
	request.Eager, request.Terminal, request.Meanwhile = true, j.relay != nil, j.listen
	var session *project.Session
	p, err := currentProject()
	if err == nil {
		session, err = p.Open(ctx, request)
	}
	if err != nil {
		return err
	}
	if partial := session.Report().Partial(); partial != "" {
		say(partial + "; see `berth doctor`")
	}
	j.denials = session.Denials()
	if request.Agent != nil {
		argv = request.Agent.Argv(session.View, argv)
	}
	code, err := j.run(ctx, session.Sandbox, sandbox.Command{Argv: argv, Env: session.Env, Dir: p.Dir, Stdio: stdio})
	summary, closeErr := session.Finish()
	if j.told != nil {
		<-j.told // only now, since stderr may be stuck
	}
	if failed, ok := errors.AsType[*sandbox.ExecError](err); ok {
		return explainExec(failed, argv, p, session)
	}
	if err == nil {
		err = closeErr
	}
	switch {
	case err != nil:
		return err
	case j.timedOut:
		say("timed out after " + timeout.String())
		code = exitTimedOut
	case summary.OutOfMemory && code != 0:
		say("a process was killed for using more than the memory limit; raise --memory")
	case summary.Strayed:
		say("the command tried to reach the network, and no host is allowed; name one with --allow-host, as in --allow-host @npm")
	}
	j.passOnInterrupt(code)
	return exitCode(code)
}

func explainExec(failed *sandbox.ExecError, argv []string, p *project.Project, session *project.Session) error {
	code, message := exitNotExecutable, failed.Error()
	if errors.Is(failed, fs.ErrNotExist) || errors.Is(failed, syscall.ENOTDIR) {
		code, message = exitNotFound, failed.Program+": command not found"+perhapsMeant(argv)
	}
	if path, err := exec.LookPath(failed.Program); err == nil {
		if path = fspath.Resolve(fspath.From(p.Dir, path)).Path; !session.View.Readable(path) {
			message = fmt.Sprintf("%s is hidden from the sandbox; allow it with --read", path)
		} else if code == exitNotFound && strings.Contains(failed.Program, "/") {
			message = failed.Program + ": its interpreter was not found"
		}
	}
	say(message)
	return exitCode(code)
}

// perhapsMeant returns advice for a command that was not found, if it looks like a known slip.
func perhapsMeant(argv []string) string {
	name := argv[0]
	if strings.ContainsAny(name, " |;&") && len(argv) == 1 {
		return "; for a line of shell, use `berth run -- sh -c " + shell.Word(name) + "`"
	}
	if link, err := state.Shortcut(name); err == nil && (fspath.Exists(link) || len(argv) > 1 && argv[1] == "--") {
		return "; for a command in a machine, use `berth exec " + shell.Word(name) + " -- COMMAND`"
	}
	return ""
}
