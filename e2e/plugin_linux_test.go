package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/fleet"
)

// withFolders is a user who has put the example plugin in dir, which is first in PATH.
func withFolders(t *testing.T, dir string) *fixture {
	t.Parallel()
	f := newFixture(t, host{kind: "namespaces", released: true})
	f.need("python3")
	source, err := os.ReadFile("../docs/examples/berth-provider-folder")
	f.must(err)
	f.write(dir+"/berth-provider-folder", string(source))
	f.env[0] = strings.Replace(f.env[0], "PATH=", "PATH="+f.path(dir)+":", 1)
	return f
}

const userFile = "../home/.config/berth/config.toml"

func TestAPluginFromTheCommandLine(t *testing.T) {
	f := withFolders(t, "../home/bin")
	f.sh("berth doctor --provider folder").exits(1)
	f.sh("berth up dev --provider folder --unconfined").exits(125).says("needs the setting root", "[providers.folder]")

	f.write(userFile, "[providers.folder]\nroot = '~/folders'\n")
	var report fleet.PluginReport
	f.must(json.Unmarshal([]byte(f.sh("berth doctor --provider folder --json").ok().out), &report))
	if report.ID != "example/folder" || report.Settings["root"].Value != f.home+"/folders" {
		t.Fatalf("the report is %+v", report)
	}
	for flags, reason := range map[string]string{
		"":                               "--unconfined accepts that",
		"--unconfined --set root":        "want KEY=VALUE",
		"--unconfined --set rot=/x":      `has no setting "rot"`,
		"--unconfined --set root=here":   "an agent in " + f.project + " could change",
		"--unconfined --desktop":         "cannot have a desktop",
		"--unconfined --allow-host a.io": "cannot enforce",
	} {
		f.sh("berth up dev --provider folder " + flags).exits(125).says(reason)
	}
	f.sh("berth up dev --set root=/x").exits(125).says("needs --provider")
	f.sh("berth up dev --provider folders").exits(125).says(`there is no provider "folders"`, "docker, folder, local")

	f.write("notes/a", "text")
	f.sh("berth up dev --provider folder --unconfined --set root=../outside/folders && berth cp notes dev:notes").ok()
	f.sh("berth exec dev -- sh -c 'cat notes/a; exit 7'").exits(7).prints("text")
	f.sh("cat ../outside/folders/*/*/work/notes/a").ok().prints("text")
	f.sh("berth forward dev 0:80").exits(125).says("capability not granted")
	f.sh("berth rm dev && berth gc && ls ../outside/folders/*").ok().prints("").quiet()

	f.sh("berth up lost --provider folder --unconfined && rm ~/bin/berth-provider-folder").ok()
	f.sh("berth rm --discard lost").exits(125)
	f.sh("berth rm --forget lost").ok().says("lost is forgotten", "may be left")
	f.sh("berth ls --json").ok().prints("[]")
}

func TestAProjectCannotChooseAPluginOrItsSettings(t *testing.T) {
	f := withFolders(t, "bin")
	f.write("berth.toml", "[providers.folder]\nroot = '"+f.outside+"'\n")
	f.sh("berth up dev --provider folder --unconfined --set root=../outside").exits(125).says("does not run " + f.path("bin/berth-provider-folder"))
	f.run("true").ok().says("providers")

	f.sh("mv bin ../home/bin && berth trust").ok()
	f.sh("PATH=~/bin:$PATH berth up dev --provider folder --unconfined").exits(125).says("needs the setting root")
}
