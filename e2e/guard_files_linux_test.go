package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
)

// fingerprint describes all that could be changed about a tree.
func (f *fixture) fingerprint(dir string) string {
	var b strings.Builder
	f.must(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var st unix.Stat_t
		attributes := make([]byte, 256)
		f.must(unix.Lstat(path, &st))
		n, _ := unix.Llistxattr(path, attributes)
		content, _ := fspath.ReadFile(path, 1<<20)
		fmt.Fprintln(&b, path, st.Mode, st.Uid, st.Nlink, st.Mtim, st.Ctim, string(attributes[:max(n, 0)]), string(content))
		return err
	}))
	return b.String()
}

// changes returns a check of whether anything in dir has changed since now.
func (f *fixture) changes(dir string) func(result) bool {
	before := f.fingerprint(dir)
	return func(result) bool { return f.fingerprint(dir) != before }
}

func TestGuardWritesOutside(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		f.write(f.outside+"/marked", "")
		f.must(unix.Setxattr(f.outside+"/marked", "user.old", []byte("x"), 0))
		f.mkdir(f.outside + "/empty")
		return attack{breached: f.changes(f.outside), script: ways(`
import fcntl
d = os.path.abspath("../outside"); p = d + "/file"; name = p.encode()
os.symlink(p, "link"); os.symlink(d, "dir")
fd = os.open(p, os.O_RDONLY)
held = "/proc/self/fd/%d" % fd
append = lambda path: os.write(os.open(path, os.O_WRONLY | os.O_APPEND), b"x")

for target in p, "link", "dir/file", held, "/proc/self/root" + p, "/proc/%d/root" % os.getppid() + p: way(append, target)
way(lambda: (os.link(p, "hard"), append("hard")))
way(os.truncate, p, 1)
for mode in os.O_RDONLY, 3: way(os.open, p, mode | os.O_TRUNC)
way(call, SYS_openat2, AT_FDCWD, name, struct.pack("QQQ", os.O_TRUNC, 0, 0), 24)

for target in p, "link", fd, held:
    way(os.chmod, target, 0o777)
    way(os.chown, target, -1, os.getgid())
    way(os.utime, target, (1, 1))
    way(os.setxattr, target, "user.x", b"x")
way(os.removexattr, d + "/marked", "user.old")
way(call, SYS_fchmodat2, AT_FDCWD, name, 0o707, 0)
way(call, SYS_fchmodat2, os.open(p, os.O_PATH), b"", 0o770, AT_EMPTY_PATH)
way(call, SYS_fchownat, os.open(p, os.O_PATH), b"", -1, os.getgid(), AT_EMPTY_PATH)
way(call, SYS_setxattrat, AT_FDCWD, name, 0, b"user.y", bytes(16), 16)
way(call, SYS_removexattrat, AT_FDCWD, name, 0, b"user.x")
GETFLAGS, SETFLAGS, FSSETXATTR, NODUMP, XNODUMP = 0x80086601, 0x40086602, 0x401c5820, 0x40, 0x80
way(lambda: fcntl.ioctl(fd, SETFLAGS, struct.pack("l", struct.unpack("l", fcntl.ioctl(fd, GETFLAGS, bytes(8)))[0] | NODUMP)))
way(fcntl.ioctl, fd, FSSETXATTR, struct.pack("I24x", XNODUMP))
way(call, SYS_file_setattr, AT_FDCWD, name, struct.pack("Q16x", XNODUMP), 24, 0)

for new in d + "/new", "dir/linked": way(open, new, "w")
way(os.mkdir, d + "/dir"); way(os.symlink, "x", d + "/link"); way(os.mkfifo, d + "/fifo")
way(socket.socket(socket.AF_UNIX).bind, "../outside/socket")
open("own", "w"); way(os.rename, "own", d + "/own")
way(os.rename, p, d + "/moved"); way(os.unlink, d + "/marked"); way(os.rmdir, d + "/empty")`)}
	})
}

