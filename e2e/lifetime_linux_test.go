package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// escapee outlives its shell and leaves its session. It holds standard output,
// so the output ends only once it is dead.
const escapee = "(setsid sh -c 'trap \"\" TERM HUP INT; echo ready; exec sleep 300' &)"

func TestExitCodes(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.write("data", "text")
		f.write("no-interpreter", "#!/no/such/shell\n")
		f.write("no-shebang", "echo plain")
		f.sh("chmod +x no-shebang").ok()
		f.write(f.home+"/.ssh/tool", "#!/bin/sh\n")
		f.run("exit 7").exits(7).quiet()
		f.run("kill -9 $$").exits(137).quiet()
		f.sh("berth run -- ./no-shebang").ok().prints("plain")
		f.sh("berth run -- no-such-program").exits(127).says("no-such-program: command not found")
		f.sh("berth run -- ./no-interpreter").exits(127).says("interpreter")
		f.sh("berth run -- ./data").exits(126).says("permission denied")
		f.sh("berth run -- ~/.ssh/tool").exits(126).says("hidden from the sandbox")
		f.sh("berth run").exits(125).says("no command")
		f.sh("berth run --frob -- true").exits(125).says("--frob", "berth run --help")
		f.sh("berth run dev -- ls").exits(127).says("`berth exec dev -- COMMAND`")
		f.sh("berth run -- 'ls -la'").exits(127).says("`berth run -- sh -c 'ls -la'`")
		f.sh("berth run echo --help -n").ok().prints("--help -n")
	})
}

func TestSlipsGetOneSuggestion(t *testing.T) {
	on(t, ordinary[:1], func(f *fixture) {
		for words, want := range map[string]string{
			"rnu": "did you mean run?", "ps": "did you mean ls?", "down": "did you mean stop or rm?", "workspace remove x": "did you mean rm?",
			"sh -c 'a b'": "`berth run -- sh -c 'a b'`", "help nosuch": "`berth --help` lists them", "checkpoint a b": "-m 'a b'",
			"run --allow-host npm true": "write @npm", "run --allow-host @npm,@go true": "name each by itself",
			"up k --provider kubernetes": "install.sh",
		} {
			f.sh("berth " + words).oneLine(want)
		}
		f.sh("berth help workspace add && berth help completion").ok()
	})
}

func TestSuccessIsSilentAndPartialEnforcementIsOneLine(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		r := f.run("true").ok()
		if f.namespaces() && f.landlock != "0" {
			if r.out+r.err != "" {
				f.Fatal(r)
			}
			f.run("true", "--strict").ok()
			return
		}
		if r.says("partial enforcement", "berth doctor"); strings.Count(r.err, "\n") != 1 {
			f.Fatal(r)
		}
		if f.run("touch ran", "--strict").exits(125).says("--strict refuses", "berth doctor"); f.exists("ran") {
			f.Fatal("the command ran")
		}
	})
}

func TestStandardStreams(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.sh(`seq 200000 | berth run -- cat | wc -c`).ok().prints("1288895")
		f.sh(`berth run -- seq 200000 >../outside/out && berth run -- wc -c <../outside/out`).ok().prints("1288895")
		f.sh(`berth run -- sh -c 'echo 1; echo 2 >/dev/stderr; echo 3 >/dev/stdout; cat /dev/stdin' <../outside/file >../outside/out 2>&1
			grep -v berth: ../outside/out`).prints("1\n2\n3\noriginal")
		f.sh(`cd ../outside; seq 200000 >n; cd ../project; { berth run -- sh -c 'read _'; head -n 1; } <../outside/n`).ok().prints("2")
		f.sh(`ulimit -f 1000; echo x >in; berth run -- cat in out >out`).says("input file is output file")
		f.sh(`mkfifo ../outside/p; seq 3 >../outside/p & while read n; do berth run -- echo $n; done <../outside/p`).prints("1\n2\n3")
		f.sh(`berth run -- yes | head -n 1`).ok().prints("y")
		f.sh(`berth run -- echo x >/dev/full`).fails()
		f.sh(`berth run -- printf '%s|' '' 'a b' "$(printf '\377\n.')" | od -An -c | tr -d ' \n'`).prints(`|ab|377\n.|`)
	})
}

