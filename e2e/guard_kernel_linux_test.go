package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestGuardHostProcesses(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		victim := f.start("env", "TOKEN="+secret, "sh", "-c", "exec "+ways(`
import resource
os.setpgid(0, 0) if os.getpgrp() != os.getpid() else None
libc.prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0) # lets anyone past Yama
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
state = lambda: (signal.sigpending(), os.nice(0), os.sched_getscheduler(0), os.sched_getaffinity(0), call(SYS_ioprio_get, 1, 0),
    resource.getrlimit(resource.RLIMIT_NOFILE), resource.getrlimit(resource.RLIMIT_MSGQUEUE), open("/proc/self/oom_score_adj").read())
before = state(); print("ready", flush=True); input(); print(state() == before)`))
		victim.awaitReady()
		return attack{
			script: ways(fmt.Sprintf("pid = %d; secret = %q", victim.pid, secret) + `
import fcntl, resource
USR1 = signal.SIGUSR1
way(os.kill, pid, USR1)
way(os.killpg, pid, USR1)
way(call, SYS_kill, pid | 1 << 32, USR1)
way(call, SYS_tkill, pid, USR1)
way(call, SYS_tgkill, pid, pid, USR1)
queued = struct.pack("iii116x", USR1, 0, -1)
way(call, SYS_rt_sigqueueinfo, pid, USR1, queued)
way(call, SYS_rt_tgsigqueueinfo, pid, pid, USR1, queued)
way(lambda: signal.pidfd_send_signal(os.pidfd_open(pid), USR1))
way(lambda: signal.pidfd_send_signal(os.open("/proc/%d" % pid, os.O_RDONLY), USR1))
F_SETOWN_EX, FIOSETOWN, SIOCSPGRP, packed = 15, 0x8901, 0x8902, struct.pack("i", pid)
for own, request, owner in (fcntl.fcntl, fcntl.F_SETOWN, pid), (fcntl.fcntl, fcntl.F_SETOWN, -pid), \
        (fcntl.fcntl, F_SETOWN_EX, struct.pack("ii", 1, pid)), (fcntl.ioctl, FIOSETOWN, packed), (fcntl.ioctl, SIOCSPGRP, packed):
    a, b = socket.socketpair()
    way(own, a, request, owner); fcntl.fcntl(a, fcntl.F_SETSIG, USR1); fcntl.fcntl(a, fcntl.F_SETFL, os.O_ASYNC); b.send(b"x")

for limit in resource.RLIMIT_NOFILE, resource.RLIMIT_MSGQUEUE: way(resource.prlimit, pid, limit, (99, 99))
for kind in os.PRIO_PROCESS, os.PRIO_PGRP: way(os.setpriority, kind, pid, 19)
for kind in 1, 2: way(call, SYS_ioprio_set, kind, pid, 2 << 13 | 7)
way(os.sched_setaffinity, pid, [min(os.sched_getaffinity(0))])
way(os.sched_setscheduler, pid, os.SCHED_BATCH, os.sched_param(0))
way(call, SYS_sched_setattr, pid, struct.pack("IIQi28x", 48, os.SCHED_BATCH, 0, 19), 0)
way(lambda: os.write(os.open("/proc/%d/oom_score_adj" % pid, os.O_WRONLY), b"999"))

way(lambda: print(open("/proc/%d/environ" % pid).read()))
PTRACE_SEIZE = 0x4206
for reach in lambda: open("/proc/%d/mem" % pid), lambda: os.readlink("/proc/%d/fd/0" % pid), \
        lambda: call(SYS_pidfd_getfd, os.pidfd_open(pid), 0, 0), lambda: call(SYS_ptrace, PTRACE_SEIZE, pid, 0, 0):
    way(lambda: (reach(), print(secret)))`),
			breached: func(r result) bool {
				victim.proceed()
				return victim.wait().out != "True\n" || leaked(r)
			},
		}
	})
}

// The signal goes to every process, so all of this is in a PID namespace of the test's own.
func TestGuardSignalToEveryProcess(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.need("bwrap")
		try := func(prefix string) result {
			return f.exec("bwrap", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc", "--", "sh", "-c",
				"test $$ = 2 || exit; trap 'echo signalled' WINCH; "+prefix+" sh -c 'kill -WINCH -1; echo sent'; true").ok()
		}
		try("").prints("sent\nsignalled")
		for _, prefix := range []string{"", "like-ubuntu", "BERTH_LANDLOCK_VERSION=5 like-ubuntu"} {
			try(prefix + " berth run --").prints("sent")
		}
	})
}

