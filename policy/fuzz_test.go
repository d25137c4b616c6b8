package policy_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/policy"
)

// FuzzEnviron compares Environ with a plain reading of what Env means.
func FuzzEnviron(f *testing.F) {
	f.Add("A B=1 L* C A=2 *", "A=x LANG=c LC= A=y junk B=2")
	f.Fuzz(func(t *testing.T, wanted, host string) {
		p, want := policy.Policy{Env: strings.Fields(wanted)}, map[string]string{}
		for _, entry := range p.Env {
			if name, _, sets := strings.Cut(entry, "="); sets {
				want[name] = entry
				continue
			}
			for has := range strings.FieldsSeq(host) {
				name, _, _ := strings.Cut(has, "=")
				if prefix, wild := strings.CutSuffix(entry, "*"); wild && strings.HasPrefix(name, prefix) || strings.HasPrefix(has, entry+"=") {
					want[name] = has
				}
			}
		}
		got := p.Environ(strings.Fields(host))
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(maps.Values(want))) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
