package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/audit"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/internal/state"
)

func auditCommand() *cobra.Command {
	var session string
	var last int
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "audit [flags]",
		Short: "Print the tool calls that agents made",
		Long: `Print the calls that agents made through ` + "`berth mcp`" + `, oldest first.

The log has no output, no file's content and, as far as berth can tell one, no secret.
A session is kept for 30 days.`,
		Example: `  berth audit
  berth audit --session 3fa9c2d1 --last 0 --json`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if last < 0 {
				return errors.New("--last: want a number of calls, or 0 for all")
			}
			dirs, err := state.OfUser()
			if err != nil {
				return err
			}
			entries, err := audit.Read(dirs.State, session, last)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd.OutOrStdout(), append([]audit.Entry{}, entries...))
			case len(entries) == 0:
				say("no calls are recorded")
			}
			printAudit(cmd.OutOrStdout(), entries)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&session, "session", "", "only the session whose ID begins with `ID`")
	flags.IntVarP(&last, "last", "n", 100, "only the last `N` calls; 0 for all")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printAudit(out io.Writer, entries []audit.Entry) {
	computers, outcomes := 1, 0
	for _, e := range entries {
		computers, outcomes = max(computers, utf8.RuneCountInString(e.Computer)), max(outcomes, utf8.RuneCountInString(outcome(e)))
	}
	session := ""
	for _, e := range entries {
		if e.Session != session {
			session = e.Session
			fmt.Fprintln(out, printable.Line(fmt.Sprintf("session %s: %s in %s", session, cmp.Or(e.Client, "a client"), e.Dir)))
		}
		if e.Parent != 0 {
			e.Tool = "↳ " + e.Tool
		}
		fmt.Fprintln(out, printable.Line(fmt.Sprintf("  %s  %-*s  %-*s %7.2fs  %s %s", e.Time.Local().Format(time.DateTime),
			computers, cmp.Or(e.Computer, "-"), outcomes, outcome(e), float64(e.Millis)/1000, e.Tool, e.Arguments)))
	}
}

func outcome(e audit.Entry) string {
	if e.ExitCode != nil {
		return "exit " + strconv.Itoa(*e.ExitCode)
	}
	return e.Outcome
}
