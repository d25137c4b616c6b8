package cli

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/shell"
)

// synonyms has the commands that other programs' words stand for.
var synonyms = map[string][]string{
	"ps": {"ls"}, "list": {"ls"}, "status": {"ls"}, "down": {"stop", "rm"}, "kill": {"stop"},
	"remove": {"rm"}, "delete": {"rm"}, "destroy": {"rm"}, "start": {"up"}, "create": {"up", "add"}, "new": {"up", "add"},
	"ssh": {"shell"}, "attach": {"shell"}, "copy": {"cp"}, "prune": {"gc"}, "restore": {"undo"}, "revert": {"undo"},
	"snapshot": {"checkpoint"}, "worktree": {"workspace"},
}

// checkCommand refuses words that name no command, also after "help". Cobra's own suggestions
// take any two letters for any other two.
func checkCommand(root *cobra.Command, args []string) error {
	helping := len(args) > 0 && args[0] == "help"
	if helping {
		args = args[1:]
	}
	for parent := root; len(args) > 0 && parent.HasSubCommands(); args = args[1:] {
		word := args[0]
		if strings.HasPrefix(word, "-") || slices.Contains([]string{"help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}, word) {
			return nil
		}
		found := child(parent, word)
		if found == nil {
			return fmt.Errorf("there is no command %q; %s", strings.TrimPrefix(parent.CommandPath()+" "+word, "berth "), suggest(parent, args, helping))
		}
		parent = found
	}
	return nil
}

func child(parent *cobra.Command, name string) *cobra.Command {
	for _, cmd := range parent.Commands() {
		if cmd.Name() == name || cmd.HasAlias(name) {
			return cmd
		}
	}
	return nil
}

func suggest(parent *cobra.Command, args []string, helping bool) string {
	word := args[0]
	meant := slices.DeleteFunc(slices.Clone(synonyms[word]), func(name string) bool { return child(parent, name) == nil })
	_, notProgram := exec.LookPath(word)
	runnable := !parent.HasParent() && !helping
	if len(meant) == 0 && word != "" && (notProgram != nil || !runnable) {
		parent.SuggestionsMinimumDistance = 2
		meant = slices.DeleteFunc(parent.SuggestionsFor(word), func(name string) bool { return name[0] != word[0] || len(name) < 3 && len(word) > 2 })
	}
	switch {
	case len(meant) > 0:
		return "did you mean " + strings.Join(meant, " or ") + "?"
	case runnable && notProgram == nil:
		return "to run that in a sandbox, use `berth run -- " + shellWords(args) + "`"
	case runnable:
		return "`berth --help` lists them, and `berth run -- PROGRAM` runs a program in a sandbox"
	}
	return "`" + parent.CommandPath() + " --help` lists them"
}

func shellWords(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = shell.Word(arg)
	}
	return strings.Join(words, " ")
}
