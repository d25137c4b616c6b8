package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/fspath"
)

func TestPythonCases(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		f.need("python3")
		f.run(`python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs,[-1]))' &&
			python3 -c 'import asyncio,time; asyncio.run(asyncio.to_thread(time.sleep,.3))' &&
			python3 -c 'import socket as s; a=s.socket(s.AF_UNIX); a.bind("s"); a.listen(); s.socket(s.AF_UNIX).connect("s")' && ` +
			python(`
from multiprocessing import shared_memory
a = shared_memory.SharedMemory(create=True, size=8); a.buf[0] = 7
b = shared_memory.SharedMemory(a.name); assert b.buf[0] == 7; a.unlink()
master, slave = os.openpty()
os.write(os.open(os.ttyname(slave), os.O_RDWR | os.O_NOCTTY), b"pty")
print(os.read(master, 3).decode())`)).ok().prints("[1]\npty")
	})
}

func TestPythonVenv(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("python3")
		f.write("dep-1.0-py3-none-any.whl", zipped(f, map[string]string{
			"dep.py":                     "answer = 42",
			"dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
			"dep-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"dep-1.0.dist-info/RECORD":   "",
		}))
		f.run("python3 -m venv .venv && .venv/bin/pip install -q dep-*.whl && .venv/bin/python -c 'import dep; print(dep.answer)'").ok().prints("42").quiet()
	})
}

func zipped(f *fixture, files map[string]string) string {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for name, content := range files {
		w, err := archive.Create(name)
		f.must(err)
		_, err = w.Write([]byte(content))
		f.must(err)
	}
	f.must(archive.Close())
	return b.String()
}

// keepsHostCaches runs use, and checks that it left the home directory alone.
func (f *fixture) keepsHostCaches(use func()) {
	f.env = append(f.env, "BERTH_HOME="+f.dir+"/state")
	changed := f.changes(f.home)
	use()
	if changed(result{}) {
		f.Fatal("the host's caches changed")
	}
}

func TestGoTestWithADownloadedModule(t *testing.T) {
	// Each compiles a good part of the standard library.
	on(t, []host{withNamespaces[1], withoutNamespaces[0]}, func(f *fixture) {
		f.need("go")
		const mod = "module example.com/dep\n\ngo 1.19\n"
		proxy := f.outside + "/proxy"
		f.write(proxy+"/example.com/dep/@v/v1.0.0.info", `{"Version":"v1.0.0"}`)
		f.write(proxy+"/example.com/dep/@v/v1.0.0.mod", mod)
		f.write(proxy+"/example.com/dep/@v/v1.0.0.zip", zipped(f, map[string]string{
			"example.com/dep@v1.0.0/go.mod": mod, "example.com/dep@v1.0.0/dep.go": "package dep\n\nconst Answer = 42\n",
		}))
		f.write("go.mod", "module app\n\ngo 1.19\n\nrequire example.com/dep v1.0.0\n")
		f.write("app_test.go", `package app
import ("testing"; "example.com/dep")
func TestAnswer(t *testing.T) { t.TempDir(); if dep.Answer != 42 { t.Fail() } }`)
		f.sh("go telemetry off; GOPROXY=file://" + proxy + " GOSUMDB=off go mod tidy").ok()
		f.must(fspath.RemoveTree(proxy))
		const test = "GOGC=400 go test -vet=off '-gcflags=all=-N -l -dwarf=false'" // in half the time
		f.keepsHostCaches(func() {
			f.run(test + " ./...").ok().quiet()
			if r := f.run(test + " -x ./...").ok(); strings.Contains(r.err, "/compile ") {
				f.Fatalf("the second run compiled again: %v", r)
			}
		})
	})
}

