package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/fspath"
)

func trustCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "trust",
		Short: "Let this project's berth.toml widen access",
		Long: `Let this project's berth.toml widen access.

Until you do, only its restrictions count. A later change that widens access or
drops a restriction needs your trust again. Read the file first.`,
		Example: "  cat berth.toml && berth trust",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := currentProject()
			if err != nil {
				return err
			}
			changes, err := p.Trust()
			switch {
			case err != nil:
				return err
			case len(changes) == 0 && !fspath.Exists(p.File()):
				return errors.New("there is nothing to trust: " + p.File() + " does not exist")
			case len(changes) == 0:
				say(p.File() + " already counts in full")
				return nil
			}
			say(p.File() + " is now trusted to:")
			for _, change := range changes {
				fmt.Fprintln(cmd.OutOrStdout(), "  "+change)
			}
			return nil
		},
	}
}
