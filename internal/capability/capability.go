// Package capability decides what a lease may use: what its provider declares,
// its machine serves, and the lease has not given up. Any doubt grants nothing.
package capability

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-sh/berth/provider"
)

// Verb is something that a machine, or its provider, says that it serves.
type Verb string

// The verbs.
const (
	Resume          Verb = "resume"
	Release         Verb = "release"
	Destroy         Verb = "destroy"
	Execute         Verb = "execute"
	SyncIn          Verb = "syncIn"
	SyncOut         Verb = "syncOut"
	DuplexOpen      Verb = "duplexOpen"
	IngressEndpoint Verb = "ingressEndpoint"
)

// Narrowing is what a lease gives up. It can only remove.
type Narrowing struct {
	// NoReuse is set by every lease policy but reuse.
	NoReuse bool `json:"no_reuse,omitempty"`
	// NoNativeSync is set for a batch job too.
	NoNativeSync bool `json:"no_native_sync,omitempty"`
	NoDuplex     bool `json:"no_duplex,omitempty"`
	// Unresolved is set if the provider no longer accepts the lease's settings.
	Unresolved bool `json:"-"`
}

type row struct {
	granted  *bool
	verbs    []Verb
	optIn    bool
	narrowed bool
}

func table(c *provider.Capabilities, n Narrowing) map[string]row {
	return map[string]row{
		"reusableLeases":             {&c.ReusableLeases, []Verb{Resume, Release, Destroy}, true, n.NoReuse},
		"nativeSyncIn":               {&c.NativeSyncIn, []Verb{SyncIn}, false, n.NoNativeSync},
		"nativeSyncOut":              {&c.NativeSyncOut, []Verb{SyncOut}, false, n.NoNativeSync},
		"persistentProcessSessions":  {&c.PersistentProcessSessions, []Verb{Execute}, false, n.Unresolved},
		"independentControlCommands": {&c.IndependentControlCommands, []Verb{Execute}, false, false},
		"incrementalSessionOutput":   {&c.IncrementalSessionOutput, []Verb{Execute}, true, n.Unresolved},
		"concurrentSyncOperations":   {&c.ConcurrentSyncOperations, []Verb{SyncIn, SyncOut}, true, n.NoNativeSync},
		"duplexCommandStream":        {&c.DuplexCommandStream, []Verb{DuplexOpen}, true, n.Unresolved || n.NoDuplex},
		"runnerWebSocketIngress":     {&c.RunnerWebSocketIngress, []Verb{IngressEndpoint}, true, false},
	}
}

// Resolve returns declared ∩ verified ∩ not narrowed. With an error, it grants nothing.
func Resolve(declared map[string]bool, verified []Verb, n Narrowing) (provider.Capabilities, error) {
	var c provider.Capabilities
	rows := table(&c, n)
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		if _, known := rows[name]; !known {
			return c, fmt.Errorf("the provider declares the unknown capability %q", name)
		}
	}
	for name, r := range rows {
		on, said := declared[name]
		unserved := slices.ContainsFunc(r.verbs, func(v Verb) bool { return !slices.Contains(verified, v) })
		*r.granted = (on || !said && !r.optIn) && !unserved && !r.narrowed
	}
	return c, nil
}

// OfGuest is what a provider declares if its machines run the guest.
func OfGuest() map[string]bool {
	return map[string]bool{
		"reusableLeases": true, "incrementalSessionOutput": true, "concurrentSyncOperations": true, "duplexCommandStream": true,
	}
}

// Served returns c as it is behind `berth serve`, which makes an ingress of a duplex channel.
// private says that clients reach the server over TLS or on loopback.
func Served(c provider.Capabilities, private bool) provider.Capabilities {
	c.RunnerWebSocketIngress = c.DuplexCommandStream && private
	return c
}

// ErrNotGranted is the gate's one answer.
var ErrNotGranted = errors.New("capability not granted")

// Gate lets a verb through only if c has what it needs. Nothing may reach a
// provider or a machine before it has passed.
func Gate(c provider.Capabilities, verb Verb) error {
	granted := false
	switch verb {
	case Resume:
		granted = c.ReusableLeases
	case SyncIn, SyncOut:
		granted = c.NativeSyncIn && c.NativeSyncOut
	case DuplexOpen:
		granted = c.DuplexCommandStream
	case IngressEndpoint:
		granted = c.RunnerWebSocketIngress
	default:
	}
	if !granted {
		return ErrNotGranted
	}
	return nil
}
