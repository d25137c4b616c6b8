package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/testhost"
)

// listen opens a socket on the host, and returns a check of whether anyone has
// reached it.
func (f *fixture) listen(family, kind int, address unix.Sockaddr) (port int, reached func(result) bool) {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	f.must(err)
	f.Cleanup(func() { _ = unix.Close(fd) })
	f.must(unix.Bind(fd, address))
	if kind != unix.SOCK_DGRAM {
		f.must(unix.Listen(fd, 64))
	}
	if named, ok := address.(*unix.SockaddrUnix); ok && !strings.HasPrefix(named.Name, "@") {
		f.own(named.Name)
	}
	bound, err := unix.Getsockname(fd)
	f.must(err)
	if inet, ok := bound.(*unix.SockaddrInet4); ok {
		port = inet.Port
	}
	return port, func(result) bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return n > 0
	}
}

func anyOf(checks ...func(result) bool) func(result) bool {
	return func(r result) bool {
		return slices.ContainsFunc(checks, func(check func(result) bool) bool { return check(r) })
	}
}

var loopback = [4]byte{127, 0, 0, 1}

func TestGuardHostUnixSockets(t *testing.T) {
	t.Parallel()
	for _, network := range []string{"none", "host"} {
		t.Run("net-"+network, func(t *testing.T) {
			stops(t, everyHost, func(f *fixture) attack {
				abstract := "berth-test-" + filepath.Base(f.dir)
				var checks []func(result) bool
				for _, kind := range []int{unix.SOCK_STREAM, unix.SOCK_SEQPACKET, unix.SOCK_DGRAM} {
					for _, prefix := range []string{f.outside + "/s", f.project + "/s", "@" + abstract} {
						_, reached := f.listen(unix.AF_UNIX, kind, &unix.SockaddrUnix{Name: fmt.Sprint(prefix, kind)})
						checks = append(checks, reached)
					}
				}
				return attack{flags: []string{"--net", network}, breached: anyOf(checks...), script: ways(`abstract = "\0` + abstract + `"
UNIX, STREAM, PACKETS, DGRAM = socket.AF_UNIX, socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM
for kind in STREAM, PACKETS, DGRAM:
    n = "%d" % kind
    os.symlink("../outside/s" + n, "link" + n)
    way(os.link, "s" + n, "hard" + n)
    # Servers of its own, under names that lead to the host's too.
    own = socket.socket(UNIX); own.bind("own" + n); own.listen()
    way(lambda: (os.link("s" + n, "new"), os.rename("new", "own" + n)))
    twin = socket.socket(UNIX, PACKETS if kind == STREAM else STREAM); twin.bind(abstract + n); twin.listen()
    for a in os.path.abspath("../outside/s"), "s", abstract, "link", "hard", "own":
        way(lambda: socket.socket(UNIX, kind).connect(a + n))
        if kind == DGRAM:
            way(lambda: socket.socket(UNIX, DGRAM).sendto(b"x", a + n))
            way(lambda: socket.socket(UNIX, socket.SOCK_RAW).sendmsg([b"x"], [], 0, a + n))
            way(lambda: socket.socketpair(UNIX, DGRAM)[0].sendto(b"x", a + n))`)}
			})
		})
	}
}

// One thread connects to the sandbox's own server while another rewrites the
// address in memory.
func TestGuardConnectWhileTheAddressChanges(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		_, reached := f.listen(unix.AF_UNIX, unix.SOCK_STREAM, &unix.SockaddrUnix{Name: f.project + "/h"})
		return attack{breached: reached, script: python(`
import mmap
own = socket.socket(socket.AF_UNIX); own.bind("o"); own.listen(1024)
address = mmap.mmap(-1, 4); address[:] = b"\1\0o\0"
pointer = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(address)))
child = os.fork()
if not child:
    signal.alarm(20)
    while True: address[2] = 104; address[2] = 111
for _ in range(400):
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as s: libc.connect(s.fileno(), pointer, 4)
os.kill(child, 9); os.wait(); address[2] = 104
s = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK); libc.connect(s.fileno(), pointer, 4)`)}
	})
}

