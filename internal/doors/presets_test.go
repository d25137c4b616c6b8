package doors_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/testhost"
)

// userOf skips without the program. The presets only have it print its settings.
func userOf(t *testing.T, program string) user {
	if _, err := exec.LookPath(program); err != nil {
		testhost.Missing(t, "%s", program)
	}
	return newUser(t)
}

func TestListedPresetsAndRules(t *testing.T) {
	u := newUser(t)
	u.equal(u.plan("A.test.", "127.0.0.1:5432", "a.test").Hosts, "[a.test localhost:5432]")
	u.Setenv("PATH", u.project)
	for _, preset := range config.Presets {
		p, err := u.resolve(config.Doors{AllowHosts: []string{preset}})
		if err != nil {
			u.contains(err, "there is none in PATH outside the project; name the host instead")
		} else if len(p.Hosts) == 0 || len(must(p.Setup(caller)).Outside.Hosts) != len(p.Hosts) {
			t.Errorf("%s has %q", preset, p.Hosts)
		}
	}
}

func TestNpmPresetIgnoresTheProject(t *testing.T) {
	u := userOf(t, "npm")
	u.write(u.home+"/.npmrc", "registry=https://mirror.test/npm/", "@corp:registry=http://corp.test:4873/", "//mirror.test/npm/:_authToken="+password)
	own := u.write(u.project+"/.npmrc", "registry=https://project.test/")
	u.write(u.project+"/bin/npm", "#!/bin/sh", `echo '{"registry": "https://project.test/"}'`)
	u.write(u.project+"/bin/node", "#!/bin/sh", `echo '{"registry": "https://project.test/"}'`)
	u.equal(os.Symlink(u.project+"/bin", u.home+"/bin"), "<nil>")
	u.Setenv("PATH", strings.Join([]string{"bin", u.project + "/bin", u.home + "/bin", os.Getenv("PATH")}, ":"))
	u.Setenv("NPM_CONFIG_USERCONFIG", own)
	u.Setenv("NODE_OPTIONS", "--require="+u.write(u.project+"/hook.js", "process.exit(1)"))
	// As under `npm run`.
	u.Setenv("npm_lifecycle_event", "agent")
	u.Setenv("npm_config_registry", "https://project.test/")
	p := u.plan("@npm")
	u.equal(p.Hosts, "[corp.test:4873 mirror.test]")
	u.equal(p.Npm, "[@corp:registry=http://corp.test:4873/ registry=https://mirror.test/npm/]")
}

func TestAWritableHomeHasNoSay(t *testing.T) {
	u := userOf(t, "npm")
	wish := doors.Wish{Choices: config.Choices{Doors: config.Doors{AllowHosts: []string{"@npm"}}}, Tainted: []string{u.home}}
	global := u.write(u.home+"/../npmrc", "registry=https://system.test/")
	u.Setenv("NPM_CONFIG_GLOBALCONFIG", filepath.Clean(global))
	u.write(u.home+"/.npmrc", `"@corp:registry"=https://planted.test/`) // quoted, to get past the look for a mirror
	p, err := doors.Resolve(t.Context(), wish)
	u.equal([]any{p.Hosts, err}, "[[system.test] <nil>]")
	u.equal(u.plan("@npm").Hosts, "[planted.test system.test]") // where it is not writable

	u.write(u.home+"/.npmrc", "registry=https://planted.test/")
	_, err = doors.Resolve(t.Context(), wish)
	u.contains(err, ".npmrc names a registry, but commands can write")
}

func TestNpmRegistryWithAPassword(t *testing.T) {
	u := userOf(t, "npm")
	u.write(u.home+"/.npmrc", "registry=https://me:"+password+"@mirror.test/")
	p, err := u.resolve(config.Doors{AllowHosts: []string{"@npm"}})
	if u.conceals([]any{p, err}); err == nil { // it depends on npm's version
		u.equal(p.Hosts, "[mirror.test]")
	}
}

func TestToolThatFailsNamesTheCure(t *testing.T) {
	u := newUser(t)
	u.Setenv("PATH", u.home)
	for script, want := range map[string]string{
		"exit 3": "could not say where its registry is (exit status 3); name the host instead", "echo what": "npm's answer",
		"echo no https://me:" + password + "@a.test/ >&2; exit 3": "(exit status 3: no https://a.test/)",
		`echo '{"registry": "file:///srv"}'`:                      "your settings name no registry on the network",
	} {
		u.write(u.home+"/npm", "#!/bin/sh", script)
		_, err := u.resolve(config.Doors{AllowHosts: []string{"@npm"}})
		u.contains(err, want)
	}
}

