package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/cgroup"
)

// planLimits holds the limits with cgroups, or else with resource limits.
func (b *blueprint) planLimits() error {
	report := &b.sandbox.report
	switch {
	case b.policy.Memory == 0:
	case b.limitByCgroup(cgroup.Memory, b.policy.Memory) == nil:
		report.Memory = Cgroup
	default:
		report.Memory, b.plan.DataLimit = ResourceLimit, b.policy.Memory
		b.lacks("a total memory limit (each process has its own)")
	}
	if b.policy.Pids == 0 {
		return nil
	}
	switch err := b.limitByCgroup(cgroup.Pids, int64(b.policy.Pids)); {
	case err == nil:
		report.Pids = Cgroup
	case b.plan.SystemRoot:
		return unenforceable("cannot limit processes: %v, and the kernel exempts root from the resource limit", err)
	case !b.plan.Namespaces || !kernelAtLeast(5, 14):
		return unenforceable("cannot limit processes: %v, and here the resource limit would count all of this user's", err)
	default:
		report.Pids, b.plan.ProcessLimit = ResourceLimit, b.policy.Pids
	}
	return nil
}

func (b *blueprint) limitByCgroup(controller string, limit int64) error {
	s := b.sandbox
	name := "berth-" + strconv.FormatUint(s.lineage.Tag, 36)
	var group cgroup.Group
	err := b.launched()
	if err != nil {
		return err
	}
	if shared := b.options.SharedLimits; shared != "" {
		group, err = cgroup.LimitShared("berth-"+shared, name, controller, limit, s.foretell)
		name = "berth-" + shared + "/" + name
	} else {
		group, err = cgroup.Limit(name, controller, limit, s.foretell)
	}
	if err != nil || slices.Contains(s.groups, group) {
		return err
	}
	procs, err := unix.Open(filepath.Join(group.Dir, "cgroup.procs"), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		group.Remove()
		return os.NewSyscallError("open cgroup", err)
	}
	parent, err := unix.Open(filepath.Dir(group.Dir), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		_ = unix.Close(procs)
		group.Remove()
		return os.NewSyscallError("open cgroup", err)
	}
	s.groups, b.plan.Cgroups, b.fds = append(s.groups, group), append(b.plan.Cgroups, name), append(b.fds, procs, parent)
	return nil
}

func kernelAtLeast(major, minor int) bool {
	var name unix.Utsname
	var have [2]int
	if unix.Uname(&name) != nil {
		return false
	}
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &have[0], &have[1])
	return slices.Compare(have[:], []int{major, minor}) >= 0
}
