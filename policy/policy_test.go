package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-sh/berth/policy"
)

func ExamplePolicy_Environ() {
	p := policy.Policy{Env: []string{"PATH", "LC_*", "ABSENT", "CI=1", "LC_TIME=C"}}
	fmt.Println(p.Environ([]string{"PATH=/bin", "PATHS=x", "TOKEN=secret", "LC_ALL=C.UTF-8", "LC_TIME=de"}))
	// Output: [PATH=/bin LC_ALL=C.UTF-8 LC_TIME=C CI=1]
}

func TestValidate(t *testing.T) {
	rule := func(r policy.Rule) policy.Policy { return policy.Policy{Rules: []policy.Rule{r}} }
	for want, p := range map[string]policy.Policy{
		"not absolute":       rule(policy.Rule{Path: "src"}),
		"NUL":                rule(policy.Rule{Path: "/a\x00b"}),
		"can only deny":      rule(policy.Rule{Path: "/*", Glob: true, Access: policy.Read}),
		"unknown access":     rule(policy.Rule{Path: "/", Access: 9}),
		"cannot be private":  rule(policy.Rule{Path: "/", Access: policy.Private}),
		"only a read rule":   rule(policy.Rule{Path: "/", Access: policy.Write, Narrows: true}),
		"guarded path":       {Guarded: []string{".git"}},
		"NAME or NAME=VALUE": {Env: []string{"=hunter2"}},
		"unknown network":    {Network: 7},
		"negative":           {Pids: -1},
	} {
		if err := p.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
	if err := (policy.Policy{}).Validate(); err != nil {
		t.Error(err)
	}
}
