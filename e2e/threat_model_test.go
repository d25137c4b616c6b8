package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestThreatModelNamesTestsThatExist(t *testing.T) {
	declaration, declared := regexp.MustCompile(`\nfunc (Test\w+)\(`), map[string]bool{}
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			declared[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("../docs/threat-model.md")
	named := regexp.MustCompile("`(Test\\w+)`").FindAllSubmatch(page, -1)
	if len(named) == 0 {
		t.Fatalf("the threat model names no test (%v)", err)
	}
	for _, match := range named {
		if !declared[string(match[1])] {
			t.Errorf("the threat model names %s, which does not exist", match[1])
		}
	}
}
