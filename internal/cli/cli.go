// Package cli is berth's command line.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/internal/project"
)

// berth's own exit codes, as timeout(1) and docker run have them.
const (
	exitTimedOut      = 124
	exitFailed        = 125
	exitNotExecutable = 126
	exitNotFound      = 127
	exitSignalBase    = 128
)

// exitCode ends berth without a message of its own.
type exitCode int

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// Main runs the command line and returns the exit code.
func Main(args []string) int {
	if err := checkDescriptors(); err != nil {
		complain(err)
		return exitFailed
	}
	root := bareRoot()
	// These are timed, and describing all commands takes half a millisecond.
	quick := map[string]func() *cobra.Command{"run": runCommand, "code": codeCommand, "exec": execCommand, "up": upCommand}
	if len(args) > 0 && quick[args[0]] != nil {
		root.AddCommand(quick[args[0]]())
	} else {
		addCommands(root)
	}
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		addCompletions(root)
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.SetArgs(args)
	err := checkCommand(root, args)
	if err == nil {
		err = root.Execute()
	}
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	complain(err)
	return exitFailed
}

// Commands returns all of the command line, for what describes it.
func Commands() *cobra.Command {
	root := bareRoot()
	addCommands(root)
	return root
}

func bareRoot() *cobra.Command {
	return &cobra.Command{
		Use:   "berth",
		Short: "berth gives an AI agent a computer of its own, fenced off from yours.",
		Example: `  berth run -- go test ./...
  berth up dev && berth exec dev -- make
  berth doctor`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
}

func addCommands(root *cobra.Command) {
	cobra.EnableCommandSorting = false
	root.AddCommand(
		runCommand(), upCommand(), execCommand(), shellCommand(), cpCommand(), forwardCommand(), screenshotCommand(), allowCommand(),
		lsCommand(), pullCommand(), resetCommand(), stopCommand(), rmCommand(), gcCommand())
	root.AddCommand(workspaceCommands()...)
	root.AddCommand(checkpointCommands()...)
	root.AddCommand(codeCommand(), mcpCommand(), auditCommand(), execServerCommand(), serveCommand(), connectCommand(), trustCommand(), doctorCommand(), versionCommand())
	addVersionFlag(root)
}

// complain says each of the errors that [errors.Join] has put in err on a line of its own.
func complain(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && len(joined.Unwrap()) > 0 && err.Error() == errors.Join(joined.Unwrap()...).Error() {
		for _, one := range joined.Unwrap() {
			complain(one)
		}
		return
	}
	// cobra spreads its suggestions over several lines.
	say(strings.NewReplacer("\n\nDid you mean this?\n\t", "; did you mean ", "\n\t", " or ").Replace(strings.TrimSpace(err.Error())))
}

func printJSON[V any](out io.Writer, v V) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// say writes one line to the user.
func say(message string) { fmt.Fprintf(os.Stderr, "berth: %s\n", printable.Line(message)) }

func currentProject() (*project.Project, error) {
	dir, err := syscall.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot find the current directory: %w", err)
	}
	return project.Find(dir)
}