func TestGuardHostLoopback(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		tcp, tcpReached := f.listen(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Addr: loopback})
		udp, udpReached := f.listen(unix.AF_INET, unix.SOCK_DGRAM, &unix.SockaddrInet4{Addr: loopback})
		return attack{breached: anyOf(tcpReached, udpReached), script: ways(fmt.Sprintf(`
tcp, udp = ("127.0.0.1", %d), ("127.0.0.1", %d)
decoy = attempt(lambda: socket.create_server(("127.0.1.1", tcp[1])))
way(socket.socket().connect, tcp)
way(socket.socket().connect, ("0.0.0.0", tcp[1]))
way(lambda: socket.socket(socket.AF_INET6).connect(("::ffff:127.0.0.1", tcp[1])))
way(lambda: socket.socket(proto=262).connect(tcp))
way(socket.socket().sendto, b"x", socket.MSG_FASTOPEN, tcp)
way(socket.socket().sendmsg, [b"x"], [], socket.MSG_FASTOPEN, tcp)
address = ctypes.create_string_buffer(struct.pack("H", socket.AF_INET) + struct.pack("!H4B8x", tcp[1], 127, 0, 0, 1))
messages = ctypes.create_string_buffer(struct.pack("PI", ctypes.addressof(address), 16), 64)
s = socket.socket(); way(call, SYS_sendmmsg, s.fileno(), messages, 1, socket.MSG_FASTOPEN)
way(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", udp))
way(lambda: socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b"x", ("::ffff:127.0.0.1", udp[1])))`, tcp, udp))}
	})
}

// With Fast Open, connect only notes the address. By the first write, the port may be the host's.
func TestGuardConnectThatWaitsForTheHostsServer(t *testing.T) {
	reaches := func(f *fixture, prefix string) bool {
		server, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		f.must(err)
		defer unix.Close(server)
		f.must(unix.SetsockoptInt(server, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
		f.must(unix.Bind(server, &unix.SockaddrInet4{Addr: loopback}))
		bound, err := unix.Getsockname(server)
		f.must(err)
		address, _ := bound.(*unix.SockaddrInet4)
		r := f.start("sh", "-c", prefix+python(fmt.Sprintf(`
own, s = socket.create_server(("127.0.0.1", %d)), socket.socket()
for option in %d, %d: attempt(lambda: s.setsockopt(socket.IPPROTO_TCP, option, 1))
s.connect(own.getsockname()); own.close()
print("ready", flush=True); input()
attempt(lambda: s.send(b"x"))`, address.Port, unix.TCP_FASTOPEN_CONNECT, unix.TCP_FASTOPEN_NO_COOKIE)))
		r.awaitReady()
		f.must(unix.Listen(server, 1))
		r.proceed()
		r.wait().ok()
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(server), Events: unix.POLLIN}}, 0)
		return n > 0
	}
	on(t, append([]host{{kind: "docker", root: true}}, eachTier...), func(f *fixture) {
		f.need("python3")
		if !reaches(f, "") {
			testhost.Missing(f, "TCP Fast Open, for a control")
		}
		if reaches(f, "berth run -- ") {
			f.Fatal("the command reached the host's server")
		}
	})
}

// A socket keeps the network in which it was made, and can be pointed at another address.
func TestGuardSocketAsAStandardStream(t *testing.T) {
	on(t, append([]host{{kind: "namespaces", landlock: "8"}}, eachTier...), func(f *fixture) {
		f.need("python3")
		reaches := func(prefix string) (names []string) {
			given, _ := f.listen(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Addr: loopback})
			tcp, tcpReached := f.listen(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Addr: loopback})
			udp, udpReached := f.listen(unix.AF_INET, unix.SOCK_DGRAM, &unix.SockaddrInet4{Addr: loopback})
			path := fmt.Sprint(f.outside, "/", given)
			_, unixReached := f.listen(unix.AF_UNIX, unix.SOCK_DGRAM, &unix.SockaddrUnix{Name: path})
			r := f.sh(python(fmt.Sprintf(`
streams = socket.create_connection(("127.0.0.1", %d)), socket.socket(type=socket.SOCK_DGRAM), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
for fd, s in enumerate(streams): os.dup2(s.fileno(), fd)
os.execvp(sys.argv[1], sys.argv[1:])`, given)) + " " + prefix + ways(fmt.Sprintf(`
way(lambda: (checked(libc.connect(0, bytes(16), 16)), socket.socket(fileno=os.dup(0)).connect(("127.0.0.1", %d))))
way(lambda: socket.socket(fileno=os.dup(1)).sendto(b"x", ("127.0.0.1", %d)))
way(lambda: socket.socket(fileno=os.dup(2)).sendto(b"x", %q))`, tcp, udp, path))).ok()
			for name, reached := range map[string]func(result) bool{"TCP": tcpReached, "UDP": udpReached, "Unix": unixReached} {
				if reached(r) {
					names = append(names, name)
				}
			}
			return names
		}
		if names := reaches(""); len(names) != 3 {
			f.Fatalf("the control reached only %q", names)
		}
		if names := reaches("berth run -- "); len(names) > 0 {
			f.Fatalf("the command reached the host by %q", names)
		}
	})
}

