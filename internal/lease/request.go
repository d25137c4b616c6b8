package lease

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/checkout"
	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

// Request asks for a machine.
type Request struct {
	// Name makes a machine that lasts until it is removed, and is found by that name.
	Name     string
	Labels   Labels
	Provider string
	Settings provider.Settings
	Access   policy.Settings
	Rights   config.Rights
	Doors    doors.Plan
	// Allowed has hosts that an earlier machine of the name was given.
	Allowed doors.Plan
	// Checkout, if set, is what Fill makes in a new machine before anybody else can use that.
	Checkout *checkout.Recipe
	Fill     Visitor

	Policy Policy
	// Reusable is the environment's consent to reuse.
	Reusable bool
	// Probe is a test of the connection, which neither takes nor leaves a reusable lease.
	Probe bool
	// Detached keeps the run going when this process ends.
	Detached  bool
	Narrowing capability.Narrowing

	// TTL must be enforced by the machine, unless SoftTTL lets a sweep stand in.
	TTL     time.Duration
	SoftTTL bool
	// Timer begins once the machine is ready. Notes are as in a Record.
	Timer Timer
	Notes json.RawMessage
}

// draft checks a request, and returns its lease on a machine that is yet to be made.
func (m *Manager) draft(q Request) (*Record, guestconfig.Policy, error) {
	var none guestconfig.Policy
	if err := q.check(); err != nil {
		return nil, none, err
	}
	p, err := m.Provider(q.Provider)
	if err != nil {
		return nil, none, err
	}
	description := p.Describe()
	if _, err := capability.Resolve(description.Declared, nil, q.Narrowing); err != nil {
		return nil, none, err
	}
	settings, err := m.Prepare(q.Provider, q.Settings)
	if err != nil {
		return nil, none, err
	}
	access, err := guestconfig.Resolve(q.Access)
	if err != nil {
		return nil, none, err
	}
	now := m.Now()
	r := &Record{
		ID: newID(), Labels: q.Labels, Policy: cmp.Or(q.Policy, Ephemeral), Narrowing: q.Narrowing, State: Active, Holds: true, AcquiredAt: now, Allowed: q.Allowed,
		Timer: q.Timer, Notes: q.Notes,
		Machine: Machine{
			ID: newID(), Name: q.Name, Provider: q.Provider, ProviderID: description.ID, ProviderVersion: description.Version,
			Settings: settings, Rights: q.Rights, Doors: q.Doors, Checkout: q.Checkout, CreatedAt: now,
		},
	}
	r.Narrowing.NoReuse = r.Policy != Reuse || q.Probe
	if q.TTL > 0 {
		r.Machine.Deadline = now.Add(q.TTL)
	}
	for _, entry := range access.Env() {
		name, _, _ := strings.Cut(entry, "=")
		r.Machine.Variables = append(r.Machine.Variables, name)
	}
	r.Machine.Scope, r.Machine.Fingerprint = m.identify(q, p, &r.Machine, access)
	return r, access, nil
}

// Prepare checks and completes settings for the provider with a name. It changes nothing.
func (m *Manager) Prepare(name string, s provider.Settings) (provider.Settings, error) {
	p, err := m.Provider(name)
	if err == nil {
		s, err = p.Prepare(s)
	}
	if err != nil {
		return s, err
	}
	s.Platform = cmp.Or(s.Platform, "linux")
	return s, s.Validate()
}

func (q Request) check() error {
	switch {
	case q.TTL < 0:
		return errors.New("the time to live is negative")
	case !slices.Contains([]Policy{"", Ephemeral, Reuse, RetainOnFailure}, q.Policy):
		return fmt.Errorf("unknown lease policy %q", q.Policy)
	case q.Name != "":
		return CheckName(q.Name)
	}
	return nil
}

// identify works out which machines could serve q, and what they must be made of.
func (m *Manager) identify(q Request, p provider.Provider, machine *Machine, access guestconfig.Policy) (scope, fingerprint string) {
	l := q.Labels
	work := [2]string{"workspace", l.Workspace}
	if l.Workspace == "" {
		work = [2]string{"task", l.Task}
	}
	who := [...]string{l.Owner, l.Environment, l.Agent, work[0], work[1]}
	if q.Name == "" && q.Reusable && !q.Probe && l.Run != "" && l.Agent != "" && work[1] != "" {
		scope = digest(m.store.key, who)
	}
	access.Flags.Env = slices.Sorted(slices.Values(access.Flags.Env))
	if access.File != nil {
		file := *access.File
		file.Env, access.File = slices.Sorted(slices.Values(file.Env)), &file
	}
	var recipe checkout.Recipe
	if q.Checkout != nil {
		recipe = *q.Checkout
		recipe.Policy = policy.Settings{} // Access has what that comes to
	}
	var secrets map[string]string
	if worker, ok := p.(plugin); ok {
		secrets = worker.Secrets()
	}
	return scope, digest(m.store.key, struct {
		Who      [5]string
		What     [4]string
		Settings provider.Settings
		// A variable's value stands for its version. The key keeps it from being guessed.
		Access guestconfig.Policy
		Doors  doors.Plan `json:",omitzero"`
		TTL    time.Duration
		// A machine that need not end itself is no use to a caller that counts on that.
		SoftTTL  bool              `json:",omitempty"`
		Checkout checkout.Recipe   `json:",omitzero"`
		Secrets  map[string]string `json:",omitempty"`
	}{who, [...]string{l.AgentType, machine.Provider, machine.ProviderID, machine.ProviderVersion}, machine.Settings, access, q.Doors, q.TTL, q.SoftTTL && q.TTL > 0, recipe, secrets})
}

// Route is the same for as long as the machine is reached in the same place.
func (m *Machine) Route() string {
	s := m.Settings
	return digest("", [...]string{m.Provider, s.Platform, m.Handle, s.Engine, s.Container, s.Host, s.User, fmt.Sprint(s.Port), s.KnownHosts})
}

func digest[V any](key string, v V) string {
	mac := hmac.New(sha256.New, []byte(key))
	_ = json.NewEncoder(mac).Encode(v) // plain data, and maps come out sorted
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
