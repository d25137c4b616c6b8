package inlet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/policy"
)

// DirMark stands for the directory of the Files, in Env and in the Files themselves.
const DirMark = "{berth-doors}"

// SSHDir is where the Files have what belongs in ~/.ssh, and NpmFile what belongs in ~/.npmrc.
const (
	SSHDir  = "ssh/"
	NpmFile = "npmrc"
)

// Inside is what commands see of their doors.
type Inside struct {
	// Network says that some hosts are allowed, and Ports which of those are on the loopback.
	Network bool     `json:"network,omitzero"`
	Ports   []uint16 `json:"ports,omitzero"`
	Sockets []string `json:"sockets,omitzero"`
	Agent   bool     `json:"agent,omitzero"`

	// Env and Git are each "NAME=VALUE".
	Env   []string          `json:"env,omitzero"`
	Git   []string          `json:"git,omitzero"`
	Files map[string]string `json:"files,omitzero"`
	// Trust has certificates, in PEM, that programs are to trust beside their own.
	Trust string `json:"trust,omitzero"`
}

// NeedsDir reports whether the Inlet must have one.
func (in Inside) NeedsDir() bool { return in.Agent || in.Trust != "" || len(in.Files) > 0 }

// applied is an Inside, as it stands in one directory.
type applied struct {
	doors    sandbox.Doors
	env, git []string
	files    map[string]string
	// These are for the tier Namespaces.
	resolver, home []sandbox.Copy
}

// bundleVariables replace a program's own certificates. Node's adds to them.
var bundleVariables = strings.Fields(`SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT
	CARGO_HTTP_CAINFO AWS_CA_BUNDLE DENO_CERT NIX_SSL_CERT_FILE`)

var systemBundles = strings.Fields(`/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem
	/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/ssl/cert.pem`)

// SystemBundle returns the file with this machine's certificates, or "".
func SystemBundle() string {
	if i := slices.IndexFunc(systemBundles, fspath.Exists); i >= 0 {
		return systemBundles[i]
	}
	return ""
}

func (i *Inlet) shown() string { return cmp.Or(i.Shown, i.Dir) }

func (i *Inlet) agentSocket() string {
	const longest = 107
	if path := i.shown() + "/agent"; len(path) <= longest {
		return path
	}
	return "/dev/berth-agent" // which need not exist to be handed over
}

// Set applies in to later commands, and its doors to those that are running too.
func (i *Inlet) Set(in Inside) error {
	here := strings.NewReplacer(DirMark, i.shown())
	s := applied{doors: sandbox.Doors{Network: in.Network, Ports: in.Ports, Sockets: in.Sockets}, git: in.Git, files: map[string]string{}}
	for _, entry := range in.Env {
		s.env = append(s.env, here.Replace(entry))
	}
	for name, content := range in.Files {
		s.files[name] = here.Replace(content)
	}
	if in.Trust != "" {
		system, _ := fspath.ReadFile(SystemBundle(), 16<<20)
		s.files["ca.pem"], s.files["bundle.pem"] = in.Trust, in.Trust+string(system)
		s.env = append(s.env, "NODE_EXTRA_CA_CERTS="+i.shown()+"/ca.pem")
		if len(system) > 0 {
			s.env = append(s.env, "npm_config_cafile="+i.shown()+"/bundle.pem") // one in npm's global settings would beat Node's
		}
		for _, name := range bundleVariables {
			s.env = append(s.env, name+"="+i.shown()+"/bundle.pem")
		}
	}
	if in.Agent {
		s.doors.Sockets, s.env = append(slices.Clip(in.Sockets), i.agentSocket()), append(s.env, "SSH_AUTH_SOCK="+i.agentSocket())
		_ = syscall.Mknod(i.Dir+"/agent", syscall.S_IFSOCK|0o600, 0) // only for scripts that look first
	}
	if s.home = homeCopies(s.files); in.Network {
		s.resolver = resolverCopies()
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if err := i.write(s.files); err != nil {
		return fmt.Errorf("cannot write the files for the sandbox's network: %w", err)
	}
	i.state = s
	for box := range i.boxes {
		box.SetDoors(s.doors)
	}
	return nil
}

// write replaces the files that have changed, each in one step.
func (i *Inlet) write(files map[string]string) error {
	if maps.Equal(files, i.state.files) {
		return nil
	}
	root, err := os.OpenRoot(i.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range files {
		if old, had := i.state.files[name]; !had || old != content {
			err = errors.Join(err, root.MkdirAll(filepath.Dir(name), 0o700), root.WriteFile(".new", []byte(content), 0o600), root.Rename(".new", name))
		}
	}
	for name := range i.state.files {
		if _, stays := files[name]; !stays {
			_ = root.Remove(name)
		}
	}
	return err
}

// Environ adds to the variables of a command in a sandbox with exits.
func (i *Inlet) Environ(env []string, tier sandbox.Tier) []string {
	s := i.current()
	proxied := s.doors.Network && tier == sandbox.Landlock
	if !proxied && len(s.env)+len(s.git) == 0 {
		return env
	}
	if env = slices.Concat(env, s.env); proxied {
		// Commands have the host's resolver settings there, and no UDP. glibc can be told to do without.
		proxy := "http://" + proxyAddress.String()
		env = append(env, "RES_OPTIONS=use-vc ndots:0", "NODE_USE_ENV_PROXY=1", "NO_PROXY=localhost,127.0.0.1,::1", "no_proxy=localhost,127.0.0.1,::1",
			"HTTP_PROXY="+proxy, "HTTPS_PROXY="+proxy, "http_proxy="+proxy, "https_proxy="+proxy)
	}
	if env = (policy.Policy{Env: env}).Environ(nil); len(s.git) > 0 {
		env = gitmeta.WithConfig(env, s.git)
	}
	return env
}
