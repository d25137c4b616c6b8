package main

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// samples is how many are taken over a run.
const samples = 40

// gauge is something that must not grow with the work done.
type gauge struct {
	name, unit string
	// slack is the growth that is put down to chance, beside a fifth of the level.
	slack  float64
	read   func() float64
	series []float64
}

// gaugesOf returns those for the private memory and the threads of the average process.
func gaugesOf(name string, find func() []int) []*gauge {
	mean := func(field string, unit float64) func() float64 {
		return func() (sum float64) {
			pids := find()
			for _, pid := range pids {
				sum += float64(statusOf(pid, field))
			}
			return sum / unit / float64(max(len(pids), 1))
		}
	}
	return []*gauge{
		{name: "memory of " + name, unit: " MiB", slack: 6, read: mean("RssAnon", 1024)},
		// Go keeps each thread that it has once needed.
		{name: "threads of " + name, slack: 24, read: mean("Threads", 1)},
	}
}

func only(pid int) func() []int { return func() []int { return []int{pid} } }

// initsNow looks again each time, since a stale sandbox is replaced.
func initsNow(server int) func() []int { return func() []int { return initsOf(server) } }

func ownHeap() *gauge {
	return &gauge{name: "live heap of the SDK's clients", unit: " MiB", slack: 6, read: func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc) / (1 << 20)
	}}
}

// levels returns the medians of the second and the last quarter. The first is the warm-up.
func (g *gauge) levels() (early, late float64) {
	median := func(part []float64) float64 { return slices.Sorted(slices.Values(part))[len(part)/2] }
	quarter := max(len(g.series)/4, 1)
	return median(g.series[min(quarter, len(g.series)-quarter):][:quarter]), median(g.series[len(g.series)-quarter:])
}

func (g *gauge) growth() error {
	switch early, late := g.levels(); {
	case late == 0:
		return fmt.Errorf("it could not be read: %.1f", g.series)
	case late > early*1.2+g.slack:
		return fmt.Errorf("it has grown: %.1f", g.series)
	}
	return nil
}

// monitor reads gauges at even steps of a run.
type monitor struct {
	steps int

	// mu guards the gauges' series.
	mu     sync.Mutex
	gauges []*gauge
}

func (m *monitor) at(step int) {
	if step%max(m.steps/samples, 1) != 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.gauges {
		g.series = append(g.series, g.read())
	}
}

func (w *world) checkFlat(m *monitor) {
	for _, g := range m.gauges {
		if len(g.series) > 0 {
			if w.Scale < 0.1 { // the warm-up may last for all of the run
				g.slack *= 3
			}
			w.check(g.name, g.growth())
			early, late := g.levels()
			w.figure(g.name, "%.1f → %.1f%s", early, late, g.unit)
		}
	}
}
