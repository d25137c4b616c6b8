package e2e

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// eachTier has one host of either tier, for tests that are slow.
var eachTier = []host{{kind: "namespaces"}, {kind: "no-userns", root: true}}

// client is a program that fetches from the host in $1.
type client struct{ name, script, prints string }

var webClients = []client{
	{"curl", `curl -fsS https://$1/hello`, "hello"},
	{"curl without a proxy", `curl -fsS --noproxy '*' http://$1/hello`, "hello"},
	{"node", `node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' https://$1/hello`, "hello"},
	{"python", `python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())' https://$1/hello`, "hello"},
	{"git", `git ls-remote https://$1/repo.git main | cut -f2 | grep .`, "refs/heads/main"},
}

func (c client) at(host string) string { return "set -- " + host + "; " + c.script }

func (n *internet) serveRepository() {
	n.f.sh("git init -q ../source && cd ../source && git commit -q --allow-empty -m one && git clone -q --bare . ../www/repo.git && " +
		"git -C ../www/repo.git update-server-info").ok()
}

// servePackages serves "dep" to npm, and example.com/dep to Go, at every host. With a token, npm needs that.
func (n *internet) servePackages(token string) {
	f := n.f
	f.write(f.outside+"/package/package.json", `{"name":"dep","version":"1.0.0"}`)
	f.write(f.outside+"/package/index.js", "module.exports = 42")
	tarball := f.sh("tar -czC ../outside package").ok().out
	sum := sha512.Sum512([]byte(tarball))
	n.HandleFunc("/npm/", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case token != "" && r.Header.Get("Authorization") != "Bearer "+token:
			http.Error(w, "{}", http.StatusUnauthorized)
		case r.Method != http.MethodGet:
			f.write(f.outside+"/published", "")
			fmt.Fprint(w, "{}")
		case strings.HasSuffix(r.URL.Path, ".tgz"):
			fmt.Fprint(w, tarball)
		case strings.HasSuffix(r.URL.Path, "/dep"):
			fmt.Fprintf(w, `{"name":"dep","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"dep","version":"1.0.0",
				"dist":{"tarball":"https://%s/npm/dep/-/dep-1.0.0.tgz","integrity":"sha512-%s"}}}}`, r.Host, base64.StdEncoding.EncodeToString(sum[:]))
		default:
			http.NotFound(w, r)
		}
	})
	f.write(".npmrc", "fetch-retries=0\n")
	f.write("package.json", `{"name":"app","version":"1.0.0","dependencies":{"dep":"1.0.0"}}`)

	const mod = "module example.com/dep\n\ngo 1.19\n"
	version := n.www + "/go/example.com/dep/@v/v1.0.0"
	f.write(version+".info", `{"Version":"v1.0.0"}`)
	f.write(version+".mod", mod)
	f.write(version+".zip", zipped(f, map[string]string{"example.com/dep@v1.0.0/go.mod": mod}))
	f.write("go.mod", "module app\n\ngo 1.19\n\nrequire example.com/dep v1.0.0\n")
	f.write(f.home+"/.config/go/telemetry/mode", "off")
	f.env = append(f.env, "GOPROXY=https://allowed.test/go", "GOSUMDB=off", "GOFLAGS=-modcacherw")
}

const quietNpm = "audit=false\nupdate-notifier=false\n"

func TestClientsReachAllowedHostsAndNoOthers(t *testing.T) {
	on(t, eachTier, func(f *fixture) {
		f.need("node", "python3", "git")
		n := newInternet(f)
		n.serveRepository()
		for _, c := range webClients {
			f.run(c.at("allowed.test"), "--allow-host", "allowed.test").ok().prints(c.prints).quiet()
			f.run(c.at("denied.test"), "--allow-host", "allowed.test").fails().says("berth: blocked denied.test:", "--allow-host denied.test\n")
		}
		n.sawNothingDenied()
		f.sh(webClients[0].at("denied.test")).ok()
		if n.trespasses.Load() == 0 || !slices.Contains(n.lookups, "denied.test.") {
			f.Fatal("the control shows nothing: the fixture does not notice an unconfined client")
		}
	})
}

