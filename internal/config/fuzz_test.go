package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/berth-sh/berth/internal/testhost/cost"
	"github.com/berth-sh/berth/policy"
)

// FuzzFile checks a file against the library's own strict decoding, and that what an untrusted one
// gives widens nothing.
func FuzzFile(f *testing.F) {
	for _, text := range []string{
		"write = ['.']\nread = ['~', '.']\ndeny = ['**/.env', '{a,b}']\nenv = ['HOME', 'A=1']\nnet = 'host'\nmemory = '1.5G'\npids = 1_000",
		"allow_hosts = ['*.a.test:8', '@npm']\nsecrets = ['T@b']\npublish = [1, '2:3']\nsockets = ['s']\nssh_agent = true",
		"[agents.a]\ncommand = ['a']\n[templates.t]\nset = {Key = 1}\n[providers.p]\nKey = true",
		"agents.a = {Command = []}", "publish = [{From = 1}]", "[[deny]]", "\xff\xfen\x00e\x00t\x00",
		"read = ['.']\ndeny = ['" + strings.Repeat("{,}", 60) + "x']",
	} {
		f.Add([]byte(text))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		var s, want Settings
		var err error
		if cost.AtMost(t, 1<<20+1000*len(data), func() { s, err = Parse("f", data) }); err != nil {
			return
		}
		if err := toml.NewDecoder(bytes.NewReader(toUTF8(data))).DisallowUnknownFields().Decode(&want); err != nil || !reflect.DeepEqual(s, want) {
			t.Fatalf("got %+v, want %+v and %v", s, want, err)
		}
		inForce, _ := Trust{Project: Layer{Settings: s, File: "f", Dir: dir, Home: dir}}.compare(accepted{})
		c, err := Merge(inForce)
		if err != nil {
			return
		}
		if c.Network != policy.NoNetwork || !c.Doors.Empty() || len(c.Environ([]string{"HOME=/", "A=secret"})) != len(c.Environ(nil)) ||
			slices.ContainsFunc(c.Rules, func(r policy.Rule) bool { return r.Access != policy.Deny && !r.Narrows }) {
			t.Fatalf("it gives %+v", c)
		}
	})
}

// FuzzSettings checks that the values of flags, and settings as JSON, come back as they were written.
func FuzzSettings(f *testing.F) {
	f.Add(`{"deny":["**/a"],"network":1,"memory":1048577,"pids":9,"publish":["80","1:2"],"read_only":false}`)
	for _, text := range []string{"1.5GiB", "1e30", "NaN", "8080:80", "1_000", "host"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var s Settings
		var public policy.Settings
		var ports Ports
		if json.Unmarshal([]byte(text), &public) == nil {
			s, _ = FromPolicy(public)
		}
		_, _, _ = s.Memory.UnmarshalText([]byte(text)), s.Pids.UnmarshalText([]byte(text)), s.Net.UnmarshalText([]byte(text))
		if ports.UnmarshalText([]byte(text)) == nil {
			s.Publish = append(s.Publish, ports)
		}
		if again, err := FromPolicy(s.ToPolicy()); err != nil || !reflect.DeepEqual(again, s) {
			t.Fatalf("%+v came back as %+v and %v", s, again, err)
		}
		var again Settings
		stored, err := json.Marshal(s)
		if err = errors.Join(err, json.Unmarshal(stored, &again)); err != nil || again.Memory != s.Memory || again.Pids != s.Pids || again.Net != s.Net || !slices.Equal(again.Publish, s.Publish) {
			t.Fatalf("%+v came back from %s as %+v and %v", s, stored, again, err)
		}
	})
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestOversizeFilesAreRefusedCheaply(t *testing.T) {
	for want, text := range map[string]string{
		`unknown key "k0"`:     numbered("k%d=1\n", 1000),
		`unknown key "a.k0"`:   "[agents.a]\n" + numbered("k%d=1\n", 1000),
		"at most 1024 keys":    numbered("providers.p.k%d=1\n", 20_000),
		"at most 4096 entries": "env=[" + numbered("'V%d',", maxEntries+1) + "]",
		"levels deep":          "env=" + strings.Repeat("[", maxFile),
	} {
		cost.AtMost(t, 16<<20, func() {
			if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
	if _, err := Merge(Layer{Settings: Settings{Deny: []string{strings.Repeat("{a,b}", 11)}}, Dir: "/"}); err == nil || !strings.Contains(err.Error(), "braces") {
		t.Errorf("got %v for a costly pattern", err)
	}
}

func TestLongListsCostNoMoreThanTheirLength(t *testing.T) {
	dir := t.TempDir()
	list := func(format string, size int) []string { return strings.Fields(numbered(format+" ", size)) }
	cost.Linear(t, 50, func(size int) func() {
		l := Layer{Settings: Settings{Read: list("r%d", size), Deny: list("d%d", size)}, Dir: dir}
		return func() {
			if inForce, _ := (Trust{Project: l}).compare(accepted{}); len(inForce.Read) != size {
				t.Fatalf("got %+v", inForce)
			}
		}
	})
	cost.Linear(t, 100, func(size int) func() {
		l := Layer{Settings: Settings{Doors: Doors{AllowHosts: list("h%d.test", size)}}}
		return func() {
			if c, err := Merge(l, l); err != nil || len(c.Doors.AllowHosts) != size {
				t.Fatalf("got %+v and %v", c, err)
			}
		}
	})
}

func TestKeysOfAPluginMayHaveCapitals(t *testing.T) {
	if s, err := Parse("f", []byte("[providers.p]\napiKey = 'k'")); err != nil || s.Providers["p"]["apiKey"].Value != "k" {
		t.Errorf("got %v and %v", s.Providers, err)
	}
}
