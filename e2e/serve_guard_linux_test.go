package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/testhost"
)

func TestServeChecksTheKeyTheHostAndTheOrigin(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		h := s.serveHTTP()
		b, other := h.create(""), h.create("")
		b.shell("echo " + secret + " >f").ok()
		for _, route := range []string{
			"GET /v2/sandboxes", "GET /sandboxes/" + b.ID, "GET /machines", "GET /metrics", "GET /console/api/" + b.ID + "/changes", "POST /console/api/" + b.ID + "/checkpoint",
			"POST /v2/sandboxes/" + b.ID + "/connect", "GET /mcp", "GET /machines/" + b.ID + "/mcp", "GET /machines/" + b.ID + "/exec-server",
		} {
			method, path, _ := strings.Cut(route, " ")
			for _, headers := range [][]string{nil, {"X-API-Key: " + h.key + "0"}, {"Authorization: Bearer " + b.Token}, {"X-Access-Token: " + b.Token}, {"Cookie: key=" + h.key}} {
				h.request(method, path, nil, headers...).exits(http.StatusUnauthorized).says(`"code":401`, "key")
			}
			for _, origin := range []string{"http://evil.test", "null", strings.Replace(h.url, "127.0.0.1", "3000-"+b.ID+".localhost", 1), "http://127.0.0.1:1"} {
				h.call(method, path, "", "Origin: "+origin).exits(http.StatusForbidden).says("may not use this server")
			}
			h.call(method, path, "", "Host: evil.test", "Origin: http://evil.test").exits(http.StatusForbidden).says("--url")
			if r := h.request(method, path, nil, "Authorization: Bearer "+h.key, "Origin: "+h.url); r.code == http.StatusUnauthorized || r.code == http.StatusForbidden {
				s.Fatalf("the control is refused too: %s: %v", route, r)
			}
		}
		h.request("GET", "/console/../machines", nil).exits(http.StatusBadRequest)
		h.request("GET", "/healthz", nil).exits(http.StatusOK)

		b.envd("GET", "/files?path=f", nil).prints(secret)
		b.envd("GET", "/files?path=f", nil, "Origin: http://evil.test").exits(http.StatusForbidden)
		for _, token := range []string{"", other.Token, h.key} {
			b.envd("GET", "/files?path=f", nil, "X-Access-Token: "+token, "X-API-Key: "+h.key).exits(http.StatusUnauthorized)
			h.request("GET", "/files?path=f", nil, "Host: 49983-"+b.ID+".localhost", "E2b-Sandbox-Id: "+other.ID, "X-Access-Token: "+token).exits(http.StatusUnauthorized)
		}
		h.call("GET", "/metrics", "").says(`berth_sandboxes{state="running"} 2`, `berth_requests_total{api="e2b",code="201"} 2`, `berth_requests_total{api="none",code="401"} 56`,
			`berth_response_seconds_bucket{api="e2b",le="+Inf"} 5`)

		info, err := os.Stat(s.home + "/.local/state/berth/serve/key")
		if s.must(err); info.Mode() != 0o600 || len(h.key) != 44 {
			s.Fatalf("the key is %q, with the mode %v", h.key, info.Mode())
		}
		said := h.end(syscall.SIGTERM).ok().err
		s.sh(said + "\necho $E2B_API_URL $E2B_SANDBOX_URL $E2B_API_KEY").ok().prints(h.url + " " + h.url + " " + h.key)
	})
}

// unsized has no Content-Length.
func unsized(data []byte) io.Reader { return io.MultiReader(bytes.NewReader(data)) }

