package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/resident"
)

var tooManyFiles = regexp.MustCompile(`(?i)too many open files`)

const (
	// leastLimit leaves a command one descriptor beside its standard three.
	leastLimit = 4
	// ampleLimit is enough for anything. A sweep ends sooner, once it has had some successes in a row.
	ampleLimit = 256
	enough     = 3
)

// descriptors sweeps RLIMIT_NOFILE over low values, for new clients and for servers that are running.
func descriptors(w *world) error {
	var h *household
	if err := step(func(ctx context.Context) (err error) { h, err = w.newHousehold(ctx); return err }); err != nil {
		return err
	}
	r := w.random(0)
	all := slices.Concat(clientChores, sessionChores, apiChores)
	h.recover("before any limit", all, r)
	var outcomes tally
	var needs []string
	for _, ch := range clientChores {
		needed := w.sweep(ch.name, leastLimit, r, func(limit int) bool {
			return h.attempt(fmt.Sprintf("with %d descriptors", limit), tooManyFiles, &outcomes, ch, cli{dir: h.dir, descriptors: limit}, r)
		})
		needs = append(needs, fmt.Sprint(ch.name, " ", needed))
		// A guest keeps the limit of the client that has started it.
		w.check("stopping", step(func(ctx context.Context) error { return h.run(ctx, "stop", lodger) }))
		h.recover("after too few descriptors", []chore{ch, {"exec", (*household).execProbe}}, r)
	}
	w.figure("a limit that was enough", "%s", strings.Join(needs, ", "))
	for _, s := range h.starvelings() {
		w.sweep(s.name, 0, r, func(spare int) bool { return h.starve(s, spare, &outcomes, r) })
	}
	w.figure("calls with few descriptors", "%v", &outcomes)
	h.recover("at the end", all, r)
	return h.close()
}

// sweep returns the lowest limit of the first few in a row with which try succeeds. A short run skips some.
func (w *world) sweep(name string, least int, r *rand.Rand, try func(limit int) bool) (needed int) {
	stride, streak := min(max(int(1/w.Scale), 1), 12), 0
	for limit := least; streak < max(enough/stride, 1) && !w.givenUp(); limit += 1 + r.IntN(stride) {
		switch {
		case limit > ampleLimit:
			w.check(name, fmt.Errorf("it fails with any number of descriptors up to %d", ampleLimit))
			return 0
		case !try(limit):
			streak = 0
		case streak == 0:
			streak, needed = 1, limit
		default:
			streak++
		}
	}
	return needed
}

// starveling is a process that is running, with the chores that it has a part in.
type starveling struct {
	name   string
	pids   func() ([]int, error)
	chores []chore
	// dial, unless nil, connects to it.
	dial func() (net.Conn, error)
}

func (h *household) starvelings() []starveling {
	guestPID := func() ([]int, error) {
		g, err := h.guestOf(lodger)
		return []int{g.pid}, err
	}
	is := func(s *server) func() ([]int, error) { return func() ([]int, error) { return []int{s.pid()}, nil } }
	initsBelow := func(parent func() ([]int, error)) func() ([]int, error) {
		return func() ([]int, error) {
			pids, err := parent()
			return initsOf(pids[0]), err
		}
	}
	dialer := func(s *server) func() (net.Conn, error) {
		_, address, _ := strings.Cut(s.url, "://")
		return func() (net.Conn, error) { return net.Dial("tcp", address) }
	}
	dialGuest := func() (net.Conn, error) { return resident.DialRunning(h.state() + "/names/" + lodger) }
	machineChores := []chore{{"exec", (*household).execProbe}, {"cp", (*household).copyIn}}
	return []starveling{
		{"the exec-server", is(h.execServer), append([]chore{{"a new session", (*household).newSession}}, sessionChores...), dialer(h.execServer)},
		{"its inits", initsBelow(is(h.execServer)), sessionChores, nil},
		{"the guest", guestPID, machineChores, dialGuest},
		{"the guest's init", initsBelow(guestPID), machineChores, nil},
		{"serve", is(h.apiServer), apiChores, dialer(h.apiServer)},
	}
}

func (h *household) newSession(ctx context.Context, _ cli, _ *rand.Rand) error {
	m, err := h.execServer.dial(ctx)
	if err != nil {
		return err
	}
	return errors.Join(h.probe().throughSDK(ctx, m), m.Close())
}

// starve does the chores while a process can open only so many more descriptors.
func (h *household) starve(s starveling, spare int, outcomes *tally, r *rand.Rand) (succeeded bool) {
	when := fmt.Sprintf("with %d descriptors to spare in %s", spare, s.name)
	succeeded = true
	for _, ch := range s.chores {
		// This is also the recovery from the last time.
		began := time.Now()
		h.check(ch.name+", before a time "+when, step(func(ctx context.Context) error { return ch.do(h, ctx, h.cli, r) }))
		usual := time.Since(began)
		pids, err := s.pids()
		if !h.check(when, err) {
			return false
		}
		var restorers []func()
		for _, pid := range pids {
			restorers = append(restorers, ration(pid, spare))
		}
		restore := sync.OnceFunc(func() {
			for _, restore := range restorers {
				restore()
			}
		})
		if spare == 0 && s.dial != nil && ch.name == s.chores[0].name {
			h.check(when, idlesWhileFull(pids[0], s.dial))
		}
		// A connection that cannot be accepted waits in the kernel's queue until there is a descriptor for it.
		relief := time.AfterFunc(300*time.Millisecond+5*usual, restore)
		succeeded = h.attempt(when, tooManyFiles, outcomes, ch, h.cli, r) && relief.Stop() && succeeded
		relief.Stop()
		restore()
	}
	return succeeded
}

// ration lowers a process's limit so that it has so many numbers free.
func ration(pid, spare int) (restore func()) {
	open, limit := descriptorsOf(pid), 0
	for ; spare > 0 || slices.Contains(open, strconv.Itoa(limit)); limit++ {
		if !slices.Contains(open, strconv.Itoa(limit)) {
			spare--
		}
	}
	// These fail only for an init that has just ended.
	var old unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &old) != nil {
		return func() {}
	}
	_ = unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(limit), Max: old.Max}, nil)
	return func() { _ = unix.Prlimit(pid, unix.RLIMIT_NOFILE, &old, nil) }
}

// idlesWhileFull checks that a server does not spin on a connection that it cannot accept.
func idlesWhileFull(pid int, dial func() (net.Conn, error)) error {
	conn, err := dial()
	if err != nil {
		return err
	}
	const watch = 300 * time.Millisecond
	before := cpuTime(pid)
	time.Sleep(watch)
	if used := cpuTime(pid) - before; used > watch/2 {
		err = fmt.Errorf("it used %v of a processor in %v", used, watch)
	}
	return errors.Join(err, conn.Close())
}
