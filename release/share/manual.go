package main

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// page is a manual page, in the macros of man(7).
type page struct{ bytes.Buffer }

// manual returns one page for all commands, in the words of their --help.
func manual(root *cobra.Command, version, date string) []byte {
	var p page
	root.InitDefaultCompletionCmd()
	fmt.Fprintf(&p, ".TH BERTH 1 %s \"berth %s\"\n.nh\n.ad l\n", date, version)
	p.WriteString(".SH NAME\nberth \\- run an agent's commands in a sandbox\n.SH SYNOPSIS\n")
	p.verbatim("berth COMMAND [flags] [ARG...]\nberth --version")
	p.WriteString(".SH DESCRIPTION\n")
	p.prose(root.Short + "\n\n" + root.Example + "\n\nEach command takes `--help`.")
	p.WriteString(".SH COMMANDS\n")
	p.commands(root)
	p.WriteString(".SH EXIT STATUS\n")
	p.prose("`run` and `exec` end with the code of their command, or with 128+n if signal n killed it. These are berth's own:")
	p.item("124", "the command timed out")
	p.item("125", "berth failed")
	p.item("126", "the command is not executable")
	p.item("127", "the command was not found")
	p.WriteString(".SH ENVIRONMENT\n")
	p.item("BERTH_HOME", "holds the settings and the state, in place of the two directories below")
	p.item("BERTH_GUEST", "names the berth to put in remote machines, or a directory of them")
	p.WriteString(".SH FILES\n")
	p.item("berth.toml", "a project's settings; those that widen access count after `berth trust`")
	p.item("~/.config/berth", "your own settings, in `config.toml` and `mcp.json`")
	p.item("~/.local/state/berth", "machines, checkpoints, what you trusted, agents' logins, caches and the audit log")
	p.item("~/.local/share/berth/workspaces", "the worktrees of `berth workspace`")
	p.WriteString(".SH SEE ALSO\n")
	p.prose("The rest of the documentation is in `share/doc/berth`, where berth is installed.")
	return p.Bytes()
}

func (p *page) commands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		fmt.Fprintf(p, ".SS %s\n", escape(cmd.CommandPath()))
		if cmd.Name() == "completion" { // cobra's own texts are about where to put files that the archive has
			p.verbatim("berth completion bash|zsh|fish|powershell")
			p.prose("Print the script with which a shell completes berth's commands, flags and machines.")
			continue
		}
		if !cmd.HasSubCommands() {
			p.verbatim(strings.ReplaceAll(cmd.UseLine(), "\n  ", "\n"))
		}
		p.prose(cmp.Or(cmd.Long, cmd.Short+"."))
		cmd.Flags().VisitAll(p.flag)
		if cmd.Example != "" {
			p.prose("For example:\n\n" + cmd.Example)
		}
		p.commands(cmd)
	}
}

func (p *page) flag(f *pflag.Flag) {
	if f.Hidden {
		return
	}
	term := "--" + f.Name
	if f.Shorthand != "" {
		term = "-" + f.Shorthand + ", " + term
	}
	value, usage := pflag.UnquoteUsage(f)
	if f.NoOptDefVal == "" {
		term += " " + value
	}
	if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) {
		usage += " (default " + f.DefValue + ")"
	}
	p.item(term, usage)
}

func (p *page) item(term, meaning string) {
	fmt.Fprintf(p, ".TP\n\\fB%s\\fR\n%s\n", escape(term), styled(meaning))
}

// prose fills paragraphs, but for those that are indented.
func (p *page) prose(text string) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		if strings.HasPrefix(paragraph, " ") {
			p.verbatim(paragraph)
		} else {
			fmt.Fprintf(p, ".PP\n%s\n", styled(paragraph))
		}
	}
}

func (p *page) verbatim(text string) { fmt.Fprintf(p, ".PP\n.nf\n%s\n.fi\n", styled(text)) }

var (
	quoted = regexp.MustCompile("`([^`]*)`")
	// roff would make typography of these, which a shell does not take.
	special = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`, "…", "...", "\n.", "\n\\&.")
)

func escape(text string) string { return special.Replace("\n" + text)[1:] }

func styled(text string) string { return quoted.ReplaceAllString(escape(text), `\fB$1\fR`) }
