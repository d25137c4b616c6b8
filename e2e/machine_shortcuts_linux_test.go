package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// guest returns the process of the site's one local machine.
func (s *site) guest() int {
	s.Helper()
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if strings.Contains(s.read(path), "resident\x00"+s.home+"/") {
			pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
			return pid
		}
	}
	s.Fatal("the machine has no process")
	return 0
}

// rest runs commands until the guest keeps its baseline between them.
func (s *site) rest() {
	s.Helper()
	s.eventually("the baseline is kept", func() bool {
		s.in("true").ok().quiet()
		s.in("true").ok().quiet()
		records, _ := filepath.Glob(s.home + "/.local/state/berth/projects/*/running/*")
		if len(records) != 1 {
			return false
		}
		s.in("true").ok().quiet()
		return s.exists(records[0])
	})
}

func TestKeptBaselineTellsTheAgentsChangesFromTheUsers(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.up()
		s.rest()
		s.in("echo evil >.envrc").ok().says("disarmed")
		s.rest()
		s.in("echo evil >.git/commondir").ok().says("disarmed")

		s.rest()
		s.write(".envrc", "mine")
		s.write(s.home+"/.netrc", secret)
		if r := s.in("cat ~/.netrc; echo evil >.envrc").fails(); leaked(r) || s.read(".envrc") != "mine" {
			s.Fatalf("%v, and .envrc has %q", r, s.read(".envrc"))
		}

		s.rest()
		s.must(syscall.Kill(s.guest(), syscall.SIGKILL))
		s.sh("berth stop dev").ok()
		s.write(".mcp.json", "mine")
		s.in("cat .mcp.json").ok().prints("mine").quiet()
	})
}

func TestExecIsTheSameTheShortWayAndTheGeneralOne(t *testing.T) {
	at(t, onThisHost, func(s *site) {
		s.up()
		s.sh("head -c 5000000 /dev/urandom >data").ok()
		for exec, short := range map[string]bool{"berth exec dev": true, "berth exec dev --dir .": false} {
			if trace := s.sh("GODEBUG=inittrace=1 " + exec + " true").ok().err; strings.Contains(trace, "init net @") == short {
				s.Fatalf("%s took the wrong way: %s", exec, trace)
			}
			s.sh(exec + " cat <data | cmp - data").ok()
			s.sh(exec + " sh -c 'cat data >&2' 2>&1 >/dev/null | cmp - data").ok()
			s.sh("echo kept | { " + exec + " no-such-program; cat; }").prints("kept").says("command not found")
			s.sh(exec + " cat data >/dev/full").oneLine("no space left")
			// The job writes when its caller has gone, more than a pipe holds.
			s.sh("rm -f go done; mkfifo go; " + exec + " sh -c '(read _ <go; cat data && touch done) &' && echo >go").ok()
			s.eventually("the job has written its output", func() bool { return s.exists("done") })
		}
		s.sh(`[ "$(berth exec dev env | sort)" = "$(berth exec dev --dir . env | sort)" ]`).ok()
	})
}

func TestCommandsIgnoreNoSignalOfTheStarters(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		const ignored = "grep SigIgn /proc/self/status"
		if r := s.sh("trap '' HUP INT TSTP TTIN TTOU; berth up dev >/dev/null && " + ignored).ok(); strings.HasSuffix(r.out, "000000\n") {
			s.Fatalf("the starter ignores nothing: %v", r)
		}
		s.in(ignored).ok().prints("SigIgn:\t0000000000000000")
	})
}

func TestCommandForAFrozenMachineRunsOnce(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.up()
		guest := s.guest()
		s.must(syscall.Kill(guest, syscall.SIGSTOP))
		r := s.start("berth", "exec", "dev", "--", "sh", "-c", "echo ran >>log")
		s.eventually("berth has gone on to the general way, which polls", func() bool {
			files, _ := filepath.Glob("/proc/" + strconv.Itoa(r.pid) + "/fd/*")
			for _, file := range files {
				if target, _ := os.Readlink(file); strings.Contains(target, "eventpoll") {
					return true
				}
			}
			return false
		})
		s.must(syscall.Kill(guest, syscall.SIGCONT))
		r.wait().ok()
		s.in("cat log").prints("ran")
	})
}
