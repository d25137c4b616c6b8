package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The fields of a process's status for its resident memory, now and at its peak, and for the part that is no file's.
const (
	anonymous    = "RssAnon"
	resident     = "VmRSS"
	peakResident = "VmHWM"
)

// memory sums a field, in MiB, over a process and its descendants. Pages that
// they share count for each. Those with a name in without do not count.
func memory(pid int, field string, without ...string) (float64, error) {
	paths, err := filepath.Glob("/proc/[0-9]*/status")
	if err != nil {
		return 0, err
	}
	children, kib := map[int][]int{}, map[int]int{}
	for _, path := range paths {
		// A process that has just ended counts as empty.
		status, _ := os.ReadFile(path)
		if id := number(status, "Pid"); id != 0 {
			parent := number(status, "PPid")
			children[parent], kib[id] = append(children[parent], id), number(status, field)
			if slices.ContainsFunc(without, func(name string) bool { return strings.HasPrefix(string(status), "Name:\t"+name+"\n") }) {
				kib[id] = 0
			}
		}
	}
	if kib[pid] == 0 {
		return 0, fmt.Errorf("process %d has no %s", pid, field)
	}
	total := 0
	for queue := []int{pid}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		total += kib[queue[0]]
	}
	return float64(total) / 1024, nil
}

// number returns a field of a status file, or zero.
func number(status []byte, field string) (n int) {
	_, value, _ := strings.Cut(string(status), "\n"+field+":")
	_, _ = fmt.Sscan(value, &n)
	return n
}
