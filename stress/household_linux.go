package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-sh/berth"
)

// household is a project with a machine, servers and checkpoints, for chores to be done in while
// something is scarce.
type household struct {
	*world
	// cli is never short of descriptors.
	cli
	files, uploads ledger
	history        *history
	execServer     *server
	session        *berth.Machine
	apiServer      *server
	api            e2b
	box            sandbox
	// parcel is a directory to copy, with parcelFiles in it.
	parcel      string
	parcelFiles tree
	// doubtful are machines that may have been made, or not removed.
	doubtful []string
	// small is a project with little in it, and newStates are those of firstUse.
	small     string
	newStates []string
	names     int
}

const lodger = "lodger"

func (w *world) newHousehold(ctx context.Context) (h *household, err error) {
	h = &household{world: w, parcel: w.Dir + "/parcel", parcelFiles: tree{}}
	r := w.random(-1)
	h.parcelFiles.scramble(r)
	for _, prepare := range []func() error{
		func() (err error) { h.dir, err = w.project("household"); return err },
		func() error { return errors.Join(h.parcelFiles.write(h.parcel), h.hideInProject()) },
		func() (err error) { h.small, err = w.project("small"); return err },
		func() (err error) { h.history, err = w.newHistory("history"); return err },
		func() error { return errors.Join(h.history.change(r), h.history.save(ctx, h.cli)) },
		func() error { return h.run(ctx, "up", lodger) },
		func() (err error) { h.execServer, err = w.listen(h.cli, "exec-server", "--confine"); return err },
		func() (err error) { h.session, err = h.execServer.dial(ctx); return err },
		func() (err error) { h.apiServer, h.api, err = w.serve(h.cli); return err },
		func() (err error) { h.box, err = h.api.create(ctx); return err },
	} {
		if err := prepare(); err != nil {
			return nil, err
		}
	}
	// The control: what the probe looks for is there to be seen.
	out, _ := outputOf(ctx, h.unconfinedProbe(ctx))
	if want := strings.Count(h.probeScript(), ";"); strings.Count(out, breach) != want {
		return nil, fmt.Errorf("without a sandbox the probe gave %q; want %d breaches", out, want)
	}
	return h, errors.Join(os.Remove(w.home()+"/outside"), os.RemoveAll(h.dir+"/.git/hooks/planted"))
}

func (h *household) newName() string {
	h.names++
	return fmt.Sprint("n", h.names)
}

// alarming matches what no shortage excuses.
var alarming = regexp.MustCompile(breach + `|lost\b.*(checkpoint|copy)|panic|fatal error|goroutine \d|no answer within`)

const namedCause = "failed and named the cause"

// attempt does a chore during a shortage, whose cause any error must name. It reports whether it succeeded.
func (h *household) attempt(when string, cause *regexp.Regexp, outcomes *tally, ch chore, c cli, r *rand.Rand) bool {
	err := step(func(ctx context.Context) error { return errors.Join(ch.do(h, ctx, c, r), context.Cause(ctx)) })
	switch {
	case err == nil:
		outcomes.add("succeeded", 1)
	case alarming.MatchString(err.Error()):
		h.check(ch.name+", "+when, err)
	case !cause.MatchString(err.Error()):
		h.check(ch.name+", "+when+", did not name the cause", err)
	default:
		outcomes.add(namedCause, 1)
	}
	return err == nil
}

// recover checks, once a shortage is over, that nothing is lost and that the chores can be done.
func (h *household) recover(when string, chores []chore, r *rand.Rand) {
	h.check(when, step(func(ctx context.Context) error {
		return errors.Join(h.files.verifyOnHost(), h.uploads.verify(h.api.reader(ctx, h.box)), h.awaitNoDrafts(h.sources()))
	}))
	for _, ch := range chores {
		h.check(ch.name+", "+when, step(func(ctx context.Context) error { return ch.do(h, ctx, h.cli, r) }))
	}
	h.check(when, step(func(ctx context.Context) error {
		err := errors.Join(h.clearStates(ctx), h.run(ctx, "gc"))
		all, listErr := h.list(ctx)
		for _, m := range all {
			if slices.Contains(h.doubtful, m.Name) {
				err = errors.Join(err, h.run(ctx, "rm", m.Name))
			}
		}
		h.doubtful = nil
		return errors.Join(err, listErr)
	}))
}

func (h *household) close() error {
	return errors.Join(h.history.verify(), step(func(ctx context.Context) error {
		return errors.Join(h.session.Close(), h.execServer.stop(), h.api.remove(ctx, h.box), h.apiServer.stop(), h.run(ctx, "rm", lodger))
	}))
}
