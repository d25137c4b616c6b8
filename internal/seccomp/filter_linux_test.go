package seccomp

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// decider runs f's program in an interpreter that is not ours.
func decider(t *testing.T, f *Filter) func(arch, call uint32, args [6]uint64) Action {
	t.Helper()
	var code []bpf.Instruction
	for _, i := range f.assemble() {
		code = append(code, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm, err := bpf.NewVM(code)
	if err != nil {
		t.Fatal(err)
	}
	return func(arch, call uint32, args [6]uint64) Action {
		words := []uint32{call, arch, 0, 0}
		for _, arg := range args {
			words = append(words, uint32(arg), uint32(arg>>32))
		}
		var data []byte
		for _, word := range words {
			data = binary.BigEndian.AppendUint32(data, word) // it loads words as from a packet
		}
		action, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return Action(action)
	}
}

func TestFirstRuleThatHoldsDecides(t *testing.T) {
	type rule struct {
		call   uint32
		action Action
		holds  []func(args [6]uint64) bool
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		f := Filter{denies: random.IntN(2) == 0}
		rules := make([]rule, random.IntN(80))
		for i := range rules {
			r := rule{call: random.Uint32N(40), action: Fail(unix.Errno(100 + i))}
			var tests []Test
			for range random.IntN(3) {
				arg, value := random.IntN(6), random.Uint32N(4)
				kind := random.IntN(4)
				tests = append(tests, [][]Test{{Is(arg, value)}, {Not(Is(arg, value))}, {HasAny(arg, value)}, Null(arg)}[kind]...)
				r.holds = append(r.holds, func(args [6]uint64) bool {
					low := uint32(args[arg])
					return []bool{low == value, low != value, low&value != 0, args[arg] == 0}[kind]
				})
			}
			f.On(r.call, r.action, tests...)
			rules[i] = r
		}
		decide := decider(t, &f)
		for range 200 {
			call, want := random.Uint32N(42), f.otherwise()
			var args [6]uint64
			for i := range args {
				args[i] = random.Uint64N(2)<<32 | random.Uint64N(4)
			}
			for _, r := range slices.Backward(rules) {
				if r.call == call && !slices.ContainsFunc(r.holds, func(holds func([6]uint64) bool) bool { return !holds(args) }) {
					want = r.action
				}
			}
			if got := decide(nativeArch, call, args); got != want {
				t.Fatalf("call %d with %x: got %#x, want %#x", call, args, got, want)
			}
		}
	}
}

func TestCallsOfOtherABIsAndUnknownOnesNeverRun(t *testing.T) {
	const x32 = 1 << 30
	decide := decider(t, new(Filter))
	for _, c := range []struct {
		arch, call uint32
		want       Action
	}{
		{nativeArch, newestKnown, Allow},
		{nativeArch, newestKnown + 1, Fail(unix.ENOSYS)},
		{nativeArch, x32 | unix.SYS_GETPID, Fail(unix.ENOSYS)},
		{unix.AUDIT_ARCH_I386, 20, kill},
		{unix.AUDIT_ARCH_ARM, 20, kill},
	} {
		if got := decide(c.arch, c.call, [6]uint64{}); got != c.want {
			t.Errorf("call %#x of %#x: got %#x, want %#x", c.call, c.arch, got, c.want)
		}
	}
}