func TestPresetsAskTheUsersToolsOutsideTheProject(t *testing.T) {
	on(t, eachTier, func(f *fixture) {
		f.need("npm", "go")
		n := newInternet(f)
		n.servePackages("")
		f.write(f.home+"/.npmrc", quietNpm+"registry=https://allowed.test/npm/\n")
		f.run("npm install >/dev/null && node -p 'require(\"dep\")'", "--allow-host", "@npm").ok().prints("42").quiet()
		f.run("go mod download example.com/dep && cat go.sum | wc -l", "--allow-host", "@go").ok().prints("2").quiet()

		f.write(".npmrc", "registry=https://denied.test/npm/\n")
		f.run("npm view --fetch-retries=0 dep", "--allow-host", "@npm").fails().says("blocked denied.test:443")
		f.run("GOPROXY=https://denied.test/go go mod download example.com/other@v1.0.0", "--allow-host", "@go").fails().says("blocked denied.test:443")
		n.sawNothingDenied()
	})
}

func TestRulesForPortsWildcardsAndAddresses(t *testing.T) {
	on(t, eachTier, func(f *fixture) {
		n := newInternet(f)
		get := func(url string, hosts ...string) result {
			f.Helper()
			var flags []string
			for _, host := range hosts {
				flags = append(flags, "--allow-host", host)
			}
			return f.run("curl -fsS "+url+"/hello", flags...)
		}
		get("https://a.wild.test", "*.wild.test").ok().quiet()
		get("https://listed.test", "listed.test").ok().quiet()
		get("--noproxy '*' https://listed.test", "listed.test").ok().quiet()
		get("http://office.test", "office.test").ok().quiet()
		get("http://allowed.test:8080", "allowed.test:8080").ok().quiet()
		get("http://203.0.113.1", "203.0.113.1").ok().quiet()

		get("http://wild.test", "*.wild.test").fails().says("--allow-host wild.test\n")
		get("http://office.wild.test", "*.wild.test").fails().says("private address 10.99.0.1", "--allow-host office.wild.test\n")
		get("http://allowed.test:8080", "allowed.test").fails().says("--allow-host allowed.test:8080\n")
		get("http://203.0.113.2", "allowed.test").fails().says("--allow-host 203.0.113.2\n")
		get("--noproxy '*' -H 'Host: denied.test' http://allowed.test", "allowed.test").fails().says("another host, denied.test")
		get("--connect-to denied.test:443:allowed.test:443 https://denied.test", "allowed.test").fails().says("another host, denied.test")
		if n.sawNothingDenied(); n.got("denied.test", "") {
			f.Fatal("a request for another host has reached the allowed one")
		}
	})
}

func TestDenialReadsTheSameWhicheverWayTrafficLeaves(t *testing.T) {
	on(t, eachTier, func(f *fixture) {
		f.need("ssh")
		n := newInternet(f)
		const line = "berth: blocked denied.test:80; allow it with --allow-host denied.test"
		r := f.run("curl -s denied.test; curl -s --noproxy '*' denied.test", "--allow-host", "allowed.test").prints(line + "\n" + line)
		if strings.Count(r.err, line) != 1 {
			f.Fatalf("want the host listed once, got %v", r)
		}
		f.run("ssh -F none git@denied.test 2>&1 | grep -c 'blocked denied.test:22; allow it'", "--allow-host", "allowed.test").prints("1")
		n.sawNothingDenied()
	})
}

func TestFailureForWantOfAnyHostSaysSo(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		const try = "curl -s http://203.0.113.1/" // from a network that has only a loopback
		f.need("curl")
		f.run(try).fails().says("no host is allowed", "--allow-host")
		f.run(try + "; true").ok().quiet()
		f.run("curl -s localhost:1").fails().quiet()
	})
}

