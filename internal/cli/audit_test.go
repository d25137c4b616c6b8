package cli

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/audit"
)

func TestAuditKeepsItsColumns(t *testing.T) {
	var out strings.Builder
	printAudit(&out, []audit.Entry{{Outcome: "ok", Tool: "shell"}, {Computer: "a-long-computer", Outcome: "capability_unavailable", Tool: "shell"}})
	if first, second, _ := strings.Cut(out.String(), "\n"); strings.Index(first, "shell") != strings.Index(second, "shell") {
		t.Fatal("\n" + out.String())
	}
}