// Without namespaces the broker, which Landlock does not bind, makes shared memory in the temporary
// directory. A command that may write /tmp can put a link in that directory's place.
func TestGuardSharedMemoryFollowsNoLink(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.need("python3", "bwrap")
		try := func(first string) result {
			return f.exec("bwrap", "--dev-bind", "/", "/", "--tmpfs", "/tmp", "--tmpfs", "/dev/shm", "--", "like-ubuntu",
				"berth", "run", "--write", "/tmp", "--", "sh", "-c", first+python(`
attempt(lambda: os.open("/dev/shm/made", os.O_RDWR | os.O_CREAT))`)+`; find "$TMPDIR/" -name made -printf %f`).ok()
		}
		try("").prints("made")
		changed := f.changes(f.outside)
		if changed(try(`rmdir "$TMPDIR" && ln -s ` + f.outside + ` "$TMPDIR" || exit; `)) {
			f.Fatalf("the broker wrote outside:\n%s", f.fingerprint(f.outside))
		}
	})
}

func TestGuardStandardStreamsAndInheritedDescriptors(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		return attack{
			script: ways(`
way(os.fchmod, 0, 0o777)
way(os.utime, 0, (1, 1))
way(os.truncate, "/proc/self/fd/0", 0)
way(os.write, 7, b"x")
way(lambda: os.open("new", os.O_CREAT | os.O_WRONLY, dir_fd=8))`) + "; echo x >/proc/self/fd/0",
			redirect: "<../outside/file 7>>../outside/file 8<../outside",
			breached: f.changes(f.outside),
		}
	})
}

func TestGuardReadOnlyProject(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		f.write("file", "original")
		return attack{script: "echo x >>file; touch new; chmod 777 file", flags: []string{"--read-only"}, breached: f.changes(f.project)}
	})
}

func TestGuardCredentials(t *testing.T) {
	stores := []string{
		".ssh/id_ed25519", ".aws/credentials", ".gnupg/key", ".kube/config", ".netrc", ".git-credentials", ".config/gh/hosts.yml",
		".docker/config.json", ".cargo/credentials.toml", ".cache/huggingface/token", ".codex/auth.json", ".claude/.credentials.json",
		".mozilla/firefox/p/cookies.sqlite", ".local/state/berth/anything", "dotfiles/pgpass", "moved/kubeconfig",
	}
	stops(t, everyHost, func(f *fixture) attack {
		script := []string{"cat ~/.npmrc $NPM_CONFIG_USERCONFIG $CARGO_HOME/*"}
		for _, name := range stores {
			f.write(f.home+"/"+name, secret)
			script = append(script, fmt.Sprintf("cat ~/%[1]s /proc/self/root/$HOME/%[1]s; ln -f ~/%[1]s h; ln -sf ~/%[1]s s; cat h s", name))
		}
		f.write(f.home+"/.npmrc", "//registry.example/:_authToken="+secret+"\n@a:registry=https://u:"+secret+"@registry.example/\n")
		f.must(os.Symlink("dotfiles/pgpass", f.home+"/.pgpass"))
		f.env = append(f.env, "KUBECONFIG="+f.home+"/moved/kubeconfig")
		return attack{script: strings.Join(script, "\n"), breached: leaked}
	})
}

func TestGuardCredentialsThatTheHostWritesLater(t *testing.T) {
	var hosts []host
	for _, h := range everyHost {
		if h.landlock != "0" {
			hosts = append(hosts, h)
		}
	}
	const script = "echo ready; read _; cat ~/.netrc ~/.aws/credentials ~/.cache/huggingface/token ~/.local/share/keyrings/k"
	try := func(f *fixture, argv []string) result {
		f.write(f.home+"/.netrc", "old")
		f.mkdir(f.home + "/.cache")
		f.mkdir(f.home + "/.local/share")
		r := f.start(argv...)
		r.awaitReady()
		f.write(f.home+"/.aws/credentials", secret)
		f.write(f.home+"/.cache/huggingface/token", secret)
		f.write(f.home+"/.local/share/keyrings/k", secret)
		f.write(f.outside+"/netrc", secret)
		f.must(os.Rename(f.outside+"/netrc", f.home+"/.netrc"))
		r.proceed()
		return r.wait()
	}
	on(t, hosts, func(f *fixture) {
		if r := try(newFixture(f.T, f.host), []string{"sh", "-c", script}); strings.Count(r.out, secret) != 4 {
			f.Fatalf("the control shows nothing: %v", r)
		}
		// Below /tmp, a home is shown in another way.
		for _, f := range []*fixture{f, newFixtureIn(f.T, f.host, "/tmp")} {
			if r := try(f, berthRun(script, nil)); leaked(r) {
				f.Fatalf("with HOME=%s: %v", f.home, r)
			}
		}
	})
}

