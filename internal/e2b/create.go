package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/web"
)

const (
	defaultTimeout = 5 * time.Minute
	maxTimeout     = 24 * time.Hour
	// maxNotes keeps the records small, since each sweep reads them all.
	maxNotes = 16 << 10
)

// order is the body of a request for a sandbox.
type order struct {
	Template string            `json:"templateID"`
	Timeout  *int64            `json:"timeout"`
	Env      map[string]string `json:"envVars"`
	Metadata map[string]string `json:"metadata"`
	Internet *bool             `json:"allow_internet_access"`
	Network  *network          `json:"network"`

	AutoPause       bool `json:"autoPause"`
	AutoPauseMemory bool `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
}

// orderKeys also has "secure", which every sandbox is.
var orderKeys = []string{"templateID", "timeout", "envVars", "metadata", "allow_internet_access", "network", "autoPause", "autoPauseMemory", "autoResume", "secure"}

var errMemory = refuse("berth pauses a sandbox by ending its processes, and keeps only its files; leave the option to keep memory out, or set it to false")

func readOrder(w http.ResponseWriter, r *http.Request) (o order, _ error) {
	var body jsontext.Value
	var options, networkOptions map[string]jsontext.Value
	err := web.Read(w, r, web.MaxJSON, &body)
	if err := cmp.Or(err, web.Decode(body, &o), web.Decode(body, &options)); err != nil {
		return o, err
	}
	_ = web.Decode(options["network"], &networkOptions) // it has just been read as an object
	if o.AutoPauseMemory {
		return o, errMemory
	}
	if o.Network != nil && !httpguts.ValidHostHeader(strings.ReplaceAll(o.Network.Mask, "${PORT}", "1")) {
		return o, refuse("network.maskRequestHost: %.100q is not a host", o.Network.Mask)
	}
	return o, cmp.Or(refuseOthers("", options, orderKeys), refuseOthers("network.", networkOptions, networkKeys), checkEnv(o.Env))
}

// refuseOthers refuses an option that asks for anything, and that berth does not know.
func refuseOthers(prefix string, options map[string]jsontext.Value, known []string) error {
	for _, key := range slices.Sorted(maps.Keys(options)) {
		value := options[key].Clone()
		if _ = value.Compact(); !slices.Contains(known, key) && !slices.Contains([]string{"null", "false", `""`, "[]", "{}"}, string(value)) {
			return refuse("berth cannot honour the option %s%.64s", prefix, key)
		}
	}
	return nil
}

func checkEnv(env map[string]string) error {
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "= \t\r\n*,\x00") {
			return refuse("%.64q cannot be the name of a variable", name)
		} else if strings.ContainsRune(value, 0) {
			return refuse("the variable %.64s holds a NUL byte", name)
		}
	}
	return nil
}

// termOf turns a timeout in seconds, which may be left out, into a lease's term.
func termOf(seconds *int64) (time.Duration, error) {
	switch {
	case seconds == nil:
		return defaultTimeout, nil
	case *seconds < 0 || *seconds > int64(maxTimeout/time.Second):
		return 0, refuse("the timeout is %d seconds; want 0 to %.0f", *seconds, maxTimeout.Seconds())
	}
	return max(time.Duration(*seconds)*time.Second, time.Millisecond), nil
}

// newID has 100 bits or more, since it is all that a visitor to a port needs. A request that is
// repeated with the same key gets the same one, and so the same sandbox.
func (s *Server) newID(r *http.Request) string {
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		return "e" + s.leases.Sign("id", s.Key, key)[:25]
	}
	return "e" + strings.ToLower(rand.Text()[:20])
}

func (s *Server) create(w http.ResponseWriter, r *http.Request) error {
	o, err := readOrder(w, r)
	if err != nil {
		return err
	}
	// The SDKs that use this route send true unless they are told otherwise.
	if r.URL.Path == "/sandboxes" && o.Internet != nil && *o.Internet {
		o.Internet = nil
	}
	id := s.newID(r)
	box, done, err := s.reserve(id)
	if err != nil {
		return err
	}
	made, err := s.make(r.Context(), id, box, o)
	if done(err == nil); err != nil {
		return err
	}
	s.heedTimer(made.Record)
	web.Reply(w, http.StatusCreated, s.ticket(r, made))
	return nil
}

func (s *Server) plan(ctx context.Context, id string, o order) (q lease.Request, err error) {
	if q, err = s.request(cmp.Or(o.Template, baseTemplate)); err != nil {
		return q, err
	}
	if q.Timer.Term, err = termOf(o.Timeout); err != nil {
		return q, err
	}
	q.Name, q.Timer.Keep = id, o.AutoPause
	notes := Notes{Metadata: o.Metadata, Internet: o.Internet, Network: o.Network, Variables: slices.Sorted(maps.Keys(o.Env)), AutoResume: o.AutoResume.Enabled}
	if q.Notes = web.Encode(notes); len(q.Notes) > maxNotes {
		return q, refuse("the metadata, the variables' names and the network's options have %d bytes, and the limit is %d", len(q.Notes), maxNotes)
	}
	q.Access.Env = slices.Clone(q.Access.Env)
	for _, name := range notes.Variables {
		q.Access.Env = append(q.Access.Env, name+"="+o.Env[name])
	}
	if err := s.Fleet.Plan(ctx, &q); err != nil {
		return q, unmade(err)
	}
	return q, cmp.Or(o.Network, new(network)).narrow(&q, o.Internet)
}

// unmade keeps a file that the server lacks from passing for a sandbox that the client has misnamed.
func unmade(err error) error {
	if status := web.StatusOf(err); status < http.StatusInternalServerError && status != http.StatusConflict {
		return web.Errorf(http.StatusInternalServerError, "%w", err)
	}
	return err
}

func (s *Server) make(ctx context.Context, id string, box *sandbox, o order) (record, error) {
	q, err := s.plan(ctx, id, o)
	if err != nil {
		return record{}, err
	}
	acquired, err := s.leases.Acquire(ctx, q)
	if err != nil {
		return record{}, unmade(err)
	}
	made, _ := recordOf(acquired.Record)
	if acquired.Outcome == lease.Resumed {
		acquired.Close() // the first request's link may be in use
		return made, nil
	}
	l, err := s.adopt(ctx, box, acquired.Link, true)
	if err == nil {
		err = made.mayLast(q.Timer.Term)
	}
	// So that the user can see, and take back, all that it does. A checkout has git for that.
	if err == nil && (l.empty || !l.own) {
		if _, err = l.Checkpoint(ctx, "before the sandbox "+id); err != nil {
			err = unmade(err)
		}
	}
	if err != nil {
		box.hangUp()
		return record{}, errors.Join(err, s.leases.Discard(context.WithoutCancel(ctx), id))
	}
	return made, nil
}

// mayLast refuses a timeout beyond the end that the provider has given the machine.
func (r record) mayLast(term time.Duration) error {
	const slack = time.Minute
	if end := r.Machine.ExpiresAt; !end.IsZero() && time.Until(end)+slack < term {
		return refuse("the sandbox's provider ends it at %s, so it cannot have that timeout", end.UTC().Format(time.RFC3339))
	}
	return nil
}
