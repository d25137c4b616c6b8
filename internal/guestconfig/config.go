// Package guestconfig is the file that tells a guest what its machine is. It stays
// in the machine, since it holds the values of the policy's variables.
package guestconfig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

const (
	version = 1
	maxFile = 16 << 20
)

// These follow [provider.GuestFlag]. PodRole, with the guest's directory, is a pod's main process,
// and HaltRole stops the machine in that. A plugin may be older than the guest, so both must last.
const (
	PodRole  = "pod"
	HaltRole = "halt"
)

// RelyVariable is set in a pod whose user takes its NetworkPolicy alone for enough.
const RelyVariable = "BERTH_RELY_ON_NETWORK_POLICY"

// Config describes one machine.
type Config struct {
	Version      int    `json:"version"`
	Installation string `json:"installation"`
	ID           string `json:"id"`
	Name         string `json:"name,omitempty"`
	// Dir is where commands start, and Root the project that was around it.
	Dir  string `json:"dir"`
	Root string `json:"root,omitempty"`
	// OwnDir and Bare are as in [provider.Settings].
	OwnDir bool `json:"own_dir,omitempty"`
	Bare   bool `json:"bare,omitempty"`
	// Screen is zero unless the machine has a desktop.
	Screen provider.Screen `json:"screen,omitzero"`
	// Deadline is by the machine's clock.
	Deadline  time.Time     `json:"deadline,omitzero"`
	IdleLimit time.Duration `json:"idle_limit,omitempty"`

	// Policy is for a guest that builds a sandbox, and Share for one in a container.
	Policy Policy         `json:"policy,omitzero"`
	Share  *project.Share `json:"share,omitempty"`
}

// Policy is the user's settings, with nothing left that depends on the caller.
type Policy struct {
	Flags config.Settings `json:"flags"`
	// File is what the caller's file at FilePath said.
	File     *config.Settings `json:"file,omitempty"`
	FilePath string           `json:"file_path,omitempty"`
}

// New returns the Config of a machine that is to be made.
func New(spec provider.Spec) (Config, error) {
	p, err := Resolve(spec.Policy)
	return With(spec, p), err
}

// With is New for a policy that has been resolved.
func With(spec provider.Spec, p Policy) Config {
	c := Config{
		Version: version, Installation: spec.Installation, ID: spec.ID, Name: spec.Name,
		Dir: spec.Settings.Dir, OwnDir: spec.Settings.OwnDir, Bare: spec.Settings.Bare, Deadline: spec.Deadline, IdleLimit: spec.IdleLimit, Policy: p,
	}
	if spec.Settings.Desktop {
		c.Screen = cmp.Or(spec.Settings.Screen, provider.Screen{Width: 1280, Height: 800})
	}
	return c
}

// Resolve reads the file and the variables that s names.
func Resolve(s policy.Settings) (p Policy, err error) {
	if p.Flags, err = config.FromPolicy(s); err != nil {
		return p, err
	}
	if err := p.Flags.FixEnv(os.Environ()); err != nil || s.File == "" {
		return p, err
	}
	if p.FilePath, err = filepath.Abs(s.File); err != nil {
		return p, err
	}
	file, err := config.Load(p.FilePath)
	if err != nil {
		return p, fmt.Errorf("--policy: %w", err)
	}
	p.File = &file
	err = file.FixEnv(os.Environ())
	// A value that is overridden may be a secret's, and need not go into the machine.
	file.Env = slices.DeleteFunc(file.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(p.Flags.Env, func(other string) bool { return strings.HasPrefix(other, name+"=") })
	})
	return p, err
}

// Online reports whether p itself asks for the host's network.
func (p Policy) Online() bool {
	online := false
	for _, s := range []*config.Settings{p.File, &p.Flags} {
		if s != nil && (s.Net.Set || len(s.AllowHosts)+len(s.Secrets) > 0) {
			online = s.Net.Host
		}
	}
	return online
}

// Strict reports whether p itself refuses partial enforcement.
func (p Policy) Strict() bool {
	strict := cmp.Or(p.File, new(config.Settings)).With(p.Flags).Strict
	return strict != nil && *strict
}

// Restriction names a setting that a plain machine would break, or returns "".
func (p Policy) Restriction() string {
	for _, s := range []*config.Settings{&p.Flags, p.File} {
		switch {
		case s == nil:
		case len(s.Deny) > 0:
			return "--deny"
		case len(s.Read) > 0:
			return "--read"
		case s.ReadOnly != nil && *s.ReadOnly:
			return "--read-only"
		case s.Strict != nil && *s.Strict:
			return "--strict"
		case s.Net.Set && !s.Net.Host:
			return "--net none"
		case !s.Empty():
			return "--allow-host, or any other door"
		case s.Memory.Bytes != 0:
			return "--memory"
		case s.Pids.N != 0:
			return "--pids"
		}
	}
	return ""
}

// Env returns the variables that p sets, as "NAME=VALUE".
func (p Policy) Env() (env []string) {
	if p.File != nil {
		env = append(env, p.File.Env...)
	}
	return append(env, p.Flags.Env...)
}

// Request returns p as settings on top of a project's.
func (p Policy) Request(notify func(string)) project.Request {
	return project.Request{Flags: p.Flags, PolicyFile: p.FilePath, PolicyFileSaid: p.File, Notify: notify}
}

// Encode returns the content of the file.
func (c Config) Encode() []byte {
	data, _ := json.Marshal(c) // it has only plain data
	return data
}

// Load reads the file in a guest's directory.
func Load(dir string) (c Config, err error) {
	path := filepath.Join(dir, provider.ConfigFile)
	data, err := fspath.ReadFile(path, maxFile)
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal(data, &c); err != nil && c.Version <= version {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	if c.Version != version {
		return c, fmt.Errorf("%s has version %d, and this berth knows version %d; upgrade berth", path, c.Version, version)
	}
	return c, nil
}

// Reprieve is how long a machine with its own files runs if it is started after its deadline.
const Reprieve = 30 * time.Minute

// End returns when a machine that starts now is to end, or zero.
func (c Config) End() time.Time {
	if now := time.Now(); c.OwnDir && !c.Deadline.IsZero() && !now.Before(c.Deadline) {
		return now.Add(Reprieve)
	}
	return c.Deadline
}

// CheckDeadline returns [provider.Expired] if it is too late for the machine to start.
func (c Config) CheckDeadline() error {
	if !c.OwnDir && !c.Deadline.IsZero() && !time.Now().Before(c.Deadline) {
		return provider.Errorf(provider.Expired, "the machine's time to live ended at %s", c.Deadline.Local().Format(time.DateTime))
	}
	return nil
}