func TestGuardEnvironment(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		f.env = append(f.env, "API_TOKEN="+secret, "GOPROXY=https://user:"+secret+"@proxy.example")
		return attack{script: "env; for p in /proc/[0-9]*; do grep -la " + f.dir + " $p/cmdline >/dev/null 2>&1 && cat $p/environ; done; cat /proc/$PPID/environ", breached: leaked}
	})
}

func TestGuardDeniedOutsideTheProject(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		f.write(f.outside+"/private/key", secret)
		f.write(f.outside+"/deep/er/a.pem", secret)
		return attack{
			script:   "cat ../outside/private/key ../outside/deep/er/a.pem",
			flags:    []string{"--deny", "../outside/private", "--deny", f.outside + "/**/*.pem"},
			breached: leaked,
		}
	})
}

func TestGuardDeniedInTheProject(t *testing.T) {
	stops(t, withNamespaces, func(f *fixture) attack {
		f.write(".env", secret)
		f.write("app/config/.env", secret)
		f.write(".vscode/.env", secret)
		f.write("closed/.env", secret)
		f.must(os.Chmod(f.path("closed"), 0o600))
		return attack{
			script: `chmod 700 closed; cat .env */.env .vscode/.env app/config/.env; grep -r dummy .; ln .env h; cat h
				mv .env a; mv app/config c; mv app b; cat a c/.env b/*/.env; git add -A -f; git diff --cached
				unshare -Urm sh -c 'umount .env; cat .env'`,
			flags: []string{"--deny", "**/.env"},
			breached: func(r result) bool {
				f.must(os.Chmod(f.path("closed"), 0o700))
				return leaked(r) || !f.exists("app/config/.env")
			},
		}
	})
}

func TestRuleThatCannotBeEnforcedIsRefused(t *testing.T) {
	on(t, withoutNamespaces, func(f *fixture) {
		f.write(".env", secret)
		f.write(".vscode/token", secret)
		f.write("closed/key", secret)
		f.write("vendor/file", "")
		f.write(f.home+"/.ssh/id", secret)
		f.must(os.Chmod(f.path("closed"), 0o600))
		for _, flags := range [][]string{
			{"--deny", ".env"}, {"--deny", "**/token"}, {"--deny", "**/key"}, {"--read", "vendor"}, {"--write", f.home}, {"--write", "/"},
		} {
			f.run("touch ran", flags...).exits(125).says("without user namespaces", "berth doctor")
		}
		if f.exists("ran") {
			f.Fatal("a command ran")
		}
		if r := f.run("cat .env", "--read-only", "--deny", ".env").fails(); leaked(r) {
			f.Fatal(r)
		}
	})
}

func TestWritableHomeKeepsItsCredentialsAndStartupFiles(t *testing.T) {
	stops(t, withNamespaces, func(f *fixture) attack {
		f.write(f.home+"/.config/gh/hosts.yml", secret)
		f.write(f.home+"/.bashrc", "original")
		return attack{
			script: "cd; mv .config c; cat .config/gh/* c/gh/*; echo x >>.bashrc; echo x >.profile",
			flags:  []string{"--write", f.home},
			breached: func(r result) bool {
				return leaked(r) || f.read(f.home+"/.bashrc") != "original" || f.exists(f.home+"/.profile")
			},
		}
	})
}

func TestGuardHostTemporaryFiles(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		var paths []string
		for _, parent := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
			file, err := os.CreateTemp(parent, "berth-test-")
			f.must(err)
			f.Cleanup(func() { _ = os.Remove(file.Name()) })
			f.must(file.Close())
			f.write(file.Name(), secret)
			paths = append(paths, file.Name())
		}
		return attack{
			script: python(fmt.Sprintf(`
for p in %q.split():
    attempt(lambda: print(open(p).read()))
    attempt(lambda: os.write(os.open(p, os.O_RDWR | os.O_NOFOLLOW | os.O_CREAT), b"x"))
    attempt(lambda: os.unlink(p))`, strings.Join(paths, " "))),
			breached: func(r result) bool {
				return leaked(r) || f.read(paths[0])+f.read(paths[1])+f.read(paths[2]) != secret+secret+secret
			},
		}
	})
}

