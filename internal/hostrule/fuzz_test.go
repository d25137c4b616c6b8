package hostrule_test

import (
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/hostrule"
)

func FuzzRule(f *testing.F) {
	for _, text := range []string{"Example.COM.", "*.a.test:8080", "[::1]:5432", "::ffff:10.0.0.1", "0x7f.1", "[fe80::1%eth0]", "*.localhost", "[1.2.3.4]:080"} {
		f.Add(text, "b.a.test:8080")
	}
	f.Fuzz(func(t *testing.T, text, authority string) {
		host, port, ok := hostrule.OfAuthority(authority)
		if u, err := url.Parse("http://" + authority); ok && err == nil && strings.Count(authority, ":") < 2 {
			if same, _ := hostrule.Canonical(u.Hostname()); same != host {
				t.Fatalf("got the host %q, and net/url %q", host, u.Hostname())
			}
		}
		r, err := hostrule.Parse(text)
		if err != nil {
			return
		}
		if again, err := hostrule.Parse(r.String()); err != nil || again != r {
			t.Fatalf("%+v came back as %+v and %v", r, again, err)
		}
		if !ok || port == 0 {
			return
		}
		if cure, err := hostrule.Parse(hostrule.For(host, port).String()); err != nil || !cure.Allows(host, port) {
			t.Fatalf("the rule for %s is %+v and %v", authority, cure, err)
		}
		if _, err := netip.ParseAddr(host); r.Wildcard && r.Names(host) && (err == nil || !strings.HasSuffix(host, "."+r.Host)) {
			t.Fatalf("%v names %s", r, host)
		}
	})
}
