package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/doctor"
	"github.com/berth-sh/berth/internal/sandbox"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	var plugin berth.Environment
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show what this host enforces, and how to get the rest",
		Long: `Show what this host enforces, and how to get the rest.

It builds real sandboxes to find out. The exit code is 1 if none can be built.

With --provider it describes a plugin and its settings, and tries those. The exit code
is 1 if they do not work.`,
		Example: `  berth doctor --json | jq .enforcement
  berth doctor --provider kubernetes --set namespace=agents`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if plugin.Provider != "" || len(plugin.Settings.Extra) > 0 {
				return examinePlugin(cmd, plugin, asJSON)
			}
			d, err := doctor.Examine(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), d)
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), describe(d))
			}
			if err == nil && d.Enforcement == doctor.None {
				return exitCode(1)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&plugin.Provider, "provider", "", "examine the plugin `P` in place of this host")
	addSetFlag(cmd.Flags(), &plugin.Settings)
	return cmd
}

func describe(d doctor.Diagnosis) string {
	var b strings.Builder
	row := func(name, value string) { fmt.Fprintf(&b, "%-12s %s\n", name, value) }
	row("enforcement", d.Enforcement)
	if d.Problem == "" {
		row("tier", string(d.Tier))
	} else {
		row("tier", string(d.Tier)+" ("+d.Problem+")")
	}
	row("kernel", d.Kernel)
	if d.Enforcement != doctor.None {
		landlock, caches := "not used", "private, seeded from the host's"
		if d.Landlock > 0 {
			landlock = "version " + strconv.Itoa(d.Landlock)
		}
		if d.Overlays {
			caches = "overlays on the host's"
		}
		row("landlock", landlock)
		row("caches", caches)
		row("--memory", describeLimiter(d.Memory, "resource limit, for each process"))
		row("--pids", describeLimiter(d.Pids, "resource limit"))
		row("--desktop", describeDesktop(d))
	}
	for _, missing := range d.Missing {
		row("missing", missing)
	}
	for _, cure := range d.Cures {
		b.WriteString("\n" + cure.Advice + "\n")
		if cure.Command != "" {
			b.WriteString("\n" + cure.Command + "\n") // not indented, so that it can be pasted
		}
	}
	return b.String()
}

func describeDesktop(d doctor.Diagnosis) string {
	install := "`apt-get install " + strings.Join(d.Desktop.Packages, " ") + "`"
	switch {
	case d.Desktop.Trees:
		return "ready"
	case d.Desktop.Available:
		return "ready; for accessibility trees, " + install
	case len(d.Desktop.Packages) == 0:
		return "only in Docker, or with namespaces"
	case d.Tier != sandbox.Namespaces:
		return "only in Docker, or with namespaces and " + install
	}
	return "only in Docker, or after " + install
}

func describeLimiter(l sandbox.Limiter, resourceLimit string) string {
	switch l {
	case sandbox.Cgroup:
		return "cgroup"
	case sandbox.ResourceLimit:
		return resourceLimit
	}
	return "refused"
}
