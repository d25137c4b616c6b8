package serve

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// metrics are written by hand, since Prometheus's library would slow the start of every berth command.
type metrics struct {
	mu   sync.Mutex
	apis map[string]*tally
}

type tally struct {
	underWay int
	byStatus map[int]int
	// within counts the answers that began within each of bounds, and seconds sums their times.
	within  [len(bounds)]int
	count   int
	seconds float64
}

var bounds = [...]float64{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60}

// counted is an answer that is under way.
type counted struct {
	http.ResponseWriter
	metrics *metrics
	tally   *tally
	began   time.Time
	once    sync.Once
}

func (m *metrics) begin(w http.ResponseWriter, api string) *counted {
	m.mu.Lock()
	defer m.mu.Unlock()
	if api = cmp.Or(api, apiNone); m.apis == nil {
		m.apis = map[string]*tally{}
	}
	if m.apis[api] == nil {
		m.apis[api] = &tally{byStatus: map[int]int{}}
	}
	m.apis[api].underWay++
	return &counted{ResponseWriter: w, metrics: m, tally: m.apis[api], began: time.Now()}
}

func (c *counted) note(status int) {
	c.once.Do(func() {
		c.metrics.mu.Lock()
		defer c.metrics.mu.Unlock()
		t, seconds := c.tally, time.Since(c.began).Seconds()
		t.byStatus[status]++
		t.count, t.seconds = t.count+1, t.seconds+seconds
		for i, bound := range bounds {
			if seconds <= bound {
				t.within[i]++
			}
		}
	})
}

func (c *counted) end() {
	c.note(http.StatusOK)
	c.metrics.mu.Lock()
	defer c.metrics.mu.Unlock()
	c.tally.underWay--
}

func (c *counted) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		c.note(status)
	}
	c.ResponseWriter.WriteHeader(status)
}

func (c *counted) Write(data []byte) (int, error) {
	c.note(http.StatusOK)
	return c.ResponseWriter.Write(data)
}

// Unwrap is for [http.ResponseController].
func (c *counted) Unwrap() http.ResponseWriter { return c.ResponseWriter }

type exposition struct{ strings.Builder }

func (e *exposition) family(name, kind, help string) {
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (e *exposition) gauge(name, help string, value uint64) {
	e.family(name, "gauge", help)
	fmt.Fprintln(e, name, value)
}

func (m *metrics) expose(e *exposition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	apis := slices.Sorted(maps.Keys(m.apis))
	e.family("berth_requests_total", "counter", "Requests that have been answered.")
	for _, api := range apis {
		for _, status := range slices.Sorted(maps.Keys(m.apis[api].byStatus)) {
			fmt.Fprintf(e, "berth_requests_total{api=%q,code=\"%d\"} %d\n", api, status, m.apis[api].byStatus[status])
		}
	}
	e.family("berth_requests_in_flight", "gauge", "Requests and streams that are open.")
	for _, api := range apis {
		fmt.Fprintf(e, "berth_requests_in_flight{api=%q} %d\n", api, m.apis[api].underWay)
	}
	e.family("berth_response_seconds", "histogram", "Time until an answer begins.")
	for _, api := range apis {
		t := m.apis[api]
		for i, bound := range bounds {
			fmt.Fprintf(e, "berth_response_seconds_bucket{api=%q,le=\"%g\"} %d\n", api, bound, t.within[i])
		}
		fmt.Fprintf(e, "berth_response_seconds_bucket{api=%q,le=\"+Inf\"} %d\n", api, t.count)
		fmt.Fprintf(e, "berth_response_seconds_sum{api=%q} %g\nberth_response_seconds_count{api=%[1]q} %[3]d\n", api, t.seconds, t.count)
	}
}

func (s *Server) showMetrics(w http.ResponseWriter, _ *http.Request) error {
	running, paused, err := s.e2b.Count()
	if err != nil {
		return err
	}
	var e exposition
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	s.metrics.expose(&e)
	e.family("berth_sandboxes", "gauge", "Sandboxes of the E2B API.")
	fmt.Fprintf(&e, "berth_sandboxes{state=\"paused\"} %d\nberth_sandboxes{state=\"running\"} %d\n", paused, running)
	e.gauge("berth_sandboxes_max", "How many sandboxes there may be.", uint64(s.MaxSandboxes))
	e.gauge("berth_mcp_sessions", "MCP sessions.", uint64(s.mcp.Sessions()))
	e.gauge("go_goroutines", "Goroutines of the server.", uint64(runtime.NumGoroutine()))
	e.gauge("go_memstats_heap_inuse_bytes", "The server's heap.", memory.HeapInuse)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write([]byte(e.String())) // a client that has left needs no answer
	return nil
}
