package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/lineage"
	"github.com/berth-sh/berth/internal/seccomp"
)

// Constants that x/sys lacks.
const (
	ioprioWhoProcess = 1
	fioSetOwn        = 0x8901
)

// guardProcesses keeps commands from acting on the host's processes, whose IDs
// they share. The IDs are in registers, so an allowed call can proceed.
func (b *Broker) guardProcesses() {
	refused := seccomp.Fail(unix.EPERM)
	other := func(arg int) seccomp.Test { return seccomp.Not(seccomp.Is(arg, 0)) }
	for _, number := range []uint32{
		unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER,
		unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR,
	} {
		b.on(number, b.ownProcess(0), other(0))
	}
	for number, oneProcess := range map[uint32]uint32{unix.SYS_SETPRIORITY: unix.PRIO_PROCESS, unix.SYS_IOPRIO_SET: ioprioWhoProcess} {
		b.filter.On(number, refused, seccomp.Not(seccomp.Is(0, oneProcess)))
		b.on(number, b.ownProcess(1), other(1))
	}

	// These name a signal's target in a way that cannot be checked, and even
	// Landlock would let them reach the spawner.
	b.filter.On(unix.SYS_PIDFD_SEND_SIGNAL, seccomp.Fail(unix.ENOSYS))
	b.filter.On(unix.SYS_FCNTL, refused, seccomp.Is(1, unix.F_SETOWN_EX))
	b.filter.On(unix.SYS_IOCTL, refused, seccomp.Is(1, fioSetOwn))
	b.filter.On(unix.SYS_IOCTL, refused, seccomp.Is(1, unix.SIOCSPGRP))
	b.on(unix.SYS_FCNTL, b.ownProcessOrGroup(2), seccomp.Is(1, unix.F_SETOWN), other(2))

	if b.plan.Landlock < landlock.SinceScopes {
		b.on(unix.SYS_KILL, b.ownProcessOrGroup(0), other(0))
		for _, number := range []uint32{unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO} {
			b.on(number, b.ownProcess(0))
		}
	}
}

func (b *Broker) ownProcess(arg int) handler {
	return func(c *call) (int, error) {
		pid := c.int(arg)
		if b.lineage.Includes(pid, lineage.AnyCommand) {
			return 0, errProceed
		}
		if _, err := unix.Getpgid(pid); errors.Is(err, unix.ESRCH) {
			return 0, unix.ESRCH
		}
		return 0, unix.EPERM
	}
}

func (b *Broker) ownProcessOrGroup(arg int) handler {
	process := b.ownProcess(arg)
	return func(c *call) (int, error) {
		group := -c.int(arg)
		if group < 0 {
			return process(c)
		}
		// The first means every process. A new command is in the init's group for a moment.
		if group == 1 || group == unix.Getpgrp() {
			return 0, unix.EPERM
		}
		// A group lies within one session, and no session has both the host's
		// processes and the sandbox's. So one member speaks for all.
		if b.lineage.Includes(group, lineage.AnyCommand) {
			return 0, errProceed
		}
		for _, pid := range b.lineage.Members(lineage.AnyCommand) {
			if pgid, err := unix.Getpgid(pid); err == nil && pgid == group {
				return 0, errProceed
			}
		}
		return 0, unix.ESRCH
	}
}
