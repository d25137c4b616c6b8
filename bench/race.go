package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// race times commands against each other.
type race struct {
	title   string
	rounds  int
	entries []entry
	ratios  []ratio
}

// entry is one command.
type entry struct {
	name string
	dir  string
	argv []string
}

// ratio compares two entries, by name. A bound of zero is no bound.
type ratio struct {
	of, to          string
	atLeast, atMost float64
}

// settle lets the kernel finish taking down the last entry's namespaces, which
// it does in the background, at the next one's expense.
const settle = 20 * time.Millisecond

func (r race) run(w *world) error {
	times := map[string][]float64{}
	// A new order in each round spreads drift and neighbours evenly.
	random := rand.New(rand.NewPCG(1, 2))
	const warmUp = -1
	for round := warmUp; round < r.rounds; round++ {
		for _, i := range random.Perm(len(r.entries)) {
			e := r.entries[i]
			time.Sleep(settle)
			took, err := w.time(e.dir, e.argv)
			if err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
			if round != warmUp {
				times[e.name] = append(times[e.name], took.Seconds()*1000)
			}
		}
	}
	fmt.Printf("\n%s (%d rounds; median, and the middle half)\n", r.title, r.rounds)
	for _, e := range r.entries {
		t := times[e.name]
		fmt.Printf("  %-36s %9.2f ms   %.2f to %.2f\n", e.name, quantile(t, 0.5), quantile(t, 0.25), quantile(t, 0.75))
	}
	for _, q := range r.ratios {
		var each []float64
		for round := range r.rounds {
			each = append(each, times[q.of][round]/times[q.to][round])
		}
		value := quantile(each, 0.5)
		fmt.Printf("  %-36s %9.2f ×    %s\n", q.of+" / "+q.to, value, q.verdict(value))
	}
	return nil
}

func (q ratio) verdict(value float64) string {
	goal, met := fmt.Sprintf("at most %g", q.atMost), value <= q.atMost
	switch {
	case q.atLeast > 0:
		goal, met = fmt.Sprintf("at least %g", q.atLeast), value >= q.atLeast
	case q.atMost == 0:
		return ""
	}
	if met {
		return "meets " + goal
	}
	return "MISSES " + goal
}

func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[int(q*float64(len(sorted)-1)+0.5)]
}
