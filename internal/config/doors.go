package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/internal/hostrule"
)

// Doors are the narrow ways between a sandbox and the outside.
type Doors struct {
	AllowHosts []string `toml:"allow_hosts" json:"allow_hosts,omitempty"`
	Secrets    []string `toml:"secrets"     json:"secrets,omitempty"`
	Publish    []Ports  `toml:"publish"     json:"publish,omitempty"`
	Sockets    []string `toml:"sockets"     json:"sockets,omitempty"`
	SSHAgent   *bool    `toml:"ssh_agent"   json:"ssh_agent,omitempty"`
}

// Empty reports whether d opens nothing.
func (d Doors) Empty() bool {
	return len(d.AllowHosts)+len(d.Secrets)+len(d.Publish)+len(d.Sockets) == 0 && !isTrue(d.SSHAgent)
}

// Presets are the names that stand for several hosts.
var Presets = []string{"@github", "@anthropic", "@openai", "@npm", "@go", "@pip", "@apt"}

// checkHost refuses what is neither a rule nor a preset.
func checkHost(text string) error {
	if slices.Contains(Presets, text) {
		return nil
	}
	if slices.Contains(Presets, "@"+text) {
		return fmt.Errorf("write @%s for the preset, or %q for a host of that name", text, text+".")
	}
	if strings.HasPrefix(text, "@") && strings.ContainsAny(text, ", ") {
		return errors.New("want one preset; name each by itself, as in --allow-host @npm --allow-host @go")
	}
	if strings.HasPrefix(text, "@") {
		return errors.New("there is no such preset; the presets are " + strings.Join(Presets, ", "))
	}
	_, err := hostrule.Parse(text)
	return err
}

// ParseSecret reads NAME@HOST[:PORT]. Its errors never quote the text.
func ParseSecret(text string) (name string, host hostrule.Rule, err error) {
	name, rest, found := strings.Cut(text, "@")
	if !found || !isVariable(name) {
		return "", host, errors.New("want NAME@HOST, where NAME is a variable that holds the value, such as GH_TOKEN@api.github.com")
	}
	host, err = hostrule.Parse(rest)
	return name, host, err
}

