package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/printable"
)

func gcCommand() *cobra.Command {
	var asJSON bool
	var place berth.Environment
	var discard []string
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Clean up after machines that are over",
		Long: `Clean up after machines that are over: those whose time to live has ended, whose
program has died, or that could not be removed before. It touches only what carries
berth's labels. The work in a checkout is pulled first. The caches and the trust of
workspaces that were deleted by hand go too.

It also looks for orphans, which other computers may have left, with each plugin that
config.toml has a table for, or else with the one that --provider names.`,
		Example: `  berth gc
  berth gc --provider kubernetes --set namespace=agents`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if place.Provider == "" && len(discard)+len(place.Settings.Extra) > 0 {
				return errors.New("--set and --discard need --provider")
			}
			return withFleet(cmd.Context(), "cleaning up", func(ctx context.Context, f *berth.Fleet) error {
				done, err := f.Collect(ctx)
				forgetWorkspaces()
				orphans, orphansErr := collectOrphans(ctx, f, place, discard)
				return errors.Join(err, orphansErr, printCollected(cmd.OutOrStdout(), append(done, orphans...), asJSON))
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print what was cleaned up as JSON")
	flags.StringVar(&place.Provider, "provider", "", "look for orphans with the plugin `P`")
	addSetFlag(flags, &place.Settings)
	flags.StringArrayVar(&discard, "discard", nil, "remove all machines of `INSTALLATION` there, with their work")
	return cmd
}

func collectOrphans(ctx context.Context, f *berth.Fleet, named berth.Environment, discard []string) (all []berth.MachineInfo, _ error) {
	if named.Provider != "" {
		return f.CollectOrphans(ctx, named, discard...)
	}
	for _, name := range fleet.ConfiguredPlugins() {
		orphans, err := f.CollectOrphans(ctx, berth.Environment{Provider: name})
		if all = append(all, orphans...); err != nil {
			say("cannot look for orphans with " + name + ": " + err.Error())
		}
	}
	return all, nil
}

func printCollected(out io.Writer, done []berth.MachineInfo, asJSON bool) error {
	if asJSON {
		return printJSON(out, append([]berth.MachineInfo{}, done...))
	}
	for _, m := range done {
		verb := map[bool]string{true: "stopped", false: "removed"}[m.State == "stopped"]
		fmt.Fprintln(out, printable.Line(verb+" "+m.Name+": "+cmp.Or(m.Lease.Reason, "its lease was released")))
	}
	return nil
}
