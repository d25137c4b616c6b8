package worker

import (
	"bufio"
	_ "embed" // for the prelude
	"errors"
	"fmt"
	"math"
	"os"
	"time"
	_ "time/tzdata" // for Intl, since no file can be opened

	"golang.org/x/sys/unix"
	"modernc.org/quickjs"
	"modernc.org/quickjs/intl"

	"github.com/berth-sh/berth/internal/frame"
	"github.com/berth-sh/berth/internal/shed"
	"github.com/berth-sh/berth/internal/spin"
)

// engine is QuickJS with its event loop. It runs on one thread, which waits in the kernel.
type engine struct {
	vm      *quickjs.VM
	deliver quickjs.Value
	heap    int64
	timers  timers
	spin    spin.Spinner
}

// prelude is js/quickjs.js with js/core.js as bytecode, since parsing them would take a fifth of a cold start.
//
//go:generate go test -run TestPreludeIsCurrent -update
//go:embed prelude.bin
var prelude []byte

// jobsAtOnce is how many jobs the library runs before it returns an error, although none has failed.
const jobsAtOnce = 1 << 20

// newEngine returns one that has said that it is ready. It calls finished after its last frame.
func newEngine(heap int64, send func(body string), finished func()) (e *engine, err error) {
	e = &engine{heap: heap}
	if e.vm, err = quickjs.NewVM(); err != nil {
		return nil, err
	}
	for name, f := range map[string]quickjs.HostFunc{
		"send":     func(args []any) (any, error) { send(first[string](args)); return nil, nil },
		"exit":     func([]any) (any, error) { finished(); return nil, nil },
		"schedule": e.timers.schedule, "unschedule": e.timers.unschedule,
		"failing": e.failing, "addIntl": e.addIntl, "compile": compileForJS, "convert": convert,
	} {
		if err := e.vm.RegisterHostFunc("go$"+name, f); err != nil {
			return nil, err
		}
	}
	if err := e.vm.RegisterFunc("go$load", e.load, false); err != nil {
		return nil, err
	}
	if e.deliver, err = e.vm.EvalBytecodeValue(prelude); err != nil {
		return nil, err
	}
	e.vm.SetModuleLoader(func(*quickjs.VM, string) (string, error) {
		return "", errors.New("this engine has no modules, and reaches only the functions that it was given")
	}, nil)
	e.vm.SetMemoryLimit(uintptr(heap))
	return e, nil
}

func runQuickJS(heap int64, spare bool, pages shed.Mappings) error {
	var host channel
	// The host must wait for the end of this process, which so begins at the earliest.
	exit := func() { unix.Exit(0) }
	e, err := newEngine(heap, func(body string) {
		if host.send(body) != nil {
			exit() // the host has closed the channel
		}
	}, exit)
	if err != nil {
		return err
	}
	if spare && !inputWithin(idleAfter) {
		rehearse(heap, pages, func() bool { return !inputWithin(0) }, func(string) {})
	}
	in := bufio.NewReaderSize(&host, 64<<10)
	var buf []byte
	for err == nil {
		if in.Buffered() > 0 || e.awaitInput(&host) {
			if buf, err = frame.Read(in, buf, math.MaxUint32); err != nil {
				return nil //nolint:nilerr // the host has closed the channel
			}
			err = e.turn(string(buf))
		}
		// One timer at most, so that timers cannot keep replies waiting.
		if id, due := e.timers.next(); due && err == nil {
			err = e.turn(id)
		}
	}
	if e.filled() {
		e.dieOfMemory()
	}
	return err
}

// turn hands JavaScript a frame or a timer, and runs all that follows from it.
func (e *engine) turn(event any) error {
	_, err := e.deliver.Call(quickjs.UndefinedValue, event)
	for n := jobsAtOnce; err == nil && n == jobsAtOnce; {
		if n, err = e.vm.ExecutePendingJobs(); n == jobsAtOnce {
			err = nil
		}
	}
	return err
}

// awaitInput waits until the first timer is due, and reports whether to read.
func (e *engine) awaitInput(host *channel) bool {
	if host.ready = e.spin.Readable(controlFD); host.ready || len(e.timers) == 0 {
		return true
	}
	return inputWithin(time.Until(e.timers[0].due))
}

func inputWithin(wait time.Duration) bool {
	limit := unix.NsecToTimespec(int64(max(wait, 0)))
	n, _ := unix.Ppoll([]unix.PollFd{{Fd: controlFD, Events: unix.POLLIN}}, &limit, nil)
	return n > 0
}

// load returns the function that a script declares. Only a lack of memory or of stack gives undefined.
func (e *engine) load(name string) quickjs.Value {
	declared, err := e.vm.EvalValue(script(name), quickjs.EvalGlobal)
	if err != nil {
		return quickjs.UndefinedValue
	}
	return declared
}

func (e *engine) addIntl([]any) (any, error) { return nil, intl.Register(e.vm) }

// failing hears of an error that nothing has caught. Without the memory for one, QuickJS
// throws null, and the argument says whether it was that or the error for lack of memory.
func (e *engine) failing(args []any) (any, error) {
	if certain := first[bool](args); certain || e.filled() {
		e.dieOfMemory()
	}
	return nil, nil
}

// filled reports whether the process has ever been about as large as its heap may be.
func (e *engine) filled() bool {
	var usage unix.Rusage
	return unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil && usage.Maxrss<<10 >= e.heap/4*3
}

func (e *engine) dieOfMemory() {
	fmt.Fprintf(os.Stderr, "out of memory: the JavaScript heap is limited to %d MiB\n", e.heap>>20)
	unix.Exit(128 + int(unix.SIGABRT)) // as Node does
}

func compileForJS(args []any) (any, error) { return compile(first[string](args)), nil }

// first returns the first argument, or zero if that is not a T.
func first[T any](args []any) (value T) {
	if len(args) > 0 {
		value, _ = args[0].(T)
	}
	return value
}
