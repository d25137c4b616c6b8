package deskwire

import (
	"context"
	"io"
)

// Dial opens a stream to a desktop. route is the fingerprint of the way to its machine.
// Close must interrupt Read and Write.
type Dial func(ctx context.Context) (stream io.ReadWriteCloser, route string, _ error)

// Site is a Dial that a public type can embed without showing it.
type Site struct{ dial Dial }

// SiteOf returns the Site that calls dial.
func SiteOf(dial Dial) Site { return Site{dial} }

func (s Site) desktop() Dial { return s.dial }

// Machine is a type that embeds a Site.
type Machine interface{ desktop() Dial }

// DialOf returns m's Dial.
func DialOf(m Machine) Dial { return m.desktop() }
