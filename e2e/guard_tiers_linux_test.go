package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/landlock"
)

// abilities tries what the threat model's tables of tiers and of versions list.
const abilities = `
name, host_pid = sys.argv[1], sys.argv[2]
def shared_memory():
    fd = checked(libc.shm_open(name.encode(), os.O_RDWR | os.O_CREAT, 0o600)); checked(libc.shm_unlink(name.encode()))
def udp():
    s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("127.0.0.1", 0)); s.sendto(b"x", s.getsockname()); s.recv(1)
def message_queue():
    checked(libc.mq_open(b"/" + name.encode(), os.O_RDWR | os.O_CREAT, 0o600, None)); libc.mq_unlink(b"/" + name.encode())
def directory_in(parent): os.mkdir(parent + "/" + name); os.rmdir(parent + "/" + name)
def rename(): os.mkdir("d"); open("d/f", "w"); os.rename("d/f", "f")
def has(text, part):
    if part not in text: raise OSError()
for ability, f in {
    "/tmp": lambda: directory_in("/tmp"),
    "TMPDIR": lambda: directory_in(os.environ.get("TMPDIR", "/tmp")),
    "/dev/shm": lambda: directory_in("/dev/shm"),
    "shm_open": shared_memory,
    "UDP": udp,
    "IPv6": lambda: socket.socket(socket.AF_INET6),
    "Unix datagrams": lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
    "hidden names": lambda: has(os.listdir(os.path.expanduser("~/.ssh")), "id"),
    "the host's processes": lambda: has(open("/proc/%s/cmdline" % host_pid).read(), sys.argv[3]),
    "System V IPC": lambda: libc.shmctl(checked(libc.shmget(0, 1, 0o600)), 0, None),
    "message queues": message_queue,
    "renames": rename,
    "user namespaces": lambda: checked(libc.unshare(0x10000000)),
}.items():
    try: f(); print(ability)
    except OSError: pass`

func TestTiersDifferAsTheThreatModelSays(t *testing.T) {
	try := func(f *fixture, prefix string) result {
		f.need("python3")
		f.write(f.home+"/.ssh/id", secret)
		return f.sh(fmt.Sprintln(prefix, ways(abilities), "berth-test-"+filepath.Base(f.dir), os.Getpid(), quote(os.Args[0]))).ok()
	}
	t.Run("unconfined", func(t *testing.T) {
		t.Parallel()
		if r := try(newFixture(t, ordinary[0]), ""); strings.Count(r.out, "\n") != strings.Count(abilities, "\n    \"") {
			t.Fatalf("the control cannot do everything: %v", r)
		}
	})
	on(t, everyHost, func(f *fixture) {
		version, private := landlock.Version(), f.namespaces()
		if limit, err := strconv.Atoi(f.landlock); err == nil {
			version = min(version, limit)
		}
		r := try(f, "berth run --")
		for ability, want := range map[string]bool{
			"/tmp": private, "TMPDIR": true, "/dev/shm": private, "shm_open": true, "UDP": private,
			"hidden names": !private, "the host's processes": !private,
			"System V IPC": private, "message queues": private && version < 2, "user namespaces": private,
			"Unix datagrams": version >= 9, "IPv6": private || version >= 4, "renames": private || version >= 2,
		} {
			if got := strings.Contains("\n"+r.out, "\n"+ability+"\n"); got != want {
				f.Errorf("%s: got %t, want %t", ability, got, want)
			}
		}
	})
}
