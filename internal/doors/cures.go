package doors

import (
	"regexp"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/shell"
)

// usual has the hosts that the presets for registries come to, unless the user has a mirror.
var usual = map[string][]string{
	"@npm": {"registry.npmjs.org"},
	"@go":  {"proxy.golang.org", "sum.golang.org"},
	"@pip": {"pypi.org", "files.pythonhosted.org"},
	"@apt": {"deb.debian.org", "security.debian.org", "archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com"},
}

func presetOf(rule string) string {
	for _, presets := range []map[string][]string{usual, listed} {
		for preset, hosts := range presets {
			if slices.ContainsFunc(hosts, func(host string) bool {
				return host == rule || host[0] == '*' && strings.HasSuffix(rule, host[1:])
			}) {
				return preset
			}
		}
	}
	return ""
}

// cure names the host beside its preset, which may lead to a mirror instead.
func cure(before, rule, after string) string {
	if preset := presetOf(rule); preset != "" {
		return before + preset + after + ", or name only " + shell.Word(rule)
	}
	return before + shell.Word(rule) + after
}

// FlagCure says how a user allows a rule in a new sandbox.
func FlagCure(rule string) string { return cure("--allow-host ", rule, "") }

// MachineCure returns what says so for a lasting machine.
func MachineCure(machine string) func(rule string) string {
	return func(rule string) string { return cure("`berth allow "+machine+" ", rule, "` on the host") }
}

// WithFlagCures rewords what a machine has said while it is being made, since a failure removes it.
func WithFlagCures(text string) string {
	return regexp.MustCompile("`berth allow \\S+ (\\S+)` on the host").ReplaceAllString(text, "--allow-host $1")
}
