package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-sh/berth/internal/checkpoint"
	"github.com/berth-sh/berth/internal/printable"
)

func diffCommand() *cobra.Command {
	var stat bool
	cmd := &cobra.Command{
		Use:   "diff [ID]",
		Short: "Show the changes since a checkpoint",
		Long: `Show the changes since a checkpoint, as a patch that git apply takes.

The default is the checkpoint that you last took or went back to.`,
		Example: `  berth diff --stat
  berth diff 3 >changes.patch`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := checkpointID(args)
			if err != nil {
				return err
			}
			return withHistory(cmd, func(ctx context.Context, h *checkpoint.History) error {
				err := showDiff(ctx, h, id, stat, cmd.OutOrStdout())
				if err == nil {
					err = reportHead(ctx, h, id)
				}
				if errors.Is(err, checkpoint.ErrRepoLost) { // the patch is whole
					say(err.Error())
					return nil
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&stat, "stat", false, "only count the lines of each file")
	return cmd
}

func showDiff(ctx context.Context, h *checkpoint.History, id int, stat bool, out io.Writer) error {
	patch := out
	switch {
	case stat:
		patch = nil
		defer slowly("comparing")()
	case term.IsTerminal(int(os.Stdout.Fd())):
		patch = &harmless{out: out, quiet: slowly("comparing")}
	}
	changes, err := h.Diff(ctx, id, patch)
	if err != nil {
		return err
	}
	if stat {
		return printStat(out, changes)
	}
	var outside []string
	for _, c := range changes {
		if c.OutsidePatch {
			outside = append(outside, c.Path)
		}
	}
	if outside != nil {
		say("a patch cannot show the changes to " + aFew(outside))
	}
	return nil
}

// harmless keeps an agent's text from controlling the terminal, and so from hiding a line.
// It writes whole lines, as a patch has.
type harmless struct {
	out     io.Writer
	quiet   func() bool
	pending []byte
}

func (h *harmless) Write(data []byte) (int, error) {
	h.quiet()
	end := bytes.LastIndexByte(data, '\n') + 1
	w := bufio.NewWriter(h.out)
	if end > 0 {
		for line := range strings.Lines(string(h.pending) + string(data[:end])) {
			cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
			for i, cell := range cells {
				cells[i] = printable.Line(cell)
			}
			fmt.Fprintln(w, strings.Join(cells, "\t"))
		}
		h.pending = h.pending[:0]
	}
	h.pending = append(h.pending, data[end:]...)
	return len(data), w.Flush()
}

func printStat(out io.Writer, changes []checkpoint.Change) error {
	if len(changes) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	var plus, minus int
	for _, c := range changes {
		size := fmt.Sprintf("+%d -%d", c.Plus, c.Minus)
		if c.Binary {
			size = "binary"
		} else if c.OutsidePatch {
			size = "no patch"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.Kind, size, printable.Line(c.Path))
		plus, minus = plus+c.Plus, minus+c.Minus
	}
	fmt.Fprintf(table, "%s, +%d -%d\n", countChanges(len(changes)), plus, minus)
	return table.Flush()
}

func countChanges(n int) string {
	if n == 1 {
		return "1 change"
	}
	return fmt.Sprint(n, " changes")
}
