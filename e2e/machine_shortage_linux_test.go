package e2e

import (
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/internal/testhost"
)

func TestShortagesAreNamedAndAFullMachineCanBeRemoved(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.need("bwrap")
		s.env = append(s.env, "PATH="+filepath.Dir(testhost.Guest(s))+":/usr/bin:/bin") // it has no C library to load
		s.sh("berth ls; ulimit -n 5; berth ls").exits(125).says("too many open files")
		// With room for some of the database's files, or none.
		s.exec("bash", "-c", `ulimit -n 16; for fd in 3 4 5 6 7 8 9 10; do eval "exec $fd</dev/null"; done; berth ls`).exits(125).says("leases.db", "too many open files")

		s.sh("mkdir ../disk").ok()
		const full = `export BERTH_HOME=$0; berth up dev; berth exec dev -- sh -c 'cat /dev/zero >/tmp/all' 2>/dev/null
			berth up other; echo $?; cat /dev/zero >$0/rest 2>/dev/null; berth rm dev; berth ls --json`
		s.exec("bwrap", "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", s.dir+"/disk", "sh", "-c", full, s.dir+"/disk").
			prints("125\n[]").says("no space left on device")
	})
}