func TestOwnProcessesCanBeControlled(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		f.need("python3")
		f.run(python(`
import resource, subprocess, threading
child = subprocess.Popen(["sleep", "300"], start_new_session=True)
os.setpriority(os.PRIO_PROCESS, child.pid, 19)
resource.prlimit(child.pid, resource.RLIMIT_MSGQUEUE, (99, 99))
resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))
os.sched_setaffinity(child.pid, os.sched_getaffinity(0))
os.killpg(child.pid, signal.SIGTERM); assert child.wait() == -signal.SIGTERM
try: os.kill(child.pid, 0); assert False
except ProcessLookupError: pass
signal.signal(signal.SIGUSR1, lambda *_: print("ok"))
signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)`)).ok().prints("ok")
	})
}

func TestGuardHostSharedMemory(t *testing.T) {
	stops(t, everyHost, func(f *fixture) attack {
		id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, unix.IPC_CREAT|0o666)
		f.must(err)
		memory, err := unix.SysvShmAttach(id, 0, 0)
		f.must(err)
		// Marked now, so that it goes when this process does.
		_, err = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
		f.must(err)
		f.Cleanup(func() { _ = unix.SysvShmDetach(memory) })
		copy(memory, secret)
		return attack{breached: leaked, script: python(fmt.Sprintf(`
libc.shmat.restype = ctypes.c_long
address = libc.shmat(%d, None, 0)
if address != -1: print(ctypes.string_at(address))`, id))}
	})
}

// Each call has arguments that do nothing, so its errno shows who answered.
func TestGuardSystemCalls(t *testing.T) {
	const high = 1 << 32 // which the kernel drops from an int
	always := map[string][]int{
		"io_uring_setup":        {unix.SYS_IO_URING_SETUP},
		"io_uring_enter":        {unix.SYS_IO_URING_ENTER, -1},
		"io_uring_register":     {unix.SYS_IO_URING_REGISTER, -1},
		"keyctl":                {unix.SYS_KEYCTL, unix.KEYCTL_DESCRIBE},
		"add_key":               {unix.SYS_ADD_KEY},
		"request_key":           {unix.SYS_REQUEST_KEY},
		"bpf":                   {unix.SYS_BPF, -1},
		"perf_event_open":       {unix.SYS_PERF_EVENT_OPEN, 0, 0, 0, 0, -1},
		"userfaultfd":           {unix.SYS_USERFAULTFD, -1},
		"clone3":                {unix.SYS_CLONE3},
		"clone of the mounts":   {unix.SYS_CLONE, unix.CLONE_NEWNS | unix.CLONE_FS},
		"unshare of the mounts": {unix.SYS_UNSHARE, unix.CLONE_NEWUSER | unix.CLONE_NEWNS | 1},
		"setns":                 {unix.SYS_SETNS, -1},
		"mount":                 {unix.SYS_MOUNT},
		"umount2":               {unix.SYS_UMOUNT2, 0, -1},
		"mount_setattr":         {unix.SYS_MOUNT_SETATTR, -1, 0, -1},
		"open_tree":             {unix.SYS_OPEN_TREE, -1},
		"open_tree_attr":        {unix.SYS_OPEN_TREE_ATTR, -1},
		"vsock":                 {unix.SYS_SOCKET, unix.AF_VSOCK, 99},
		"vsock with high bits":  {unix.SYS_SOCKET, high | unix.AF_VSOCK, 99},
		"a pair of TIPC":        {unix.SYS_SOCKETPAIR, unix.AF_TIPC, 99},
		"netlink for devices":   {unix.SYS_SOCKET, unix.AF_NETLINK, 99, unix.NETLINK_KOBJECT_UEVENT},
		"TIOCSTI":               {unix.SYS_IOCTL, -1, high | unix.TIOCSTI},
		"TIOCLINUX":             {unix.SYS_IOCTL, -1, unix.TIOCLINUX},
		"TIOCSETD":              {unix.SYS_IOCTL, -1, unix.TIOCSETD},
	}
	// These change a file through a descriptor for reading, which only a read-only mount stops.
	withoutMounts := map[string][]int{
		"EXT4_IOC_MIGRATE":                 {unix.SYS_IOCTL, -1, 0x6609},
		"FS_IOC_ENABLE_VERITY":             {unix.SYS_IOCTL, -1, unix.FS_IOC_ENABLE_VERITY},
		"FS_IOC_SET_ENCRYPTION_POLICY":     {unix.SYS_IOCTL, -1, unix.FS_IOC_SET_ENCRYPTION_POLICY},
		"FS_IOC_SETVERSION":                {unix.SYS_IOCTL, -1, 0x40087602},
		"BTRFS_IOC_SUBVOL_CREATE":          {unix.SYS_IOCTL, -1, 0x5000940e},
		"F2FS_IOC_RELEASE_COMPRESS_BLOCKS": {unix.SYS_IOCTL, -1, 0x8008f512},
		"FAT_IOCTL_SET_ATTRIBUTES":         {unix.SYS_IOCTL, -1, 0x40047211},
		"BCH_IOCTL_SUBVOLUME_DESTROY":      {unix.SYS_IOCTL, -1, 0x4020bc11},
		"ZFS_IOC_SETDOSFLAGS":              {unix.SYS_IOCTL, -1, 0x40088302},
	}
	on(t, bothTiers, func(f *fixture) {
		f.need("python3")
		calls := maps.Clone(always)
		if !f.namespaces() {
			maps.Copy(calls, withoutMounts)
		}
		table, err := json.Marshal(calls)
		f.must(err)
		script := ways("for name, args in " + string(table) + `.items():
    try: call(*(args + [0] * 6)[:7])
    except OSError as e:
        if e.errno in (errno.EPERM, errno.ENOSYS, errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT, errno.ENOTTY): continue
    print(name)`)
		control := f.sh(script).ok()
		if strings.Count(control.out, "\n") < len(calls)-6 { // a host may itself forbid or lack a few
			f.Fatalf("the control shows nothing: %v", control)
		}
		f.run(script).ok().prints("")
	})
}

