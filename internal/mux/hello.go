package mux

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/provider"
)

// Version changes only if an older peer could not follow. New services and fields need none.
const Version = 1

// magic comes before the Hello, since a login script may print anything first.
const magic = "\x00berth-guest\x00"

// maxNoise bounds what is skipped.
const maxNoise = 64 << 10

// Hello is the guest's first word.
type Hello struct {
	Version int `json:"version"`
	// Fault says why the guest cannot serve. Nothing follows it.
	Fault *Fault `json:"fault,omitzero"`

	// Machine is the ID among its labels.
	Machine     string            `json:"machine"`
	Verbs       []capability.Verb `json:"verbs"`
	Dir         string            `json:"dir"`
	Enforcement Enforcement       `json:"enforcement"`
	// Bare is set if Dir is not the host's of that name.
	Bare bool `json:"bare,omitzero"`
	// SharedLoopback is set if its servers listen on its host's own loopback.
	SharedLoopback bool `json:"shared_loopback,omitzero"`
	// MayGetHosts is set if it has no network but what callers allow. WantsDoors is set while
	// it lacks what a caller that has its record could bring.
	MayGetHosts bool `json:"may_get_hosts,omitzero"`
	WantsDoors  bool `json:"wants_doors,omitzero"`
	// Desktop is set if it has started one. NoDesktop says why one that it should have did not start.
	Desktop   bool   `json:"desktop,omitzero"`
	NoDesktop string `json:"no_desktop,omitzero"`
	// Notices are lines for the user that no caller has had yet.
	Notices []string `json:"notices,omitzero"`
}

// Enforcement says what confines a machine.
type Enforcement struct {
	// Tier is "namespaces", "landlock" or "container". Empty means nothing.
	Tier string `json:"tier"`
	// Missing lists the protections that it runs without.
	Missing []string `json:"missing"`
}

func writeHello(w io.Writer, hello Hello) error {
	hello.Version = Version
	return writeAfter(w, magic, hello)
}

// ErrNoHello says that the stream ended before the guest had spoken.
var ErrNoHello = errors.New("the connection ended before berth in the machine answered")

func readHello(in *bufio.Reader) (hello Hello, err error) {
	var seen []byte
	for !bytes.HasSuffix(seen, []byte(magic)) {
		c, err := in.ReadByte()
		if err != nil {
			return hello, &provider.Error{Code: provider.Unavailable, Err: ErrNoHello}
		}
		if seen = append(seen, c); len(seen) > maxNoise {
			return hello, fmt.Errorf("the machine sent %q… and no greeting from berth", seen[:40])
		}
	}
	if err := ReadMessage(in, &hello); err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // JSON that ends early wraps these
		return hello, &provider.Error{Code: provider.Unavailable, Err: ErrNoHello}
	} else if err != nil {
		return hello, fmt.Errorf("the machine's greeting: %w", err)
	}
	if hello.Version != Version {
		return hello, fmt.Errorf("the machine speaks version %d and this berth version %d; use the berth that made it", hello.Version, Version)
	}
	return hello, hello.Fault.Err()
}
