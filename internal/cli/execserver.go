package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/wsauth"
)

// exitOnStdinVariable is how Codex's server takes --exit-on-stdin-close from its environment.
const exitOnStdinVariable = "CODEX_EXEC_SERVER_EXIT_ON_STDIN_CLOSE"

// serverFlags are the flags of exec-server.
type serverFlags struct {
	request           project.Request
	confine, insecure bool
	exitOnStdinClose  bool
	concurrent        int
	auth              wsauth.Settings
	// machine is empty for this host.
	machine, clientDir string

	// address is not valid for stdio.
	address  netip.AddrPort
	verifier wsauth.Verifier
}

func execServerCommand() *cobra.Command {
	f := serverFlags{request: project.Request{Notify: say}}
	var listen string
	policyFlags := pflag.NewFlagSet("", pflag.ContinueOnError)
	cmd := &cobra.Command{
		Use:   "exec-server [flags]",
		Short: "Serve commands and files to Codex and the Go SDK",
		Long: `Serve commands and files to Codex and the Go SDK.

It stands in for ` + "`codex exec-server`" + `, and prints its URL. Each client says how it is
to be confined. With --confine, or any policy flag, none gets more than
` + "`berth run`" + ` would allow in this directory. With --on, all happens in a machine
instead, under its policy.`,
		Example: `  berth exec-server --confine
  berth exec-server --listen stdio --net host
  berth exec-server --on dev
  berth exec-server --listen ws://0.0.0.0:4500 --ws-auth capability-token --ws-token-file ~/token`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkOn(cmd.Flags(), policyFlags); err != nil {
				return err
			}
			policyFlags.VisitAll(func(flag *pflag.Flag) { f.confine = f.confine || flag.Changed })
			if on, _ := strconv.ParseBool(os.Getenv(exitOnStdinVariable)); on && !cmd.Flags().Changed("exit-on-stdin-close") {
				f.exitOnStdinClose = true
			}
			if err := f.settle(listen); err != nil {
				return err
			}
			return serveCalls(cmd.Context(), &f)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&listen, "listen", "ws://127.0.0.1:0", "serve at `URL`: ws://IP:PORT or stdio")
	flags.StringVar(&f.machine, "on", "", "serve the machine `NAME`")
	flags.StringVar(&f.clientDir, "client-dir", "", "with --on, let `DIR` stand for the machine's directory in clients' paths")
	flags.BoolVar(&f.confine, "confine", false, "make this project's policy the most that any client gets")
	addPolicyFlags(policyFlags, &f.request)
	flags.AddFlagSet(policyFlags)
	flags.StringVar(&f.auth.Mode, "ws-auth", "", "require a token, by `MODE`: capability-token or signed-bearer-token")
	flags.StringVar(&f.auth.TokenFile, "ws-token-file", "", "read the capability token from `FILE`")
	flags.StringVar(&f.auth.TokenSHA256, "ws-token-sha256", "", "know the capability token by its SHA-256, in `HEX`")
	flags.StringVar(&f.auth.SecretFile, "ws-shared-secret-file", "", "read the secret that signs tokens (HS256 JWTs) from `FILE`")
	flags.StringVar(&f.auth.Issuer, "ws-issuer", "", "require signed tokens to be from `ISSUER`")
	flags.StringVar(&f.auth.Audience, "ws-audience", "", "require signed tokens to be for `AUDIENCE`")
	flags.Func("ws-max-clock-skew-seconds", "let the times of signed tokens be off by `N` seconds (default 30)", func(text string) error {
		seconds, err := strconv.ParseUint(text, 10, 31)
		if f.auth.Skew = new(time.Duration(seconds) * time.Second); err != nil {
			return errors.New("want a number of seconds")
		}
		return nil
	})
	flags.BoolVar(&f.insecure, "insecure", false, "let anyone who can reach the address run commands, with no token")
	flags.IntVar(&f.concurrent, "concurrent-requests", 1, "run up to `N` file calls of a connection at once, in any order")
	flags.BoolVar(&f.exitOnStdinClose, "exit-on-stdin-close", false, "end when stdin does, also with a WebSocket")
	return cmd
}

// settle checks the flags against each other.
func (f *serverFlags) settle(listen string) (err error) {
	if f.verifier, err = f.auth.Verifier(); err != nil {
		return err
	}
	stdio := listen == "stdio" || listen == "stdio://"
	if address, ok := strings.CutPrefix(listen, "ws://"); ok {
		f.address, _ = netip.ParseAddrPort(strings.TrimSuffix(address, "/"))
	}
	switch {
	case !stdio && !f.address.IsValid():
		return fmt.Errorf("--listen %s: want ws://IP:PORT, such as ws://127.0.0.1:4500, or stdio", listen)
	case f.concurrent < 1:
		return errors.New("--concurrent-requests: want 1 or more")
	case f.machine != "" && f.concurrent > 1:
		return errors.New("--concurrent-requests cannot change the machine's own server; leave it out with --on")
	case f.machine == "" && f.clientDir != "":
		return errors.New("--client-dir stands for a machine's directory; name the machine with --on")
	case stdio && (f.verifier != nil || f.insecure):
		return errors.New("--ws-auth and --insecure are for a WebSocket, and this is stdio")
	case f.verifier != nil && f.insecure:
		return errors.New("--insecure and --ws-auth contradict each other; pass one")
	case !stdio && !f.address.Addr().IsLoopback() && f.verifier == nil && !f.insecure:
		return fmt.Errorf("at %s other hosts could run commands here: add --ws-auth, or listen on 127.0.0.1, or pass --insecure if you mean it", listen)
	case !stdio && f.machine != "" && runtime.GOOS != "linux" && f.verifier == nil && !f.insecure:
		return errors.New("only on Linux can berth tell who connects: add --ws-auth, or use --listen stdio, or pass --insecure to admit anyone on this host")
	}
	return nil
}
