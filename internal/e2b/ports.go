package e2b

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/web"
)

func (s *Server) mayVisit(r *http.Request, box record) error {
	if !box.public() && !equal(r.Header.Get(headerTraffic), s.trafficToken(box.id())) {
		return web.Errorf(http.StatusForbidden, "this sandbox's ports are not public; send its traffic token in %s", headerTraffic)
	}
	return nil
}

// newTransport reaches only the servers that the sandbox's commands have started, whatever the address.
func (l *link) newTransport() *http.Transport {
	return &http.Transport{
		DisableCompression: true, MaxIdleConns: 8, MaxIdleConnsPerHost: 8, IdleConnTimeout: 4 * time.Second, MaxResponseHeaderBytes: 256 << 10,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			_, text, _ := net.SplitHostPort(address)
			port, _ := strconv.ParseUint(text, 10, 16) // forward wrote it
			stream, err := l.session.Open(ctx, mux.Request{Service: mux.Dial, Port: uint16(port), Own: true})
			if err != nil {
				return nil, err
			}
			return stream, nil
		},
	}
}

var unlogged = log.New(io.Discard, "", 0)

func (s *Server) forward(w http.ResponseWriter, r *http.Request, l *link, box record, port uint16) {
	if err := web.Limit(w, r, s.MaxUpload); err != nil {
		web.Fail(w, err)
		return
	}
	number := strconv.Itoa(int(port))
	proxy := httputil.ReverseProxy{Transport: l.ports, FlushInterval: -1, ErrorLog: unlogged}
	proxy.Rewrite = func(p *httputil.ProxyRequest) {
		p.SetXForwarded()
		p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "localhost:"+number, r.URL.RawQuery
		if box.Network != nil && box.Network.Mask != "" {
			p.Out.Host = strings.ReplaceAll(box.Network.Mask, "${PORT}", number)
		}
		// A client may send the server's key with every request, and the sandbox must not learn it.
		for name, values := range p.Out.Header {
			if name == headerToken || name == headerTraffic || slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, s.Key) }) {
				p.Out.Header.Del(name)
			}
		}
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		if errors.Is(err, syscall.ECONNREFUSED) {
			err = errors.New("the sandbox is running, but the port is not open") // as the SDK expects it
		}
		web.Fail(w, web.Errorf(http.StatusBadGateway, "port %d: %w", port, err))
	}
	proxy.ServeHTTP(w, r)
}
