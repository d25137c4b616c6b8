package docker_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/docker"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

const (
	limitOf    = `limit() { cat /sys/fs/cgroup/$1; }; `
	interfaces = `ip -o link show up | grep -vc ' lo:' || true`
)

func TestCommandsHaveNoPrivilegeAndTheUsualLimits(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.spec.Policy.Env = []string{"TOKEN=dummy-secret"}
		sh := r.up()
		sh.want(`grep -E '^(Cap(Eff|Prm|Bnd)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs`,
			"0000000000000000 0000000000000000 0000000000000000 1 2")
		sh.want(`grep -c init /proc/1/comm`, "1")
		sh.want(limitOf+`limit memory/memory.limit_in_bytes; limit pids/pids.max; limit cpu/cpu.cfs_quota_us`,
			fmt.Sprintf("4294967296\n2048\n%d00000", min(2, runtime.NumCPU())))
		sh.want(`df --output=size /dev/shm | tail -1`, "1048576")
		sh.want(interfaces, "0")
		sh.want(`echo $TOKEN $PWD; ls ..; touch /.berth/state/x`, "dummy-secret "+r.dir+"\nproject")
		sh.refuses("touch /.berth/new", "echo >>/.berth/machine.json", "rm -f /.berth/berth", "chmod 777 /.berth", "mv /.berth /moved", "mv /.berth/state /.berth/s")

		if !regexp.MustCompile(`^berth-box-[0-9a-f]{6}$`).MatchString(r.spec.Handle) {
			r.Errorf("the container is named %s", r.spec.Handle)
		}
		described := r.docker("inspect", r.spec.Handle)
		if strings.Contains(described, "dummy-secret") {
			r.Error("the container's configuration holds a variable's value")
		}
		hostname, _ := os.Hostname()
		for key, value := range map[string]any{"spawned": true, "id": r.spec.ID, "computer": "box", "owner-pid": os.Getpid(), "owner-host": hostname} {
			if label := fmt.Sprintf(`"sh.berth.%s": "%v"`, key, value); !strings.Contains(described, label) {
				r.Errorf("the container lacks %s", label)
			}
		}

		// An engine may take some bytes for keys, and may split a large write.
		data := make([]byte, 8<<20)
		_, _ = rand.Read(data)
		data = append(data, bytes.Repeat([]byte{0x10, 0x11}, 1000)...)
		r.must(sh.WriteFile(r.ctx, "/tmp/data", data))
		if back, err := sh.ReadFile(r.ctx, "/tmp/data"); err != nil || !bytes.Equal(back, data) {
			r.Errorf("%d of %d bytes came back, or others: %v", len(back), len(data), err)
		}
	})
}

func TestPolicySetsTheNetworkAndTheLimits(t *testing.T) {
	r := onDocker(t)
	r.spec.Policy = policy.Settings{Network: new(policy.HostNetwork), Memory: 256 << 20, Pids: 99}
	sh := r.up()
	sh.want(limitOf+`limit memory/memory.limit_in_bytes; limit pids/pids.max`, "268435456\n99")
	sh.want(interfaces, "1")
	sh.refuses("ip link show docker0") // which the engine's own namespace has
}

func TestImageNeedsNoShell(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.spec.Settings.Image = testhost.EmptyImage
		m := r.up()
		for _, path := range []string{"/tmp/a", "/root/a", "a"} {
			r.must(m.WriteFile(r.ctx, path, []byte("a")))
		}
		if out, err := m.Command(r.ctx, "/.berth/berth", "--help").Output(); err != nil || len(out) == 0 {
			r.Errorf("a static program printed %q: %v", out, err)
		}
		if _, err := m.Stat(r.ctx, "/bin/sh"); !os.IsNotExist(err) {
			r.Errorf("looking for a shell: %v", err)
		}
		_, err := os.Stat(r.path("a"))
		r.must(err)
	})
}

func TestFilesBelongToTheCallerAndPrivateOnesToTheMachine(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.p = docker.As(4321, 4322)
		r.write("node_modules/host", "")
		r.host("chown", "-R", "4321:4322", ".")
		r.spec.Settings.Private = []string{"node_modules", "web/target"}
		sh := r.up()
		sh.want(`id -un; id -gn; ls node_modules; touch made ~/a /tmp/a node_modules/own web/target/own`, "berth\nberth")
		sh.refuses("touch /.berth/new", "touch /etc/new")
		var st syscall.Stat_t
		if err := syscall.Stat(r.path("made"), &st); err != nil || st.Uid != 4321 || st.Gid != 4322 {
			r.Errorf("the file belongs to %d:%d: %v", st.Uid, st.Gid, err)
		}
		r.host("sh", "-ec", "test ! -e node_modules/own; rmdir web/target web; rm -r node_modules")
		r.stop()
		r.dial().want(`ls node_modules/own web/target/own | wc -l`, "2")
	})
}

func TestDeniedPatternMayMatchInAPrivateDirectory(t *testing.T) {
	r := onDocker(t)
	r.spec.Settings.Private, r.spec.Policy.Deny = []string{"node_modules"}, []string{"**/.env"}
	sh := r.up()
	sh.want(`echo own >node_modules/.env`, "")
	sh.want(`cat node_modules/.env`, "own")
}

