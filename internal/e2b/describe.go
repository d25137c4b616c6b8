package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/web"
)

// envdVersion tells the SDK what it may ask for. It refuses the options of later versions itself.
const envdVersion = "0.5.7"

// identity is what every answer about a sandbox has.
type identity struct {
	ID       string `json:"sandboxID"`
	Template string `json:"templateID"`
	Client   string `json:"clientID"`
	Version  string `json:"envdVersion"`
}

func (r record) identity() identity {
	return identity{ID: r.id(), Template: r.Labels.Environment, Client: "berth", Version: envdVersion}
}

// ticket lets a client into a sandbox.
type ticket struct {
	identity
	Token        string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken,omitzero"`
	Domain       string `json:"domain"`
}

func (s *Server) ticket(r *http.Request, box record) ticket {
	t := ticket{identity: box.identity(), Token: s.token(box.id()), Domain: s.Domain(r)}
	if !box.public() {
		t.TrafficToken = s.trafficToken(box.id())
	}
	return t
}

func (r record) public() bool {
	return r.Network == nil || r.Network.Public == nil || *r.Network.Public
}

type summary struct {
	identity
	State     string            `json:"state"`
	StartedAt time.Time         `json:"startedAt"`
	EndAt     time.Time         `json:"endAt"`
	Metadata  map[string]string `json:"metadata"`
	// These are zero where berth does not know, or sets no limit.
	CPUs     int   `json:"cpuCount"`
	MemoryMB int64 `json:"memoryMB"`
	DiskMB   int   `json:"diskSizeMB"`
}

func (r record) summary() summary {
	about := summary{
		identity: r.identity(), State: "running", Metadata: r.Metadata, MemoryMB: r.Machine.Rights.Memory >> 20,
		StartedAt: r.Machine.CreatedAt.UTC().Truncate(time.Millisecond), EndAt: r.Timer.Until.UTC().Truncate(time.Millisecond),
	}
	if r.paused() {
		about.State, about.EndAt = "paused", cmp.Or(r.EndedAt, r.Timer.Until).UTC().Truncate(time.Millisecond)
	}
	if r.Machine.Provider == "local" {
		about.CPUs = runtime.NumCPU()
	}
	return about
}

func (s *Server) describe(w http.ResponseWriter, r *http.Request, box record) error {
	type lifecycle struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	}
	web.Reply(w, http.StatusOK, struct {
		summary
		Token     string    `json:"envdAccessToken"`
		Domain    string    `json:"domain"`
		Internet  *bool     `json:"allowInternetAccess,omitzero"`
		Network   *network  `json:"network,omitzero"`
		Lifecycle lifecycle `json:"lifecycle"`
	}{box.summary(), s.token(box.id()), s.Domain(r), box.Internet, box.Network, lifecycle{map[bool]string{true: "pause", false: "kill"}[box.Timer.Keep], box.AutoResume}})
	return nil
}

// filter is a listing's query.
type filter struct {
	states   []string
	template string
	metadata map[string]string
	after    time.Time
	// from is the place of the last one on the page before.
	from       string
	limit      int
	descending bool
}

func filterOf(r *http.Request) (f filter, err error) {
	const page = 100
	query := r.URL.Query()
	f = filter{template: query.Get("template"), from: query.Get("nextToken"), limit: page, descending: query.Get("order") != "asc", metadata: map[string]string{}}
	if f.states = strings.FieldsFunc(strings.Join(query["state"], ","), func(c rune) bool { return c == ',' }); r.URL.Path == "/sandboxes" {
		f.states, f.limit = []string{"running"}, 1<<30 // this route has no pages
	}
	if i := slices.IndexFunc(f.states, func(state string) bool { return state != "running" && state != "paused" }); i >= 0 {
		return f, refuse("state: want running or paused, not %.64q", f.states[i])
	}
	if text := query.Get("limit"); text != "" {
		if f.limit, err = strconv.Atoi(text); err != nil || f.limit < 1 {
			return f, refuse("limit: want a number above zero, not %.64q", text)
		}
	}
	if text := query.Get("startedAfter"); text != "" {
		if f.after, err = time.Parse(time.RFC3339, text); err != nil {
			return f, refuse("startedAfter: want a time such as 2030-01-31T12:00:00Z, not %.64q", text)
		}
	}
	pairs, err := url.ParseQuery(query.Get("metadata"))
	for key := range pairs {
		// The SDK escapes each part once more.
		name, nameErr := url.PathUnescape(key)
		value, valueErr := url.PathUnescape(pairs.Get(key))
		f.metadata[name], err = value, cmp.Or(err, nameErr, valueErr)
	}
	if err != nil {
		return f, refuse("metadata: %.200s", err)
	}
	return f, nil
}

func (f filter) passes(about summary) bool {
	for key, want := range f.metadata {
		if got, has := about.Metadata[key]; !has || got != want {
			return false
		}
	}
	return (len(f.states) == 0 || slices.Contains(f.states, about.State)) && (f.template == "" || f.template == about.Template) &&
		!about.StartedAt.Before(f.after) && (f.from == "" || f.compare(f.from, about.place()) < 0)
}

// place sorts by age, and outlasts the sandbox.
func (about summary) place() string {
	return fmt.Sprintf("%015d-%s", about.StartedAt.UnixMilli(), about.ID)
}

func (f filter) compare(a, b string) int {
	if f.descending {
		a, b = b, a
	}
	return strings.Compare(a, b)
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) error {
	f, err := filterOf(r)
	if err != nil {
		return err
	}
	records, err := s.refresh()
	if err != nil {
		return err
	}
	var found []summary
	for _, box := range records {
		if about := box.summary(); !box.over() && f.passes(about) {
			found = append(found, about)
		}
	}
	if slices.SortFunc(found, func(a, b summary) int { return f.compare(a.place(), b.place()) }); len(found) > f.limit {
		found = found[:f.limit]
		w.Header().Set("X-Next-Token", found[f.limit-1].place())
	}
	web.Reply(w, http.StatusOK, found)
	return nil
}
