package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/lease/leasetest"
	"github.com/berth-sh/berth/provider"
)

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// world is a database, a provider and a clock. Its Manager stands for one process.
type world struct {
	tester
	*Manager
	ctx  context.Context
	dir  string
	fake *leasetest.Provider

	mu      sync.Mutex
	now     time.Time
	waits   []time.Duration
	notices []string
}

var errDown = provider.Errorf(provider.Unavailable, "the provider is down")

func newWorld(t *testing.T) *world {
	t.Parallel()
	return worldIn(t, t.TempDir())
}

func worldIn(t tester, dir string) *world {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	t.Cleanup(cancel)
	w := &world{tester: t, ctx: ctx, dir: dir, fake: leasetest.New(), now: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)}
	w.Manager = w.process()
	return w
}

// process opens the database as another process would.
func (w *world) process() *Manager {
	w.Helper()
	m, err := Open(w.ctx, Options{
		Dir: w.dir, Providers: map[string]provider.Provider{"fake": w.fake},
		Now: func() time.Time { return w.pass(0) },
		Sleep: func(ctx context.Context, d time.Duration) error {
			w.waits = append(w.waits, d)
			w.pass(d)
			return ctx.Err()
		},
		Notify: func(line string) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.notices = append(w.notices, line)
		},
	})
	w.ok(err)
	w.Cleanup(func() { kill(m) })
	_, err = m.store.db.Exec(`PRAGMA synchronous = OFF`)
	w.ok(err)
	return m
}

// kill does to m what the death of its process would.
func kill(m *Manager) {
	_ = m.store.db.Close()
	m.self.drop()
}

func (w *world) restart() {
	kill(w.Manager)
	w.Manager = w.process()
}

func (w *world) pass(d time.Duration) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.now = w.now.Add(d)
	return w.now
}

func ephemeral() Request { return Request{Provider: "fake"} }

func named(name string) Request {
	return Request{Provider: "fake", Name: name, Policy: Reuse, Detached: true}
}

func reusable(run string) Request {
	return Request{Provider: "fake", Policy: Reuse, Reusable: true, Labels: Labels{Owner: "ann", Run: run, Agent: "fixer", Task: "bug"}}
}

// held is a lease that a test has acquired.
type held struct {
	Acquired
	id, machine string
}

func (w *world) acquire(q Request) held { w.Helper(); return w.acquireIn(w.Manager, q) }

func (w *world) acquireIn(m *Manager, q Request) held {
	w.Helper()
	a, err := m.Acquire(w.ctx, q)
	w.ok(err)
	a.Close()
	return held{a, a.Record.ID, a.Record.Machine.ID}
}

// idle acquires a lease and releases it.
func (w *world) idle(q Request) held {
	w.Helper()
	h := w.acquire(q)
	w.ok(w.Release(w.ctx, h.id, ""))
	return h
}

func (w *world) refused(q Request) error {
	w.Helper()
	_, err := w.Acquire(w.ctx, q)
	if err == nil {
		w.Fatalf("got a lease for %+v", q)
	}
	return err
}

func (w *world) record(h held) *Record {
	w.Helper()
	r, err := w.Get(ByID(h.id))
	w.ok(err)
	return r
}

func (w *world) records(where string) (records []*Record) {
	w.Helper()
	w.ok(w.store.change(func(t *tx) error { records = t.all(condition(where)); return nil }))
	return records
}

func (w *world) sql(query string, args ...any) {
	w.Helper()
	_, err := w.store.db.Exec(query, args...)
	w.ok(err)
}

// swept returns how many leases one sweep has dealt with.
func (w *world) swept() int {
	w.Helper()
	swept, err := w.Sweep(w.ctx)
	w.ok(err)
	return len(swept)
}

// stands checks a lease's state, and whether its machine is "running", "stopped" or "gone".
func (w *world) stands(h held, state State, machine Status) {
	w.Helper()
	got := Gone
	if w.fake.Running(h.machine) {
		got = Running
	} else if slices.Contains(w.fake.Machines(), h.machine) {
		got = Stopped
	}
	equal(w, fmt.Sprint(w.record(h).State, ", ", got), fmt.Sprint(state, ", ", machine))
}

// statuses returns the listing, as "name status" for each machine.
func (w *world) statuses() string {
	w.Helper()
	listed, err := w.List(w.ctx)
	w.ok(err)
	var lines []string
	for _, l := range listed {
		lines = append(lines, strings.TrimSpace(l.Machine.Name+" "+string(l.Status)))
	}
	return strings.Join(lines, ", ")
}

// pause holds up the next call of one kind. reached waits for it, and proceed lets it go on.
func (w *world) pause(call string) (reached, proceed func()) {
	arrived, gate := make(chan struct{}), make(chan struct{})
	first := make(chan struct{}, 1)
	first <- struct{}{}
	w.fake.Hook = func(_ context.Context, called string, _ provider.Ref) error {
		if called == call {
			select {
			case <-first:
				close(arrived)
				<-gate
			default:
			}
		}
		return nil
	}
	return func() { <-arrived }, func() { close(gate) }
}

func async(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatalf("%v", err)
	}
}

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got the error %v, want %v", err, want)
	}
}

func (w *world) says(err error, want string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		w.Fatalf("got the error %q, want one line that says %q", err, want)
	}
}

func equal[V comparable](w *world, got, want V) {
	w.Helper()
	if got != want {
		w.Fatalf("got %+v, want %+v", got, want)
	}
}

func errOf[V any](_ V, err error) error { return err }
