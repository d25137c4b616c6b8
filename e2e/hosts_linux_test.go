package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/berth-sh/berth/internal/doctor"
	"github.com/berth-sh/berth/internal/testhost"
)

// host is a kind of machine that berth may find itself on.
type host struct {
	// kind is a key of wrappers.
	kind string
	root bool
	// landlock caps the version of Landlock. Empty means the kernel's.
	landlock string
	// released runs berth as it is installed, and not this binary, which under the race detector is many times slower.
	released bool
}

// wrappers turn this machine into one of each kind.
var wrappers = map[string][]string{
	"namespaces": nil,
	"no-userns":  {"bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/", "--"},
	"docker":     {"like-docker"},
	"ubuntu":     {"like-ubuntu"},
}

func (h host) String() string {
	name := h.kind + "-user"
	if h.root {
		name = h.kind + "-root"
	}
	if h.landlock != "" {
		name += "-landlock" + h.landlock
	}
	return name
}

func (h host) namespaces() bool { return h.kind == "namespaces" }

var (
	withNamespaces    = []host{{kind: "namespaces", root: true}, {kind: "namespaces"}}
	withoutNamespaces = []host{{kind: "no-userns", root: true}, {kind: "no-userns"}}
	bothTiers         = slices.Concat(withNamespaces, withoutNamespaces)
	ordinary          = []host{{kind: "namespaces"}}

	// everyHost adds each version of Landlock at which berth changes its ways.
	everyHost = slices.Concat(bothTiers, []host{
		{kind: "namespaces", landlock: "8"},
		{kind: "namespaces", landlock: "5", root: true},
		{kind: "namespaces", landlock: "2"},
		{kind: "namespaces", landlock: "0", root: true},
		{kind: "no-userns", landlock: "8"},
		{kind: "no-userns", landlock: "5", root: true},
		{kind: "no-userns", landlock: "3"},
		{kind: "no-userns", landlock: "2", root: true},
		{kind: "no-userns", landlock: "1"},
		{kind: "ubuntu", landlock: "4"},
		{kind: "docker", root: true},
		{kind: "docker", landlock: "6"},
		{kind: "docker", landlock: "2", root: true},
	})
)

// on runs test with a new fixture on each of hosts.
func on(t *testing.T, hosts []host, test func(f *fixture)) {
	t.Parallel()
	// One host has the race detector: if there are many, one where the broker has the most to do.
	watched := 0
	if len(hosts) > len(bothTiers) {
		watched = max(0, slices.IndexFunc(hosts, func(h host) bool { return !h.namespaces() }))
	}
	for i, h := range hosts {
		h.released = i != watched
		t.Run(h.String(), func(t *testing.T) {
			t.Parallel()
			h.require(t)
			test(newFixture(t, h))
		})
	}
}

// tiers remembers what berth doctor said of each host.
var tiers sync.Map

// require makes sure that the test is about to run in the tier that it means.
func (h host) require(t *testing.T) {
	t.Helper()
	if h.root && os.Geteuid() != 0 {
		testhost.Missing(t, "root")
	}
	tier, known := tiers.Load(h)
	if !known {
		r := newFixture(t, h).sh("berth doctor --json")
		var d doctor.Diagnosis
		if err := json.Unmarshal([]byte(r.out), &d); err != nil {
			if strings.Contains(r.err, "berth: ") {
				t.Fatalf("berth doctor: %v", r)
			}
			d.Problem = r.err
		}
		tier = fmt.Sprintf("%s (%s)", d.Tier, d.Problem)
		tiers.Store(h, tier)
	}
	want := "landlock"
	if h.namespaces() {
		want = "namespaces"
	}
	if !strings.HasPrefix(fmt.Sprint(tier), want) {
		testhost.Missing(t, "a host of the kind %s: the tier is %s", h.kind, tier)
	}
}