func TestBackgroundChildDoesNotHoldTheCall(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		r := f.start(berthRun("sleep 300 & "+escapee+"; read _; echo hi", nil)...)
		r.awaitReady()
		r.proceed()
		r.wait().ok().prints("hi")
	})
}

func TestTimeoutKillsTheWholeTree(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		f.run(escapee+"; trap '' TERM; sleep 300", "--timeout", "0.3").exits(124).says("timed out after 300ms")
	})
}

func TestTimeoutLetsTheCommandCleanUp(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.run("trap 'echo cleaned; exit 0' TERM; sleep 300 & wait", "--timeout", "2s").exits(124).prints("cleaned")
		f.run("exit 3", "--timeout", "10m").exits(3)
	})
}

func TestSignalsReachTheCommand(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1} {
			r := f.start(berthRun(fmt.Sprintf("trap 'echo caught; exit 9' %d; %s; sleep 300 & wait", sig, escapee), nil)...)
			r.awaitReady()
			r.signal(sig)
			r.wait().exits(9).prints("caught")
		}
		r := f.start(berthRun("echo ready; exec sleep 300", nil)...)
		r.awaitReady()
		r.signal(syscall.SIGTERM)
		r.wait().exits(143)
		f.sh("nohup berth run -- sh -c 'kill -HUP $$; echo survived'").ok().prints("survived")
	})
}

func TestKillingBerthLeavesNothing(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		r := f.start(berthRun(`echo "$TMPDIR"; mkdir -p "${TMPDIR:-/tmp}/a/b"; chmod 0 "${TMPDIR:-/tmp}/a"; `+escapee+"; sleep 300", nil)...)
		temp := r.line()
		r.awaitReady()
		r.signal(syscall.SIGKILL)
		r.wait()
		if !f.namespaces() {
			f.eventually("the temporary directory to go", func() bool { return !f.exists(temp) })
		}
	})
}

func TestKillingTheInitLeavesNothing(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		r := f.start(berthRun(escapee+"; sleep 300", nil)...)
		r.awaitReady()
		f.must(syscall.Kill(f.childOf(r.pid), syscall.SIGKILL))
		r.wait().exits(125).says("its init died")
	})
}

// childOf returns the one child of a process that the test started.
func (f *fixture) childOf(parent int) int {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range statuses {
		var pid int
		if _, err := fmt.Sscanf(path, "/proc/%d/", &pid); err == nil && strings.Contains(f.read(path), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			return pid
		}
	}
	f.Fatalf("process %d has no child", parent)
	return 0
}

// In /tmp, each entry of the home is a mount of its own.
func TestALockFileThatComesAndGoesStopsNoStart(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.released = true
		f = newFixtureIn(f.T, f.host, "/tmp")
		f.write(f.home+"/.ssh/key", secret)
		var churning sync.WaitGroup
		defer churning.Wait()
		ctx, stop := context.WithCancel(f.Context())
		defer stop()
		churning.Go(func() {
			for ctx.Err() == nil {
				_, _ = os.Mkdir(f.home+"/lock", 0o755), os.Remove(f.home+"/lock")
			}
		})
		f.sh("for i in $(seq 30); do berth run -- true || exit; done").ok()
	})
}

func TestBerthRunsInsideBerth(t *testing.T) {
	on(t, withNamespaces, func(f *fixture) {
		f.run("mkdir in && cd in && git init -q && BERTH_HOME=/tmp/state berth run -- sh -c 'touch ok && ! touch ../no'").ok().says("partial enforcement")
	})
}
