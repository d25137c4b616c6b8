// Package cli is berth's command line.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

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
	root := &cobra.Command{
		Use:   "berth",
		Short: "berth gives an AI agent a computer of its own, fenced off from yours.",
		Example: `  berth run -- go test ./...
  berth doctor`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.AddCommand(runCommand(), trustCommand(), doctorCommand())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.SetArgs(args)
	err := root.Execute()
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	// cobra spreads its suggestions over several lines.
	say(strings.NewReplacer("\n\nDid you mean this?\n\t", "; did you mean ", "\n\t", " or ").Replace(strings.TrimSpace(err.Error())))
	return exitFailed
}

// say writes one line to the user. It may quote names that an agent chose, so
// nothing in it gets to control the terminal.
func say(message string) {
	var line strings.Builder
	for i, r := range message {
		switch {
		case r == utf8.RuneError:
			fmt.Fprintf(&line, `\x%02x`, message[i])
		case unicode.IsGraphic(r):
			line.WriteRune(r)
		default:
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	fmt.Fprintf(os.Stderr, "berth: %s\n", line.String())
}

func currentProject() (*project.Project, error) {
	dir, err := syscall.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot find the current directory: %w", err)
	}
	return project.Find(dir)
}
