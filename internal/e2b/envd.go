package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/web"
)

// envdRoutes are those of the program that E2B has in each sandbox.
func (s *Server) envdRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	route := func(pattern string, handle handler) {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			l, _ := r.Context().Value(linkKey{}).(*link)
			if err := handle(l, w, r); err != nil {
				Fail(w, r, err)
			}
		})
	}
	route("GET /health", func(_ *link, w http.ResponseWriter, _ *http.Request) error { return noContent(w, nil) })
	route("GET /files", (*link).download)
	route("POST /files", func(l *link, w http.ResponseWriter, r *http.Request) error { return l.upload(w, r, s.MaxUpload) })
	for method, handle := range map[string]handler{
		"Start": streaming((*link).start), "Connect": streaming((*link).follow), "List": unary((*link).listProcesses),
		"SendInput": unary((*link).sendInput), "StreamInput": (*link).streamInput, "CloseStdin": unary((*link).closeStdin),
		"SendSignal": unary((*link).sendSignal), "Update": unary((*link).resize),
	} {
		route("POST "+processService+method, handle)
	}
	for method, handle := range map[string]handler{
		"Stat": unary((*link).stat), "ListDir": unary((*link).listDir), "MakeDir": unary((*link).makeDir), "Move": unary((*link).move),
		"Remove": unary((*link).remove), "WatchDir": streaming((*link).watchDir),
		"CreateWatcher": unary((*link).createWatcher), "GetWatcherEvents": unary((*link).watcherEvents), "RemoveWatcher": unary((*link).removeWatcher),
	} {
		route("POST "+filesystemService+method, handle)
	}
	route("/", func(_ *link, _ http.ResponseWriter, r *http.Request) error {
		return web.Errorf(http.StatusNotImplemented, "berth does not serve %.20s %.200s in a sandbox", r.Method, r.URL.Path)
	})
	return routes
}

// handler returns an error only if it has not begun to answer.
type handler func(*link, http.ResponseWriter, *http.Request) error

type linkKey struct{}

// ServeSandbox answers a request that has been admitted.
func (s *Server) ServeSandbox(w http.ResponseWriter, r *http.Request, t Target) {
	box, err := s.lookUp(t.ID)
	if err == nil && t.IsPort() {
		err = s.mayVisit(r, box)
	} else if err == nil {
		err = checkUser(r)
	}
	var l *link
	if err == nil {
		l, err = s.connect(r.Context(), box, box.AutoResume && (t.IsPort() || r.URL.Path != "/health"))
	}
	// To the SDK, 502 means that a sandbox is not running, and 404 that a file is missing.
	switch {
	case errors.Is(err, lease.ErrStopped):
		Fail(w, r, errPaused(t.ID, http.StatusBadGateway))
	case err != nil && web.StatusOf(err) == http.StatusNotFound:
		Fail(w, r, web.Errorf(http.StatusBadGateway, "%w", err))
	case err != nil:
		Fail(w, r, err)
	case t.IsPort():
		s.forward(w, r, l, box, t.Port)
	default:
		s.envd.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), linkKey{}, l)))
	}
}

func checkUser(r *http.Request) error {
	user, _, _ := r.BasicAuth()
	if user = cmp.Or(r.URL.Query().Get("username"), user, "user"); user != "user" {
		return refuse(`a sandbox has only the user "user", so berth cannot act as %.64q`, user)
	}
	return nil
}
