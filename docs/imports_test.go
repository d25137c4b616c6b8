package docs

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/berth-sh/berth"

// listed returns a field of each of berth's packages. Those have the names of the table of packages.
func listed(t *testing.T, field string) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	short := strings.NewReplacer(module+"/internal/", "./", module+"/", "./", module, "./berth")
	all := map[string][]string{}
	for line := range strings.Lines(short.Replace(string(out))) {
		names := strings.Fields(line)
		all[names[0]] = names[1:]
	}
	return all
}

func TestImportsPointDownTheTable(t *testing.T) {
	var order []string
	for _, row := range regexp.MustCompile(`(?m)^\| (.*?) \|`).FindAllStringSubmatch(read(t, "architecture.md"), -1) {
		for _, name := range regexp.MustCompile("`(.*?)`").FindAllStringSubmatch(row[1], -1) {
			order = append(order, "./"+name[1])
		}
	}
	all := listed(t, "Imports")
	for _, name := range order {
		if _, exists := all[name]; !exists {
			t.Errorf("the table has %s, which is no package", name)
		}
	}
	for name, imported := range all {
		place := slices.Index(order, name)
		if place < 0 {
			t.Errorf("the table lacks %s", name)
		}
		for _, other := range imported {
			if slices.Contains(order[:max(place, 0)], other) {
				t.Errorf("%s imports %s, which comes before it", name, other)
			}
		}
	}
}

func TestWhatProgramsLink(t *testing.T) {
	all := listed(t, "Deps")
	for _, rule := range []struct{ from, never, because string }{
		{"./cmd/berth", "k8s.io/", "that would double the program"},
		{"./cmd/berth", "./testhost", "that is for tests"},
		{"./policy", "./fspath", "it only describes"},
		{"./provider/plugin", "modernc.org/", "a plugin has no database and no engine"},
		{"./berth", "github.com/spf13/", "the SDK has no command line"},
		{"./berth", "github.com/evanw/esbuild", "only package code runs programs"},
		{"./berth", "github.com/modelcontextprotocol/", "the SDK speaks no MCP"},
	} {
		forbidden := func(path string) bool { return strings.HasPrefix(path, rule.never) }
		if linked := all[rule.from]; len(linked) == 0 || slices.ContainsFunc(linked, forbidden) {
			t.Errorf("%s must exist and not link %s: %s", rule.from, rule.never, rule.because)
		}
	}
}
