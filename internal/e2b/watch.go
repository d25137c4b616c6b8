package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"sync"

	"github.com/berth-sh/berth/internal/dirwatch"
	"github.com/berth-sh/berth/internal/web"
)

type fileEvent struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

func nextEvent(watch *dirwatch.Watch) (fileEvent, error) {
	e, err := watch.Next()
	return fileEvent{e.Name, "EVENT_TYPE_" + strings.ToUpper(string(e.Op))}, err
}

func (l *link) watch(ctx context.Context, q fileRequest) (*dirwatch.Watch, error) {
	dir, err := l.resolve(q.Path)
	if err != nil {
		return nil, err
	}
	return dirwatch.Open(ctx, l.session, dir, q.Recursive)
}

func (l *link) watchDir(ctx context.Context, q fileRequest, out *stream) error {
	watch, err := l.watch(ctx, q)
	if err != nil {
		return err
	}
	defer watch.Close()
	defer context.AfterFunc(ctx, watch.Close)()
	for err = out.begin([]byte(`{"start":{}}`), `{"keepalive":{}}`); err == nil; {
		var e fileEvent
		if e, err = nextEvent(watch); err == nil {
			err = out.send(web.Encode(map[string]fileEvent{"filesystem": e}))
		}
	}
	return cmp.Or(context.Cause(ctx), err)
}

// watchers are the watches that a client polls, as Python's synchronous SDK does. They end with their link.
type watchers struct {
	mu   sync.Mutex
	open map[string]*watcher
}

type watcher struct {
	watch *dirwatch.Watch
	// The lock of its watchers guards these.
	events []fileEvent
	size   int
	err    error
}

// maxUnpolled bounds the bytes of a watcher's events.
const maxUnpolled = 1 << 20

func (l *link) createWatcher(ctx context.Context, q fileRequest) (map[string]string, error) {
	watch, err := l.watch(ctx, q)
	if err != nil {
		return nil, err
	}
	id, w, all := rand.Text(), &watcher{watch: watch}, &l.watchers
	all.mu.Lock()
	defer all.mu.Unlock()
	const maxWatchers = 64
	if len(all.open) == maxWatchers {
		go watch.Close()
		return nil, web.Errorf(http.StatusTooManyRequests, "the sandbox has %d watchers; remove some", maxWatchers)
	}
	if all.open == nil {
		all.open = map[string]*watcher{}
	}
	all.open[id] = w
	go all.collect(w)
	return map[string]string{"watcherId": id}, nil
}

func (all *watchers) collect(w *watcher) {
	defer w.watch.Close()
	for err := error(nil); err == nil; {
		var e fileEvent
		e, err = nextEvent(w.watch)
		all.mu.Lock()
		if w.size += len(e.Name) + 64; err == nil && w.size > maxUnpolled {
			err = web.Errorf(http.StatusTooManyRequests, "changes came faster than they were polled, and some were lost")
		}
		if w.err = err; err == nil {
			w.events = append(w.events, e)
		}
		all.mu.Unlock()
	}
}

func errNoWatcher(id string) error {
	return web.Errorf(http.StatusNotFound, "there is no watcher %.64q", id)
}

func (l *link) watcherEvents(_ context.Context, q fileRequest) (map[string][]fileEvent, error) {
	l.watchers.mu.Lock()
	defer l.watchers.mu.Unlock()
	w := l.watchers.open[q.WatcherID]
	if w == nil {
		return nil, errNoWatcher(q.WatcherID)
	}
	events := w.events
	if w.events, w.size = nil, 0; events == nil && w.err != nil {
		delete(l.watchers.open, q.WatcherID)
		return nil, w.err
	}
	return map[string][]fileEvent{"events": events}, nil
}

func (l *link) removeWatcher(_ context.Context, q fileRequest) (none, error) {
	l.watchers.mu.Lock()
	w := l.watchers.open[q.WatcherID]
	delete(l.watchers.open, q.WatcherID)
	l.watchers.mu.Unlock()
	if w == nil {
		return none{}, errNoWatcher(q.WatcherID)
	}
	w.watch.Close()
	return none{}, nil
}
