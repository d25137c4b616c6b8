package confine

import (
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
)

// strayed reports whether a process has tried to reach the network, where there is no
// way there and so no denial to tell of.
func (s *supervisor) strayed() bool {
	// Without namespaces a question to the resolver looks like any other use of UDP.
	if s.plan.Kept || !s.plan.Namespaces || s.plan.HostNetwork || s.plan.Exits != control.NoExits {
		return false
	}
	counters, _ := fspath.ReadFile("/proc/self/net/snmp", 64<<10)
	// The second is a question to a resolver that the host has on its loopback.
	return counted(string(counters), "OutNoRoutes") || counted(string(counters), "NoPorts")
}

// counted reports whether a counter is above zero. Each line of names has one of values after it.
func counted(table, name string) bool {
	lines := strings.Split(table, "\n")
	for i := 0; i+1 < len(lines); i += 2 {
		values := strings.Fields(lines[i+1])
		if column := slices.Index(strings.Fields(lines[i]), name); column >= 0 && column < len(values) {
			return values[column] != "0"
		}
	}
	return false
}
