package cli

import (
	"encoding"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/berth-sh/berth/internal/project"
)

// addPolicyFlags defines the flags that change a sandbox's policy.
func addPolicyFlags(flags *pflag.FlagSet, r *project.Request) {
	s := &r.Flags
	flags.SortFlags = false
	flags.StringArrayVar(&s.Write, "write", nil, "also allow writing `PATH`")
	flags.StringArrayVar(&s.Read, "read", nil, "allow reading a hidden `PATH`, or keep a writable one read-only")
	flags.StringArrayVar(&s.Deny, "deny", nil, "hide a `PATH`, or what a pattern such as '**/.env' matches")
	flags.BoolFunc("read-only", "keep the project read-only too", setBool(&s.ReadOnly))
	flags.StringArrayVar(&s.Env, "env", nil, "pass the variable `NAME`, or set NAME=VALUE")
	flags.Func("net", "the network: `none|host` (default none)", setText(&s.Net))
	flags.Func("memory", "limit memory to `SIZE`, such as 2G", setText(&s.Memory))
	flags.Func("pids", "limit processes and threads to `N`", setText(&s.Pids))
	flags.StringVar(&r.PolicyFile, "policy", "", "read more settings from `FILE`, written like berth.toml")
	flags.BoolFunc("strict", "refuse a host that enforces the policy only in part", setBool(&s.Strict))
}

func setText(target encoding.TextUnmarshaler) func(string) error {
	return func(text string) error { return target.UnmarshalText([]byte(text)) }
}

func setBool(target **bool) func(string) error {
	return func(text string) error {
		value, err := strconv.ParseBool(text)
		*target = &value
		return err
	}
}
