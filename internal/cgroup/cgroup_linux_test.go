package cgroup

import (
	"os"
	"testing"
)

func TestGroupBesideTheCallersHasItsLimits(t *testing.T) {
	own, beside := t.TempDir(), Group{Dir: t.TempDir(), unified: true}
	files := map[string]struct{ own, want string }{
		"memory.max": {"1048576\n", "1048576"},
		"cpu.max":    {"50000 100000\n", "50000 100000"},
		"pids.max":   {"max\n", ""},
	}
	for name, c := range files {
		if os.WriteFile(own+"/"+name, []byte(c.own), 0o600) != nil || os.WriteFile(beside.Dir+"/"+name, nil, 0o600) != nil {
			t.Fatal("cannot write " + name)
		}
	}
	if err := beside.copyLimits(own); err != nil {
		t.Fatal(err)
	}
	for name, c := range files {
		if got := read(beside.Dir, name); got != c.want {
			t.Errorf("%s has %q, want %q", name, got, c.want)
		}
	}
}

func TestFind(t *testing.T) {
	const (
		v2     = "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
		hybrid = "36 27 0:33 / /cg/unified rw - cgroup2 cgroup2 rw\n37 27 0:34 /box /cg/mem rw - cgroup cgroup rw,cpu,memory"
	)
	for _, c := range []struct {
		membership, mounts, want string
		unified                  bool
	}{
		{"0::/user.slice/a.scope", v2, "/sys/fs/cgroup/user.slice/a.scope", true},
		{"4:cpu,memory:/box/job\n0::/", hybrid, "/cg/mem/job", false},
		{"0::/x\n4:cpu,memory:/box", hybrid, "/cg/mem", false},
		{"4:cpu,memory:/elsewhere", hybrid, "", false},
		{"", "", "", false},
	} {
		dir, unified, err := find(Memory, c.membership, c.mounts)
		if dir != c.want || unified != c.unified || (err != nil) != (c.want == "") {
			t.Errorf("%q: got %q, %v, %v", c.membership, dir, unified, err)
		}
	}
}
