package pluginhost

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

const toyConfig = `
[providers.toy]
region = "north"
size = 4
token = "dummy-token"
file = "keys/a"

[providers.other]
token = "not toy's"
`

func TestSettingsComeFromTheFileAndTheCaller(t *testing.T) {
	s := newStage(t)
	s.configure(toyConfig)
	p := s.plugin()
	var got provider.Settings
	done := later(func() (err error) {
		got, err = p.Complete(provider.Settings{Extra: map[string]string{"region": "south", "size": ""}}, nil)
		return err
	})
	w := s.born()
	first := w.expect("initialize")
	greeting := params[pluginwire.Greeting](w, first)
	same(s, "the greeting", fmt.Sprint(first.JSONRPC, greeting.APIVersion, greeting.Manifest.ID, greeting.Config),
		"2.01test/toymap[file:keys/a region:north size:4 token:dummy-token]")
	w.answer(first, `{"ok":true,"verbs":["validateConfig"]}`)
	validate := w.expect("validateConfig")
	same(s, "what the worker gets", fmt.Sprint(params[pluginwire.Place](w, validate).Settings.Extra), "map[file:"+s.dir+"/keys/a region:south token:dummy-token]")
	w.answer(validate, `{"settings":{"unconfined":true,"extra":{"region":"south-1","token":"dummy-token"}}}`)
	s.ok(done())
	same(s, "what is recorded", fmt.Sprint(got.Extra, got.Unconfined), "map[region:south-1] false")
}

func TestBadSettingsNeverReachTheWorker(t *testing.T) {
	workspace := fspath.Resolve(t.TempDir()).Path
	for _, c := range []struct{ config, key, value, want string }{
		{"", "colour", "red", `toy has no setting "colour"`},
		{"[providers.toy]\ncolour = 1", "size", "1", `config.toml: toy has no setting "colour"`},
		{"", "token", "dummy-token", "put it under [providers.toy]"},
		{"", "file", "/etc/hosts:" + workspace + "/config", "could change " + workspace + "/config"},
		{"required", "size", "1", "toy needs the setting region"},
	} {
		t.Run(c.key, func(t *testing.T) {
			s := newStage(t)
			if m := toyManifest(); c.config == "required" {
				m.Drivers[0].ConfigSchema["region"] = pluginwire.Setting{Required: true}
				s.setManifest(m)
			} else {
				s.configure(c.config)
			}
			w := s.ready(allVerbs)
			_, err := s.plugin().Complete(provider.Settings{Extra: map[string]string{c.key: c.value}}, []string{workspace})
			s.fails(err, provider.InvalidSettings, c.want)
			same(s, "the error has the secret", strings.Contains(err.Error(), "dummy-token"), false)
			w.serves()
		})
	}
}

func TestASecretIsInNoMessageOrLog(t *testing.T) {
	s := newStage(t)
	s.configure(toyConfig)
	w := s.ready(allVerbs)
	done := s.stop()
	w.refuse(w.expect("stop"), -32000, "dummy-token was refused", "")
	s.fails(done(), nil, "[secret] was refused")
	done = s.stop()
	w.expect("stop")
	w.say("!stderr using dummy-token")
	w.say("!exit 1")
	s.fails(done(), nil, "using [secret]")
	log, err := os.ReadFile(s.dir + "/plugins/toy.log")
	s.ok(err)
	same(s, "the log", strings.HasSuffix(string(log), " using [secret]\n"), true)
}