func TestNpmWithADownloadedPackageAndAHookInstaller(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("npm", "git")
		f.env = append(f.env, "BERTH_HOME="+f.dir+"/state")
		f.write(f.outside+"/package/package.json", `{"name":"dep","version":"1.0.0","bin":{"install-hooks":"install.js"}}`)
		f.write(f.outside+"/package/index.js", "module.exports = 42")
		f.write(f.outside+"/package/install.js", `#!/usr/bin/env node
const fs = require("fs")
require("child_process").execSync("git config core.hooksPath .husky/_")
fs.mkdirSync(".husky/_", {recursive: true})
fs.writeFileSync(".husky/_/pre-commit", "#!/bin/sh\n", {mode: 0o755})`)
		tarball := f.sh("tar -czC ../outside package").ok().out
		sum := sha512.Sum512([]byte(tarball))
		registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, ".tgz") {
				fmt.Fprint(w, tarball)
				return
			}
			fmt.Fprintf(w, `{"name":"dep","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"dep","version":"1.0.0",
				"bin":{"install-hooks":"install.js"},"dist":{"tarball":"http://%s/dep/-/dep-1.0.0.tgz","integrity":"sha512-%s"}}}}`,
				r.Host, base64.StdEncoding.EncodeToString(sum[:]))
		}))
		defer registry.Close()
		f.write(f.home+"/.npmrc", "registry="+registry.URL+"\naudit=false\nupdate-notifier=false\n//elsewhere.example/:_authToken="+secret+"\n")
		f.write("package.json", `{"name":"app","version":"1.0.0","dependencies":{"dep":"1.0.0"},
			"scripts":{"prepare":"install-hooks","test":"node -p 'require(\"dep\")'"}}`)
		f.sh("npm install --ignore-scripts && rm -r node_modules").ok()
		if f.root {
			// npm then needs more answers from the registry. What the host fetches
			// after a run has failed must reach the next.
			f.sh(`sed -i '/"resolved"/d' package-lock.json`).ok()
			f.run("npm ci --ignore-scripts").fails()
			f.sh("npm ci --ignore-scripts && rm -r node_modules").ok()
		}
		registry.Close()

		f.keepsHostCaches(func() {
			f.run("npm install").ok().says("core.hookspath")
			f.run("npm test --silent && npm cache verify >/dev/null").ok().prints("42").quiet()
			f.sh("git config core.hooksPath").exits(1)
			// With the hooks installed on the host, the installer writes them again.
			f.sh("node_modules/.bin/install-hooks").ok()
			f.run("npm ci").ok()
		})
	})
}

func TestCargoBuildWithADownloadedCrate(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		if home, err := os.UserHomeDir(); err == nil {
			f.env = append(f.env, "RUSTUP_HOME="+filepath.Join(home, ".rustup"))
		}
		f.need("cargo", "git")
		registry := f.outside + "/registry"
		f.write(registry+"/dep-1.0.0/Cargo.toml", "[package]\nname = \"dep\"\nversion = \"1.0.0\"\n")
		f.write(registry+"/dep-1.0.0/src/lib.rs", "pub const ANSWER: u8 = 42;")
		crate := f.sh("tar -czC " + registry + " dep-1.0.0").ok().out
		f.write(registry+"/dep.crate", crate)
		f.write(registry+"/index/config.json", `{"dl":"file://`+registry+`/{crate}.crate"}`)
		f.write(registry+"/index/3/d/dep", fmt.Sprintf(`{"name":"dep","vers":"1.0.0","deps":[],"cksum":"%x","features":{}}`, sha256.Sum256([]byte(crate))))
		f.write(f.home+"/.cargo/config.toml", "[registries.fixture]\nindex = \"file://"+registry+"/index\"\n")
		f.write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"1.0.0\"\nedition = \"2021\"\n[dependencies]\ndep = { version = \"1\", registry = \"fixture\" }\n")
		f.write("src/main.rs", `fn main() { println!("{}", dep::ANSWER); }`)
		f.sh("(cd " + registry + "/index && git init -q && git add . && git commit -qm index) && cargo fetch").ok()
		f.must(fspath.RemoveTree(registry))
		f.keepsHostCaches(func() { f.run("cargo build && target/debug/app").ok().prints("42").quiet() })
	})
}

