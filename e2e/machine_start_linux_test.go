package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// guests counts those with the site's home, whether or not they have a machine.
func (s *site) guests() (n int) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if strings.Contains(s.read(dir+"/cmdline"), "\x00resident\x00") && strings.Contains(s.read(dir+"/environ"), "HOME="+s.home+"\x00") {
			n++
		}
	}
	return n
}

func TestUpLeavesNoGuestThatItDoesNotNeed(t *testing.T) {
	at(t, onThisHost, func(s *site) {
		s.up()
		s.sh("berth up dev").ok()
		s.sh("berth up dev --read-only").exits(125)
		s.sh("berth up other --no-such-flag").exits(125)
		s.eventually("only the machine's guest is left", func() bool { return s.guests() == 1 })
	})
}

func TestUpReplacesAGuestThatDiedWaiting(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.ls() // makes the database
		lock, err := os.Open(s.home + "/.local/state/berth/leases")
		s.must(err)
		defer lock.Close()
		s.must(unix.Flock(int(lock.Fd()), unix.LOCK_EX))
		up := s.start("berth", "up", "dev")
		var early []int
		s.eventually("a guest waits", func() bool { early = srvChildren(up.pid); return s.guests() == 1 && len(early) == 1 })
		s.must(unix.Kill(early[0], unix.SIGKILL))
		s.eventually("it has died", func() bool {
			status := s.read(fmt.Sprintf("/proc/%d/status", early[0]))
			return strings.Contains(status, "zombie") && strings.Contains(status, "Threads:\t1\n")
		})
		s.must(unix.Flock(int(lock.Fd()), unix.LOCK_UN))
		up.wait().ok()
		s.in("echo yes").ok().prints("yes")
	})
}

func TestUpWithARelativeStateDirectoryHidesIt(t *testing.T) {
	at(t, onThisHost, func(s *site) {
		const state = "export BERTH_HOME=../proc/state; " // from /, that could not be made
		s.sh(state + "berth up dev").ok()
		defer s.sh(state + "berth rm dev")
		s.sh("test -s ../proc/state/leases/leases.db").ok()
		s.sh(state + "berth exec dev -- cat ../home/.gitconfig").ok()
		s.sh(state + "berth exec dev -- cat ../proc/state/leases/leases.db").fails()
	})
}

func TestBaselineThatWasTakenAheadYieldsToTheUsersChanges(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.up()
		// Of files that are only a moment old, none is kept.
		s.eventually("a baseline waits", func() bool {
			s.sh("berth stop dev && berth up dev && berth ls").ok()
			records, _ := filepath.Glob(s.home + "/.local/state/berth/projects/*/running/*")
			return len(records) == 1
		})
		s.write(".envrc", "mine")
		s.in("cat .envrc").ok().prints("mine").quiet()
		s.in("echo evil >.mcp.json").ok().says("disarmed")
	})
}

// The init is started by name under `berth up`, and through /proc by any later caller.
func TestMachinesInitIsOnAReadOnlyMount(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.up()
		for range 2 {
			s.in("true").ok()
			guest := s.guest()
			if inits := srvChildren(guest); len(inits) != 1 || !s.runsReadOnly(inits[0]) || s.runsReadOnly(guest) {
				s.Errorf("of the guest and its children %v, not just one init has a read-only file", inits)
			}
			s.sh("berth stop dev").ok()
		}
	})
}

func (f *fixture) runsReadOnly(pid int) bool {
	var fs unix.Statfs_t
	f.must(unix.Statfs(fmt.Sprintf("/proc/%d/exe", pid), &fs))
	return fs.Flags&unix.ST_RDONLY != 0
}
