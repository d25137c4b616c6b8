package desktop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/provider"
)

type (
	request = deskwire.Request
	reply   = deskwire.Reply
)

// answerLimit is a variable for tests.
var answerLimit = 30 * time.Second

// call is a request with what goes with it while the Desktop is held.
type call struct {
	deskwire.Request
	// invalid fails the call before it is made.
	invalid error
	// acts says that it changes something, and takes so much longer than other calls.
	acts  bool
	takes time.Duration
	// at and to may be nil. prepare and note, if set, come before it is sent and after it has worked.
	at, to  Target
	prepare func(*request) error
	note    func(reply) error
}

func (d *Desktop) act(ctx context.Context, c call) error {
	c.acts = true
	_, err := d.do(ctx, c)
	return err
}

func (d *Desktop) do(ctx context.Context, c call) (answer reply, err error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return answer, context.Cause(ctx)
	}
	defer func() {
		if err != nil && d.holding != 0 {
			d.hangUp()
		}
	}()
	if c.invalid != nil {
		return answer, c.invalid
	} else if len(c.Text) > deskwire.MaxText || !utf8.ValidString(c.Text) {
		return answer, provider.Errorf(BadArgs, "want text in UTF-8, of up to %d bytes", deskwire.MaxText)
	}
	// An engine can take a while to pass on the end of a connection. A look is safe to make again.
	if answer, err = d.attempt(ctx, c); errors.Is(err, execclient.ErrLost) && !c.acts {
		return d.attempt(ctx, c)
	}
	return answer, err
}

func (d *Desktop) attempt(ctx context.Context, c call) (answer reply, err error) {
	if err := d.connect(ctx); err != nil {
		return answer, err
	}
	if c.acts && d.blind != nil {
		return answer, d.blind
	}
	if err := d.complete(&c); err != nil {
		return answer, err
	}
	if answer, err = d.exchange(ctx, c); err == nil && c.note != nil {
		err = c.note(answer)
	}
	return answer, err
}

func (d *Desktop) complete(c *call) (err error) {
	if c.at != nil {
		c.At, err = c.at.spot(&d.seen)
	}
	if err == nil && c.to != nil {
		c.To, err = c.to.spot(&d.seen)
	}
	if err == nil && c.prepare != nil {
		err = c.prepare(&c.Request)
	}
	return err
}

// link is a stream to the desktop. It is always being read, so that its end is known before the next call is sent.
type link struct {
	io.ReadWriteCloser
	replies chan reply
	ended   chan struct{}
}

func (l *link) receive() {
	defer close(l.ended)
	for {
		answer, err := deskwire.ReadReply(l)
		if err != nil {
			return
		}
		select {
		case l.replies <- answer:
		default:
			return // nothing was asked
		}
	}
}

var errSilent = provider.Errorf(Timeout, "the machine's desktop does not answer")

// connect leaves the Desktop with a link that is not known to have ended.
func (d *Desktop) connect(ctx context.Context) error {
	if d.link != nil {
		select {
		case <-d.link.ended:
			d.lose()
		default:
			return context.Cause(ctx)
		}
	}
	stream, route, err := d.dial(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit, errSilent)
	defer cancel()
	spare := context.AfterFunc(ctx, func() { _ = stream.Close() })
	var hello deskwire.Hello
	if err = mux.ReadSmallMessage(stream, &hello); !spare() {
		return context.Cause(ctx)
	} else if err != nil {
		_ = stream.Close()
		return execclient.ErrLost
	}
	switch {
	case d.boot == "":
	case route != d.route:
		d.forget(provider.Errorf(ObservationRequired, "this is another machine now, and nothing was done; take a screenshot or read a tree first"))
	case hello.Boot != d.boot:
		d.forget(provider.Errorf(Restarted, "the desktop has restarted, and nothing was done; take a screenshot or read a tree first"))
	}
	d.route, d.boot, d.link = route, hello.Boot, &link{stream, make(chan reply, 1), make(chan struct{})}
	go d.link.receive()
	return nil
}

func (d *Desktop) forget(blind error) {
	d.seen.discard()
	d.blind = blind
}

func (d *Desktop) lose() {
	d.hangUp()
	d.forget(provider.Errorf(Restarted, "the connection to the desktop is a new one, and nothing was done; take a screenshot or read a tree first"))
}

// hangUp returns once the machine has ended the call in progress, and released the buttons.
func (d *Desktop) hangUp() {
	if d.link != nil {
		_ = d.link.Close() // a machine that does not answer is cut off, which does the same
	}
	d.link, d.holding = nil, 0
}

func (d *Desktop) exchange(ctx context.Context, c call) (answer reply, err error) {
	l := d.link
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit+c.takes, errSilent)
	defer cancel()
	spare := context.AfterFunc(ctx, func() { _ = l.Close() })
	if err = mux.WriteMessage(l, c.Request); err == nil {
		select {
		case answer = <-l.replies:
		case <-l.ended:
			err = execclient.ErrLost
		}
	}
	switch interrupted := !spare(); {
	case err == nil && interrupted:
		d.hangUp()
		fallthrough
	case err == nil:
		return answer, answer.Fault.Err()
	case interrupted && !errors.Is(context.Cause(ctx), errSilent):
		d.hangUp()
		err = context.Cause(ctx)
	default:
		if d.lose(); interrupted {
			err = errSilent
		} else {
			err = execclient.ErrLost
		}
	}
	if c.acts {
		err = fmt.Errorf("%w; %w", err, execclient.ErrOutcomeUnknown)
	}
	return answer, err
}
