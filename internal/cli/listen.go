package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/berth-sh/berth/internal/frontdoor"
)

// server is this host's own, or a relay to a machine's.
type server interface {
	ServeStream(in io.Reader, out io.Writer) error
	ServeWebSockets(listener net.Listener, gate frontdoor.Gate) error
	Close() error
}

func serveCalls(ctx context.Context, f *serverFlags) error {
	ctx, stop := signal.NotifyContext(ctx, endingSignals()...)
	defer stop()
	// Caught, so that a client that has gone is an error and commands inherit no ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	open := f.ownServer
	if f.machine != "" {
		open = f.relay
	}
	s, err := open(ctx)
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	if !f.address.IsValid() {
		go func() { ended <- s.ServeStream(os.Stdin, os.Stdout) }()
	} else if err := f.listen(s, ended); err != nil {
		return errors.Join(err, s.Close())
	}
	if !f.confine && f.machine == "" {
		say("no ceiling: a client can run anything as you, unconfined; --confine limits every client to this project's policy")
	}
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	return errors.Join(err, s.Close())
}

// endingSignals leaves out those that nohup and its like have asked to be ignored.
func endingSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGTERM}
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signals = append(signals, sig)
		}
	}
	return signals
}

func (f *serverFlags) listen(s server, ended chan<- error) error {
	network := "tcp"
	if f.address.Addr().Is4() {
		network = "tcp4"
	}
	// The check of a peer knows only plain TCP.
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), network, f.address.String())
	if err != nil {
		return err
	}
	if _, err := fmt.Printf("ws://%s\n", listener.Addr()); err != nil {
		return errors.Join(err, listener.Close())
	}
	go func() { ended <- s.ServeWebSockets(listener, f.admit) }()
	if f.exitOnStdinClose {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			ended <- nil
		}()
	}
	return nil
}

func (f *serverFlags) admit(r *http.Request) (status int, why error) {
	if f.verifier != nil {
		return http.StatusUnauthorized, f.verifier.Check(r)
	}
	if f.insecure {
		return 0, nil
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	if why = checkPeer(local.AddrPort(), remote); why != nil {
		why = fmt.Errorf("refused a connection: %w; to let it in, use --ws-auth", why)
		say(why.Error())
	}
	return http.StatusForbidden, why
}