func TestServeBoundsBodiesSandboxesAndRates(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		const limit = 6 << 20
		h := s.serveHTTP("--max-upload", "6M", "--max-sandboxes", "1")
		b := h.create("")
		h.call("POST", "/v2/sandboxes", "").exits(http.StatusTooManyRequests).says("--max-sandboxes")

		b.envd("POST", "/files?path=f", unsized(make([]byte, limit))).exits(http.StatusOK)
		var bomb bytes.Buffer
		packer, large := gzip.NewWriter(&bomb), bytes.Repeat([]byte(" "), limit+1)
		_, _ = packer.Write(large)
		s.must(packer.Close())
		const expect = "Expect: 100-continue" // or the answer could be lost with the connection
		transport, _ := h.client.Transport.(*http.Transport)
		transport.ExpectContinueTimeout = patience
		for _, r := range []response{
			b.envd("POST", "/files?path=f", bytes.NewReader(large), expect),
			b.envd("POST", "/files?path=f", unsized(large)),
			b.envd("POST", "/files?path=f", &bomb, "Content-Encoding: gzip"),
			b.envd("POST", "/process.Process/Start", strings.NewReader("\x00\xff\xff\xff\xff"), "Content-Type: application/connect+json"),
			h.request("POST", "/v2/sandboxes", unsized(large[:1<<20+1]), "X-API-Key: "+h.key),
			h.call("POST", "/mcp", strings.Repeat(" ", 32<<20+1), expect),
		} {
			r.exits(http.StatusRequestEntityTooLarge).says("larger than the limit")
		}
		b.shell("ls -A; tr -d '\\0' <f | wc -c; wc -c <f").prints("f\n0\n6291456")
		b.shell("mkfifo pipe").ok()
		b.envd("GET", "/files?path=pipe", nil).exits(http.StatusBadRequest).says("not a regular file")
		for _, size := range []int{1, 1 << 20} {
			b.envd("POST", "/files?path=pipe", bytes.NewReader(large[:size])).exits(http.StatusBadRequest).says("not a regular file")
		}
		h.call("POST", "/v2/sandboxes", `{"timeout": "soon"}`).exits(http.StatusBadRequest).says("/timeout")
		h.call("POST", "/v2/sandboxes", `{`).exits(http.StatusBadRequest).says("not valid JSON")
		h.call("DELETE", "/sandboxes/"+b.ID, "").exits(http.StatusNoContent)
		b = h.create("")

		h.restart("--rate", "1")
		untilLimited := func(request func() response, usual int) {
			request().exits(usual)
			r := request()
			for range 100 {
				if r.code == usual {
					r = request()
				}
			}
			if r.exits(http.StatusTooManyRequests); r.header.Get("Retry-After") == "" {
				s.Fatal("no Retry-After")
			}
		}
		// Each leaves the next its own rate.
		untilLimited(func() response { return h.request("GET", "/machines", nil) }, http.StatusUnauthorized)
		untilLimited(func() response { return b.envd("GET", "/health", nil) }, http.StatusNoContent)
		untilLimited(func() response { return h.call("GET", "/v2/sandboxes", "") }, http.StatusOK)
	})
}

func TestAServerKilledDuringAnUploadLeavesOnlyTheOldFile(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		h := s.serveHTTP()
		b := h.create("")
		b.shell("echo old >f").ok()
		conn, err := net.Dial("tcp", strings.TrimPrefix(h.url, "http://"))
		s.must(err)
		defer conn.Close() //nolint:errcheck // its server is dead
		_, err = fmt.Fprintf(conn, "POST /files?path=f HTTP/1.1\r\nHost: localhost\r\nE2b-Sandbox-Id: %s\r\nX-Access-Token: %s\r\nContent-Length: 9000000\r\n\r\n%s",
			b.ID, b.Token, make([]byte, 2<<20))
		s.must(err)
		hasDraft := func() bool { return strings.Contains(b.shell("ls -A").out, ".berth-") }
		s.eventually("the upload to begin", hasDraft)
		h.end(syscall.SIGKILL)
		s.eventually("its draft to go", func() bool { return !hasDraft() })
		b.shell("cat f").prints("old")
	})
}

