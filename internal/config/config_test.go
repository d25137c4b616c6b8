package config_test

import (
	"encoding/binary"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fspath"
)

func TestParseAsEditorsSaveIt(t *testing.T) {
	const text = "deny = [\"~/my notes\", 'é']\nread_only = true\nnet = \"host\"\nmemory = \"1.5 GiB\"\npids = 1_000\n"
	yes := true
	want := config.Settings{
		Deny: []string{"~/my notes", "é"}, ReadOnly: &yes,
		Net: config.Net{Set: true, Host: true}, Memory: config.Size{Bytes: 3 << 29}, Pids: config.Count{N: 1000},
	}
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	for name, data := range map[string]string{"plain": text, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": string(wide)} {
		if got, err := config.Parse(name, []byte(data)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsGiveTheLineAndTheCause(t *testing.T) {
	for line, want := range map[string]string{
		`wirte = []`:        `unknown key "wirte"; the keys are write,`,
		`read-only = true`:  "did you mean read_only?",
		`Deny = []`:         "did you mean deny?",
		`[policy]`:          `unknown key "policy"`,
		`write = "out"`:     "write takes a list of paths",
		`deny = [1]`:        "deny takes a list",
		`strict = "yes"`:    "strict takes true or false",
		`net = "all"`:       `"none" or "host"`,
		`net = true`:        `"none" or "host"`,
		`memory = 512`:      "at least 1M",
		`memory = "lots"`:   "at least 1M",
		`pids = -1`:         "whole number",
		`pids = 1.5`:        "whole number",
		`deny = ["x`:        "",
		`env = []`:          "already",
		`net.host = true`:   "net",
		`net = {Host=true}`: "unknown key",
	} {
		_, err := config.Parse("berth.toml", []byte("\ufeffenv = []\r\n\r\n"+line))
		if err == nil || !strings.HasPrefix(err.Error(), "berth.toml: line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

// Each history is a project's file over time. "trust" runs berth trust on the
// version before it.
func TestWhatAwaitsTrust(t *testing.T) {
	for name, c := range map[string]struct {
		user    string
		history []string
		want    string
	}{
		"restrictions":                  {"", []string{"deny=['*.pem']\nread=['sub']\nread_only=true\nmemory='1G'\nenv=['A=1']"}, ""},
		"a tighter limit":               {"", []string{"pids=100", "pids=50"}, ""},
		"a looser limit":                {"", []string{"pids=50", "pids=100"}, "raise the process limit"},
		"a dropped limit, seen twice":   {"", []string{"memory='1G'", "", ""}, "raise the memory limit"},
		"loosening the user's settings": {"strict=true\nread_only=true", []string{"strict=false\nread_only=false"}, "stop being read-only, stop being strict"},
		"the network":                   {"", []string{"net='host'"}, "use the host's network"},
		"the network, trusted":          {"", []string{"net='host'", "trust", "net='host'\ndeny=['*.pem']"}, ""},
		"a grant that comes back":       {"", []string{"env=['A']", "trust", "", "env=['A']"}, `pass the variable "A"`},
		"the user's own network":        {"net='host'", []string{"net='host'"}, ""},
		"a dropped net=none":            {"net='host'", []string{"net='none'", ""}, "use the host's network"},
		"reading below a denial":        {"deny=['sub']", []string{"read=['sub']"}, `read "DIR/sub"`},
	} {
		dir := fspath.Resolve(t.TempDir()).Path
		if err := os.Mkdir(dir+"/sub", 0o700); err != nil {
			t.Fatal(err)
		}
		layer := func(text string) config.Layer {
			settings, err := config.Parse(name, []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			return config.Layer{Settings: settings, Dir: dir, Home: dir}
		}
		trust := config.Trust{StateDir: dir, Under: []config.Layer{layer(c.user)}}
		var pending []string
		for _, text := range c.history {
			var err error
			if text == "trust" {
				_, err = trust.Accept()
			} else {
				trust.Project = layer(text)
				_, pending, err = trust.Review()
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.ReplaceAll(strings.Join(pending, ", "), dir, "DIR"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestDamagedOrNewerRecordFailsClosed(t *testing.T) {
	for record, want := range map[string]string{"{": "berth trust", `{"version":99}`: "newer berth"} {
		trust := config.Trust{StateDir: t.TempDir()}
		if err := os.WriteFile(trust.StateDir+"/trust.json", []byte(record), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := trust.Review(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", record, err)
		}
	}
}
