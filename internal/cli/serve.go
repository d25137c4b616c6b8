package cli

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/serve"
	"github.com/berth-sh/berth/internal/shell"
)

func serveCommand() *cobra.Command {
	o, upload := serve.Options{MaxSandboxes: 256, Rate: 1000}, config.Size{Bytes: 1 << 30}
	var request project.Request
	cmd := &cobra.Command{
		Use:   "serve [flags]",
		Short: "Serve the E2B API, MCP and a console over HTTP",
		Long: `Serve the E2B API, MCP and a console over HTTP.
It prints its URL on stdout, and on stderr the variables for E2B's SDKs and a link to the
console. Its key opens all your machines. The policy flags are the most that a sandbox or
an MCP session gets. Sandboxes go on when the server ends.`,
		Example: `  berth serve
  berth serve --allow-host @npm --allow-host @pip --memory 1G
  berth serve --listen :443 --url https://berth.example.com --tls-cert cert.pem --tls-key key.pem`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.MaxUpload = upload.Bytes; cmd.Flags().Changed("token-file") && o.TokenFile == "" {
				return errors.New("--token-file: want a file") // and not a key that the user does not have
			}
			if err := settleServe(&o, request); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), endingSignals()...)
			defer stop()
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed log must not end it
			s, err := serve.Listen(ctx, o)
			if err != nil {
				return err
			}
			announce(cmd.ErrOrStderr(), s)
			fmt.Fprintln(cmd.OutOrStdout(), s.Address)
			return s.Run(ctx)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:23784", "listen on `HOST:PORT`")
	flags.Func("url", "answer to the name in `URL`, at which clients reach the server", setURL(&o.URL))
	flags.StringVar(&o.TokenFile, "token-file", "", "read the key from `FILE`, and make none")
	flags.StringVar(&o.TLSCert, "tls-cert", "", "serve TLS with the certificates in `FILE`")
	flags.StringVar(&o.TLSKey, "tls-key", "", "and with the private key in `FILE`")
	flags.BoolVar(&o.Insecure, "insecure", false, "serve plain HTTP beyond loopback")
	flags.Func("max-sandboxes", "have at most `N` sandboxes of the E2B API (default 256)", setCount(&o.MaxSandboxes))
	flags.Func("max-upload", "take at most `SIZE` in one upload (default 1G)", setText(&upload))
	flags.Func("rate", "take `N` requests a second with the key, and as many for each sandbox (default 1000)", setCount(&o.Rate))
	addPolicyFlags(flags, &request)
	_ = flags.MarkHidden("publish") // it exists
	addMCPFlags(flags, &o.MCP)
	return cmd
}

func setCount(target *int) func(string) error {
	return func(text string) error {
		n, err := strconv.ParseUint(text, 10, 24)
		if *target = int(n); err != nil || n == 0 {
			return errors.New("want a number above zero")
		}
		return nil
	}
}

func setURL(target **url.URL) func(string) error {
	return func(text string) error {
		u, err := url.Parse(strings.TrimSuffix(text, "/"))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
			return errors.New("want a URL with no path, such as https://berth.example.com")
		}
		// As a browser writes its origin.
		u.Host = strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
		*target = u
		return nil
	}
}

// settleServe finds a mistake in the policy before a client does.
func settleServe(o *serve.Options, request project.Request) error {
	switch {
	case (o.TLSCert == "") != (o.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case len(request.Flags.Publish) > 0:
		return errors.New("--publish cannot serve many sandboxes; the SDK's getHost names a sandbox's port")
	}
	p, err := currentProject()
	if err != nil {
		return err
	}
	if _, err := p.Choices(request); err != nil {
		return err
	}
	settings := request.Flags.ToPolicy()
	settings.File = request.PolicyFile
	// A path is from here, and a pattern from each sandbox's own directory.
	isPattern := func(path string) bool { return !filepath.IsAbs(path) && strings.ContainsAny(path, "*?[{") }
	patterns := slices.DeleteFunc(slices.Clone(settings.Deny), func(path string) bool { return !isPattern(path) })
	settings.Deny = slices.DeleteFunc(slices.Clone(settings.Deny), isPattern)
	settings, err = fleet.Anchor(settings, p.Dir)
	settings.Deny = append(settings.Deny, patterns...)
	o.MCP.Settings, o.MCP.Dir, o.MCP.Notify = settings, p.Dir, say
	return err
}

// announce prints what a shell can take as it is. A key of the user's own stays out of the log.
func announce(to io.Writer, s *serve.Server) {
	key, console := s.Key, s.Address+"/#key="+s.Key
	if s.TokenFile != "" {
		file, _ := filepath.Abs(s.TokenFile) // it has been read
		key, console = `"$(cat `+shell.Word(file)+`)"`, s.Address+"/"
	}
	fmt.Fprintf(to, "export E2B_API_URL=%s\nexport E2B_SANDBOX_URL=%[1]s\nexport E2B_API_KEY=%s\n# the console: %s\n", shell.Word(s.Address), key, console)
}
