package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// census counts what processes hold, by kind.
type census map[string]int

// beyond names each kind of which c has more than before.
func (c census) beyond(before census) error {
	var excess []error
	for _, kind := range slices.Sorted(maps.Keys(c)) {
		if c[kind] > before[kind] {
			excess = append(excess, fmt.Errorf("%s: %d, from %d", kind, c[kind], before[kind]))
		}
	}
	return errors.Join(excess...)
}

// total sums the kinds that begin with a word.
func (c census) total(word string) (n int) {
	for kind, count := range c {
		if strings.HasPrefix(kind, word) {
			n += count
		}
	}
	return n
}

// add counts a process, with its descriptors and mounts.
func (c census) add(pid int, name string) {
	c["processes: "+name]++
	c["mounts of "+name] += strings.Count(proc(pid, "mountinfo"), "\n")
	// One of each is no leak: Go makes its poller when it first needs it, and a server may keep the guard's record.
	spared := map[string]bool{"anon_inode:[eventpoll]": true, "anon_inode:[eventfd]": true, "running": true}
	for _, fd := range descriptorsOf(pid) {
		target, err := os.Readlink("/proc/" + strconv.Itoa(pid) + "/fd/" + fd)
		if strings.Contains(target, "/berth/projects/") && filepath.Base(filepath.Dir(target)) == "running" {
			target = "running"
		}
		switch kind, _, _ := strings.Cut(strings.TrimPrefix(target, "anon_inode:"), ":"); {
		case err != nil || spared[target]:
			delete(spared, target)
		case strings.HasPrefix(target, "/"):
			c["descriptors of "+name+": file"]++
		default:
			c["descriptors of "+name+": "+kind]++
		}
	}
}

// takeCensus covers every process but the driver.
func takeCensus() census {
	c := census{}
	for _, p := range processes() {
		words := strings.Fields(p.args)
		c.add(p.pid, strings.Join(words[:min(len(words), 2)], " "))
	}
	return c
}

// restingCensus waits until two in a row agree.
func restingCensus() (c census) {
	_ = eventually(patience, func() error {
		last := c
		time.Sleep(50 * time.Millisecond)
		if c = takeCensus(); !maps.Equal(c, last) {
			return errors.New("still changing")
		}
		return nil
	})
	return c
}

// checkAtRest waits for the long-lived processes to hold no more than they did before.
func (w *world) checkAtRest(before census) {
	var now census
	w.check("left in the servers", eventually(w.settling, func() error {
		now = takeCensus()
		return now.beyond(before)
	}))
	restingCensus()
	for _, word := range []string{"processes", "descriptors", "mounts"} {
		w.figure(word+" at rest", "%d → %d", before.total(word), now.total(word))
	}
}

// ownCensus is that of the driver, which holds the SDK's side of everything.
func ownCensus() (census, error) {
	stacks := make([]byte, 8<<20)
	c, err := goroutinesIn(string(stacks[:runtime.Stack(stacks, true)]))
	if err == nil {
		c.add(os.Getpid(), "the driver")
	}
	return c, err
}

// goroutinesIn counts those of a Go program's dump by their creator, except for the runtime's own.
func goroutinesIn(dump string) (census, error) {
	if !strings.Contains(dump, "goroutine 1 ") {
		return nil, fmt.Errorf("there is no dump of goroutines in %.500q", dump)
	}
	c := census{}
	for line := range strings.Lines(dump) {
		if creator, ok := strings.CutPrefix(line, "created by "); ok && !strings.HasPrefix(creator, "runtime.") && !strings.HasPrefix(creator, "unique.") {
			c["goroutines from "+strings.Fields(creator)[0]]++
		}
	}
	return c, nil
}

// checkGoroutines compares a server's after the load with those of one that has only warmed up.
func (w *world) checkGoroutines(server string, warm, loaded census) {
	// A dump cannot be taken again, and may have caught a timer's or a sweep's.
	const passing = 2
	lasting := census{}
	for creator, count := range loaded {
		lasting[creator] = count - passing
	}
	if lasting.beyond(warm) != nil {
		w.check("left in "+server, loaded.beyond(warm))
	}
	w.figure("goroutines of "+server, "%d → %d", warm.total("goroutines"), loaded.total("goroutines"))
}
