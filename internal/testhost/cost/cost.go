// Package cost guards the memory that a parser takes, which unlike its time is the same on a
// busy machine. It counts what the whole process allocates, so it is not for parallel tests.
package cost

import (
	"runtime"
	"testing"
)

// Bytes returns how many work allocates.
func Bytes(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// AtMost fails if work allocates more than limit bytes.
func AtMost(t testing.TB, limit int, work func()) {
	t.Helper()
	if got := Bytes(work); got > limit {
		t.Fatalf("it allocated %d bytes, want at most %d", got, limit)
	}
}

// Linear fails if the work for ten times size allocates over 25 times as much. That leaves room
// for buffers that double, and none for a square.
func Linear(t testing.TB, size int, prepare func(size int) (work func())) {
	t.Helper()
	small, large := prepare(size), prepare(10*size)
	small() // which fills caches
	AtMost(t, 25*Bytes(small)+4096, large)
}