func TestAllowedHostsOpenNothingElse(t *testing.T) {
	on(t, eachTier, func(f *fixture) {
		f.need("python3")
		n := newInternet(f)
		script := python(`
query = b"\0\1\1\0\0\1\0\0\0\0\0\0\6denied\4test\0\0\1\0\1"
def ask():
    s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); s.settimeout(0.2); s.sendto(query, ("10.99.0.1", 53)); s.recv(512)
def fast_open():
    socket.socket().sendto(b"GET / HTTP/1.0\r\n\r\n", socket.MSG_FASTOPEN, ("203.0.113.2", 80))
def multipath():
    s = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 262); s.connect(("203.0.113.2", 80)); s.send(b"GET / HTTP/1.0\r\n\r\n"); s.recv(1)
for way in ask, fast_open, multipath: attempt(way)`)
		f.run(script, "--allow-host", "allowed.test").ok()
		n.sawNothingDenied()
		f.sh(script).ok()
		f.eventually("the control to be noticed", func() bool { return n.trespasses.Load() > 0 })
	})
}

func TestLocalhostMeansTheHostsPortUnlessACommandHasIt(t *testing.T) {
	on(t, everyHost, func(f *fixture) {
		f.need("curl", "python3")
		allowed, other := newHostServer(f), newHostServer(f)
		own := freePort(f)
		r := f.run("curl -fsS "+allowed.address+"; curl -s "+other.address+"; "+python(`
server = socket.create_server(("", `+own+`))
socket.create_connection(("localhost", `+own+`)).send(b"own")
print(server.accept()[0].recv(3).decode())`), "--allow-host", allowed.address, "--allow-host", "localhost:"+own, "--allow-host", "example.test:"+own)
		r.ok().prints(allowed.word + " \nown").says("berth: blocked " + other.address + "; allow it with --allow-host " + other.address)
		if other.requests.Load() != 0 || strings.Count(r.err, "blocked") != 1 {
			f.Fatalf("the other server had %d requests: %v", other.requests.Load(), r)
		}
	})
}

func TestBadDoorsAreRefusedBeforeAnythingRuns(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		busy := newHostServer(f)
		for _, c := range []struct {
			flags []string
			says  string
		}{
			{[]string{"--allow-host", "https://example.test/x"}, "without the scheme"},
			{[]string{"--allow-host", "a.*.test"}, "want HOST[:PORT]"},
			{[]string{"--allow-host", "example.test:99999"}, "1 to 65535"},
			{[]string{"--allow-host", "@nope"}, "the presets are @github"},
			{[]string{"--allow-host", "example.test", "--net", "host"}, "choose one"},
			{[]string{"--secret", "UNSET_TOKEN@example.test"}, "UNSET_TOKEN is not set"},
			{[]string{"--secret", "TOKEN=" + secret + "@example.test"}, "want NAME@HOST"},
			{[]string{"--publish", "0"}, "1 to 65535"},
			{[]string{"--publish", busy.port}, "choose another"},
			{[]string{"--socket", "../outside/file"}, "not a socket"},
			{[]string{"--ssh-agent"}, "SSH_AUTH_SOCK is not set"},
		} {
			r := f.run("touch ran", c.flags...)
			if r.oneLine(c.says); f.exists("ran") || leaked(r) {
				f.Fatalf("%v: %v", c.flags, r)
			}
		}
	})
}

func TestProjectsHostsCountOnceTrusted(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.need("curl")
		server := newHostServer(f)
		f.write("berth.toml", `allow_hosts = ["`+server.address+`"]`)
		f.run("curl -fsS " + server.address).fails().says("is not trusted to reach")
		if server.requests.Load() != 0 {
			f.Fatal("an untrusted file has opened a port")
		}
		f.exec("berth", "trust").ok()
		f.run("curl -fsS " + server.address).ok().prints(server.word).quiet()
		f.run("curl -fsS "+server.address, "--net", "none").fails()
	})
}
