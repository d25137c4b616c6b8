package e2e

import (
	"encoding/json"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-sh/berth/internal/doctor"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/testhost"
)

func (f *fixture) diagnose(prefix string) (doctor.Diagnosis, result) {
	var d doctor.Diagnosis
	r := f.sh(prefix + "berth doctor --json")
	f.must(json.Unmarshal([]byte(r.out), &d))
	return d, r
}

func TestMemoryLimit(t *testing.T) {
	allocate := func(mib int) string {
		return python("b = b'x' * (" + strconv.Itoa(mib) + " << 20); print('allocated')")
	}
	on(t, bothTiers, func(f *fixture) {
		f.need("python3")
		f.run(allocate(200)).ok()
		f.run(allocate(10), "--memory", "100M").ok()
		r := f.run("ulimit -d unlimited; "+allocate(200), "--memory", "100M").fails().prints("")
		if d, _ := f.diagnose(""); d.Memory == sandbox.Cgroup {
			r.says("more than the memory limit")
		} else {
			r.says("MemoryError", "each process has its own")
		}
	})
}

// forks starts up to 40 children, and prints how many it got.
var forks = python(`
n = 0
while n < 40:
    try: child = os.fork()
    except OSError: break
    if not child: signal.alarm(60); signal.pause()
    n += 1
print(n)`)

func TestPidsLimit(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("python3")
		f.run(forks).ok().prints("40")
		r := f.run("exec "+forks, "--pids", "10")
		if d, _ := f.diagnose(""); d.Pids == "none" && (f.root || !f.namespaces()) {
			r.exits(125).says("cannot limit processes", "berth doctor")
			return
		}
		r.ok().prints("9")
	})
}

func TestPidsLimitIsRefusedForRootWithoutACgroup(t *testing.T) {
	on(t, []host{{kind: "namespaces", root: true}}, func(f *fixture) {
		f.need("bwrap")
		f.sh("bwrap --dev-bind / / --tmpfs /sys/fs/cgroup berth run --pids 10 -- true").exits(125).says("exempts root")
	})
}

func TestCgroupEndsWithTheSandbox(t *testing.T) {
	on(t, []host{{kind: "namespaces", root: true}, {kind: "no-userns", root: true}}, func(f *fixture) {
		if d, _ := f.diagnose(""); d.Pids != sandbox.Cgroup {
			testhost.Missing(f, "a cgroup")
		}
		r := f.start(berthRun("grep -om1 'berth-[a-z0-9]*$' /proc/self/cgroup; sleep 300", []string{"--pids", "10", "--memory", "1G"})...)
		find := "find /sys/fs/cgroup -name " + r.line()
		if f.sh(find).out == "" {
			f.Fatal("the command is in no cgroup of its own")
		}
		r.signal(syscall.SIGKILL)
		r.wait()
		f.eventually("the cgroup to go", func() bool { return f.sh(find).out == "" })
	})
}

func TestDoctor(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		d, _ := f.diagnose("")
		full := f.namespaces() && f.landlock != "0"
		if (d.Enforcement == doctor.Full) != full || (len(d.Missing) == 0) != full || !full && len(d.Cures) == 0 || (d.Problem == "") != f.namespaces() {
			f.Fatalf("%+v", d)
		}
		if text := f.sh("berth doctor").ok().out; !strings.Contains(text, d.Enforcement) || !strings.Contains(text, string(d.Tier)) {
			f.Fatal(text)
		}
	})
}

func TestHostThatCannotConfineRunsNothing(t *testing.T) {
	on(t, withoutNamespaces, func(f *fixture) {
		const noLandlock = "BERTH_LANDLOCK_VERSION=0 "
		f.sh(noLandlock+"berth run -- touch ran").exits(125).says("neither", "berth doctor")
		if d, r := f.diagnose(noLandlock); r.code != 1 || d.Enforcement != doctor.None || len(d.Cures) < 2 || f.exists("ran") {
			f.Fatal(r)
		}
	})
}
