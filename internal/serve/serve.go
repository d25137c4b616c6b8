// Package serve is `berth serve`: one HTTP server, with one key, in front of the user's machines.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/e2b"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/mcpserver"
	"github.com/berth-sh/berth/internal/web"
)

// Options are the flags, which have been checked.
type Options struct {
	// Listen is HOST:PORT. URL, unless nil, is where clients reach that.
	Listen string
	URL    *url.URL
	// Insecure allows plain HTTP beyond loopback.
	Insecure                   bool
	TokenFile, TLSCert, TLSKey string
	MaxSandboxes, Rate         int
	MaxUpload                  int64
	// MCP has the policy and Notify, which are for all.
	MCP mcpserver.Options
}

// Server is one that listens.
type Server struct {
	Options
	// Address is the URL for clients, and Key what they need.
	Address, Key string

	listener net.Listener
	web      *http.Server
	fleet    *berth.Fleet
	e2b      *e2b.Server
	mcp      *mcpserver.HTTP
	routes   *http.ServeMux
	limiter  limiter
	metrics  metrics
	// open ends when the server begins to shut down.
	open context.Context
	shut context.CancelCauseFunc
	// requests also counts those that have become WebSockets.
	requests sync.WaitGroup
}

const (
	maxConnections = 4096
	// grace is for the requests that are under way at a shutdown.
	grace = 10 * time.Second
)

// Listen returns a Server, which the caller then runs.
func Listen(ctx context.Context, o Options) (_ *Server, err error) {
	s := &Server{Options: o, limiter: limiter{rate: o.Rate}}
	s.web = &http.Server{Handler: s, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: log.New(io.Discard, "", 0)}
	if o.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(o.TLSCert, o.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		s.web.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	if err := s.bind(ctx); err != nil {
		return nil, err
	}
	if s.Key, err = loadKey(o.TokenFile); err != nil {
		return nil, errors.Join(err, s.listener.Close())
	}
	s.open, s.shut = context.WithCancelCause(context.Background())
	s.fleet = berth.NewFleet(berth.FleetOptions{Notify: o.MCP.Notify, Progress: o.MCP.Notify})
	hidden := secretFiles(o.TokenFile, o.TLSKey)
	s.e2b, err = e2b.New(ctx, e2b.Options{
		Fleet: fleet.InsideOf(s.fleet), Key: s.Key, Policy: o.MCP.Settings, Hidden: hidden, Domain: s.domain, MaxSandboxes: o.MaxSandboxes, MaxUpload: o.MaxUpload,
	})
	if err != nil {
		return nil, errors.Join(err, s.listener.Close(), s.fleet.Close())
	}
	o.MCP.Settings.Deny = append(hidden, o.MCP.Settings.Deny...)
	s.mcp = mcpserver.NewHTTP(s.open, o.MCP)
	s.routes = s.newRoutes()
	return s, nil
}

func (s *Server) bind(ctx context.Context) error {
	address, err := net.ResolveTCPAddr("tcp", s.Listen)
	if err != nil {
		return fmt.Errorf("--listen %s: want HOST:PORT, such as 127.0.0.1:8080 (%w)", s.Listen, err)
	}
	if !address.IP.IsLoopback() && s.TLSCert == "" && !s.Insecure {
		return fmt.Errorf("at %s the key would cross the network in the clear: add --tls-cert and --tls-key, or listen on 127.0.0.1, or pass --insecure if you mean it", s.Listen)
	}
	network := "tcp"
	if address.IP.To4() != nil {
		network = "tcp4"
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // which Landlock's rules would miss
	if s.listener, err = config.Listen(ctx, network, address.String()); err != nil {
		return fmt.Errorf("%w; --listen chooses another address", err)
	}
	if address, _ = s.listener.Addr().(*net.TCPAddr); address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	if s.Address = s.scheme() + "://" + address.String(); s.URL != nil {
		s.Address = s.URL.String()
	}
	return nil
}

// Run serves until ctx ends. The machines go on afterwards.
func (s *Server) Run(ctx context.Context) (err error) {
	base, abort := context.WithCancelCause(context.Background())
	s.web.BaseContext = func(net.Listener) context.Context { return base }
	var sweeping sync.WaitGroup
	sweeping.Go(func() { s.e2b.Sweep(s.open) })
	failed := make(chan error, 1)
	go func() {
		if listener := netutil.LimitListener(s.listener, maxConnections); s.web.TLSConfig != nil {
			failed <- s.web.ServeTLS(listener, "", "")
		} else {
			failed <- s.web.Serve(listener)
		}
	}()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	s.shut(web.ErrShuttingDown)
	patience, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = s.web.Shutdown(patience) // Close ends the rest
	abort(web.ErrShuttingDown)
	_ = s.web.Close()
	s.e2b.Close()
	s.requests.Wait()
	sweeping.Wait()
	s.mcp.Close()
	return errors.Join(err, s.fleet.Close())
}
