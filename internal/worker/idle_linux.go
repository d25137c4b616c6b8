package worker

import (
	"time"

	"github.com/berth-sh/berth/internal/shed"
)

const (
	// idleAfter is how long a spare waits for a program that may be on its way, before it uses the time.
	idleAfter = 2 * time.Millisecond
	// nodeStart is about how long Node needs the processor for its start.
	nodeStart = 50 * time.Millisecond
)

// warmCompiler pays for the first compilation, which is the slowest.
func warmCompiler() { compile("async function f(a: number) { return [a] }") }

const rehearsal = `{"type":"boot","data":{"code":"return [1]","namespaces":[],"maxOutputBytes":99}}`

// rehearse runs a program in an engine of its own, whose frames go to send, for as long as
// the process stays idle. Half the time of a short run goes to unmapping this process, so it
// keeps only the pages that any program needs.
func rehearse(heap int64, pages shed.Mappings, idle func() bool, send func(body string)) {
	if warmCompiler(); !idle() {
		return
	}
	if understudy, err := newEngine(heap, send, func() {}); err == nil && idle() {
		pages.Drop()
		_ = understudy.turn(rehearsal)
		understudy.deliver.Free()
		_ = understudy.vm.Close() // it only frees memory
	}
	if idle() {
		shed.GatherHeap()
	}
}
