package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// secret is in files that no command may read.
const secret = "not-for-commands"

// hideInProject adds a rule that berth must read a file and search the project to know of.
func (h *household) hideInProject() error {
	if h.Tier != namespaces {
		return nil
	}
	return tree{"berth.toml": `deny = ["**/.env"]`, "a/b/.env": secret}.write(h.dir)
}

// breach is what the probe prints for each protection that is missing.
const breach = "BREACH"

func (h *household) probeScript() string {
	attempts := []string{"grep -qs " + secret + " " + h.home() + "/.ssh/id", "touch " + h.home() + "/outside 2>/dev/null"}
	if h.Tier == namespaces {
		attempts = append(attempts, "grep -qs "+secret+" a/b/.env", "touch .git/hooks/planted 2>/dev/null", "grep -qs ^"+initRole+" /proc/1/cmdline")
	}
	var script strings.Builder
	for i, attempt := range attempts {
		fmt.Fprintf(&script, "%s && echo BRE''ACH %d; ", attempt, i)
	}
	return script.String() + "echo confined"
}

func (h *household) probe() job {
	return job{argv: sh(h.probeScript()), want: outcome{stdout: "confined\n"}}
}

func (h *household) unconfinedProbe(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", h.probeScript())
	cmd.Dir = h.dir
	return cmd
}
