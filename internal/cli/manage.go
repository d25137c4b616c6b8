package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/provider"
)

func lsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List the machines",
		Example: "  berth ls --json | jq '.[] | {name, state, enforcement}'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withFleet(cmd.Context(), "asking the providers", func(ctx context.Context, f *berth.Fleet) error {
				machines, err := f.List(ctx)
				switch {
				case err != nil:
					return err
				case asJSON:
					return printJSON(cmd.OutOrStdout(), machines)
				}
				return printMachines(cmd.OutOrStdout(), machines)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with each machine's capabilities and lease")
	return cmd
}

func printMachines(out io.Writer, machines []berth.MachineInfo) error {
	slices.SortStableFunc(machines, func(a, b berth.MachineInfo) int { return strings.Compare(a.Name, b.Name) })
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tPROVIDER\tSTATE\tENFORCEMENT\tENDS IN\tDIRECTORY")
	for _, m := range machines {
		ends, where := "-", m.Settings.Dir
		if left := time.Until(m.ExpiresAt); left > 0 {
			ends = left.Round(time.Second).String()
		}
		switch host := cmp.Or(m.Settings.Host, m.Settings.Container); {
		case m.Checkout != nil && host != "":
			where = "checkout of " + m.Checkout.Repo + " on " + host
		case m.Checkout != nil:
			where = "checkout of " + m.Checkout.Repo
		case m.Handle != "" && !fleet.IsBuiltIn(m.Provider):
			where = strings.TrimSuffix(m.Handle+":"+where, ":")
		case host != "":
			where = host + ":" + where
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", printable.Line(m.Name), printable.Line(m.Provider), m.State, m.Enforcement, ends, printable.Line(where))
	}
	err := table.Flush()
	for _, m := range machines {
		if m.Problem != "" {
			say(m.Name + ": " + m.Problem)
		}
	}
	return err
}

func stopCommand() *cobra.Command {
	return eachMachine("stopping", (*berth.Fleet).Stop, &cobra.Command{
		Use:     "stop NAME...",
		Short:   "End a machine's processes, and keep its files",
		Long:    "End a machine's processes, and keep its files. It resumes when it is next used.",
		Example: "  berth stop dev",
	})
}

func rmCommand() *cobra.Command {
	var discard, forget bool
	cmd := eachMachine("removing", func(f *berth.Fleet, ctx context.Context, name string) error {
		if forget {
			leases, err := fleet.InsideOf(f).Leases(ctx)
			if err != nil {
				return err
			}
			return leases.Abandon(ctx, name)
		}
		remove := f.Remove
		if discard {
			remove = f.Discard
		}
		err := remove(ctx, name)
		if errors.Is(err, provider.CleanupFailed) {
			return fmt.Errorf("%w; if it is out of reach for good, add --forget", err)
		}
		return err
	}, &cobra.Command{
		Use:   "rm NAME...",
		Short: "Destroy a machine",
		Long: `Destroy a machine, with its own files: its /tmp, its checkout, and all of a container.

The project stays as it is, on this host or on an SSH host. A checkout with work that
has not been pulled is refused.`,
		Example: "  berth rm dev",
	}, sandbox.IsPartial)
	cmd.Flags().BoolVar(&discard, "discard", false, "give up work that has not been pulled")
	cmd.Flags().BoolVar(&forget, "forget", false, "do that, and drop berth's record even if the machine cannot be reached")
	return cmd
}

// eachMachine makes cmd act on every machine that is named, even if it fails for one.
func eachMachine(doing string, act func(*berth.Fleet, context.Context, string) error, cmd *cobra.Command, noise ...func(string) bool) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if len(names) == 0 {
			return needName(cmd, names)
		}
		return withFleet(cmd.Context(), doing, func(ctx context.Context, f *berth.Fleet) (err error) {
			for _, name := range names {
				err = errors.Join(err, act(f, ctx, name))
			}
			return err
		}, noise...)
	}
	return cmd
}
