package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/initproc"
)

type process struct {
	pid, parent int
	// args is the name in brackets for a zombie.
	args string
}

func proc(pid int, file string) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file) // one that has ended has nothing
	return string(data)
}

// statusOf returns a number from a process's status, or zero.
func statusOf(pid int, field string) (n int) {
	_, value, _ := strings.Cut(proc(pid, "status"), "\n"+field+":")
	_, _ = fmt.Sscan(value, &n)
	return n
}

// processes returns all of the scenario's, but for the driver and the namespace's first.
func processes() (all []process) {
	names, _ := fspath.Names("/proc")
	for _, name := range names {
		pid, _ := strconv.Atoi(name)
		if pid <= 1 || pid == os.Getpid() {
			continue
		}
		p := process{pid, statusOf(pid, "PPid"), strings.TrimSpace(strings.ReplaceAll(proc(pid, "cmdline"), "\x00", " "))}
		if p.args == "" {
			p.args = "[" + strings.TrimSpace(proc(pid, "comm")) + "]"
		}
		if p.parent != 0 {
			all = append(all, p)
		}
	}
	return all
}

// initsOf returns the inits of a server's sandboxes.
func initsOf(server int) (pids []int) {
	for _, p := range processes() {
		if p.parent == server && p.args == initproc.Name {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

// descriptorsOf returns the numbers of a process's.
func descriptorsOf(pid int) []string {
	names, _ := fspath.Names("/proc/" + strconv.Itoa(pid) + "/fd")
	return names
}

// cpuTime is in steps of 10 ms.
func cpuTime(pid int) time.Duration {
	stat := proc(pid, "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

func awaitEnd(pid int) error {
	return eventually(patience, func() error {
		if syscall.Kill(pid, 0) == nil {
			return fmt.Errorf("process %d has not ended", pid)
		}
		return nil
	})
}
