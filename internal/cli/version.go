package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/version"
)

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Show which build of berth this is",
		Example: "  berth version --json | jq -r .version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				return printJSON(cmd.OutOrStdout(), version.Current())
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "berth", version.Current())
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// addVersionFlag does not use cobra's own, which would also take -v for good.
func addVersionFlag(root *cobra.Command) {
	asked := root.Flags().Bool("version", false, "show which build of berth this is")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asked {
			return versionCommand().RunE(cmd, nil)
		}
		return cmd.Help()
	}
}
