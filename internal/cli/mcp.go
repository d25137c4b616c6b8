package cli

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-sh/berth/internal/mcpserver"
	"github.com/berth-sh/berth/internal/project"
)

func mcpCommand() *cobra.Command {
	var o mcpserver.Options
	var request project.Request
	policyFlags := pflag.NewFlagSet("", pflag.ContinueOnError)
	cmd := &cobra.Command{
		Use:   "mcp [flags]",
		Short: "Serve a sandboxed computer to an MCP client",
		Long: `Serve a sandboxed computer to an MCP client, on stdin and stdout.

The client starts this command; ` + "`berth connect`" + ` sets that up. The computer has the policy of
` + "`berth run`" + `, and no tool call widens that. To reach any other, the agent needs your
approval: one of the --allow flags, or your answer in the client.

A checkpoint is saved before the first change, for ` + "`berth diff`" + ` and ` + "`berth undo`" + `.
In a container or on another host it is kept with the machine, so give those --on NAME too.
` + "`berth audit`" + ` prints the calls.`,
		Example: `  berth mcp --allow-host @npm
  berth mcp --on dev
  berth mcp --servers ~/servers.json --allow-provider docker`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkOn(cmd.Flags(), policyFlags); err != nil {
				return err
			}
			o.Settings, o.Notify = request.Flags.ToPolicy(), say
			o.Settings.File = request.PolicyFile
			return serveMCP(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Dir, "dir", "", "work in `DIR` (default the current one)")
	flags.StringVar(&o.On, "on", "", "begin in the machine `NAME`, with its own policy")
	addMCPFlags(flags, &o)
	addPolicyFlags(policyFlags, &request)
	flags.AddFlagSet(policyFlags)
	return cmd
}

// addMCPFlags defines those that are neither for the place nor for the policy.
func addMCPFlags(flags *pflag.FlagSet, o *mcpserver.Options) {
	flags.StringVar(&o.ServersFile, "servers", "", "give programs the MCP servers in `FILE` (default mcp.json beside config.toml)")
	flags.StringSliceVar(&o.Tools, "tools", nil, "offer only the tools in `LIST`, such as read_file,search")
	flags.BoolVar(&o.ListDesktop, "desktop-tools", false, "list the desktop tools before there is a desktop, for a client that asks only once")
	flags.BoolVar(&o.NoCheckpoint, "no-checkpoint", false, "save no checkpoint before the first change")
	flags.StringArrayVar(&o.Allowed.Computers, "allow-computer", nil, "let the agent switch to the machine `NAME`")
	flags.StringArrayVar(&o.Allowed.Providers, "allow-provider", nil, "let it spawn machines with `P`, such as docker, from berth's own image")
	flags.StringArrayVar(&o.Allowed.Images, "allow-image", nil, "let it spawn containers from `IMAGE`")
	flags.StringArrayVar(&o.Allowed.Hosts, "allow-ssh", nil, "let it register `[USER@]HOST[:PORT]`")
	flags.StringArrayVar(&o.Allowed.Containers, "allow-container", nil, "let it register your running container `NAME`")
}

func serveMCP(ctx context.Context, o mcpserver.Options) (err error) {
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return err
	}
	// Clients follow the end of the input with a signal, which must not cut the clean-up short.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // nor must a client that closes the output
	return mcpserver.Run(ctx, o, os.Stdin, os.Stdout)
}
