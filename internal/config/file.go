package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf16"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/berth-sh/berth/internal/fspath"
)

const maxFile = 1 << 20

// keys says what each key of a file takes.
var keys = []struct{ name, takes string }{
	{"write", `a list of paths, such as ["../out"]`},
	{"read", `a list of paths, such as ["~/.aws"]`},
	{"deny", `a list of paths or patterns, such as ["**/.env"]`},
	{"read_only", "true or false"},
	{"env", `a list of variables, such as ["CI", "DEBUG=1"]`},
	{"strict", "true or false"},
	{"net", `"none" or "host"`},
	{"memory", `a size of at least 1M, such as "2G"`},
	{"pids", "a whole number above zero"},
	{"allow_hosts", `a list of hosts, such as ["example.com", "@npm"]`},
	{"secrets", `a list of NAME@HOST, such as ["GH_TOKEN@api.github.com"]`},
	{"publish", `a list of ports, such as [3000, "8080:80"]`},
	{"sockets", `a list of paths, such as ["/run/postgresql/.s.PGSQL.5432"]`},
	{"ssh_agent", "true or false"},
	{"agents", "a table for each agent, with the lists command, env, allow_hosts and secrets, and the name home_variable"},
	{"templates", "a table for each, with provider, image, dir, checkout, base, setup, host and ssh_config as strings, desktop as true or false, and the table set"},
	{"providers", "a table for each plugin, such as [providers.kubernetes], whose values are strings, numbers or booleans"},
}

// Load reads a file of settings. If there is none, the error is fs.ErrNotExist.
func Load(path string) (Settings, error) {
	data, err := fspath.ReadFile(path, maxFile)
	if err != nil {
		return Settings{}, err
	}
	return Parse(path, data)
}

// Parse decodes the file called name. Errors give the line.
func Parse(name string, data []byte) (Settings, error) {
	var s Settings
	data = toUTF8(data)
	if err := checkKeys(name, data); err != nil {
		return Settings{}, err
	}
	err := toml.Unmarshal(data, &s)
	if err == nil {
		return s, nil
	}
	if value, ok := errors.AsType[*valueError](err); ok {
		// For a number, the decoder gives no position.
		for key, line := range topKeys(data) {
			if strings.EqualFold(key, value.key) {
				return Settings{}, fmt.Errorf("%s: line %d: %s: %w", name, line, key, value)
			}
		}
	}
	bad, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return Settings{}, fmt.Errorf("%s: %w", name, err)
	}
	line, _ := bad.Position()
	return Settings{}, fmt.Errorf("%s: line %d: %s", name, line, explain(bad))
}

// topKeys yields the first part of each key, with its line.
func topKeys(data []byte) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		var parser unstable.Parser
		for parser.Reset(data); parser.NextExpression(); {
			if parts := parser.Expression().Key(); parts.Next() && !yield(string(parts.Node().Data), parser.Shape(parts.Node().Raw).Start.Line) {
				return
			}
		}
	}
}

func unknownKey(file string, line int, key string) error {
	var names []string
	for _, k := range keys {
		if rest, ok := strings.CutPrefix(key, k.name+"."); ok && strings.HasPrefix(k.takes, "a table") {
			return fmt.Errorf("%s: line %d: unknown key %q in %s, which takes %s", file, line, rest, k.name, k.takes)
		}
		if spelt := strings.ReplaceAll(key, "-", "_"); strings.EqualFold(spelt, k.name) || strings.EqualFold(spelt+"s", k.name) {
			return fmt.Errorf("%s: line %d: unknown key %q; did you mean %s?", file, line, key, k.name)
		}
		names = append(names, k.name)
	}
	return fmt.Errorf("%s: line %d: unknown key %q; the keys are %s", file, line, key, strings.Join(names, ", "))
}

// explain keeps Go's type names out of a message about a value.
func explain(bad *toml.DecodeError) string {
	message := strings.TrimPrefix(bad.Error(), "toml: ")
	if !strings.HasPrefix(message, "cannot ") && !strings.HasPrefix(message, "want ") {
		return message
	}
	for _, k := range keys {
		if key := bad.Key(); len(key) > 0 && strings.EqualFold(key[0], k.name) {
			return k.name + " takes " + k.takes
		}
	}
	return message
}

// toUTF8 undoes what editors on Windows do to a file.
func toUTF8(data []byte) []byte {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		order = binary.BigEndian
	default:
		return bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	var units []uint16
	for rest := data[2:]; len(rest) >= 2; rest = rest[2:] {
		units = append(units, order.Uint16(rest))
	}
	return []byte(string(utf16.Decode(units)))
}