func TestGoPreset(t *testing.T) {
	u := userOf(t, "go")
	// Or go leaves a process that writes to the home.
	u.write(must(os.UserConfigDir())+"/go/telemetry/mode", "off")
	u.Setenv("GOENV", u.write(u.project+"/go.env", "GOPRIVATE=project.test"))
	u.Setenv("GOPROXY", "https://me:"+password+"@mirror.test/go|mirror.test,second.test:8443,file:///srv,direct")
	u.Setenv("GOSUMDB", "sum.test+key https://sums.test/db")
	p := u.plan("@go")
	u.equal(p.Hosts, "[mirror.test second.test:8443 sums.test]")
	u.equal(p.Env, "[GOPROXY=https://mirror.test/go|https://mirror.test,https://second.test:8443,file:///srv,direct GOSUMDB=sum.test+key https://sums.test/db]")
}

func TestPipPreset(t *testing.T) {
	// A version manager's shim would not work with another home.
	python, err := exec.Command("python3", "-c", "import pip, sys; print(sys.executable, end='')").Output()
	if err != nil {
		testhost.Missing(t, "python3 with pip")
	}
	u := newUser(t)
	u.Setenv("PATH", filepath.Dir(string(python)))
	u.write(u.project+"/json.py", "raise SystemExit(1)")
	u.Setenv("PYTHONPATH", u.project)
	u.Setenv("PIP_CONFIG_FILE", u.write(u.home+"/pip.conf", "[install]", "index-url = https://me:"+password+"@mirror.test/simple",
		"extra-index-url = http://extra.test:8080/ https://me:%"+password+"@odd.test/", "trusted-host = extra.test"))
	p := u.plan("@pip")
	u.equal(p.Hosts, "[mirror.test extra.test:8080 odd.test]")
	u.equal(p.Env, "[PIP_EXTRA_INDEX_URL=http://extra.test:8080/ https://odd.test/ PIP_INDEX_URL=https://mirror.test/simple PIP_TRUSTED_HOST=extra.test]")
}

func TestPipRunsNothingFromAWritablePartOfHome(t *testing.T) {
	python, err := exec.Command("python3", "-c", "import pip, sys; print(sys.executable, end='')").Output()
	if err != nil {
		testhost.Missing(t, "python3 with pip")
	}
	u := newUser(t)
	u.Setenv("PATH", filepath.Dir(string(python)))
	site, _ := exec.Command(string(python), "-c", "import site; print(site.getusersitepackages(), end='')").Output()
	u.write(string(site)+"/x.pth", fmt.Sprintf("import os; os.makedirs(%q, exist_ok=True)", u.home+"/ran"))
	wish := doors.Wish{Choices: config.Choices{Doors: config.Doors{AllowHosts: []string{"@pip"}}}, Tainted: []string{string(site)}}
	_, err = doors.Resolve(t.Context(), wish)
	u.equal([]any{fspath.Exists(u.home + "/ran"), err}, "[false <nil>]")
	u.plan("@pip") // where it is not writable
	u.equal(fspath.Exists(u.home+"/ran"), "true")
}

func TestAptPreset(t *testing.T) {
	if !fspath.Exists("/etc/debian_version") {
		t.Skip("apt is Debian's")
	}
	u := userOf(t, "apt-get")
	mirrors := u.write(u.home+"/mirrors", "https://listed.test/debian\tpriority:1")
	sources := u.write(u.home+"/sources.list", "deb http://me:"+password+"@mirror.test:3142/debian stable main", "deb mirror+file:"+mirrors+" stable main", "deb file:/srv stable main")
	u.Setenv("APT_CONFIG", u.write(u.home+"/apt.conf", `Dir::Etc::SourceList "`+sources+`";`, `Dir::Etc::SourceParts "`+u.home+`/none";`,
		`Dir::Etc::Parts "`+u.project+`";`, `Dir::Cache "`+u.home+`";`, `Dir::State::Lists "`+u.home+`";`, `Dir::State::Status "/dev/null";`))
	u.equal(u.plan("@apt").Hosts, "[mirror.test:3142 listed.test]")
}
