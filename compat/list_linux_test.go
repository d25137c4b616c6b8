package compat

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add what is new to the lists in testdata")

func readList(t *testing.T, name string) []string {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil && (!*update || !errors.Is(err, fs.ErrNotExist)) {
		t.Fatal(err)
	}
	return strings.FieldsFunc(string(data), func(c rune) bool { return c == '\n' })
}

// without returns the lines of a that b lacks.
func without(a, b []string) []string {
	b = slices.Sorted(slices.Values(b))
	return slices.DeleteFunc(slices.Clone(a), func(line string) bool {
		_, found := slices.BinarySearch(b, line)
		return found
	})
}

// holdTo compares what berth offers now with the list of what it has promised. -update never drops a line.
func holdTo(t *testing.T, name string, offered []string) {
	t.Helper()
	slices.Sort(offered)
	offered = slices.Compact(offered)
	promised := readList(t, name)
	lost, added := without(promised, offered), without(offered, promised)
	switch {
	case len(lost) > 0:
		t.Errorf("programs may rely on these lines of testdata/%s, which are gone or have changed:\n\t%s\nBring them back. "+
			"Delete a line only if no release has had it, or if the change can break no program. New are:\n\t%s", name, strings.Join(lost, "\n\t"), strings.Join(added, "\n\t"))
	case len(added) > 0 && *update:
		if err := os.WriteFile("testdata/"+name, []byte(strings.Join(offered, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	case len(added) > 0:
		t.Errorf("these are new, and must last once they are released:\n\t%s\nAdd them to testdata/%s with `go test ./compat -update`.", strings.Join(added, "\n\t"), name)
	}
}
