package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/berth-sh/berth"
)

// drops cuts connections at random bytes: to an exec-server, to a machine behind a relay, and to the E2B API.
func drops(w *world) error {
	dir, err := w.project("drops")
	if err != nil {
		return err
	}
	c := cli{dir: dir}
	if err := step(func(ctx context.Context) error { return c.run(ctx, "up", "far") }); err != nil {
		return err
	}
	return errors.Join(
		w.dropSessions(c, "exec-server", "--confine"), w.dropSessions(c, "exec-server", "--on", "far"), w.dropUploads(c),
		step(func(ctx context.Context) error { return c.run(ctx, "rm", "far") }),
	)
}

const (
	dropClients = 4
	// Most connections carry up to 1<<sessionBits bytes, and a file has up to a quarter of that.
	sessionBits = 19
)

func (w *world) dropSessions(c cli, args ...string) (err error) {
	s, err := w.listen(c, args...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	unused := restingCensus()
	var clients [dropClients]*berth.Machine
	var cutters [dropClients]*cutter
	for i := range clients {
		cut, err := newCutter(s.url, w.random(-i), sessionBits)
		if err != nil {
			return err
		}
		defer cut.close()
		cutters[i] = cut
		err = step(func(ctx context.Context) (err error) {
			if clients[i], err = berth.Dial(ctx, cut.url, berth.DialOptions{}); err != nil {
				return err
			}
			return survive(ctx, clients[i], c.dir+"/warm", w.random(i))
		})
		if clients[i] != nil {
			defer clients[i].Close() //nolint:errcheck // only a stream's closing can fail
		}
		if err != nil {
			return err
		}
	}
	before, count := restingCensus(), w.scaled(1000, 16)
	for _, cut := range cutters {
		cut.armed.Store(true)
	}
	w.share(dropClients, count, func(ctx context.Context, worker, i int) {
		w.check(fmt.Sprintf("round %d of %s", i, args), survive(ctx, clients[worker], fmt.Sprint(c.dir, "/", s.pid(), "-", i), w.random(i)))
	})
	var cuts int64
	for _, cut := range cutters {
		cut.armed.Store(false)
		cuts += cut.cuts.Load()
	}
	if cuts == 0 {
		return errors.New("no connection was cut")
	}
	w.figure(strings.Join(args[:2], " "), "%d cuts in %d rounds", cuts, count)
	w.checkAtRest(before)
	if w.Scale < 1 || slices.Contains(args, "--on") {
		return nil
	}
	// A session that nobody resumes lasts for 80 s.
	for _, m := range clients {
		_ = m.Close()
	}
	w.check("left of abandoned sessions", eventually(patience, func() error { return takeCensus().beyond(unused) }))
	return nil
}

// survive does what a resumed session promises to do exactly once.
func survive(ctx context.Context, m *berth.Machine, path string, r *rand.Rand) error {
	// Its input and its output together span several connections.
	input := noise(r, r.IntN(2<<sessionBits)>>r.IntN(6))
	j := catJob(input)
	j.argv = sh(`echo ran >>"$1"; cat`, path)
	if err := j.throughSDK(ctx, m); err != nil {
		return err
	}
	if runs, err := os.ReadFile(path); err != nil || string(runs) != "ran\n" {
		return errors.Join(err, fmt.Errorf("the command's record of its runs is %q", runs))
	}
	content := noise(r, upTo(r, sessionBits-2))
	if err := m.WriteFile(ctx, path, content); err != nil {
		return err
	}
	if got, err := m.ReadFile(ctx, path); err != nil || !bytes.Equal(got, content) {
		return errors.Join(err, fmt.Errorf("%d bytes were read back, of %d", len(got), len(content)))
	}
	return os.Remove(path)
}

func (w *world) dropUploads(c cli) (err error) {
	s, api, err := w.serve(c)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	cut, err := newCutter(s.url, w.random(-1), 22)
	if err != nil {
		return err
	}
	defer cut.close()
	var box sandbox
	var dir string
	var uploads ledger
	err = step(func(ctx context.Context) (err error) {
		if box, err = api.create(ctx); err != nil {
			return err
		}
		if dir, err = w.filesOf(ctx, box); err != nil {
			return err
		}
		return uploads.write("file", nil, func() error { return api.upload(ctx, box, "file", nil) })
	})
	if err != nil {
		return err
	}
	before, count, flaky := restingCensus(), w.scaled(200, 4), e2b{url: cut.url}
	cut.armed.Store(true)
	w.share(1, count, func(ctx context.Context, _, i int) {
		r, cuts := w.random(i), cut.cuts.Load()
		content := noise(r, i%2*largeUpload+upTo(r, 22))
		if err := uploads.write("file", content, func() error { return flaky.upload(ctx, box, "file", content) }); cut.cuts.Load() == cuts {
			w.check("an upload that was not cut", err)
		}
		w.check(fmt.Sprint("upload ", i), errors.Join(w.awaitNoDrafts(dir), uploads.verify(api.reader(ctx, box))))
	})
	w.figure("serve", "%d cuts in %d uploads", cut.cuts.Load(), count)
	w.checkAtRest(before)
	return step(func(ctx context.Context) error { return api.remove(ctx, box) })
}
