package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/provider"
)

func upCommand() *cobra.Command {
	var env berth.Environment
	var request project.Request
	var checkout checkoutFlags
	cmd := &cobra.Command{
		Use:   "up NAME [flags]",
		Short: "Make a machine that lasts",
		Long: `Make a machine that lasts, or resume it.

What one command starts in it is still there for the next. A local machine has the
policy of ` + "`berth run`" + ` over the project around its directory.

With --checkout it has none of your files, but a repository of its own, at your last
commit. ` + "`berth pull`" + ` brings its work back.`,
		Example: `  berth up dev
  berth up fix --checkout --setup 'npm ci' --allow-host @npm
  berth up web --provider docker --image node:22 --private node_modules --net host
  berth up gui --desktop --provider docker
  berth up big --provider ssh --host builder --dir work/app --ttl 8h
  berth up pod --provider kubernetes --checkout --image node:22 --set namespace=agents`,
		DisableFlagsInUseLine: true,
		Args:                  needName,
		RunE: func(cmd *cobra.Command, args []string) error {
			env.Policy = request.Flags.ToPolicy()
			env.Policy.File = request.PolicyFile
			switch s := env.Settings; {
			case len(s.Extra) > 0 && (env.Provider == "" || fleet.IsBuiltIn(env.Provider)):
				return errors.New("--set is for a plugin's settings, and needs --provider with its name")
			case env.Provider != "":
			case s.Host != "":
				env.Provider = "ssh"
			case s.Image != "" || s.Container != "":
				env.Provider = "docker"
			}
			if err := checkout.apply(&env); err != nil {
				return err
			}
			return withFleet(cmd.Context(), "starting "+args[0], func(ctx context.Context, f *berth.Fleet) error {
				m, err := f.Up(ctx, args[0], env)
				if errors.Is(err, provider.NameTaken) && cmd.Flags().NFlag() == 0 && isMeant(ctx, f, args[0]) {
					m, err = f.Attach(ctx, args[0])
				}
				if hosts := request.Flags.AllowHosts; errors.Is(err, provider.NameTaken) && len(hosts) > 0 && isMeant(ctx, f, args[0]) {
					return fmt.Errorf("%s exists, with other settings; `berth allow %[1]s %s` lets it reach more hosts, and for any other change `berth rm` it first", args[0], shellWords(hosts))
				}
				if err == nil && len(env.Policy.Publish) > 0 && env.Provider != "" && env.Provider != "local" {
					say("a remote machine's ports are published only while a caller is attached, as `berth shell` is; see also `berth forward`")
				}
				if err == nil {
					_ = m.Close() // nothing has run
				}
				return err
			})
		},
	}
	flags, s := cmd.Flags(), &env.Settings
	flags.StringVar(&env.Provider, "provider", "", "make it with `P`: local, ssh, docker, or a plugin such as kubernetes (default local)")
	addSetFlag(flags, s)
	flags.StringVar(&s.Dir, "dir", "", "work in `DIR` (default the current one); for ssh, --container or a plugin, a path there")
	flags.Func("ttl", "end the machine `DURATION` after it is made, such as 8h", setDuration(&env.TTL))
	flags.BoolVar(&s.Desktop, "desktop", false, "give it a screen of its own, on which its commands' windows appear")
	flags.Func("screen", "make that screen `WIDTHxHEIGHT` (default 1280x800)", setScreen(s))
	flags.StringVar(&s.Host, "host", "", "ssh: reach `[USER@]HOST[:PORT]`")
	flags.StringVar(&s.SSHConfig, "ssh-config", "", "ssh: read `FILE` in place of ~/.ssh/config")
	flags.BoolVar(&s.Unconfined, "unconfined", false, "ssh, plugins: where berth cannot run, accept a plain machine that nothing confines")
	flags.StringVar(&s.Image, "image", "", "docker, plugins: use `IMAGE` in place of the usual one")
	flags.StringVar(&s.Container, "container", "", "docker: build a sandbox in your running container `NAME`")
	flags.StringArrayVar(&s.Private, "private", nil, "docker: give the machine its own `DIR` of the project, such as node_modules")
	checkout.add(flags)
	addPolicyFlags(flags, &request)
	return cmd
}

func setScreen(s *provider.Settings) func(string) error {
	return func(text string) error {
		width, height, _ := strings.Cut(text, "x")
		w, widthErr := strconv.ParseUint(width, 10, 16)
		h, heightErr := strconv.ParseUint(height, 10, 16)
		if widthErr != nil || heightErr != nil || w == 0 {
			return errors.New("want a size such as 1920x1080")
		}
		s.Desktop, s.Screen = true, provider.Screen{Width: int(w), Height: int(h)}
		return nil
	}
}

// isMeant reports whether a bare name means the machine that has it, as it does unless
// that works on another directory of this host.
func isMeant(ctx context.Context, f *berth.Fleet, name string) bool {
	machines, _ := f.List(ctx)
	here, _ := os.Getwd()
	return slices.ContainsFunc(machines, func(m berth.MachineInfo) bool {
		if m.Checkout != nil {
			m.Settings = provider.Settings{Dir: m.Checkout.Repo}
		}
		return m.Name == name && (m.Settings.Host != "" || m.Settings.Container != "" || m.Checkout == nil && !fleet.IsBuiltIn(m.Provider) ||
			fspath.Within(fspath.Resolve(here).Path, m.Settings.Dir))
	})
}

func needName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("name one machine, as in `" + cmd.CommandPath() + " dev`")
	}
	return nil
}
