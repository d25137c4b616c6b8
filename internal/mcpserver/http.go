package mcpserver

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth-sh/berth/internal/web"
)

const (
	maxSessions = 64
	// idleLimit ends the session of a client that has left without a word.
	idleLimit      = time.Hour
	maxHTTPMessage = 32 << 20
)

// HTTP serves sessions over streamable HTTP. It must be closed.
type HTTP struct {
	ctx     context.Context
	options Options
	// From retryingProtocol on the protocol has no sessions, and the library a handler apart.
	stateful, stateless *mcp.StreamableHTTPHandler

	// mu guards what follows, and the users and the timer of each session.
	mu sync.Mutex
	// sessions are by the protocol's ID, or else by what their URLs say.
	sessions map[string]*visited
	count    int
	ending   sync.WaitGroup
}

// visited is a session with the requests that are under way.
type visited struct {
	// ready is closed once there is a session or an error.
	ready chan struct{}
	*session
	err   error
	users int
	idle  *time.Timer
	ended bool
}

type serverKey struct{}

// NewHTTP returns one whose sessions have these options, and end with ctx.
func NewHTTP(ctx context.Context, o Options) *HTTP {
	chosen := func(r *http.Request) *mcp.Server {
		server, _ := r.Context().Value(serverKey{}).(*mcp.Server)
		return server
	}
	// The caller checks Host and Origin.
	stateful := mcp.StreamableHTTPOptions{DisableLocalhostProtection: true, MaxRequestBodyBytes: maxHTTPMessage}
	stateless := stateful
	stateless.Stateless, stateless.PropagateRequestCancellation = true, true
	return &HTTP{
		ctx: ctx, options: o, sessions: map[string]*visited{},
		stateful: mcp.NewStreamableHTTPHandler(chosen, &stateful), stateless: mcp.NewStreamableHTTPHandler(chosen, &stateless),
	}
}

// Serve answers a request. A new session begins on the machine with the name on, unless that is empty.
func (h *HTTP) Serve(w http.ResponseWriter, r *http.Request, on string) error {
	if err := web.Limit(w, r, maxHTTPMessage); err != nil {
		return err
	}
	handler, key := h.stateful, r.Header.Get("Mcp-Session-Id")
	shared := key == "" && r.Header.Get("Mcp-Protocol-Version") >= retryingProtocol
	switch {
	case key == "" && r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return web.Errorf(http.StatusMethodNotAllowed, "without an Mcp-Session-Id, only POST is served")
	case shared:
		handler, key = h.stateless, "\n"+on+"\n"+r.URL.Query().Get("session") // which no header can say
	}
	v, err := h.enter(key, on, key == "" || shared)
	if err != nil {
		return err
	}
	defer h.leave(v)
	if r.Method == http.MethodDelete {
		v.cancel() // or the library would wait for its calls
	}
	if key == "" {
		// The client may use the ID as soon as it has the header.
		w = &namer{ResponseWriter: w, name: func(id string) { h.change(func() { h.sessions[id] = v }) }}
	}
	handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), serverKey{}, v.protocol)))
	if !shared && (r.Method == http.MethodDelete || len(slices.Collect(v.protocol.Sessions())) == 0) {
		h.end(v)
	}
	return nil
}

// namer tells of the session's ID before the client has it.
type namer struct {
	http.ResponseWriter
	name func(id string)
	once sync.Once
}

func (n *namer) tell() {
	n.once.Do(func() {
		if id := n.Header().Get("Mcp-Session-Id"); id != "" {
			n.name(id)
		}
	})
}

func (n *namer) Write(data []byte) (int, error) {
	n.tell()
	return n.ResponseWriter.Write(data)
}

func (n *namer) Flush() {
	n.tell()
	_ = http.NewResponseController(n.ResponseWriter).Flush() // the next Write has the error
}

func (h *HTTP) change(apply func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	apply()
}

// enter returns the session with a key, for the caller to leave.
func (h *HTTP) enter(key, on string, mayBegin bool) (v *visited, err error) {
	begins := false
	h.change(func() {
		switch v = h.sessions[key]; {
		case h.ctx.Err() != nil:
			err = web.ErrShuttingDown
		case v != nil:
			v.users++
		case !mayBegin:
			err = web.Errorf(http.StatusNotFound, "the session has ended; begin another")
		case h.count == maxSessions:
			err = web.Errorf(http.StatusTooManyRequests, "the server has its %d MCP sessions; one ends with DELETE, or after an hour without a request", maxSessions)
		default:
			v, begins = &visited{ready: make(chan struct{}), users: 1}, true
			h.count++
			if h.ending.Add(1); key != "" {
				h.sessions[key] = v
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if begins {
		o := h.options
		o.On = on
		v.session, v.err = begin(h.ctx, o)
		close(v.ready)
		context.AfterFunc(v.life(), func() { h.end(v) })
	}
	if <-v.ready; v.err != nil {
		h.end(v)
	}
	return v, v.err
}

func (v *visited) life() context.Context {
	if v.session == nil {
		return context.Background()
	}
	return v.open
}

func (h *HTTP) leave(v *visited) {
	h.change(func() {
		if v.idle != nil {
			v.idle.Stop()
		}
		if v.users--; v.users == 0 && !v.ended {
			v.idle = time.AfterFunc(idleLimit, func() {
				idle := false
				if h.change(func() { idle = v.users == 0 }); idle {
					h.end(v)
				}
			})
		}
	})
}

// end kills a session's commands, and destroys the machines that it spawned.
func (h *HTTP) end(v *visited) {
	first := false
	h.change(func() {
		for key, other := range h.sessions {
			if other == v {
				delete(h.sessions, key)
			}
		}
		if first, v.ended = !v.ended, true; first {
			h.count--
		}
	})
	if first {
		defer h.ending.Done()
	}
	if v.session == nil {
		return
	}
	if err := v.close(); err != nil && first {
		h.options.Notify(err.Error())
	}
	for connection := range v.protocol.Sessions() {
		_ = connection.Close() // its calls have ended
	}
}

// Sessions returns how many there are.
func (h *HTTP) Sessions() (count int) {
	h.change(func() { count = h.count })
	return count
}

// Close waits for the sessions, once the context has ended.
func (h *HTTP) Close() {
	h.change(func() {}) // so that none begins any more
	h.ending.Wait()
}
