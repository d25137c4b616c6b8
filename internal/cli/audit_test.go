package cli

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/audit"
)

func TestAuditKeepsItsColumns(t *testing.T) {
	var out strings.Builder
	var short audit.Entry
	short.Outcome, short.Tool = "ok", "shell"
	long := short
	long.Computer, long.Outcome = "a-long-computer", "capability_unavailable"
	printAudit(&out, []audit.Entry{short, long})
	if first, second, _ := strings.Cut(out.String(), "\n"); strings.Index(first, "shell") != strings.Index(second, "shell") {
		t.Fatal("\n" + out.String())
	}
}
