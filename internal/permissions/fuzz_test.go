package permissions

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/wire"
	"github.com/berth-sh/berth/policy"
)

func sandbox(entries string) string {
	return `{"permissions":{"type":"managed","network":"restricted","file_system":{"type":"restricted","entries":[` + entries +
		`]}},"cwd":"file:///none/%5Bp%5D","workspaceRoots":["file:///none/r"],"userHomeDir":"file:///none/h","windowsSandboxLevel":"disabled"}`
}

func denying(pattern string) string {
	return `{"access":"deny","path":{"type":"glob_pattern","pattern":"` + pattern + `"}}`
}

func translate(text string) (s wire.Sandbox, p *policy.Policy, err error) {
	m, err := wire.Parse([]byte(`{"method":"m","params":` + text + `}`))
	if err == nil {
		err = wire.Decode(m.Params, &s)
	}
	if err == nil {
		p, err = Policy(&s, Call{Cwd: "/none", TempDir: func() string { return "/none/tmp" }})
	}
	return s, p, err
}

// FuzzPolicy checks that a policy is valid, and allows no more than was asked for.
func FuzzPolicy(f *testing.F) {
	f.Add(sandbox(`{"access":"read","path":{"type":"special","value":{"kind":"root"}}},` + denying("~/**/*.{a,b}")))
	f.Add(sandbox(`{"access":"write","path":{"type":"special","value":{"kind":"project_roots","subpath":"../x"}}},` + denying("*.env")))
	f.Add(sandbox(`{"access":"none","path":{"type":"path","path":"file:///none/a"}},null`))
	f.Add(`{"permissions":{"type":"external","network":"restricted"},"windowsSandboxLevel":"disabled"}`)
	f.Fuzz(func(t *testing.T, text string) {
		s, p, err := translate(text)
		if err != nil {
			return
		}
		asked := s.Permissions
		online := asked.Type == wire.Disabled || asked.Network == wire.NetworkEnabled
		writes := asked.Type != wire.Managed || asked.FileSystem.Type != wire.Restricted ||
			slices.ContainsFunc(asked.FileSystem.Entries, func(e wire.Entry) bool { return e.Access == wire.Write })
		if p == nil {
			p = &policy.Policy{Network: policy.HostNetwork, Rules: []policy.Rule{{Path: "/", Access: policy.Write}}}
		}
		if err := p.Validate(); err != nil || len(p.Rules) > maxRules || p.Network == policy.HostNetwork && !online ||
			!writes && slices.ContainsFunc(p.Rules, func(r policy.Rule) bool { return r.Access > policy.Read }) {
			t.Fatalf("got %+v and %v", p, err)
		}
	})
}

func TestOversizeSandboxesAreRefused(t *testing.T) {
	minimal := `{"access":"read","path":{"type":"special","value":{"kind":"minimal"}}}`
	for want, entries := range map[string]string{
		"4096 paths": strings.Repeat(minimal+",", 512) + minimal,
		"4096 bytes": denying(strings.Repeat("a", maxPath+1)),
		"braces":     denying(strings.Repeat("{"+strings.Repeat(",", 600)+"}", 6)),
	} {
		if _, _, err := translate(sandbox(entries)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.100v, want %s", err, want)
		}
	}
}