func TestServeWithTLSAndAKeyOfTheUsersOwn(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		const key = "a-key-of-my-own-" + secret
		pair, authority := testhost.Certificate(s, "berth.test")
		private, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
		s.must(err)
		s.write("../outside/cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
		s.write("../outside/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
		s.write("../outside/token", key+"\r\n")
		for flags, reason := range map[string]string{
			"--listen 0.0.0.0:0": "in the clear", "--listen nonsense": "want HOST:PORT", "--tls-cert ../outside/cert.pem": "go together", "--token-file ../outside/file": "at least 16",
			"--token-file missing": "no such file", "--token-file ''": "want a file", "--url berth.test": "want a URL", "--read missing": "does not exist", "--publish 80": "getHost",
		} {
			s.sh("berth serve --listen 127.0.0.1:0 " + flags).exits(125).says(reason)
		}
		port := freePort(s.fixture)
		h := s.serveHTTP("--listen", "127.0.0.1:"+port, "--url", "https://Berth.test/", "--read", "../outside",
			"--token-file", "../outside/token", "--tls-cert", "../outside/cert.pem", "--tls-key", "../outside/key.pem")
		trusted := x509.NewCertPool()
		if trusted.AppendCertsFromPEM([]byte(authority)); h.url != "https://berth.test" || h.key != "" {
			s.Fatalf("it is at %s, and has made the key %q", h.url, h.key)
		}
		h.url, h.key = "https://127.0.0.1:"+port, key
		h.client.Transport = &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: trusted, ServerName: "berth.test"}}
		b := h.create("", "Host: berth.test", "Origin: https://berth.test")
		h.request("GET", "/health", nil, "Host: 49983-"+b.ID+".berth.test", "X-Access-Token: "+b.Token).exits(http.StatusNoContent)
		h.call("GET", "/sandboxes/"+b.ID, "").says(`"domain":"berth.test"`)
		h.call("GET", "/machines", "", "Host: berth.test").says(`"exec_server":"wss://berth.test/machines/` + b.ID + `/exec-server"`)
		b.shell("cd " + s.outside + "; cat token key.pem file").prints("original")
		if said := h.end(syscall.SIGTERM).ok().says("E2B_API_KEY=\"$(cat " + s.outside + "/token)\""); leaked(said) {
			s.Fatalf("the key is in the log: %v", said)
		}
	})
}

type keyed string

func (k keyed) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer "+string(k))
	return http.DefaultTransport.RoundTrip(r)
}

func (h *served) mcpAt(path, protocol string) *mcpClient {
	h.Helper()
	transport := &mcp.StreamableClientTransport{Endpoint: h.url + path, HTTPClient: &http.Client{Transport: keyed(h.key)}, MaxRetries: -1}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "tester"}, nil).Connect(h.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
	h.must(err)
	h.Cleanup(func() { _ = session.Close() })
	return &mcpClient{h.process, session}
}

