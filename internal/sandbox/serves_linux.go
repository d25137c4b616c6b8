package sandbox

import (
	"fmt"
	"os"
	"strconv"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/lineage"
	"github.com/berth-sh/berth/internal/sockdiag"
)

// Serves reports whether some sockets listen on a port of this process's network, and the
// sandbox's commands hold all of those.
func (s *Sandbox) Serves(port uint16) bool {
	strangers := map[string]bool{}
	err := sockdiag.TCPListeners(func(on uint16, inode uint32) {
		if on == port {
			strangers[fmt.Sprintf("socket:[%d]", inode)] = true
		}
	})
	if err != nil || len(strangers) == 0 {
		return false
	}
	for _, pid := range s.lineage.Members(lineage.AnyCommand) {
		dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
		names, _ := fspath.Names(dir)
		for _, name := range names {
			if target, _ := os.Readlink(dir + name); strangers[target] {
				delete(strangers, target)
			}
		}
	}
	return len(strangers) == 0
}