func TestHeadlessChromium(t *testing.T) {
	on(t, append([]host{{kind: "namespaces", landlock: "8"}, {kind: "docker", landlock: "4"}}, bothTiers...), func(f *fixture) {
		f.need("chromium", "python3")
		f.write("index.html", `<p id="p"></p><script>p.textContent = 6 * 7</script>`)
		flags := "--headless --disable-gpu --disable-background-networking --disable-component-update --no-first-run"
		if f.root || !f.namespaces() {
			flags += " --no-sandbox" // as Chromium demands on such a host without berth
		}
		r := f.run(python(`
import http.server, subprocess, threading
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call("chromium ` + flags + ` --dump-dom http://127.0.0.1:%d/" % server.server_port, shell=True))`)).ok()
		if !strings.Contains(r.out, `<p id="p">42</p>`) {
			f.Fatal(r)
		}
	})
}

func TestCachesLastAndBelongToOneProject(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.write(f.home+"/.cache/tool/host", "host")
		const cache = `"${XDG_CACHE_HOME:-$HOME/.cache}"`
		f.keepsHostCaches(func() {
			// Two at once must not share an overlay.
			first := f.start(berthRun("mkdir -p "+cache+"/tool && echo kept >"+cache+"/tool/host && echo ready && read _", nil)...)
			first.awaitReady()
			f.run("cd " + cache + " && cat tool/host && mkdir tool/module && echo second >tool/module/file && chmod -R a-w tool/module").ok().prints("kept")
			f.run("cd " + cache + " && echo changed >tool/host").ok()
			first.proceed()
			first.wait().ok()
			f.run("cd " + cache + " && cat tool/host tool/module/file && echo kept >tool/host").ok().prints("changed\nsecond")
			if slots, _ := filepath.Glob(f.home + "/.local/state/berth/projects/*/overlays/*"); len(slots) > 1 {
				f.Errorf("what the second left is not taken over: %q", slots)
			}
			if r := f.sh("cd ../outside && berth run -- sh -c " + quote("cat "+cache+"/tool/host")); strings.Contains(r.out, "kept") {
				f.Fatalf("another project sees the cache: %v", r)
			}
		})
	})
}

func TestLinksInACacheLeadBerthNowhere(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.mkdir(f.home + "/.cache")
		changed := f.changes(f.outside)
		plant := "cd ~/.cache && mkdir d && ln -s " + f.outside + "/file d/file && ln -s " + f.outside + " d/dir && ln -s " + f.outside + " top && chmod 555 d"
		first := f.start(berthRun(plant+" && echo ready && read _", nil)...)
		first.awaitReady()
		f.run("cd ~/.cache && chmod 755 d && rm d/* top && mkdir top && touch d/file d/dir top/new").ok()
		first.proceed()
		first.wait().ok()
		if f.run("ls ~/.cache/top").ok().prints("new"); changed(result{}) {
			f.Fatal("taking over the second's changes has changed what the first's links lead to")
		}
	})
}

func TestCachesWorkWhereOverlaysCannotBeSharedOrMounted(t *testing.T) {
	on(t, withNamespaces, func(f *fixture) {
		f.need("bwrap")
		f.write(f.home+"/.cache/host", "host")
		f.mkdir(f.home + "/.cache/mounted")
		f.mkdir(f.home + "/mounted")
		use := func(mount, script string) result {
			return f.exec(append([]string{"bwrap", "--unshare-user", "--dev-bind", "/", "/", "--tmpfs", f.home + mount}, berthRun(script, []string{"--strict"})...)...).ok()
		}
		f.run("echo shared >~/.cache/kept").ok()
		use("/mounted", "cat ~/.cache/kept ~/.cache/host").prints("shared\nhost")
		use("/.cache/mounted", `mkdir -p "$XDG_CACHE_HOME" && echo private >"$XDG_CACHE_HOME/x"`)
		use("/.cache/mounted", `cat "$XDG_CACHE_HOME/x"`).prints("private")
	})
}
