package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/provider"
)

func addSetFlag(flags *pflag.FlagSet, s *provider.Settings) {
	flags.Func("set", "give a plugin the setting `KEY=VALUE`, in place of config.toml's", func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return errors.New("want KEY=VALUE")
		}
		if s.Extra == nil {
			s.Extra = map[string]string{}
		}
		s.Extra[key] = value
		return nil
	})
}

// examinePlugin is `berth doctor --provider`.
func examinePlugin(cmd *cobra.Command, env berth.Environment, asJSON bool) error {
	if env.Provider == "" {
		return errors.New("--set needs --provider")
	}
	defer slowly("asking " + env.Provider)()
	f := &fleet.Fleet{Notify: say, Progress: progress}
	defer f.Close() //nolint:errcheck // it holds no lease
	report, err := f.Examine(cmd.Context(), env.Provider, env.Settings)
	switch {
	case err != nil:
	case asJSON:
		err = printJSON(cmd.OutOrStdout(), report)
	default:
		err = printPlugin(cmd.OutOrStdout(), report)
	}
	if err == nil && report.Problem != "" {
		return exitCode(1)
	}
	return err
}

func printPlugin(out io.Writer, r fleet.PluginReport) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name, value string) { fmt.Fprintf(table, "%s\t%s\n", printable.Line(name), printable.Line(value)) }
	row("plugin", fmt.Sprintf("%s (%s, version %s)", r.Name, r.ID, r.Version))
	row("program", r.Program)
	row("verbs", strings.Join(r.Verbs, " "))
	row("state", cmp.Or(r.Problem, "ready"))
	if len(r.Settings) > 0 {
		fmt.Fprintln(table, "\nSETTING\tVALUE\tMEANING")
	}
	for _, key := range slices.Sorted(maps.Keys(r.Settings)) {
		s := r.Settings[key]
		fmt.Fprintf(table, "%s\t%s\t%s\n", printable.Line(key), printable.Line(cmp.Or(s.Value, "-")), printable.Line(s.Description))
	}
	return table.Flush()
}
