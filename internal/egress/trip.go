package egress

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/hostrule"
)

// trip is one connection to a target that is allowed.
type trip struct {
	gate *Gate
	*settings
	client *client
	target Target
	// server is nil until it has been dialed.
	server *server
	// returned, unless nil, is closed once the server's bytes no longer flow to the client.
	returned chan struct{}
}

func (t *trip) run(ctx context.Context) error {
	defer t.hangUp()
	c := t.client
	// On another port than the web's, the server may speak first.
	web, wait := hostrule.IsWebPort(t.target.Port), time.Duration(0)
	if t.proxyFor(t.target, overTLS) != nil || t.proxyFor(t.target, plainHTTP) != nil {
		wait = briefly // the way depends on what the client speaks
	}
	if c.awaitsTunnel && !web && wait == 0 {
		if err := t.connect(ctx); err != nil {
			return err
		}
	}
	c.openTunnel()
	if !web && !c.sniffed && (wait == 0 || errors.Is(c.sniff(wait), os.ErrDeadlineExceeded)) {
		if err := t.connect(ctx); err != nil {
			return err
		}
		t.flowBack()
	}
	err := c.sniff(forever)
	switch {
	case errors.Is(err, io.EOF) && t.server != nil:
	case err != nil:
		return err
	case web && c.protocol == opaque && !c.speaksSSH():
		return denied(t.target, "only HTTP/1, TLS and SSH pass on this port")
	}
	if err := t.checkClaim(); err != nil {
		return err
	}
	if secrets := t.secretsFor(t.target); len(secrets) > 0 && c.protocol != opaque {
		t.pause()
		return t.intercept(ctx, secrets)
	}
	if c.protocol == plainHTTP {
		return t.relayRequests(ctx)
	}
	if err := t.connect(ctx); err != nil {
		return err
	}
	t.relayRest(c.ahead)
	return nil
}

// checkClaim refuses a client that names another host than it has connected to, since
// one address often serves many. At a bare address, it goes to an allowed name instead.
func (t *trip) checkClaim() error {
	claim := t.client.claim
	if claim == "" || claim == t.target.Host {
		return nil
	}
	if !hostrule.IsAddress(t.target.Host) || !t.allows(claim, t.target.Port) {
		return t.mismatch(claim)
	}
	t.hangUp()
	t.target.Host = claim
	return nil
}

func (t *trip) mismatch(claim string) error {
	return denied(t.target, "the request is for another host, %s", claim)
}

func (t *trip) connect(ctx context.Context) (err error) {
	if t.server == nil {
		// Dialling takes a deep stack, which this goroutine would keep for as long as the connection.
		var dialling sync.WaitGroup
		dialling.Go(func() { t.server, err = t.dial(ctx, t.client.protocol) })
		dialling.Wait()
	}
	return err
}

func (t *trip) hangUp() {
	if t.pause(); t.server != nil {
		_ = t.server.Close()
		t.server = nil
	}
}

// flowBack passes the server's bytes to the client, in the background.
func (t *trip) flowBack() {
	if t.returned != nil {
		return
	}
	client, server, returned := t.client.Conn, t.server, make(chan struct{})
	t.returned = returned
	go func() {
		defer close(returned)
		switch err := pump(client, server.Conn, &server.paused); {
		case err == nil:
			_ = client.CloseWrite()
		case !errors.Is(err, errPaused):
			abort(client)
		}
	}()
}

// pause undoes flowBack.
func (t *trip) pause() {
	if t.returned == nil {
		return
	}
	t.server.paused.Store(true)
	_ = t.server.SetReadDeadline(time.Unix(1, 0))
	_ = t.client.SetWriteDeadline(time.Now().Add(time.Second))
	<-t.returned
	t.server.paused.Store(false)
	_, _, t.returned = t.server.SetReadDeadline(time.Time{}), t.client.SetWriteDeadline(time.Time{}), nil
}

// relayRest passes on first, and then all else in both directions.
func (t *trip) relayRest(first []byte) {
	t.client.passed, t.client.ahead = true, nil
	_, err := t.server.Write(first)
	if t.flowBack(); err == nil {
		err = pump(t.server.Conn, t.client.Conn, nil)
	}
	t.finish(err)
}

// finish ends the client's direction, and waits for the server's.
func (t *trip) finish(failure error) {
	if failure == nil {
		_ = t.server.CloseWrite()
	} else {
		// A server may have answered before it stopped reading.
		timer := time.AfterFunc(time.Second, t.server.cancel)
		defer timer.Stop()
	}
	<-t.returned
}
