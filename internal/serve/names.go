package serve

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/berth-sh/berth/internal/e2b"
	"github.com/berth-sh/berth/internal/web"
)

func (s *Server) scheme() string {
	if s.TLSCert != "" {
		return "https"
	}
	return "http"
}

func hostName(authority string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: authority}).Hostname()), ".")
}

func (s *Server) isOwnName(name string) bool {
	return name == "localhost" || s.URL != nil && name == hostName(s.URL.Host)
}

func isAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

// checkHost keeps out a page whose own name has been made to lead here. An address cannot be
// that. It also returns the port of a sandbox, if the name is one's.
func (s *Server) checkHost(r *http.Request) (*e2b.Target, error) {
	name := hostName(r.Host)
	if s.isOwnName(name) || isAddress(name) {
		return nil, nil
	}
	label, parent, _ := strings.Cut(name, ".")
	if target, ok := e2b.TargetOfLabel(label); ok && s.isOwnName(parent) {
		return &target, nil
	}
	return nil, web.Errorf(http.StatusForbidden, "this server does not answer to the name %.100q; its --url gives it one", name)
}

// base returns the URL at which a client has reached the server.
func (s *Server) base(r *http.Request) *url.URL {
	if s.URL != nil && (hostName(r.Host) == hostName(s.URL.Host)) {
		return &url.URL{Scheme: s.URL.Scheme, Host: s.URL.Host}
	}
	return &url.URL{Scheme: s.scheme(), Host: r.Host}
}

// checkOrigin keeps out every page but the console.
func (s *Server) checkOrigin(r *http.Request) error {
	for _, origin := range r.Header["Origin"] {
		if !strings.EqualFold(origin, s.base(r).String()) && !strings.EqualFold(origin, s.Address) {
			return web.Errorf(http.StatusForbidden, "a page from %.100q may not use this server", origin)
		}
	}
	return nil
}

// isPrivate reports whether nobody on the network can read what a client sends.
func (s *Server) isPrivate(r *http.Request) bool {
	base := s.base(r)
	address, _ := netip.ParseAddr(base.Hostname())
	return base.Scheme == "https" || address.IsLoopback() || hostName(base.Host) == "localhost"
}

// domain is what follows "PORT-ID." for a client. An address can have no names below it.
func (s *Server) domain(r *http.Request) string {
	base := s.base(r)
	if s.URL != nil {
		base = s.URL
	}
	switch {
	case !isAddress(base.Hostname()):
		return base.Host
	case base.Port() == "":
		return "localhost"
	}
	return net.JoinHostPort("localhost", base.Port())
}
