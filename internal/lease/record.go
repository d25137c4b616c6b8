// Package lease keeps the durable record of who holds which machine, and sees to it
// that none is left behind.
//
// A lease is recorded before its machine is made, and its clean-up before that is
// tried. Whoever works on a lease has a claim on it, which ends with that call or its
// process. So a process may be killed at any point, and the next sweep finishes its work.
package lease

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/checkout"
	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/provider"
)

// State is where a lease stands.
type State string

// The states.
const (
	Active         State = "active"
	Released       State = "released"
	Failed         State = "failed"
	Expired        State = "expired"
	Retained       State = "retained"
	PendingCleanup State = "pending_cleanup"
)

var states = []State{Active, Released, Failed, Expired, Retained, PendingCleanup}

// Policy says what becomes of the machine when its run ends.
type Policy string

// The policies.
const (
	Ephemeral       Policy = "ephemeral"
	Reuse           Policy = "reuse_by_environment"
	RetainOnFailure Policy = "retain_on_failure"
)

// Labels are the caller's own words for who holds a lease.
type Labels struct {
	Owner       string `json:"owner,omitempty"`
	Run         string `json:"run,omitempty"`
	Environment string `json:"environment,omitempty"`
	Agent       string `json:"agent,omitempty"`
	AgentType   string `json:"agent_type,omitempty"`
	Workspace   string `json:"workspace,omitempty"`
	Task        string `json:"task,omitempty"`
}

// Machine is what the leases of one machine have in common.
type Machine struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Provider is the name under which the one with this ID and Version made it.
	Provider        string            `json:"provider"`
	ProviderID      string            `json:"provider_id"`
	ProviderVersion string            `json:"provider_version"`
	Settings        provider.Settings `json:"settings"`
	// Variables are the names that its policy sets. The values stay in the machine.
	Variables []string `json:"variables,omitempty"`
	// Rights and Doors are what its settings came to when it was made.
	Rights config.Rights `json:"rights,omitzero"`
	Doors  doors.Plan    `json:"doors,omitzero"`
	// Checkout is nil unless it has one, of which Ledger then tells.
	Checkout *checkout.Recipe `json:"checkout,omitempty"`
	Ledger   checkout.Ledger  `json:"ledger,omitempty"`
	// Scope is the same for machines that could stand in for each other, if only
	// their Fingerprint were too. It is empty for one that is not for reuse.
	Scope       string    `json:"scope,omitempty"`
	Fingerprint string    `json:"fingerprint"`
	CreatedAt   time.Time `json:"created_at"`
	// Deadline is what was asked for, and ExpiresAt what the machine enforces.
	Deadline  time.Time `json:"deadline,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`

	// Made is set once the provider has answered, and Ready once the machine has.
	Made   bool   `json:"made,omitempty"`
	Ready  bool   `json:"ready,omitempty"`
	Handle string `json:"handle,omitempty"`
	Plain  bool   `json:"plain,omitempty"`
	// These are what the machine last said.
	Verbs       []capability.Verb `json:"verbs,omitempty"`
	Enforcement mux.Enforcement   `json:"enforcement"`
}

// Project returns the directory that the machine works on, or has a checkout of.
func (m *Machine) Project() string {
	if m.Checkout != nil {
		return m.Checkout.Repo
	}
	return m.Settings.Dir
}

// Record is a lease.
type Record struct {
	ID        string               `json:"id"`
	Labels    Labels               `json:"labels"`
	Policy    Policy               `json:"policy"`
	Narrowing capability.Narrowing `json:"narrowing"`
	Machine   Machine              `json:"machine"`
	Timer     Timer                `json:"timer,omitzero"`
	// Notes are its owner's.
	Notes json.RawMessage `json:"notes,omitempty"`
	// Allowed has the hosts that were added to the machine's Doors.
	Allowed doors.Plan `json:"allowed,omitzero"`

	State State `json:"state"`
	// Holds is set on the one lease that answers for a machine that may exist.
	Holds bool `json:"holds,omitempty"`
	// Holders, unless the lease is detached, are the processes with the last of which the run ends.
	Holders  []string `json:"holders,omitempty"`
	RunEnded bool     `json:"run_ended,omitempty"`
	// Claimant, unless empty, is the call that is working on it.
	Claimant string `json:"claimant,omitempty"`

	AcquiredAt time.Time `json:"acquired_at"`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	Reason     string    `json:"reason,omitempty"`
	Cleanup    Cleanup   `json:"cleanup,omitzero"`

	// Broken says why the record is not to be used.
	Broken error `json:"-"`
}

// Cleanup is the end of a lease, while it is being brought about and afterwards.
type Cleanup struct {
	// Status is "pending", "success" or "failed".
	Status string `json:"status"`
	// Then is the state that follows. With Keep the machine is only stopped.
	Then State `json:"then"`
	Keep bool  `json:"keep,omitempty"`
	// Discard gives up the work in its checkout.
	Discard bool `json:"discard,omitempty"`

	Attempts    int       `json:"attempts,omitempty"`
	NextAttempt time.Time `json:"next_attempt,omitzero"`
	// Failure is the kind of the last error. Its text could hold a credential.
	Failure provider.Code `json:"failure,omitempty"`
}

// Title names the machine to the user.
func (r *Record) Title() string { return cmp.Or(r.Machine.Name, r.Machine.ID) }

// overdue reports whether the machine's time is up.
func (r *Record) overdue(now time.Time) bool {
	passed := func(end time.Time) bool { return !end.IsZero() && !now.Before(end) }
	return passed(r.Machine.ExpiresAt) || passed(r.Machine.Deadline)
}

// retained reports whether the machine is kept, or is about to be, whatever a sweep finds.
func (r *Record) retained() bool { return r.Cleanup.Then == Retained }

// end records that the lease is over, and what is to be done about its machine.
func (r *Record) end(now time.Time, then State, keep bool, reason string) {
	r.State, r.EndedAt, r.Holders, r.Reason = PendingCleanup, now, nil, reason
	r.Cleanup = Cleanup{Status: "pending", Then: then, Keep: keep}
}

// Doomed reports whether the machine is on its way to being destroyed.
func (r *Record) Doomed() bool { return r.State == PendingCleanup && !r.Cleanup.Keep }

const maxName = 64

// CheckName refuses what cannot be the name of a machine.
func CheckName(name string) error {
	valid := name != "" && len(name) <= maxName
	for i, c := range name {
		alphanumeric := '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
		valid = valid && (alphanumeric || i > 0 && (c == '.' || c == '_' || c == '-'))
	}
	switch {
	case !valid:
		return provider.Errorf(provider.InvalidName, "%.80q cannot name a machine: want up to %d letters, digits, '.', '_' and '-', starting with a letter or digit", name, maxName)
	case name == "local":
		return provider.Errorf(provider.ReservedName, `the name "local" is reserved; choose another`)
	}
	return nil
}
