package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/mcpserver"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/tools"
	"github.com/berth-sh/berth/internal/upstream"
)

// givenFlag is a flag of the server as the user wrote it.
type givenFlag struct {
	*pflag.Flag
	value string
}

// recorder keeps what a flag is set to, so that any flag can be passed on.
type recorder struct {
	pflag.Value
	flag  *pflag.Flag
	given *[]givenFlag
}

func (r recorder) Set(value string) error {
	*r.given = append(*r.given, givenFlag{r.flag, value})
	return r.Value.Set(value)
}

// words returns the flag for a server that starts anywhere. A relative path
// stays with dir, so that a grant cannot wander; a pattern is for any project.
func (f givenFlag) words(dir string) []string {
	name, value := "--"+f.Name, f.value
	switch {
	case value == "": // --policy "$UNSET", which means no file
		return nil
	case f.NoOptDefVal == value:
		return []string{name}
	case f.NoOptDefVal != "":
		return []string{name + "=" + value}
	case f.Name != "policy" && f.Name != "servers" && (value == "~" || strings.HasPrefix(value, "~/")):
	case f.Name == "deny" && strings.ContainsAny(value, "*?[{"):
	case !filepath.IsAbs(value) && slices.Contains([]string{"write", "read", "deny", "policy", "socket", "servers"}, f.Name):
		value = filepath.Join(dir, value)
		say(fmt.Sprintf("%s %s means %s, wherever the agent runs", name, f.value, value))
	}
	return []string{name, value}
}

// checkPolicyFlags finds mistakes now, since an agent does not show why a server
// failed to start.
func checkPolicyFlags(request project.Request, dir string) error {
	homes, err := state.Homes()
	if err != nil {
		return err
	}
	if request.PolicyFile != "" {
		if _, err := config.Load(fspath.From(dir, request.PolicyFile)); err != nil {
			return fmt.Errorf("--policy: %w", err)
		}
	}
	// A missing guarded name may be named in its own project, but the server
	// would fail on it in every other.
	_, err = config.Merge(config.Layer{Settings: request.Flags, Dir: dir, Home: homes[0]})
	return err
}

// checkMCPFlags is checkPolicyFlags for those of addMCPFlags.
func checkMCPFlags(ctx context.Context, o mcpserver.Options, dir string) error {
	if o.ServersFile != "" {
		if _, err := upstream.Load(fspath.From(dir, o.ServersFile), dir, tools.Globals); err != nil {
			return fmt.Errorf("--servers: %w", err)
		}
	}
	if _, err := tools.New(tools.Options{Only: o.Tools}); err != nil {
		return fmt.Errorf("--tools: %w", err)
	}
	return checkProviders(ctx, o.Allowed.Providers)
}

func checkProviders(ctx context.Context, names []string) (err error) {
	if len(names) == 0 {
		return nil
	}
	machines := &fleet.Fleet{Notify: say, Progress: say}
	defer func() { err = errors.Join(err, machines.Close()) }()
	leases, err := machines.Leases(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, err := leases.Provider(name); err != nil {
			return fmt.Errorf("--allow-provider: %w", err)
		}
	}
	return nil
}

// passedVariables names those that the flags take from the environment.
func passedVariables(request project.Request) (names []string) {
	for _, entry := range request.Flags.Env {
		if !strings.ContainsAny(entry, "=*") {
			names = append(names, entry)
		}
	}
	for _, secret := range request.Flags.Secrets {
		name, _, _ := strings.Cut(secret, "@")
		names = append(names, name)
	}
	return names
}
