package e2b

import (
	"errors"
	"net/http"

	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/web"
	"github.com/berth-sh/berth/provider"
)

func (s *Server) controlRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	for _, version := range []string{"", "/v2"} {
		routes.Handle("POST "+version+"/sandboxes", web.Handler(s.create))
		routes.Handle("GET "+version+"/sandboxes", web.Handler(s.list))
		routes.Handle("POST "+version+"/sandboxes/{id}/connect", s.about(s.resume))
	}
	routes.Handle("POST /sandboxes/{id}/resume", s.about(s.resume))
	routes.Handle("GET /sandboxes/{id}", s.about(s.describe))
	routes.Handle("DELETE /sandboxes/{id}", s.about(s.kill))
	routes.Handle("POST /sandboxes/{id}/timeout", s.about(s.setTimeout))
	routes.Handle("POST /sandboxes/{id}/pause", s.about(s.pause))
	routes.Handle("/", web.Handler(func(_ http.ResponseWriter, r *http.Request) error {
		// Not 404, which the SDK would take to mean that a sandbox is gone.
		return web.Errorf(http.StatusNotImplemented, "berth does not serve %.20s %.200s", r.Method, r.URL.Path)
	}))
	return routes
}

func (s *Server) about(handle func(http.ResponseWriter, *http.Request, record) error) web.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		found, err := s.lookUp(r.PathValue("id"))
		if err == nil {
			err = handle(w, r, found)
		}
		if errors.Is(err, provider.UnknownMachine) {
			return notFound(found.id())
		}
		return err
	}
}

// change is the body of the calls that change a sandbox.
type change struct {
	Timeout *int64 `json:"timeout"`
	// Memory asks a pause to keep the processes.
	Memory bool `json:"memory"`
}

// renew gives a sandbox the request's timeout. With resume it takes no time from a running one.
func (s *Server) renew(w http.ResponseWriter, r *http.Request, box record, resume bool) error {
	var c change
	if err := web.Read(w, r, web.MaxJSON, &c); err != nil {
		return err
	}
	term, err := termOf(c.Timeout)
	switch {
	case err != nil:
	case s.excess[box.ID] != nil:
		err = s.excess[box.ID]
	case c.Timeout == nil && !resume:
		err = refuse("the request has no timeout")
	case c.Timeout != nil:
		err = box.mayLast(term)
	}
	if err == nil && resume && box.paused() { // or a short old timeout could end while it starts
		err = s.leases.SetTerm(r.Context(), lease.ByID(box.ID), term)
	}
	if err == nil && resume {
		_, err = s.connect(r.Context(), box, true)
	}
	if err != nil {
		return err
	}
	renewed, err := s.leases.Renew(r.Context(), lease.ByID(box.ID), term, resume && !box.paused())
	if errors.Is(err, lease.ErrStopped) {
		return errPaused(box.id(), http.StatusConflict)
	} else if err == nil {
		s.heedTimer(renewed)
	}
	return err
}

func errPaused(id string, status int) error {
	return web.Errorf(status, "the sandbox %q was not found among the running ones: it is paused, and Sandbox.connect resumes it", id)
}

func (s *Server) resume(w http.ResponseWriter, r *http.Request, box record) error {
	if err := s.renew(w, r, box, true); err != nil {
		return err
	}
	status := http.StatusOK
	if box.paused() {
		status = http.StatusCreated
	}
	web.Reply(w, status, s.ticket(r, box))
	return nil
}

func (s *Server) setTimeout(w http.ResponseWriter, r *http.Request, box record) error {
	return noContent(w, s.renew(w, r, box, false))
}

func (s *Server) pause(w http.ResponseWriter, r *http.Request, box record) error {
	var c change
	switch err := web.Read(w, r, web.MaxJSON, &c); {
	case err != nil:
		return err
	case c.Memory:
		return errMemory
	case box.paused():
		return web.Errorf(http.StatusConflict, "the sandbox %q is paused already", box.id())
	}
	return noContent(w, s.leases.Stop(r.Context(), box.id()))
}

// kill pulls the work in a checkout first.
func (s *Server) kill(w http.ResponseWriter, r *http.Request, box record) error {
	defer s.forget(box.id())
	return noContent(w, s.leases.Remove(r.Context(), box.id()))
}

func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
