package serve

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/berth-sh/berth/internal/console"
	"github.com/berth-sh/berth/internal/e2b"
	"github.com/berth-sh/berth/internal/web"
)

// The names under which the metrics count requests.
const (
	apiNone    = "none"
	apiPage    = "page"
	apiE2B     = "e2b"
	apiSandbox = "sandbox"
	apiPort    = "port"
	apiMCP     = "mcp"
	apiIngress = "exec-server"
	apiConsole = "console"
	apiOwn     = "server"
)

// route is one of those behind the key. A lasting one ends as soon as the server begins to.
type route struct {
	http.Handler
	api     string
	lasting bool
}

func (s *Server) newRoutes() *http.ServeMux {
	routes, page := http.NewServeMux(), console.Routes(s.fleet)
	mcp := web.Handler(func(w http.ResponseWriter, r *http.Request) error { return s.mcp.Serve(w, r, r.PathValue("name")) })
	for pattern, to := range map[string]route{
		"/":                                {s.e2b.Control, apiE2B, false},
		"/mcp":                             {mcp, apiMCP, true},
		"/machines/{name}/mcp":             {mcp, apiMCP, true},
		"GET /machines/{name}/exec-server": {web.Handler(s.ingress), apiIngress, true},
		"GET /machines":                    {web.Handler(s.listMachines), apiOwn, false},
		"GET /metrics":                     {web.Handler(s.showMetrics), apiOwn, false},
		"GET " + console.APIPrefix:         {page, apiConsole, true},
		"POST " + console.APIPrefix:        {page, apiConsole, false},
	} {
		routes.Handle(pattern, to)
	}
	return routes
}

// ServeHTTP lets no request past that has not been checked and counted.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	defer s.requests.Done()
	// The copy is for a body of our own, since the server must still know its request's.
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	r = r.WithContext(ctx)
	to, client, err := s.admit(r)
	if err != nil {
		to.api, client = apiNone, strangers
	}
	if !s.limiter.allow(client) {
		w.Header().Set("Retry-After", "1")
		err = web.Errorf(http.StatusTooManyRequests, "more than %d requests a second; wait, or raise the server's --rate", s.Rate)
	}
	counted := s.metrics.begin(w, to.api)
	defer counted.end()
	if to.api != apiPort { // whose headers are the sandbox's own
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	}
	if watchBody(w, r); err != nil {
		if web.StatusOf(err) == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		e2b.Fail(counted, r, err)
		return
	}
	if to.lasting {
		defer context.AfterFunc(s.open, func() { cancel(web.ErrShuttingDown) })()
	}
	to.ServeHTTP(counted, r)
}

// strangers share one rate, so that they cannot use up anybody else's.
const strangers = ""

// admit finds where a request goes, and whose rate it counts against.
func (s *Server) admit(r *http.Request) (to route, client string, _ error) {
	named, err := s.checkHost(r)
	if err == nil && (named == nil || !named.IsPort()) {
		err = s.checkOrigin(r)
	}
	if err != nil {
		return to, "", err
	}
	target, forSandbox := e2b.TargetOf(r)
	if named != nil {
		target, forSandbox = *named, true
	}
	reads, path := r.Method == http.MethodGet || r.Method == http.MethodHead, r.URL.Path
	switch {
	case forSandbox:
		return s.admitToSandbox(r, target)
	case reads && path == "/healthz":
		return route{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }), api: apiOwn}, "health", nil
	case reads && (path == "/" || strings.HasPrefix(path, console.Prefix) && !strings.HasPrefix(path, console.APIPrefix)):
		return route{Handler: http.HandlerFunc(console.ServePage), api: apiPage}, "page", nil
	}
	found, _ := s.routes.Handler(r)
	to, _ = found.(route) // or it is a redirect
	return route{s.routes, to.api, to.lasting}, "key", s.checkKey(r)
}

func (s *Server) admitToSandbox(r *http.Request, target e2b.Target) (to route, client string, err error) {
	target, err = s.e2b.Admit(r, target)
	to.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.e2b.ServeSandbox(w, r, target) })
	if to.api, to.lasting = apiSandbox, e2b.IsStream(r); target.IsPort() {
		to.api, to.lasting = apiPort, true
	}
	return to, to.api + " " + target.ID, err
}
