package ssh

import (
	"embed"
	"fmt"
	"strings"

	"github.com/berth-sh/berth/internal/shell"
)

//go:embed scripts
var scripts embed.FS

// bootstrap is all that the login shell sees, and means the same to bash, zsh, fish
// and csh. The script comes on stdin, where read takes no more than its line.
const (
	bootstrap  = "exec sh -c '" + readScript + "'"
	readScript = `IFS= read -r b_script && eval "$b_script"`
)

// script is a program for the host's sh.
type script struct {
	// files are in the directory scripts, and follow common.sh.
	files []string
	vars  map[string]string
	args  []string
	// tagged marks its shell as part of a plain machine; see groups.sh.
	tagged bool
}

// line returns what bootstrap reads.
func (s script) line(label, nonce string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "b_label=%s b_nonce=%s b_mark=%s\n", shell.Quote(label), nonce, shell.Quote(markOf(nonce)))
	for name, value := range s.vars {
		fmt.Fprintf(&text, "b_%s=%s\n", name, shell.Quote(value))
	}
	text.WriteString("set --")
	for _, arg := range s.args {
		text.WriteString(" " + shell.Quote(arg))
	}
	text.WriteString("\n")
	for _, name := range append([]string{"common"}, s.files...) {
		source, _ := scripts.ReadFile("scripts/" + name + ".sh") // embedded
		for line := range strings.Lines(string(source)) {
			// The shell reads a byte at a time.
			if line = strings.TrimLeft(line, " "); !strings.HasPrefix(line, "#") {
				text.WriteString(line)
			}
		}
	}
	// An exported variable would hand the script to every command.
	return `unset b_script; b_n=$(printf '\n.'); b_n=${b_n%.}; eval ` + quoteInLine(text.String()) + "\n"
}

// quoteInLine is [shell.Quote] with no newline in its result.
func quoteInLine(text string) string { return strings.ReplaceAll(shell.Quote(text), "\n", `'"$b_n"'`) }

// exports returns one line of sh that sets "NAME=VALUE" entries.
func exports(env []string) (string, error) {
	steps := []string{":"}
	for _, entry := range env {
		name, value, sets := strings.Cut(entry, "=")
		// The value stays out of the message: it may be a secret.
		if !sets || !isShellName(name) || strings.ContainsRune(value, 0) {
			return "", fmt.Errorf("a plain machine cannot set the variable %q: want letters, digits and _, and no NUL byte", name)
		}
		steps = append(steps, "export "+name+"="+quoteInLine(value))
	}
	return strings.Join(steps, "; "), nil
}

func isShellName(name string) bool {
	return name != "" && name[0] > '9' && strings.Trim(name, lowerAndDigits+"ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
}

const lowerAndDigits = "abcdefghijklmnopqrstuvwxyz0123456789"
