// Package seccomp assembles and installs system-call filters.
package seccomp

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Action is what the kernel does with a call.
type Action uint32

// The actions.
const (
	Allow  Action = unix.SECCOMP_RET_ALLOW
	Notify Action = unix.SECCOMP_RET_USER_NOTIF
	// Ignore makes the call succeed without doing anything.
	Ignore Action = unix.SECCOMP_RET_ERRNO

	kill Action = unix.SECCOMP_RET_KILL_PROCESS
)

// Fail makes the call fail with errno.
func Fail(errno unix.Errno) Action { return unix.SECCOMP_RET_ERRNO | Action(errno) }

// Test is a condition on 32 bits of an argument. The kernel reads no more of
// an int, so a filter that compared 64 could be passed by setting the rest.
type Test struct {
	offset      uint32
	mask, value uint32
	negated     bool
}

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

// Masked holds if the bits of arg in mask equal value.
func Masked(arg int, mask, value uint32) Test {
	return Test{offset: uint32(offsetArgs + 8*arg), mask: mask, value: value}
}

// Is holds if arg equals value.
func Is(arg int, value uint32) Test { return Masked(arg, ^uint32(0), value) }

// HasAny holds if arg has one of bits.
func HasAny(arg int, bits uint32) Test { return Not(Masked(arg, bits, 0)) }

// Not inverts t.
func Not(t Test) Test {
	t.negated = !t.negated
	return t
}

// Null holds if the pointer arg is null.
func Null(arg int) []Test {
	high := Is(arg, 0)
	high.offset += 4
	return []Test{Is(arg, 0), high}
}

// Absent is the number of a call that this architecture does not have.
const Absent = ^uint32(0)

// newestKnown is the last call that berth has considered. A later one could be
// a new way out, so it fails as it would on an older kernel.
const newestKnown = unix.SYS_RSEQ_SLICE_YIELD

// Filter allows every call that it has no rule for. Calls of another
// architecture kill the process.
type Filter struct {
	code     map[uint32]program
	notifies bool
	// denies is set if it refuses those calls instead.
	denies bool
}

type program []unix.SockFilter

// On adds a rule: the call gets action if all tests hold. Of a call's rules,
// the first that applies wins.
func (f *Filter) On(call uint32, action Action, tests ...Test) {
	if call == Absent {
		return
	}
	code := program{ret(action)}
	for _, t := range slices.Backward(tests) {
		head := program{load(t.offset)}
		if t.mask != ^uint32(0) {
			head = append(head, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask})
		}
		if t.negated {
			head = append(head, jump(unix.BPF_JEQ, t.value, len(code), 0))
		} else {
			head = append(head, jump(unix.BPF_JEQ, t.value, 0, len(code)))
		}
		code = append(head, code...)
	}
	if f.code == nil {
		f.code = make(map[uint32]program, 64)
	}
	f.code[call] = append(f.code[call], code...)
	f.notifies = f.notifies || action == Notify
}

// All gives action to each of calls, whatever the arguments.
func (f *Filter) All(action Action, calls ...uint32) {
	for _, call := range calls {
		f.On(call, action)
	}
}

// Notifies reports whether any rule hands a call to a listener.
func (f *Filter) Notifies() bool { return f.notifies }

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func ret(a Action) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(a)}
}

func jump(op uint16, k uint32, ifTrue, ifFalse int) unix.SockFilter {
	if ifTrue > 255 || ifFalse > 255 {
		panic("berth bug: a seccomp jump is too long")
	}
	return unix.SockFilter{Code: unix.BPF_JMP | op | unix.BPF_K, K: k, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

func (f *Filter) assemble() program {
	calls := make([]uint32, 0, len(f.code))
	for call := range f.code {
		calls = append(calls, call)
	}
	slices.Sort(calls)
	// The x32 ABI shares its architecture with amd64 but has higher numbers.
	return append(program{
		load(offsetArch), jump(unix.BPF_JEQ, nativeArch, 1, 0), ret(kill),
		load(offsetNumber), jump(unix.BPF_JGT, newestKnown, 0, 1), ret(Fail(unix.ENOSYS)),
	}, f.search(calls)...)
}

// search finds a call's rules by bisection. The kernel runs the filter for
// every number when it is installed, so a short path also starts faster.
func (f *Filter) search(calls []uint32) program {
	if len(calls) > 4 {
		low, high := f.search(calls[:len(calls)/2]), f.search(calls[len(calls)/2:])
		head := program{
			jump(unix.BPF_JGE, calls[len(calls)/2], 0, 1),
			{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(len(low))},
		}
		return slices.Concat(head, low, high)
	}
	var code program
	for _, call := range calls {
		rules := f.code[call]
		if len(rules) > 1 {
			rules = append(rules, ret(f.otherwise()))
		}
		code = append(append(code, jump(unix.BPF_JEQ, call, 0, len(rules))), rules...)
	}
	return append(code, ret(f.otherwise()))
}

func (f *Filter) otherwise() Action {
	if f.denies {
		return Fail(unix.EPERM)
	}
	return Allow
}

// Install applies f to the calling thread and all that it forks. The thread
// must have no_new_privs. If f notifies, Install returns the listener;
// otherwise -1.
func (f *Filter) Install() (listener int, err error) {
	code := f.assemble()
	if !f.notifies {
		_, err = install(code, 0)
		return -1, err
	}
	// Without the second flag, from Linux 5.19, a signal restarts a call that
	// the listener is already carrying out.
	listener, err = install(code, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) {
		listener, err = install(code, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	return listener, err
}

// Seal applies f to every thread of this process, and refuses each call that no rule
// applies to. The calling thread must have no_new_privs.
func (f *Filter) Seal() error {
	f.denies = true
	straggler, err := install(f.assemble(), unix.SECCOMP_FILTER_FLAG_TSYNC)
	if err == nil && straggler != 0 {
		return errors.New("seccomp: a thread has a filter of its own")
	}
	return err
}

func install(code program, flags uintptr) (int, error) {
	prog := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
	runtime.KeepAlive(code)
	if errno != 0 {
		return -1, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}