func TestMCPOverHTTP(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		h := s.serveHTTP("--env", "FROM=the server")
		sessions := func(want string) {
			s.eventually(want+" sessions", func() bool {
				return strings.Contains(h.call("GET", "/metrics", "").out, "berth_mcp_sessions "+want+"\n")
			})
		}
		has := func(a answer, want string) {
			if s.Helper(); !strings.Contains(a.text, want) {
				s.Fatalf("want %q in %q", want, a.text)
			}
		}
		first, second := h.mcpAt("/mcp", "2025-06-18"), h.mcpAt("/mcp", "2025-11-25")
		has(first.shell("echo $FROM >/tmp/note; pwd; cat /tmp/note; touch ../outside/new || echo refused"), s.project+"\nthe server\n")
		has(second.shell("cat /tmp/note || echo apart"), "apart")
		s.must(second.session.Close())
		sessions("1")

		// This version has no sessions, so calls share one unless the URL names another.
		h.mcpAt("/mcp", "2026-07-28").shell("echo shared >/tmp/note")
		has(h.mcpAt("/mcp", "2026-07-28").shell("cat /tmp/note"), "shared")
		has(h.mcpAt("/mcp?session=b", "2026-07-28").shell("cat /tmp/note || echo apart"), "apart")

		b := h.create("")
		in := h.mcpAt("/machines/"+b.ID+"/mcp", "2025-11-25")
		in.call("write_file", with{"path": "f", "content": "a needle"}).ok()
		has(in.call("search", with{"pattern": "needle"}).ok(), "a needle")
		has(in.program("return (await tools.read_file({path: 'f'})).content").ok(), "a needle")
		b.envd("GET", "/files?path=/home/user/f", nil).prints("a needle")

		const accepts = "Accept: application/json, text/event-stream"
		h.call("POST", "/machines/nope/mcp", "{}", accepts, "Content-Type: application/json").exits(http.StatusNotFound).says("nope")
		h.call("POST", "/mcp", "{", accepts, "Content-Type: application/json").exits(http.StatusBadRequest)
		h.call("POST", "/mcp", "{}", accepts, "Mcp-Session-Id: old").exits(http.StatusNotFound)
		sessions("4")
		h.node([]string{"PACKAGES=" + testhost.MCPPackages(s)}, "-e", `(async () => {
			const from = (file) => require(process.env.PACKAGES + "/sdk/dist/cjs/client/" + file), client = new (from("index.js").Client)({ name: "ts", version: "1" });
			const headers = { Authorization: "Bearer " + process.env.E2B_API_KEY };
			await client.connect(new (from("streamableHttp.js").StreamableHTTPClientTransport)(new URL(process.env.E2B_API_URL + "/mcp"), { requestInit: { headers } }));
			console.log((await client.callTool({ name: "exec", arguments: { command: "echo $((6 * 7))" } })).content[0].text);
			await client.close();
		})()`).ok().says("42")

		first.call("exec", with{"command": "exec flock held sleep 300", "background": true}).ok()
		s.eventually("the job", func() bool { return s.sh("flock -n held true").code != 0 })
		h.end(syscall.SIGTERM).ok()
		s.sh("flock -n held true").ok()
	})
}

func TestEachMachineHasAnExecServer(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		s.up()
		h := s.serveHTTP()
		var listed []struct {
			berth.MachineInfo
			URL string `json:"exec_server"`
		}
		s.must(json.Unmarshal([]byte(h.call("GET", "/machines", "").out), &listed))
		url := listed[0].URL
		if url != "ws"+h.url[4:]+"/machines/dev/exec-server" || !listed[0].Capabilities.RunnerWebSocketIngress {
			s.Fatalf("the listing is %+v", listed)
		}
		h.call("GET", "/machines/dev/exec-server", "", "Host: 192.0.2.1").exits(http.StatusNotImplemented).says("TLS or loopback")
		h.call("GET", "/machines/nope/exec-server", "").exits(http.StatusNotFound)
		if _, err := berth.Dial(s.Context(), url, berth.DialOptions{Token: "wrong"}); !os.IsPermission(err) && !strings.Contains(err.Error(), "401") {
			s.Fatalf("with a wrong key: %v", err)
		}
		m, err := berth.Dial(s.Context(), url, berth.DialOptions{Token: h.key})
		s.must(err)
		out, err := m.Command(s.Context(), "sh", "-c", "echo here >/tmp/note; pwd").Output()
		if s.must(err); !slices.Equal(out, []byte(s.project+"\n")) {
			s.Fatalf("it works in %s", out)
		}
		s.must(m.Close())
		s.in("cat /tmp/note").prints("here")

		open, _, err := websocket.Dial(s.Context(), url, &websocket.DialOptions{HTTPHeader: http.Header{"X-Api-Key": {h.key}}})
		s.must(err)
		defer open.CloseNow() //nolint:errcheck // the server has closed it
		h.end(syscall.SIGINT).ok()
		s.in("true").ok()
	})
}
