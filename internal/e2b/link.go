package e2b

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/web"
	"github.com/berth-sh/berth/provider"
)

// link is a connection to a sandbox. It is never made again by itself, which would resume a paused one.
type link struct {
	*berth.Machine
	session *mux.Session
	// own is set if its directory is no project of the user's, and empty if it began so.
	own, empty bool
	ports      *http.Transport
	watchers   watchers
	close      func()
}

func (b *sandbox) current() *link {
	if l := b.link.Load(); l != nil && !l.session.Ended() {
		return l
	}
	return nil
}

// connect returns the link to a sandbox. Unless it may resume, a paused one is an error.
func (s *Server) connect(ctx context.Context, r record, resume bool) (*link, error) {
	if err := s.excess[r.ID]; err != nil {
		return nil, err
	}
	box := s.sandbox(r.id())
	if l := box.current(); l != nil && !r.paused() {
		return l, nil
	}
	select {
	case box.turn <- struct{}{}:
		defer func() { <-box.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	r, err := s.lookUp(r.id())
	if err != nil {
		return nil, err
	}
	reach := s.leases.Join
	switch l := box.current(); {
	case r.paused() && !resume:
		return nil, lease.ErrStopped
	case r.paused():
		// If its timer has only just run out, that must be over first.
		if reach = s.leases.Reach; r.State != lease.Released {
			err = s.leases.Stop(ctx, r.id())
		}
	case l != nil:
		return l, nil
	}
	var reached *lease.Link
	if err == nil {
		reached, err = reach(ctx, lease.ByID(r.ID))
	}
	if errors.Is(err, provider.Gone) || errors.Is(err, provider.Expired) {
		return nil, web.Errorf(http.StatusNotFound, "%v: %w", notFound(r.id()), err)
	} else if err != nil {
		return nil, err
	}
	s.heedTimer(reached.Record)
	return s.adopt(ctx, box, reached, false)
}

// adopt takes reached over. A new sandbox must have all its doors, and an old one is of use without.
func (s *Server) adopt(ctx context.Context, box *sandbox, reached *lease.Link, isNew bool) (*link, error) {
	if err := capability.Gate(reached.Capabilities, capability.DuplexOpen); err != nil {
		reached.Close()
		return nil, err
	}
	tether, err := s.Fleet.Borrow(ctx, reached, true)
	if err != nil && isNew {
		tether.Close()
		return nil, err
	} else if err != nil {
		s.Fleet.Notify(err.Error())
	}
	m, err := s.Fleet.Connect(ctx, tether)
	if err != nil {
		return nil, err
	}
	made := reached.Record.Machine
	l := &link{Machine: m, session: reached.Session, own: made.Settings.OwnDir, empty: made.Settings.OwnDir && made.Checkout == nil}
	l.ports = l.newTransport()
	l.close = sync.OnceFunc(func() {
		_ = l.session.Close() // first, so that nothing waits for the machine
		_ = m.Close()
		l.ports.CloseIdleConnections()
	})
	if old := box.link.Swap(l); old != nil {
		old.close()
	}
	return l, nil
}

// resolve makes a client's path absolute. In a sandbox whose own directory is elsewhere, /home/user stands for that.
func (l *link) resolve(name string) (string, error) {
	if strings.ContainsRune(name, 0) {
		return "", web.Errorf(http.StatusBadRequest, "a path cannot hold a NUL byte")
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = "." + name[1:]
	}
	if !path.IsAbs(name) {
		return path.Join(l.Dir(), name), nil
	}
	if name = path.Clean(name); l.own && fspath.Within(name, project.BareHome) && !fspath.Within(name, l.Dir()) {
		return path.Join(l.Dir(), strings.TrimPrefix(name, project.BareHome)), nil
	}
	return name, nil
}
