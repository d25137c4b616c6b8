package cgroup

import "testing"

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
