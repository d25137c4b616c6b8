package cli

import (
	"context"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/checkpoint"
	"github.com/berth-sh/berth/internal/printable"
)

func logCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "log",
		Short: "List the checkpoints",
		Long:  "List the checkpoints, newest first. A * marks the current one, which diff and undo use by default.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withHistory(cmd, func(ctx context.Context, h *checkpoint.History) error {
				all, err := h.List(ctx)
				switch {
				case err != nil:
					return err
				case asJSON:
					return printJSON(cmd.OutOrStdout(), all)
				case len(all) == 0:
					say(noCheckpoint(ctx, cmd).Error())
					return nil
				}
				table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
				fmt.Fprintln(table, "  ID\tTAKEN\tMESSAGE")
				for _, c := range all {
					mark := ' '
					if c.Current {
						mark = '*'
					}
					if c.Undoing != 0 {
						c.Message = fmt.Sprint("before the undo to ", c.Undoing)
					}
					fmt.Fprintf(table, "%c %d\t%s\t%s\n", mark, c.ID, c.Time.Format(time.DateTime), printable.Line(c.Message))
				}
				return table.Flush()
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
