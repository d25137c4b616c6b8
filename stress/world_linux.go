package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth"
)

const (
	driverRole = "stress-driver"
	// patience is how long one step may take before it counts as a hang.
	patience = 2 * time.Minute
	// maxFaults ends a scenario early.
	maxFaults = 25
)

// world is what a scenario runs in.
type world struct {
	plan
	// settling is how long something may take to go before it counts as left.
	settling time.Duration
	faults   atomic.Int32

	// mu guards findings.
	mu       sync.Mutex
	findings *json.Encoder
}

func beDriver() error {
	p, err := planOfArgs()
	if err != nil {
		return err
	}
	w := &world{plan: p, settling: 30 * time.Second, findings: json.NewEncoder(os.Stdout)}
	if w.Tier == landlock { // which makes no difference to other hosts
		w.Docker, w.SSHHost = "", ""
	}
	err = errors.Join(
		os.Setenv("DOCKER_HOST", w.Docker), os.Setenv("BERTH_GUEST", w.Bin+"/berth"),
		writeFile(w.home()+"/.ssh/id", []byte(secret)), writeFile(w.home()+"/.cache/pip/x", nil),
	)
	if err != nil {
		return err
	}
	before, err := ownCensus()
	if err != nil {
		return err
	}
	s, _ := scenarioNamed(w.Scenario)
	if w.check("the scenario", s.run(w)) {
		w.checkNothingIsLeft(before)
	}
	return nil
}

func (w *world) report(f finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.findings.Encode(f) // if nobody reads, this process is about to be killed
}

func (w *world) figure(name, format string, args ...any) {
	w.report(finding{name, fmt.Sprintf(format, args...)})
}

// check reports an error as a fault, and returns true if there is none.
func (w *world) check(what string, err error) bool {
	if err != nil {
		w.faults.Add(1)
		w.report(finding{Text: fmt.Sprintf("%s: %.1200s", what, err)})
	}
	return err == nil
}

func (w *world) givenUp() bool { return w.faults.Load() >= maxFaults }

// scaled returns a count of the full form at this run's scale.
func (w *world) scaled(full, least int) int { return max(int(float64(full)*w.Scale), least) }

// random returns the choices for one step, which do not depend on the order of the steps.
func (w *world) random(step int) *rand.Rand { return rand.New(rand.NewPCG(w.Seed, uint64(step))) }

// share has workers take so many steps, each with its own time limit.
func (w *world) share(workers, steps int, do func(ctx context.Context, worker, step int)) {
	var taken atomic.Int64
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for !w.givenUp() {
				step := int(taken.Add(1)) - 1
				if step >= steps {
					return
				}
				ctx, cancel := patiently()
				do(ctx, worker, step)
				cancel()
			}
		})
	}
	all.Wait()
}

var errHang = fmt.Errorf("no answer within %v", patience)

func patiently() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), patience, errHang)
}

// step does one thing that must not hang.
func step(do func(context.Context) error) error {
	ctx, cancel := patiently()
	defer cancel()
	return do(ctx)
}

// eventually waits for what the kernel, or berth, does in the background and tells nobody of.
func eventually(limit time.Duration, problem func() error) error {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		if err := problem(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// project makes a git repository, and returns its path.
func (w *world) project(name string) (string, error) {
	dir := w.sources() + "/" + name
	return dir, errors.Join(
		writeFile(dir+"/.git/HEAD", []byte("ref: refs/heads/main\n")), writeFile(dir+"/.git/config", []byte("[core]\nbare = false\n")),
		os.MkdirAll(dir+"/.git/objects", 0o755), os.MkdirAll(dir+"/.git/refs", 0o755), os.MkdirAll(dir+"/.git/hooks", 0o755),
	)
}

// newFleet returns one that keeps the notices of the weaker tier to itself.
func newFleet() *berth.Fleet { return berth.NewFleet(berth.FleetOptions{Notify: func(string) {}}) }

func writeFile(path string, content []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
}

// noise returns bytes that no other call does.
func noise(r *rand.Rand, size int) []byte {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], r.Uint64())
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}

// upTo returns a number from 1 to about 1<<bits, of which each order of magnitude is as likely.
func upTo(r *rand.Rand, bits int) int { return 1 + r.IntN(2<<r.IntN(bits)) }

// tally counts things by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name] += n
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		parts = append(parts, fmt.Sprint(t.counts[name], " ", name))
	}
	return strings.Join(parts, ", ")
}
