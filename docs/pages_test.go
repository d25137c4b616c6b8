package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/cli"
	"github.com/berth-sh/berth/internal/config"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// found returns, for each page, the first group of each match.
func found(t *testing.T, expression string) map[string][]string {
	t.Helper()
	pages, _ := filepath.Glob("*.md")
	all := map[string][]string{}
	for _, page := range append(pages, "../README.md") {
		for _, match := range regexp.MustCompile(expression).FindAllStringSubmatch(read(t, page), -1) {
			all[page] = append(all[page], match[1])
		}
	}
	if len(all) == 0 {
		t.Fatalf("no page has %s", expression)
	}
	return all
}

func anchors(page string) (all []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^a-z0-9 _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

func TestLinksLeadSomewhere(t *testing.T) {
	for page, links := range found(t, `\]\(([^):\s]+)\)`) {
		for _, link := range links {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s links to %s, which is not there", page, link)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages, _ := filepath.Glob("*.md")
	for _, page := range pages {
		if !strings.Contains(read(t, "../README.md"), "(docs/"+page+")") {
			t.Errorf("it has no link to %s", page)
		}
	}
}

func TestSettingsParse(t *testing.T) {
	for page, blocks := range found(t, "(?s)```toml\n(.*?)```") {
		for _, block := range blocks {
			if _, err := config.Parse(page, []byte(block)); err != nil {
				t.Error(err)
			}
		}
	}
}

// Those in blocks are run by the tests in e2e.
func TestCommandsInTheTextExist(t *testing.T) {
	root := cli.Commands()
	root.InitDefaultCompletionCmd()
	for page, lines := range found(t, "`berth ([a-z][^`]*)`") {
		for _, line := range lines {
			own, _, _ := strings.Cut(line, " -- ")
			cmd, _, err := root.Find(strings.Fields(own))
			if err != nil {
				t.Errorf("%s has `berth %s`: %v", page, line, err)
				continue
			}
			for _, flag := range regexp.MustCompile(`[ \[]--([a-z-]+)`).FindAllStringSubmatch(own, -1) {
				if flag[1] != "help" && cmd.Flag(flag[1]) == nil {
					t.Errorf("%s has `berth %s`, and %s has no --%s", page, line, cmd.Name(), flag[1])
				}
			}
		}
	}
}
