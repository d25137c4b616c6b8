package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/checkpoint"
	"github.com/berth-sh/berth/internal/printable"
)

func undoCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "undo [ID]",
		Short: "Put the project's files back to a checkpoint",
		Long: `Put the project's files back to a checkpoint: by default, the one that you last took or
went back to.

It takes a checkpoint first, so it can itself be undone. If it is interrupted, run it again.
Ignored files are never touched, except those that .worktreeinclude lists.

It cannot undo what was done to the project's own .git: commits, moved or deleted branches,
or the loss of the repository. It says so if HEAD has moved, and fails, once the files are
back, if the repository is gone or damaged.`,
		Example: `  berth undo --dry-run
  berth undo 3`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := checkpointID(args)
			if err != nil {
				return err
			}
			return withHistory(cmd, func(ctx context.Context, h *checkpoint.History) error {
				done := slowly("undoing")
				u, err := h.Undo(ctx, id, dryRun)
				if done(); err != nil {
					return err
				}
				if err := reportUndo(cmd.OutOrStdout(), u, dryRun, cmd.Flag("on").Value.String()); err != nil {
					return err
				}
				return reportHead(ctx, h, u.To)
			})
		},
	}
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "only list what it would do")
	return cmd
}

func reportUndo(out io.Writer, u checkpoint.Undone, dryRun bool, machine string) error {
	var reasons []string
	left := map[string][]string{}
	for _, l := range u.Left {
		if left[l.Reason] == nil {
			reasons = append(reasons, l.Reason)
		}
		left[l.Reason] = append(left[l.Reason], l.Path)
	}
	for _, reason := range reasons {
		say(fmt.Sprintf("not undone, since %s: %s", reason, aFew(left[reason])))
	}
	switch {
	case len(u.Changes) == 0:
		say(fmt.Sprintf("no file to undo since checkpoint %d", u.To))
	case dryRun:
		verbs := map[string]string{"added": "remove ", "modified": "revert ", "deleted": "restore"}
		w := bufio.NewWriter(out)
		for _, c := range u.Changes {
			fmt.Fprintln(w, verbs[c.Kind], printable.Line(c.Path))
		}
		return w.Flush()
	default:
		if machine != "" {
			machine = " --on " + machine
		}
		say(fmt.Sprintf("undid %s since checkpoint %d; `berth undo %d%s` takes that back", countChanges(len(u.Changes)), u.To, u.Saved, machine))
	}
	return nil
}
