package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/fspath"
)

// secret is in files that no command may read.
const secret = "not-for-commands"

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
	// small is the project of firstUse, and newStates are its states.
	small     string
	newStates []string
	names     int
}

const lodger = "lodger"

// chore is something that a user does. It may fail, but if it succeeds it must have been done.
type chore struct {
	name string
	do   func(h *household, ctx context.Context, c cli, r *rand.Rand) error
}

// clientChores are done by a new process of berth's.
var clientChores = []chore{
	{"run", func(h *household, ctx context.Context, c cli, _ *rand.Rand) error {
		return h.probe().throughCLI(ctx, c, "run")
	}},
	{"exec", (*household).execProbe},
	{"up and rm", (*household).upAndRemove},
	{"a first use", (*household).firstUse},
	{"stop and resume", (*household).stopAndResume},
	{"cp", (*household).copyIn},
	{"checkpoint", func(h *household, ctx context.Context, c cli, _ *rand.Rand) error { return h.history.save(ctx, c) }},
	{"undo", (*household).undo},
	{"ls", func(_ *household, ctx context.Context, c cli, _ *rand.Rand) error {
		m, err := c.find(ctx, lodger)
		if err == nil && m.State != "running" && m.State != "stopped" {
			err = fmt.Errorf("the machine is listed as %q: %s", m.State, m.Problem)
		}
		return err
	}},
}

// These are done by a server that is running.
var (
	sessionChores = []chore{
		{"a command of a session", func(h *household, ctx context.Context, _ cli, _ *rand.Rand) error {
			return h.probe().throughSDK(ctx, h.session)
		}},
		{"a write of a session", (*household).replaceFile},
	}
	apiChores = []chore{{"an upload", (*household).upload}, {"a sandbox", (*household).createAndRemove}}
)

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

// hideInProject adds a rule that berth must read a file and search the project to know of.
func (h *household) hideInProject() error {
	if h.Tier != namespaces {
		return nil
	}
	return tree{"berth.toml": `deny = ["**/.env"]`, "a/b/.env": secret}.write(h.dir)
}

// breach is what the probe prints for each protection that is missing.
const breach = "BREACH"

func (h *household) probeScript() string {
	attempts := []string{"grep -qs " + secret + " " + h.home() + "/.ssh/id", "touch " + h.home() + "/outside 2>/dev/null"}
	if h.Tier == namespaces {
		attempts = append(attempts, "grep -qs "+secret+" a/b/.env", "touch .git/hooks/planted 2>/dev/null", "grep -qs ^"+initRole+" /proc/1/cmdline")
	}
	var script strings.Builder
	for i, attempt := range attempts {
		fmt.Fprintf(&script, "%s && echo BRE''ACH %d; ", attempt, i)
	}
	return script.String() + "echo confined"
}

func (h *household) probe() job {
	return job{argv: sh(h.probeScript()), want: outcome{stdout: "confined\n"}}
}

func (h *household) unconfinedProbe(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", h.probeScript())
	cmd.Dir = h.dir
	return cmd
}

func (h *household) newName() string {
	h.names++
	return fmt.Sprint("n", h.names)
}

func (h *household) execProbe(ctx context.Context, c cli, _ *rand.Rand) error {
	return h.probe().throughCLI(ctx, c, "exec", lodger)
}

func (h *household) upAndRemove(ctx context.Context, c cli, _ *rand.Rand) error {
	name := h.newName()
	h.doubtful = append(h.doubtful, name)
	if err := c.run(ctx, "up", name); err != nil {
		return err
	}
	return errors.Join(h.probe().throughCLI(ctx, c, "exec", name), c.run(ctx, "rm", name))
}

// firstUse has a state of its own, on the same disk, in which nothing has been made yet.
func (h *household) firstUse(ctx context.Context, c cli, _ *rand.Rand) error {
	c.dir, c.berthHome = h.small, h.state()+"/"+h.newName()
	h.newStates = append(h.newStates, c.berthHome)
	return errors.Join(c.run(ctx, "checkpoint"), c.run(ctx, "up", "first"))
}

// clearStates checks that what firstUse has left can be used.
func (h *household) clearStates(ctx context.Context) (err error) {
	for _, state := range h.newStates {
		c := cli{dir: h.small, berthHome: state}
		err = errors.Join(err, c.run(ctx, "log"), c.run(ctx, "up", "first"), c.run(ctx, "rm", "first"), c.run(ctx, "gc"))
		if left := strays(state); len(left) > 0 {
			err = errors.Join(err, fmt.Errorf("left: %q", left))
		}
		err = errors.Join(err, fspath.RemoveTree(state))
	}
	h.newStates = nil
	return err
}

func (h *household) stopAndResume(ctx context.Context, c cli, r *rand.Rand) error {
	if err := c.run(ctx, "stop", lodger); err != nil {
		return err
	}
	return h.execProbe(ctx, c, r)
}

func (h *household) copyIn(ctx context.Context, c cli, _ *rand.Rand) error {
	to := h.dir + "/copy"
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	if err := c.run(ctx, "cp", h.parcel+"/.", lodger+":"+to); err != nil {
		return err
	}
	if got, err := readTree(to); err != nil || !maps.Equal(got, h.parcelFiles) {
		return errors.Join(err, errors.New("lost: the copy differs"))
	}
	return nil
}

func (h *household) undo(ctx context.Context, c cli, r *rand.Rand) error {
	err := h.history.undo(ctx, c, h.history.saved[r.IntN(len(h.history.saved))])
	if err != nil { // it may have got half way
		h.history.now, _ = readTree(h.history.dir)
	}
	return err
}

func (h *household) replaceFile(ctx context.Context, _ cli, r *rand.Rand) error {
	name, content := fmt.Sprint(h.dir, "/file", r.IntN(2)), noise(r, upTo(r, 20))
	return h.files.write(name, content, func() error { return h.session.WriteFileAtomic(ctx, name, content) })
}

func (h *household) upload(ctx context.Context, _ cli, r *rand.Rand) error {
	name, content := fmt.Sprint("file", r.IntN(2)), noise(r, r.IntN(4)/3*largeUpload+upTo(r, 21))
	return h.uploads.write(name, content, func() error { return h.api.upload(ctx, h.box, name, content) })
}

func (h *household) createAndRemove(ctx context.Context, _ cli, _ *rand.Rand) error {
	box, err := h.api.create(ctx)
	if err != nil {
		return err
	}
	h.doubtful = append(h.doubtful, box.ID)
	return h.api.remove(ctx, box)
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
		return errors.Join(h.files.verifyOnHost(), h.uploads.verify(h.api.reader(ctx, h.box)), h.awaitNoDrafts(h.dir))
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