func TestHostsSocketInTheProjectIsOutOfReach(t *testing.T) {
	if landlock.Version() < landlock.SinceSocketPath {
		t.Skip("this kernel's Landlock cannot guard sockets")
	}
	r := onDocker(t)
	sh := r.up()
	listener, err := net.Listen("unix", r.path("host.sock"))
	r.must(err)
	t.Cleanup(func() { _ = listener.Close() })
	const connect = `perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => $ARGV[0]) or die "$!\n"' `
	r.host("sh", "-c", connect+"host.sock")
	sh.want(connect+"host.sock 2>&1 || true", "Permission denied")
	sh.want(`perl -MIO::Socket::UNIX -e '$own = IO::Socket::UNIX->new(Local => "own.sock", Listen => 1); IO::Socket::UNIX->new(Peer => "own.sock") or die $!'`, "")
}

func TestProtectedPathsAreReadOnlyAndDeniedOnesHidden(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.host("git", "init", "-q")
		for _, name := range []string{".vscode/tasks.json", "docs/a", "sub/.env", "keys/key", "../outside", "../shared/a"} {
			r.write(name, "dummy\n")
		}
		r.write("keys/public/key", "public\n")
		r.spec.Policy = policy.Settings{Read: []string{"docs", "keys/public", "../shared"}, Deny: []string{"**/.env", "keys"}}
		sh := r.up()
		sh.refuses("echo >>.git/config", "touch .git/hooks/pre-commit", "mv .git moved", "echo >.vscode/tasks.json", "touch docs/b",
			"grep dummy sub/.env", "mv sub moved", "cat keys/key", "touch keys/new", "cat ../outside", "touch ../shared/b")
		sh.want(`cat docs/a ../shared/a keys/public/key; touch sub/new; git add README; git -c user.name=a -c user.email=a@b commit -qm first`, "dummy\ndummy\npublic")
		r.host("git", "rev-parse", "--verify", "HEAD")
	})
}

func TestImageCannotChangeHowTheMachineRuns(t *testing.T) {
	r := onDocker(t)
	r.spec.Settings.Image = ""
	r.p = docker.WithDockerfile("FROM " + testhost.BaseImage + `
RUN mkdir /data && echo built >/data/file
VOLUME /data
ENV FROM_IMAGE=yes
USER nobody
HEALTHCHECK CMD false
ENTRYPOINT ["false"]
CMD ["argument"]`)
	var progress []string
	r.spec.Progress = func(line string) { progress = append(progress, line) }
	r.up().want(`cat /data/file; echo $FROM_IMAGE; id -u`, "built\nyes\n0")
	if health := r.docker("inspect", "-f", "{{.State.Health}}", r.spec.Handle); health != "<nil>" {
		r.Errorf("the health check runs: %s", health)
	}
	if volumes := r.labelled("volume", "ls"); len(volumes) != 2 {
		r.Errorf("want labels on the guest's volume and the image's; they are on %s", volumes)
	}
	if !slices.ContainsFunc(progress, func(line string) bool { return strings.Contains(line, "RUN mkdir") }) {
		r.Errorf("the build reported %q", progress)
	}

	r.must(r.p.Destroy(r.ctx, r.spec.Ref))
	progress = nil
	if r.must(r.tryCreate()); len(progress) > 0 {
		r.Errorf("the default image was built again: %q", progress)
	}
}

func TestDefaultImageThatCannotBeBuiltSaysWhatToDo(t *testing.T) {
	r := newRig(t)
	r.engine = testhost.Engine(t)
	t.Setenv("BERTH_BASE_IMAGE", testhost.EmptyImage)
	r.spec.Settings.Engine, r.spec.Settings.Image = r.engine.Host, ""
	r.wantNothingMade("", "/bin/sh")
	r.wantNothingMade("", "--image")
	r.wantNothingLeft()
}

func TestMachineEndsByItselfAtItsDeadline(t *testing.T) {
	r := onDocker(t)
	testhost.Guest(t)
	r.spec.Deadline = time.Now().Add(5 * time.Second)
	r.must(r.tryCreate())
	r.docker("start", r.spec.Handle)
	r.docker("wait", r.spec.Handle)
	if early := time.Until(r.spec.Deadline); early > 0 {
		r.Errorf("it ended %v early", early)
	}
	_, err := r.tryDial()
	wantError(r, err, provider.Expired, "time to live")
}

func TestGuestThatDiesLeavesItsLastWords(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.write("../guest", "#!/bin/sh\n[ $2 = attach ] && exec sleep 60\necho starting; echo no luck >&2; exit 3\n")
		r.spec.Guest = func(string) (string, error) { return r.path("../guest"), nil }
		r.must(r.tryCreate())
		r.host("chmod", "755", "../guest")
		r.docker("cp", r.path("../guest"), r.spec.Handle+":/.berth/berth") // a script must be readable
		_, err := r.tryDial()
		wantError(r, err, provider.StartFailed, "code 3")
		wantError(r, err, provider.StartFailed, "no luck")
	})
}

func TestCloseInterruptsReadAndTellsOfAStop(t *testing.T) {
	r := onDocker(t)
	r.must(r.tryCreate())
	connect := func() *mux.Session {
		stream, err := r.p.Dial(r.ctx, r.spec.Ref)
		r.must(err)
		session, err := mux.Connect(r.ctx, stream)
		r.must(err)
		return session
	}
	r.must(connect().Close())
	session := connect()
	r.stop()
	select {
	case <-session.Done():
	case <-r.ctx.Done():
	}
	wantError(r, session.Close(), provider.Unavailable, "stopped")
}
