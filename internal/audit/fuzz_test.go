package audit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/testhost/cost"
)

// readAround reads a log that has damage between the two lines of a call, and another call after those.
func readAround(t *testing.T, damage string) (entries []Entry, err error) {
	state := t.TempDir()
	l, err := Open(state, "/project", redactor)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	before, _ := l.Begin("client", "before", nil, 0)
	_, _ = l.file.WriteString(damage)
	before.End(Ending{Outcome: "ok"})
	after, _ := l.Begin("client", "after", nil, 0)
	after.End(Ending{Outcome: "ok"})
	if err := os.WriteFile(filepath.Join(l.dir, "x-1"+suffix), []byte(damage), 0o600); err != nil {
		t.Fatal(err)
	}
	cost.AtMost(t, 1<<20+1000*len(damage), func() { entries, err = Read(state, "", 0) })
	for _, tool := range []string{"before", "after"} {
		if err == nil && !slices.ContainsFunc(entries, func(e Entry) bool { return e.Session == l.Session && e.Tool == tool && e.Outcome == "ok" }) {
			t.Fatalf("the call %s the damage is not in %+v", tool, entries)
		}
	}
	return entries, err
}

var redactor = NewRedactor(nil, nil)

// FuzzRead checks that damage hides no other call, and that what is left of it can be shown as calls.
func FuzzRead(f *testing.F) {
	const begin = `{"v":1,"time":"2026-01-02T03:04:05+04:00","session":"s","call":1,"tool":"t","arguments":{"a":[1]}}` + "\n"
	const end = `{"v":1,"session":"s","call":1,"outcome":"ok","exit_code":0}` + "\n"
	f.Add(begin + end + end + begin[:40])
	f.Add(begin + strings.Replace(end, "outcome", "outcomf", 1))
	f.Add(strings.Replace(begin, "+04", "+24", 1))
	f.Add("\x00\x00\nnull\n{}")
	f.Add(`{"v":2,"call":"new"}`)
	f.Fuzz(func(t *testing.T, damage string) {
		entries, err := readAround(t, damage)
		if err != nil && !strings.Contains(err.Error(), "newer berth") {
			t.Fatal(err)
		}
		for i, e := range entries {
			if _, err := json.Marshal(e); err != nil || e.Time.IsZero() || e.Outcome == "" || i > 0 && e.Time.Before(entries[i-1].Time) {
				t.Fatalf("entry %d is %+v, and gave %v", i, e, err)
			}
		}
	})
}

// A crash can leave a long run of zeros in a file.
func TestAnOverlongLineHidesNoOther(t *testing.T) {
	for _, size := range []int{maxLine, 2*maxLine + 1} {
		if entries, err := readAround(t, strings.Repeat("\x00", size)); err != nil || len(entries) != 2 {
			t.Errorf("%d zeros gave %+v and %v", size, entries, err)
		}
	}
}
