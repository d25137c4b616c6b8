package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/fleet"
)

// newFleet keeps from the user the notices that are noise to the command at hand.
func newFleet(noise ...func(notice string) bool) *berth.Fleet {
	return berth.NewFleet(berth.FleetOptions{Progress: progress, Notify: func(notice string) {
		if !slices.ContainsFunc(noise, func(is func(string) bool) bool { return is(notice) }) {
			say(notice)
		}
	}})
}

// progress tells a user who is watching about slow work.
func progress(line string) {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		say(line)
	}
}

// slowly says what berth is doing if that takes over a second, until done is called.
func slowly(doing string) (done func() bool) {
	return time.AfterFunc(time.Second, func() { progress(doing + "…") }).Stop
}

// withFleet runs work, which an interrupt cancels so that it can clean up. A second ends berth.
func withFleet(ctx context.Context, doing string, work func(context.Context, *berth.Fleet) error, noise ...func(string) bool) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	defer slowly(doing)()
	f := newFleet(noise...)
	defer f.Close() //nolint:errcheck // all is recorded by now
	return work(ctx, f)
}

// attach connects to a machine, until done is called.
func attach(ctx context.Context, name string, noise ...func(string) bool) (_ *berth.Machine, done func(), _ error) {
	defer slowly("connecting to " + name)()
	f := newFleet(noise...)
	m, err := f.Attach(ctx, name)
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return m, func() { _, _ = m.Close(), f.Close() }, nil
}

// dialCalls returns a stream that speaks the exec-server protocol with a machine.
func dialCalls(ctx context.Context, name string, resumable bool) (io.ReadWriteCloser, error) {
	f := &fleet.Fleet{Notify: say, Progress: progress}
	closeFleet := func() { _ = f.Close() } // it holds no lease
	stream, err := f.DialCalls(ctx, name, resumable, closeFleet)
	if err != nil {
		closeFleet()
	}
	return stream, err
}
