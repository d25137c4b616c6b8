// Package config reads the user's settings from flags and files, and decides
// how far a project's own file counts.
package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

// ProjectFile and UserFile are the names of the two files of settings. ServersFile, beside the
// second, lists MCP servers.
const (
	ProjectFile = "berth.toml"
	UserFile    = "config.toml"
	ServersFile = "mcp.json"
)

// Settings are what one source says. A zero field says nothing. Paths are as
// the user wrote them.
type Settings struct {
	Write    []string `toml:"write"     json:"write,omitempty"`
	Read     []string `toml:"read"      json:"read,omitempty"`
	Deny     []string `toml:"deny"      json:"deny,omitempty"`
	ReadOnly *bool    `toml:"read_only" json:"read_only,omitempty"`
	Env      []string `toml:"env"       json:"env,omitempty"`
	Strict   *bool    `toml:"strict"    json:"strict,omitempty"`
	Net      Net      `toml:"net"       json:"net,omitzero"`
	Memory   Size     `toml:"memory"    json:"memory,omitzero"`
	Pids     Count    `toml:"pids"      json:"pids,omitzero"`
	Doors
	// Agents, Templates, and Providers with the settings of each plugin, count only in the user's own file.
	Templates map[string]Template        `toml:"templates" json:"-"`
	Agents    map[string]Agent           `toml:"agents"    json:"-"`
	Providers map[string]map[string]Text `toml:"providers" json:"-"`
}

// UsersOwn returns the keys in s that count only in the user's own file.
func (s Settings) UsersOwn() (keys []string) {
	for key, size := range map[string]int{"agents": len(s.Agents), "providers": len(s.Providers), "templates": len(s.Templates)} {
		if size > 0 {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// valueError is a value that its key does not take.
type valueError struct{ key, want, got string }

func (e *valueError) Error() string { return fmt.Sprintf("want %s, not %q", e.want, e.got) }

// The value types are structs so that decoders use their text methods.

// Text is a string, or a number or a boolean as it is written.
type Text struct {
	Value string `toml:"-"`
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Text) UnmarshalText(text []byte) error {
	t.Value = string(text)
	return nil
}

// Net is "none" or "host".
type Net struct {
	Set, Host bool `toml:"-"`
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (n *Net) UnmarshalText(text []byte) error {
	if string(text) != "none" && string(text) != "host" {
		return &valueError{"net", `"none" or "host"`, string(text)}
	}
	*n = Net{Set: true, Host: string(text) == "host"}
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (n Net) MarshalText() ([]byte, error) {
	if n.Host {
		return []byte("host"), nil
	}
	return []byte("none"), nil
}

// Size is an amount of memory, such as "512M" or "1.5GiB". Units are binary.
type Size struct {
	Bytes int64 `toml:"-"`
}

// minMemory is too little for most programs, and catches a forgotten unit.
const minMemory = 1 << 20

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	n, err := units.RAMInBytes(strings.TrimSpace(string(text)))
	if err != nil || n < minMemory || n >= 1<<60 {
		return &valueError{"memory", "a size of at least 1M, such as 512M or 2G", string(text)}
	}
	s.Bytes = n
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (s Size) MarshalText() ([]byte, error) {
	if s.Bytes%minMemory == 0 {
		return fmt.Appendf(nil, "%dM", s.Bytes/minMemory), nil
	}
	return strconv.AppendInt(nil, s.Bytes, 10), nil
}

// Count is a number of processes.
type Count struct {
	N int `toml:"-"`
}

// maxPids is the kernel's PID_MAX_LIMIT.
const maxPids = 4 << 20

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(strings.ReplaceAll(string(text), "_", ""))
	if err != nil || n < 1 || n > maxPids {
		return &valueError{"pids", "a whole number from 1 to " + strconv.Itoa(maxPids), string(text)}
	}
	c.N = n
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (c Count) MarshalText() ([]byte, error) { return []byte(strconv.Itoa(c.N)), nil }

func checkEnv(entry string) error {
	name, _, sets := strings.Cut(entry, "=")
	if !sets {
		name = strings.TrimSuffix(name, "*")
	}
	if name == "" || strings.ContainsAny(name, " \t\r\n*,\x00") {
		return errors.New("want NAME, NAME=VALUE or PREFIX*")
	}
	return nil
}