func isVariable(name string) bool {
	for i, c := range name {
		if c != '_' && (c|0x20 < 'a' || c|0x20 > 'z') && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return name != ""
}

// Placeholder returns what a sandbox sees of the secret with a name. No other is a part of it.
func Placeholder(name string) string {
	sum := sha256.Sum256([]byte(name))
	return "berth-secret-" + hex.EncodeToString(sum[:12])
}

// Placeholders returns the variables of d's secrets, as "NAME=VALUE".
func (d Doors) Placeholders() (env []string) {
	for _, secret := range d.Secrets {
		name, _, _ := strings.Cut(secret, "@")
		env = append(env, name+"="+Placeholder(name))
	}
	return env
}

// Ports lead from a port that listens to another.
type Ports struct {
	From, To uint16 `toml:"-"`
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Ports) UnmarshalText(text []byte) error {
	first, second, two := strings.Cut(string(text), ":")
	if !two {
		second = first
	}
	from, errFrom := strconv.ParseUint(first, 10, 16)
	to, errTo := strconv.ParseUint(second, 10, 16)
	if errFrom != nil || errTo != nil || from == 0 || to == 0 {
		return &valueError{"publish", "PORT or HOSTPORT:PORT, each from 1 to 65535", string(text)}
	}
	*p = Ports{uint16(from), uint16(to)}
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (p Ports) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

func (p Ports) String() string { return fmt.Sprintf("%d:%d", p.From, p.To) }

// addDoors puts l's doors on top of d. Naming a network drops the hosts of lower sources.
func (l Layer) addDoors(d *Doors) error {
	if err := l.checkDoors(); err != nil {
		return err
	}
	if l.Net.Host && len(d.Secrets) > 0 {
		name, _, _ := strings.Cut(d.Secrets[0], "@")
		return fmt.Errorf("the secret %s cannot go with the host's network, where berth does not see the requests; allow hosts by name", name)
	}
	if l.Net.Set {
		d.AllowHosts, d.Secrets = nil, nil
	}
	d.AllowHosts, d.Secrets = union(d.AllowHosts, l.AllowHosts), union(d.Secrets, l.Secrets)
	for _, p := range l.Publish {
		d.Publish = append(slices.DeleteFunc(d.Publish, func(old Ports) bool { return old.From == p.From }), p)
	}
	var sockets []string
	for _, path := range l.Sockets {
		sockets = append(sockets, l.Absolute(path))
	}
	d.Sockets = union(d.Sockets, sockets)
	if l.SSHAgent != nil {
		d.SSHAgent = l.SSHAgent
	}
	return nil
}

func (l Layer) namesHosts() bool { return len(l.AllowHosts)+len(l.Secrets) > 0 }

func (l Layer) checkDoors() error {
	key := func(flag, inFile string) string {
		if l.File == "" {
			return flag
		}
		return inFile
	}
	for _, host := range l.AllowHosts {
		if err := checkHost(host); err != nil {
			return l.errorAbout(key("allow-host", "allow_hosts"), host, err)
		}
	}
	for _, secret := range l.Secrets {
		if _, _, err := ParseSecret(secret); err != nil {
			// What is malformed may be the value itself.
			shown := "…"
			if name, _, found := strings.Cut(secret, "@"); found && isVariable(name) && name == strings.ToUpper(name) {
				shown = name + "@…"
			}
			return l.errorAbout(key("secret", "secrets"), shown, err)
		}
	}
	if slices.Contains(l.Publish, Ports{}) { // the decoder takes an empty table for one
		return l.errorAbout("publish", "{}", errors.New("want a port from 1 to 65535"))
	}
	for _, path := range l.Sockets {
		if path == "" || strings.ContainsRune(path, 0) {
			return l.errorAbout(key("socket", "sockets"), path, errors.New("that is not a path"))
		}
	}
	if l.Net.Host && l.namesHosts() {
		return l.errorAbout("net", "host", errors.New("that reaches every host, so it cannot go with allowed hosts or secrets; choose one"))
	}
	return nil
}

func union(a, b []string) []string {
	a, has := slices.Clip(a), setOf(a)
	for _, entry := range b {
		if !has[entry] {
			a, has[entry] = append(a, entry), true
		}
	}
	return a
}

// compareDoors takes out of want each door that the user has not accepted.
func (t Trust) compareDoors(want *Settings, old accepted) (pending []string) {
	had := old.Settings
	hosts, secrets, ports, sockets := setOf(had.AllowHosts), setOf(had.Secrets), setOf(had.Publish), setOf(had.Sockets)
	want.AllowHosts = keepOnly(want.AllowHosts, &pending, func(host string) (string, bool) {
		return "reach " + strconv.Quote(host), hosts[host]
	})
	want.Secrets = keepOnly(want.Secrets, &pending, func(secret string) (string, bool) {
		return "use the secret " + strconv.Quote(secret), secrets[secret]
	})
	want.Publish = keepOnly(want.Publish, &pending, func(p Ports) (string, bool) {
		return fmt.Sprintf("listen on port %d of this host", p.From), ports[p]
	})
	want.Sockets = keepOnly(want.Sockets, &pending, func(path string) (string, bool) {
		return "reach the socket " + t.target(path), sockets[path] && old.Targets[path] == t.target(path)
	})
	var under Doors
	online := false
	for _, l := range t.Under {
		_ = l.addDoors(&under) // Merge will say
		online = !l.namesHosts() && (l.Net.Host || online && !l.Net.Set)
	}
	lifted := had.SSHAgent != nil && !*had.SSHAgent && want.SSHAgent == nil && isTrue(under.SSHAgent)
	if lifted || isTrue(want.SSHAgent) && !isTrue(had.SSHAgent) {
		want.SSHAgent, pending = had.SSHAgent, append(pending, "use your SSH agent")
	}
	if len(had.AllowHosts)+len(had.Secrets) > 0 && len(want.AllowHosts)+len(want.Secrets) == 0 && !want.Net.Set && online {
		want.AllowHosts, want.Secrets, pending = had.AllowHosts, had.Secrets, append(pending, "use the host's network")
	}
	if had.Net.Set && !had.Net.Host && !want.Net.Set && len(under.AllowHosts)+len(under.Secrets) > 0 {
		want.Net, pending = had.Net, append(pending, "reach the hosts that you allow elsewhere")
	}
	return pending
}

// keepOnly returns the entries that judge accepts, and adds what it says of the others to pending.
func keepOnly[E any](list []E, pending *[]string, judge func(E) (change string, ok bool)) []E {
	return slices.DeleteFunc(slices.Clone(list), func(entry E) bool {
		change, ok := judge(entry)
		if !ok {
			*pending = append(*pending, change)
		}
		return !ok
	})
}
