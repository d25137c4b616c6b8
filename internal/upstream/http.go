package upstream

import (
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func (s *Server) overHTTP() mcp.Transport {
	client := &http.Client{Transport: withHeaders{s.Config}}
	if s.Type == "sse" {
		return &mcp.SSEClientTransport{Endpoint: s.URL, HTTPClient: client}
	}
	return &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: client}
}

// refusedKey is for a call's flag that the server has ended its session, and so has not begun it.
// The library's own error is the same for a call that was cut off.
type refusedKey struct{}

// withHeaders sends a server's headers, and refuses to be led to another server.
type withHeaders struct{ server Config }

func (w withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	if own, err := url.Parse(w.server.URL); err != nil || own.Scheme != r.URL.Scheme || own.Host != r.URL.Host {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, errors.New("it redirects to " + r.URL.Host)
	}
	r = r.Clone(r.Context())
	for name, value := range w.server.Headers {
		r.Header.Set(name, value)
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if refused, ok := r.Context().Value(refusedKey{}).(*atomic.Bool); ok && err == nil &&
		r.Method == http.MethodPost && r.Header.Get("Mcp-Session-Id") != "" && response.StatusCode == http.StatusNotFound {
		refused.Store(true)
	}
	return response, err
}
