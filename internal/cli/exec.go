package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/express"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/policy"
)

// remoteJob stands in for a command in a machine towards the user's shell and terminal.
type remoteJob struct {
	dir     string
	env     []string
	timeout time.Duration
}

func (j *remoteJob) addFlags(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&j.dir, "dir", "", "start in `DIR`, taken from the machine's own")
	flags.StringArrayVar(&j.env, "env", nil, "pass the variable `NAME`, or set NAME=VALUE")
	flags.Func("timeout", "kill the command after `DURATION`, such as 90s or 10m", setDuration(&j.timeout))
	return cmd
}

func execCommand() *cobra.Command {
	var j remoteJob
	cmd := &cobra.Command{
		Use:   "exec NAME [flags] -- COMMAND [ARG...]",
		Short: "Run a command in a machine",
		Long: `Run a command in a machine, which resumes if it is stopped.

It starts in the machine's directory, wherever you are, unless you pass --dir.
What the command leaves in the background lives on. The exit code is the command's, or
124 timed out, 125 berth failed, 126 not executable, 127 not found, 128+n killed by signal n.`,
		Example: `  berth exec dev -- sh -c 'npm start >/tmp/log 2>&1 &'
  berth exec dev --timeout 10m -- npm test`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			// Flags may also stand between the name and the command.
			flags := cmd.Flags()
			if len(args) > 0 && flags.Parse(args[1:]) != nil {
				return cmd.FlagErrorFunc()(cmd, flags.Parse(args[1:]))
			}
			if help, _ := flags.GetBool("help"); help {
				return cmd.Help()
			}
			if len(args) == 0 || flags.NArg() == 0 {
				return errors.New("name a machine and a command, as in `berth exec dev -- make test`")
			}
			return j.run(cmd.Context(), args[0], flags.Args())
		},
	}
	cmd.Flags().SetInterspersed(false)
	return j.addFlags(cmd)
}

func shellCommand() *cobra.Command {
	var j remoteJob
	return j.addFlags(&cobra.Command{
		Use:     "shell NAME",
		Short:   "Open a shell in a machine",
		Example: "  berth shell dev",
		Args:    needName,
		RunE:    func(cmd *cobra.Command, args []string) error { return j.run(cmd.Context(), args[0], nil) },
	})
}

// run runs argv, or else the machine's shell.
func (j *remoteJob) run(ctx context.Context, name string, argv []string) error {
	m, done, err := attach(ctx, name)
	if err != nil {
		return err
	}
	defer done()
	if argv == nil {
		argv = []string{m.Shell()}
	}
	if j.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, j.timeout)
		defer cancel()
	}
	cmd := m.Command(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.WaitDelay, cmd.Stdout, cmd.Stderr = j.dir, express.Linger, os.Stdout, os.Stderr
	if sameFile(os.Stdout, os.Stderr) {
		cmd.Stderr = os.Stdout // which keeps the order of the two
	}
	// A plain machine has no terminals.
	cmd.TTY = term.IsTerminal(0) && term.IsTerminal(1) && term.IsTerminal(2) && m.Capabilities().PersistentProcessSessions
	if cmd.TTY {
		j.env = append([]string{"TERM", "COLORTERM"}, j.env...)
	}
	cmd.Env = policy.Policy{Env: j.env}.Environ(os.Environ())
	return j.explain(name, attend(cmd))
}

func sameFile(a, b *os.File) bool {
	x, errX := a.Stat()
	y, errY := b.Stat()
	return errX == nil && errY == nil && os.SameFile(x, y)
}

// attend runs cmd, and passes on input, signals and the terminal's size.
func attend(cmd *berth.Cmd) error {
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if cmd.TTY {
		resize(cmd)
		mode, err := term.MakeRaw(0)
		if err != nil {
			return fmt.Errorf("cannot take the terminal: %w", err)
		}
		defer term.Restore(0, mode) //nolint:errcheck // it has hung up then
	}
	// Until signals are caught, one ends berth, and that the command.
	signals := make(chan os.Signal, 16)
	go signal.Notify(signals, append(express.Forwarded(), syscall.SIGWINCH)...)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(input, os.Stdin)
		_ = input.Close()
	}()
	go func() {
		for sig := range signals {
			if sig == syscall.SIGWINCH {
				resize(cmd)
			} else if errors.Is(cmd.Signal(sig), errors.ErrUnsupported) {
				_ = cmd.Signal(os.Kill)
			}
		}
	}()
	return cmd.Wait()
}

func resize(cmd *berth.Cmd) {
	if cols, rows, err := term.GetSize(1); err == nil {
		_ = cmd.Resize(rows, cols) // refused without a terminal, or a size
	}
}

// explain turns the end of a command into berth's own.
func (j *remoteJob) explain(machine string, err error) error {
	exit, exited := errors.AsType[*berth.ExitError](err)
	refusal, refused := errors.AsType[*exec.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && j.timeout > 0:
		say("timed out after " + j.timeout.String())
		return exitCode(exitTimedOut)
	case exited:
		return exitCode(exit.Code)
	case errors.Is(err, exec.ErrNotFound):
		say(refusal.Name + ": command not found in " + machine)
		return exitCode(exitNotFound)
	case refused && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOEXEC)):
		say(refusal.Name + ": " + refusal.Err.Error())
		return exitCode(exitNotExecutable)
	case errors.Is(err, berth.ErrLost):
		if lost, ok := errors.AsType[*mux.LostError](err); ok {
			return fmt.Errorf("the connection to %s was lost, so the command's outcome is unknown: %s", machine, lost.Reason)
		}
		return express.Lost(machine)
	case refused:
		return refusal.Err
	}
	return err
}
