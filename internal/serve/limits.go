package serve

import (
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// limiter gives each client a rate, and a burst of two seconds of that.
type limiter struct {
	rate int

	mu      sync.Mutex
	clients map[string]*rate.Limiter
	pruned  time.Time
}

func (l *limiter) allow(client string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clients == nil {
		l.clients = map[string]*rate.Limiter{}
	}
	if time.Since(l.pruned) > 10*time.Second {
		maps.DeleteFunc(l.clients, func(_ string, bucket *rate.Limiter) bool { return bucket.Tokens() >= float64(bucket.Burst()) })
		l.pruned = time.Now()
	}
	if l.clients[client] == nil {
		l.clients[client] = rate.NewLimiter(rate.Limit(l.rate), 2*l.rate)
	}
	return l.clients[client].Allow()
}

// silenceLimit is how long a body may pause. It is above the SDK's 50 s between two pings.
const silenceLimit = 2 * time.Minute

// watchBody drops a client that stops sending, however long it has been at it.
func watchBody(w http.ResponseWriter, r *http.Request) {
	if r.Body != http.NoBody {
		body := &watchedBody{ReadCloser: r.Body, control: http.NewResponseController(w)}
		body.expect(time.Now().Add(silenceLimit)) // for the server's own reading of one that is left
		r.Body = body
	}
}

type watchedBody struct {
	io.ReadCloser
	control *http.ResponseController
	err     error
}

func (b *watchedBody) expect(by time.Time) { _ = b.control.SetReadDeadline(by) }

func (b *watchedBody) Read(data []byte) (n int, _ error) {
	if b.err != nil { // after the end, a deadline would end the request
		return 0, b.err
	}
	b.expect(time.Now().Add(silenceLimit))
	if n, b.err = b.ReadCloser.Read(data); b.err == io.EOF { //nolint:errorlint // only this one is the end
		b.expect(time.Time{})
	}
	return n, b.err
}