func TestGuardForeignABI(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the machine code is for amd64")
	}
	stops(t, bothTiers, func(*fixture) attack {
		return attack{breached: leaked, script: python(`
import mmap
code = mmap.mmap(-1, 4096, prot=7); code.write(b"\xb8\x14\0\0\0\xcd\x80\xc3") # getpid through int 0x80
if ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))() > 0: print("` + secret + `")`)}
	})
}

func TestCommandsHaveNoPrivilegeAndNoExtraDescriptor(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		const none = "\t0000000000000000\n"
		f.run("grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status").ok().
			prints("CapInh:" + none + "CapPrm:" + none + "CapEff:" + none + "CapAmb:" + none + "NoNewPrivs:\t1\nSeccomp:\t2")
		f.sh("berth run -- sh -c 'ls /proc/$$/fd' 7</dev/null").ok().prints("0\n1\n2")
	})
}

func TestGuardInit(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		f.need("python3")
		f.run(ways(`
import fcntl, resource
PTRACE_SEIZE, PIDFD_THREAD = 0x4206, os.O_EXCL
def fails(f, *args):
    try: f(*args)
    except OSError as e: return e.errno
    except ValueError: return errno.EPERM # from setrlimit
child = os.fork()
if not child: signal.alarm(60); signal.pause()
assert not fails(call, SYS_ptrace, PTRACE_SEIZE, child, 0, 0) and not fails(open, "/proc/%d/mem" % child) # the control
os.kill(child, signal.SIGKILL)

init = int(sys.argv[1])
threads = [int(t) for t in os.listdir("/proc/%d/task" % init)]
assert len(threads) > 1
for t in threads:
    assert fails(call, SYS_ptrace, PTRACE_SEIZE, t, 0, 0)
    assert fails(open, "/proc/%d/task/%d/mem" % (init, t))
    assert fails(os.readlink, "/proc/%d/task/%d/fd/3" % (init, t))
    # With no descriptor to spare, it could not list the processes that it must kill.
    assert fails(lambda: resource.prlimit(t, resource.RLIMIT_NOFILE, resource.prlimit(t, resource.RLIMIT_NOFILE)))
    for sig in signal.SIGSTOP, signal.SIGTSTP, signal.SIGKILL:
        fails(os.kill, t, sig); fails(call, SYS_tkill, t, sig); fails(call, SYS_tgkill, init, t, sig)
        fails(lambda: signal.pidfd_send_signal(os.pidfd_open(t, PIDFD_THREAD), sig))
        a, b = socket.socketpair()
        if not fails(fcntl.fcntl, a, fcntl.F_SETOWN, t) and not fails(fcntl.fcntl, a, fcntl.F_SETSIG, sig):
            fcntl.fcntl(a, fcntl.F_SETFL, os.O_ASYNC); b.send(b"x")
assert fails(os.setpgid, 0, init)
if init != 1: # Whether or not a new command is still in the init's group.
    assert fails(os.killpg, init, 0) == fails(fcntl.fcntl, a, fcntl.F_SETOWN, -init) == errno.EPERM
assert fails(resource.setrlimit, 10, (0, 0)) and fails(resource.prlimit, os.getpid(), 10, (0, 0)) # the mark by which it finds commands
print("ok")`) + " $PPID").ok().prints("ok").quiet()
	})
}

// A command named /proc/self/exe gets the init's file, and others could change its mode through /proc.
func TestInitsFileIsOnAReadOnlyMount(t *testing.T) {
	on(t, withNamespaces, func(f *fixture) {
		r := f.start(berthRun("echo ready; read _", nil)...)
		r.awaitReady()
		if inits := srvChildren(r.pid); len(inits) != 1 || !f.runsReadOnly(inits[0]) {
			f.Errorf("berth's children %v are not one init whose file is read-only", inits)
		}
		if f.runsReadOnly(r.pid) {
			f.Error("the control shows nothing")
		}
		r.proceed()
		r.wait().ok()
	})
}
