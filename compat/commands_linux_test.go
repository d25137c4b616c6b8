package compat

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-sh/berth/internal/cli"
)

// printed has the type behind each --json, or behind each item of its list.
var printed = map[string]string{
	"berth audit":         "internal/audit.Entry",
	"berth code":          "code.Result",
	"berth doctor":        "internal/doctor.Diagnosis",
	"berth gc":            ".MachineInfo",
	"berth log":           ".Checkpoint",
	"berth ls":            ".MachineInfo",
	"berth pull":          ".Pulled",
	"berth version":       "internal/version.Build",
	"berth workspace add": "workspace.Workspace",
	"berth workspace ls":  "workspace.Entry",
}

// Hidden flags count too, since berth writes some into agents' settings.
func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	lines := encoded("json", "berth doctor --provider prints ", lookUp(t, "internal/fleet.PluginReport").Type())
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		path := cmd.CommandPath()
		lines = append(lines, path)
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			usage := ""
			if f.NoOptDefVal == "" {
				usage = " VALUE"
			}
			if f.DefValue != "" && f.DefValue != "false" && f.DefValue != "[]" {
				usage += " (default " + f.DefValue + ")"
			}
			if lines = append(lines, path+" --"+f.Name+usage); f.Shorthand != "" {
				lines = append(lines, path+" -"+f.Shorthand+" is --"+f.Name)
			}
		})
		if name, known := printed[path]; known {
			lines = append(lines, encoded("json", path+" prints ", lookUp(t, name).Type())...)
		} else if cmd.Flags().Lookup("json") != nil {
			t.Errorf("name the type that `%s --json` prints", path)
		}
		for _, below := range cmd.Commands() {
			walk(below)
		}
	}
	walk(cli.Commands())
	holdTo(t, "commands.txt", lines)
}

func TestKeysOfSettings(t *testing.T) {
	t.Parallel()
	holdTo(t, "settings.txt", encoded("toml", "", lookUp(t, "internal/config.Settings").Type()))
}