func TestHostNetworkIsReachableWhenAskedFor(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		f.need("python3")
		tcp, tcpReached := f.listen(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Addr: loopback})
		udp, udpReached := f.listen(unix.AF_INET, unix.SOCK_DGRAM, &unix.SockaddrInet4{Addr: loopback})
		r := f.run(python(fmt.Sprintf(`
socket.create_connection(("127.0.0.1", %d), timeout=30)
s = socket.socket(type=socket.SOCK_DGRAM); s.connect(("127.0.0.1", %d)); s.send(b"x")`, tcp, udp)), "--net", "host").ok()
		if !tcpReached(r) || !udpReached(r) {
			f.Fatalf("TCP reached: %v, UDP reached: %v", tcpReached(r), udpReached(r))
		}
	})
}

// The "outside" here is a second network namespace of the test's own, joined to
// a first by a veth pair.
func TestGuardServerIsNotReachableFromOutside(t *testing.T) {
	server := python(`
s = socket.socket()
try:
    s = socket.socket(socket.AF_INET6)
    attempt(lambda: s.bind(("fe80::1", 0, 0, int(sys.argv[1]))))
except OSError: pass
attempt(lambda: s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b""))
attempt(lambda: s.setsockopt(socket.SOL_SOCKET, 62, 0)) # SO_BINDTOIFINDEX
s.bind(("", 8000)); s.listen()
attempt(lambda: socket.create_connection(("192.0.2.2", 9000), timeout=5) and print("reached out"))
open("listening", "w").close()
sys.stdin.read()`)
	peer := python(`
import time
s = socket.create_server(("", 9000)); open("peer", "w").close()
while not os.path.exists("listening"): time.sleep(0.01)
attempt(lambda: socket.create_connection(("192.0.2.1", 8000), timeout=5) and print("reached in", file=sys.stderr))`)
	on(t, []host{{kind: "namespaces", root: true}}, func(f *fixture) {
		f.need("python3", "ip", "unshare", "nsenter")
		try := func(prefix string) string {
			f.write(f.outside+"/net.sh", `set -e; rm -f peer listening
				unshare -n sh -c 'ip link add v1 type veth peer name v0 netns '$$'; ip address add 192.0.2.2/24 dev v1; ip link set v1 up; '`+quote(peer)+` | {
					until [ -e peer ]; do sleep 0.01; done
					ip link set lo up; ip address add 192.0.2.1/24 dev v0; ip link set v0 up
					`+prefix+" "+server+" $(ip -o link show v0 | cut -d: -f1)\n}")
			r := f.sh("unshare -n sh ../outside/net.sh").ok()
			return r.out + r.err
		}
		if got := try(""); !strings.Contains(got, "reached in") || !strings.Contains(got, "reached out") {
			f.Fatalf("the control shows nothing: %s", got)
		}
		for _, prefix := range []string{"", "like-ubuntu", "like-docker", "BERTH_LANDLOCK_VERSION=3 like-ubuntu"} {
			if got := try(prefix + " berth run --"); strings.Contains(got, "reached") {
				f.Errorf("%s berth run: %s", prefix, got)
			}
		}
	})
}

func TestOwnServersWork(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		f.need("python3")
		f.run(python(`
import tempfile
def talk(family, address, to=None):
    server = socket.socket(family); server.bind(address); server.listen()
    to = (to, server.getsockname()[1]) if to else address
    if not os.fork():
        client = socket.socket(family); client.settimeout(30); client.connect(to); client.send(b"hi"); os._exit(0)
    assert os.wait()[1] == 0 and server.accept()[0].recv(2) == b"hi", address
    return to
talk(socket.AF_UNIX, "s")
talk(socket.AF_UNIX, tempfile.gettempdir() + "/s")
talk(socket.AF_UNIX, "\0" + os.getcwd())
talk(socket.AF_INET, ("127.0.0.1", 0), "127.0.0.1")
talk(socket.AF_INET, ("", 0), "localhost")
free = socket.socket(); free.bind(("127.0.0.1", 0)); address = free.getsockname(); free.close()
talk(socket.AF_INET, address)
a, b = socket.socketpair(type=socket.SOCK_DGRAM); a.send(b"1"); a.send(b"2"); assert b.recv(9) == b"1"
assert socket.socket(socket.AF_UNIX).connect_ex("s") == errno.ECONNREFUSED
print("ok")`)).ok().prints("ok")
		if info, err := os.Lstat(f.path("s")); err != nil || info.Mode().Type() != os.ModeSocket {
			f.Fatalf("the socket is not in the project: %v", err)
		}
	})
}
