package compat

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-sh/berth/internal/testhost"
)

// user runs the current berth, with a home that has a project named app.
type user struct {
	*testing.T
	home string
	env  []string
}

func newUser(t *testing.T) *user {
	home := testhost.Dir(t)
	u := &user{T: t, home: home, env: environ(home, testhost.Guest(t))}
	u.ok(os.Mkdir(home+"/app", 0o755))
	return u
}

func environ(home, berth string) []string {
	return []string{"HOME=" + home, "PATH=" + filepath.Dir(berth) + ":/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1"}
}

func (u *user) ok(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) command(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = u.home+"/app", u.env
	return cmd
}

// sh runs a script in the project, which must succeed, and returns all that it printed.
func (u *user) sh(script string) string {
	u.Helper()
	out, err := u.command(script).CombinedOutput()
	if err != nil {
		u.Fatalf("%s\n%v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (u *user) prints(script string, lines ...string) {
	u.Helper()
	if got, want := u.sh(script), strings.Join(lines, "\n"); got != want {
		u.Errorf("%s\ngot:\n%s\nwant:\n%s", script, got, want)
	}
}

// start runs a script until stop is called, which ends its input and sends it SIGTERM.
func (u *user) start(script string) (in io.Writer, out *bufio.Reader, stop func()) {
	cmd := u.command("exec " + script)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	u.ok(errors.Join(inErr, outErr, cmd.Start()))
	return stdin, bufio.NewReader(stdout), func() { _, _, _ = stdin.Close(), cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() }
}

// peer is a server that takes lines of JSON-RPC.
type peer struct {
	*user
	in    io.Writer
	out   *bufio.Reader
	close func()
}

type answer struct {
	ID     int
	Result json.RawMessage
	Error  struct{ Code int }
}

func (u *user) talkTo(script string) *peer {
	p := &peer{user: u}
	p.in, p.out, p.close = u.start(script)
	return p
}

func (p *peer) call(method, params string) (a answer) {
	p.Helper()
	_, err := io.WriteString(p.in, `{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+"}\n")
	for p.ok(err); a.ID == 0; {
		line, err := p.out.ReadBytes('\n')
		p.ok(err)
		p.ok(json.Unmarshal(line, &a))
	}
	return a
}

func (u *user) mcp(flags string) *peer {
	p := u.talkTo("berth mcp --no-checkpoint " + flags)
	p.call("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"compat","version":"1"}}`)
	return p
}

// server is `berth serve`.
type server struct {
	*user
	url, key string
	close    func()
}

// sandbox is one of the E2B API's.
type sandbox struct {
	ID    string `json:"sandboxID"`
	Token string `json:"envdAccessToken"`
}

func (u *user) serve() *server {
	_, out, stop := u.start("berth serve --listen 127.0.0.1:0")
	url, err := out.ReadString('\n')
	u.ok(err)
	return &server{user: u, url: strings.TrimSpace(url), key: u.sh("cat ~/.local/state/berth/serve/key"), close: stop}
}

// ask sends a request such as "GET /path" with the key, and into a sandbox unless that is zero.
func (s *server) ask(request, body string, in sandbox) (status int, _ string) {
	s.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	s.ok(err)
	r.Close, r.Header = true, http.Header{"X-Api-Key": {s.key}, "Content-Type": {"application/json"}}
	if in.ID != "" {
		r.Header.Set("E2b-Sandbox-Id", in.ID)
		r.Header.Set("X-Access-Token", in.Token)
	}
	response, err := http.DefaultClient.Do(r)
	s.ok(err)
	data, err := io.ReadAll(response.Body)
	s.ok(errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(data)
}

// must is ask for a request that has to succeed.
func (s *server) must(request, body string, in sandbox) string {
	s.Helper()
	status, text := s.ask(request, body, in)
	if status >= http.StatusMultipleChoices {
		s.Fatalf("%s: %d %s", request, status, text)
	}
	return text
}

func decode[V any](u *user, text string) (v V) {
	u.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		u.Fatalf("%v in %s", err, text)
	}
	return v
}
