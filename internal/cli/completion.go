package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/pluginhost"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/workspace"
)

// choices lists the words that could stand in one place. It starts nothing, and asks no provider.
type choices func(context.Context) []string

// addCompletions tells shells what the arguments and flags of cmd, and of those below it, can be.
func addCompletions(cmd *cobra.Command) {
	switch strings.TrimPrefix(cmd.CommandPath(), "berth ") {
	case "exec", "screenshot":
		cmd.ValidArgsFunction = firstOf(machineNames, cobra.ShellCompDirectiveDefault)
	case "up", "shell", "forward", "allow", "pull":
		cmd.ValidArgsFunction = firstOf(machineNames, cobra.ShellCompDirectiveNoFileComp)
	case "stop", "rm", "reset":
		cmd.ValidArgsFunction = severalOf(machineNames)
	case "connect":
		cmd.ValidArgsFunction = firstOf(words("codex", "claude", "cursor"), cobra.ShellCompDirectiveNoFileComp)
	case "workspace rm":
		cmd.ValidArgsFunction = firstOf(workspaceBranches, cobra.ShellCompDirectiveNoFileComp)
	case "run", "cp", "code": // files
	default:
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if list := flagChoices(f.Name); list != nil {
			_ = cmd.RegisterFlagCompletionFunc(f.Name, oneOf(list)) // the flag exists
		}
	})
	for _, below := range cmd.Commands() {
		addCompletions(below)
	}
}

func flagChoices(name string) choices {
	switch name {
	case "on", "allow-computer":
		return machineNames
	case "provider", "allow-provider":
		return func(context.Context) []string {
			return append([]string{"local", "ssh", "docker"}, pluginhost.Installed()...)
		}
	case "allow-host":
		return words(config.Presets...)
	case "agent":
		return words("claude", "codex")
	case "net":
		return words("none", "host")
	case "engine":
		return words("quickjs", "node")
	case "mode":
		return words("read-only", "workspace-write", "danger-full-access")
	}
	return nil
}

func words(list ...string) choices { return func(context.Context) []string { return list } }

func oneOf(list choices) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (found []string, _ cobra.ShellCompDirective) {
		for _, word := range list(cmd.Context()) {
			if strings.HasPrefix(word, typed) && isPlain(word) {
				found = append(found, word)
			}
		}
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}

// isPlain refuses what a shell's script might expand, since an agent may have chosen a branch's name.
func isPlain(word string) bool {
	return printable.Line(word) == word && !strings.ContainsAny(word, " $`'\"\\;&|<>(){}!")
}

// firstOf completes the first argument from list, and the others as rest says.
func firstOf(list choices, rest cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, rest
		}
		return oneOf(list)(cmd, args, typed)
	}
}

func severalOf(list choices) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		found, directive := oneOf(list)(cmd, args, typed)
		return slices.DeleteFunc(found, func(word string) bool { return slices.Contains(args, word) }), directive
	}
}

func machineNames(ctx context.Context) (names []string) {
	quiet := func(string) {}
	f := &fleet.Fleet{Notify: quiet, Progress: quiet}
	defer f.Close() //nolint:errcheck // it holds no lease
	leases, err := f.Leases(ctx)
	if err != nil {
		return nil
	}
	records, _ := leases.Held() // the command itself will say what is wrong
	for _, r := range records {
		names = append(names, r.Title())
	}
	return names
}

func workspaceBranches(ctx context.Context) (branches []string) {
	git, err := workspace.NewGit(workspace.GitOptions{})
	if err != nil {
		return nil
	}
	entries, _ := git.List(ctx, ".") // as above
	for _, e := range entries {
		branches = append(branches, e.Branch)
	}
	return branches
}
