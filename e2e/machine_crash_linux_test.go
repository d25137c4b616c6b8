package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/testhost"
)

// stepOf names what a system call of pid is about to do, if another process could tell.
func stepOf(pid int, number uint64, args [6]uint64) string {
	switch number {
	case unix.SYS_FSYNC, unix.SYS_FDATASYNC:
		return "sync"
	case unix.SYS_MKDIRAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_SYMLINKAT, unix.SYS_UNLINKAT, unix.SYS_BIND, unix.SYS_CONNECT, unix.SYS_PIDFD_SEND_SIGNAL:
		return strconv.FormatUint(number, 10)
	case unix.SYS_CLONE:
		if args[0]&unix.CLONE_THREAD == 0 {
			return "start a process"
		}
	case unix.SYS_READ, unix.SYS_WRITE:
		if file, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/fd/" + strconv.FormatUint(args[0], 10)); strings.HasPrefix(file, "socket:") || strings.HasPrefix(file, "pipe:") {
			return strconv.FormatUint(number, 10) + file
		}
	}
	return ""
}

// killAt runs berth with args, and kills it as it begins the given step. Like calls in a
// row are one step. It returns false if berth has fewer steps, and so has succeeded.
func (s *site) killAt(step int, args []string) (killed bool) {
	s.Helper()
	runtime.LockOSThread() // a tracer is a thread
	defer runtime.UnlockOSThread()
	cmd := s.command()
	cmd.Path, cmd.Args, cmd.SysProcAttr.Ptrace = testhost.Guest(s), args, true
	log, err := os.Create(s.dir + "/log")
	s.must(err)
	defer log.Close()
	cmd.Stderr = log
	s.must(cmd.Start())
	defer cmd.Wait() //nolint:errcheck // the loop has taken its status
	pid, last := cmd.Process.Pid, ""
	for first := true; ; first = false {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			s.Fatal(err)
		case first:
			s.must(unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL))
		case !status.Stopped() && thread == pid && !killed && status.ExitStatus() != 0:
			s.Fatalf("%v failed by itself: %s", args, s.read(log.Name()))
		case !status.Stopped() && thread == pid:
			return killed
		}
		var pass unix.Signal
		switch sig := status.StopSignal(); sig {
		case unix.SIGTRAP | 0x80:
			if now := enteredStep(thread); now != "" && now != last && !killed {
				if last, step = now, step-1; step == 0 {
					killed = unix.Kill(pid, unix.SIGKILL) == nil
				}
			}
		case unix.SIGTRAP, unix.SIGSTOP, -1:
		default:
			pass = sig
		}
		_ = unix.PtraceSyscall(thread, int(pass)) // fails for a thread that has ended
	}
}

func enteredStep(thread int) string {
	var info struct {
		op     uint8
		_      [23]byte
		number uint64
		args   [6]uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno != 0 || info.op != unix.PTRACE_SYSCALL_INFO_ENTRY {
		return ""
	}
	return stepOf(thread, info.number, info.args)
}

// crashEverywhere kills berth at each step of a command, beside a neighbour's machine of the
// same name and a second one of its own.
func (s *site) crashEverywhere(prepare func(), args []string) {
	// Not the race detector's berth, which is slow to start so often.
	s.env = append(s.env, "PATH="+filepath.Dir(testhost.Guest(s))+":/usr/bin:/bin")
	other := s.neighbour()
	other.up()
	port, _ := other.serve()
	s.exec(s.upArgs("spare")...).ok()
	s.write("work", "mine")
	standing := len(s.remains())

	// A remote machine has several times the steps, most of them reads of one answer, and each try takes seconds.
	step, stride := 1, 3
	if s.provider == "local" {
		stride = 1
	}
	for killed := true; killed; step += stride {
		prepare()
		killed = s.killAt(step, args)
		s.sh("berth gc").ok()
		// Either it has happened, and the machine is whole, or nothing is left of it.
		for _, m := range s.ls() {
			if m.Name == "dev" {
				s.sh("berth exec dev -- true && berth rm dev").ok()
			}
		}
		// A host may finish a request of the dead only now.
		s.eventually("nothing to be left after step "+strconv.Itoa(step), func() bool {
			return len(s.remains()) == standing || s.sh("berth gc").ok().code != 0
		})
	}
	s.Logf("about %d steps", step-stride)
	if machines := s.ls(); step < 6 || len(machines) != 1 || s.read("work") != "mine" {
		s.Fatalf("after %d steps there are %+v, and the project's file has %q", step, machines, s.read("work"))
	}
	s.sh("berth exec spare -- true").ok()
	other.in(perlAsk(port)).ok().prints("answered")
}

func TestKilledAtEachStepOfUp(t *testing.T) {
	at(t, everyProvider, func(s *site) { s.crashEverywhere(func() {}, s.upArgs("dev")) })
}

func TestKilledAtEachStepOfRemoval(t *testing.T) {
	at(t, everyProvider, func(s *site) {
		s.crashEverywhere(func() { s.up(); s.serve() }, []string{"berth", "rm", "dev"})
	})
}

// holdLease is a builder's program: it acquires a machine, and is then killed.
func holdLease(args []string) error {
	var env berth.Environment
	if err := json.Unmarshal([]byte(args[0]), &env); err != nil {
		return err
	}
	lease, err := berth.NewFleet(berth.FleetOptions{}).Acquire(context.Background(), env, berth.Claim{Run: "one"})
	if err != nil {
		return err
	}
	fmt.Println(lease.MachineID)
	_, err = os.Stdin.Read(make([]byte, 1))
	runtime.KeepAlive(lease)
	return err
}

func TestMachinesDoNotOutliveTheirHolder(t *testing.T) {
	at(t, everyProvider, func(s *site) {
		other := s.neighbour()
		other.up()
		s.up()
		env, err := json.Marshal(berth.Environment{Provider: s.provider, Settings: s.ls()[0].Settings})
		s.must(err)
		holder := s.start("hold-lease", string(env))
		id := holder.line()
		held := func() bool {
			return slices.ContainsFunc(s.remains(), func(text string) bool { return strings.Contains(text, id) })
		}
		if s.sh("berth gc").ok().prints(""); !held() {
			s.Fatal("a live program's machine was collected")
		}
		holder.signal(unix.SIGKILL)
		holder.wait()
		// Any berth that acquires a machine sweeps.
		if s.up(); held() || len(s.ls()) != 1 {
			s.Fatalf("the dead program's machine is left: %q", s.remains())
		}
		other.in("true").ok()
	})
}
