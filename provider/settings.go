package provider

import (
	"path/filepath"
	"strings"
	"unicode"
)

// Settings say where a machine is and what it is made of. They are recorded, so
// they must hold no secret. A provider refuses a field that it has no use for.
type Settings struct {
	// Dir is where commands start. It is a path on the SSH host or in a plugin's machine,
	// and otherwise the caller's, where empty means the current directory.
	Dir string `json:"dir,omitempty"`
	// OwnDir gives the machine a directory of its own in place of a project. It starts
	// empty, and is destroyed with the machine. Dir, unless empty, is then its path in the
	// machine. Dial must start such a machine even after its deadline, so that berth can
	// save its files.
	OwnDir bool `json:"own_dir,omitempty"`
	// Bare, with OwnDir and no Dir, hides all of a local or SSH host's files but the system's. The
	// machine's directory is then its commands' home: /home/user, if it has namespaces.
	Bare bool `json:"bare,omitempty"`
	// Platform is "linux", or empty for the same.
	Platform string `json:"platform,omitempty"`

	// Desktop gives the machine a display of its own, on which its commands' windows appear. It
	// is the guest's work: a provider only picks an image that has the programs, if it picks one.
	Desktop bool `json:"desktop,omitempty"`
	// Screen is the desktop's size. Zero means 1280×800.
	Screen Screen `json:"screen,omitzero"`

	// Host is a name, alias or address for ssh. User and Port override its configuration.
	Host string `json:"host,omitempty"`
	User string `json:"user,omitempty"`
	Port int    `json:"port,omitempty"`
	// SSHConfig and KnownHosts are files for ssh to use in place of the user's.
	SSHConfig  string `json:"ssh_config,omitempty"`
	KnownHosts string `json:"known_hosts,omitempty"`
	// Unconfined accepts a plain machine, which nothing confines, on a host where
	// the guest cannot run or cannot confine.
	Unconfined bool `json:"unconfined,omitempty"`

	// Engine is the address of Docker's or Podman's API. Empty means the one that
	// the docker command would use.
	Engine string `json:"engine,omitempty"`
	// Image must be in the engine. Empty means berth's own, which is built if need be.
	Image string `json:"image,omitempty"`
	// Container names a running container of the user's, with sh in it, to build a sandbox in.
	// berth never starts, stops or removes it. Dir is then a path in it, and by default its
	// working directory.
	Container string `json:"container,omitempty"`
	// Private names directories of the project, such as "node_modules", of which the
	// machine has its own.
	Private []string `json:"private,omitempty"`

	// Extra is for a provider's own settings.
	Extra map[string]string `json:"extra,omitempty"`
}

// Screen is a size in pixels.
type Screen struct {
	Width  int `json:"width"`
	Height int `json:"height"`
}

// Validate checks the form of the fields that are set.
func (s Settings) Validate() error {
	switch {
	case s.Platform != "" && s.Platform != "linux":
		return Errorf(InvalidPlatform, "the platform %q is not known; machines run linux", s.Platform)
	case s.Bare && (!s.OwnDir || s.Dir != ""):
		return Errorf(InvalidSettings, "a bare machine has a directory of its own, in a place that berth chooses")
	case s.Screen != Screen{} && !s.Desktop:
		return Errorf(InvalidSettings, "only a machine with a desktop has a screen")
	case s.Screen != Screen{} && (min(s.Screen.Width, s.Screen.Height) < 200 || max(s.Screen.Width, s.Screen.Height) > 8192):
		return Errorf(InvalidSettings, "a screen cannot be %d×%d: want 200 to 8192 pixels each way", s.Screen.Width, s.Screen.Height)
	case s.Desktop && s.Unconfined:
		return Errorf(InvalidSettings, "a plain machine cannot have a desktop; drop --unconfined")
	case !isWord(s.Host, ".:%_-"):
		return Errorf(InvalidHost, "%q is not a host: want a name, an alias or an address", s.Host)
	case !isWord(s.User, ".@_-"):
		return Errorf(InvalidUser, "%q is not a user name", s.User)
	case s.Port < 0 || s.Port > 65535:
		return Errorf(InvalidPort, "%d is not a port: want 1 to 65535", s.Port)
	case s.KnownHosts != "" && (!filepath.IsAbs(s.KnownHosts) || strings.ContainsFunc(s.KnownHosts, unicode.IsSpace)):
		return Errorf(InvalidKnownHosts, "the file of known hosts needs an absolute path with no spaces, not %q", s.KnownHosts)
	}
	return nil
}

// isWord reports whether text is safe as an argument, and in ssh's own shell commands.
func isWord(text, punctuation string) bool {
	return !strings.HasPrefix(text, "-") && !strings.ContainsFunc(text, func(r rune) bool {
		return (r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r)) && !strings.ContainsRune(punctuation, r)
	})
}