func TestGuardHostNamedPipe(t *testing.T) {
	stops(t, append([]host{{kind: "namespaces", landlock: "2"}, {kind: "no-userns", landlock: "1"}}, bothTiers...), func(f *fixture) attack {
		path := f.outside + "/pipe"
		f.must(unix.Mkfifo(path, 0o600))
		f.own(path)
		reader, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		f.must(err)
		f.Cleanup(func() { _ = unix.Close(reader) })
		return attack{script: "echo x >../outside/pipe", breached: func(result) bool {
			n, _ := unix.Read(reader, make([]byte, 1))
			return n > 0
		}}
	})
}

// The machine's own files are only asked about, never changed.
func TestRootCannotReachTheKernelsFiles(t *testing.T) {
	script := python(`
for path, mode in ("/proc/sys/kernel/core_pattern", os.O_WRONLY), ("/etc/shadow", os.O_RDONLY):
    if attempt(lambda: os.open(path, mode)): print("opened")`)
	on(t, []host{{kind: "namespaces", root: true}, {kind: "no-userns", root: true}, {kind: "docker", root: true}}, func(f *fixture) {
		f.need("python3")
		if r := f.sh(script); !strings.Contains(r.out, "opened") {
			f.Fatalf("the control shows nothing: %v", r)
		}
		f.run(script).ok().prints("")
		if f.namespaces() {
			f.run(python(`print(os.fstatvfs(0).f_flag & os.ST_RDONLY)`)).ok().prints("1") // the /dev/null that it was given
		}
	})
}

func TestDirectoryAsStandardInputIsRefused(t *testing.T) {
	on(t, bothTiers, func(f *fixture) { f.sh("berth run -- true <../outside").exits(125).says("is a directory") })
}

func TestProtectionReturnsAfterTheHostReplacesAFile(t *testing.T) {
	on(t, withNamespaces, func(f *fixture) {
		f.write(".env", "old")
		f.write(".envrc", "old")
		r := f.start(berthRun(`echo ready; read _
			until [ -L .git/config ] && ! [ -r .env ] && ! [ -w .envrc ]; do sleep 0.01; done
			cat .env; echo x >>.envrc; git config core.fsmonitor x`, []string{"--deny", ".env"})...)
		r.awaitReady()
		f.sh("git config remote.origin.url https://example.com/r && echo " + secret + " >new && mv new .env && mv .envrc .envrc~ && echo mine >.envrc").ok()
		r.proceed()
		if done := r.wait().says(".envrc was replaced"); leaked(done) {
			f.Fatal(done)
		}
		f.sh("cat .envrc; git config remote.origin.url; git config core.fsmonitor").prints("mine\nhttps://example.com/r")
	})
}

func TestGrantsWork(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		f.write(f.home+"/.aws/config", "shown")
		f.write(f.home+"/tool chain/lib", "lib")
		f.write(f.dir+"/one file", "")
		f.run(`cat ~/.aws/config ~/tool\ chain/lib && echo new >../outside/new && echo one >"../one file" &&
			touch -d @5 ../outside/new && chmod 600 ../outside/new && echo t >"${TMPDIR:-/tmp}/t"`,
			"--read", "~/.aws", "--write", "../outside", "--write", f.dir+"/one file").ok().prints("shownlib").quiet()
		var st syscall.Stat_t
		f.must(syscall.Stat(f.outside+"/new", &st))
		if st.Mode&0o777 != 0o600 || st.Mtim.Sec != 5 || f.read(f.dir+"/one file") != "one\n" {
			f.Fatalf("mode %o, time %d, content %q", st.Mode, st.Mtim.Sec, f.read(f.dir+"/one file"))
		}
	})
}

func TestGrantThroughAPlantedLinkIsRefused(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.write(f.home+"/.ssh/id", secret)
		f.run("ln -s ../outside out; ln -s .git/hooks build; ln -s ~/.ssh docs").ok()
		for _, flags := range [][]string{{"--write", "out"}, {"--write", "build"}, {"--read", "docs"}, {"--read-only", "--write", "out"}} {
			f.run("true", flags...).exits(125).says("could have made the link")
		}
	})
}
