package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/testhost"
)

// served is a `berth serve`.
type served struct {
	*site
	process  *running
	url, key string
	client   *http.Client
	// asked has what to do when a script prints a line.
	asked map[string]func()
}

func (s *site) serveHTTP(flags ...string) *served {
	s.Helper()
	h := &served{site: s, client: &http.Client{Transport: &http.Transport{}}}
	h.begin(append([]string{"--listen", "127.0.0.1:0"}, flags...)...)
	s.Cleanup(func() {
		if h.client.CloseIdleConnections(); h.process.cmd.ProcessState == nil {
			h.end(syscall.SIGTERM).ok()
		}
	})
	return h
}

func (h *served) begin(flags ...string) {
	h.Helper()
	h.process = h.start(append([]string{"berth", "serve"}, flags...)...)
	h.url, h.key = h.process.line(), strings.TrimSpace(h.read(h.home+"/.local/state/berth/serve/key"))
}

// end does not wait for the output, which the machines of a bubblewrap may hold.
func (h *served) end(sig syscall.Signal) result {
	h.Helper()
	h.process.signal(sig)
	err := h.process.cmd.Wait()
	return h.finish(h.process.cmd, err, "", h.process.stderr.String())
}

// restart keeps the address.
func (h *served) restart(flags ...string) {
	h.Helper()
	h.end(syscall.SIGTERM).ok()
	h.begin(append([]string{"--listen", strings.TrimPrefix(h.url, "http://")}, flags...)...)
}

// response has the status in code.
type response struct {
	result
	header http.Header
}

// request takes headers as "Name: value". Unless one of them is a key or a token, it sends none.
func (h *served) request(method, path string, body io.Reader, headers ...string) response {
	h.Helper()
	r, err := http.NewRequestWithContext(h.Context(), method, h.url+path, body)
	h.must(err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if r.Header.Set(name, value); name == "Host" {
			r.Host = value
		}
	}
	answer, err := h.client.Do(r)
	h.must(err)
	defer answer.Body.Close() //nolint:errcheck // it was only read
	data, err := io.ReadAll(answer.Body)
	h.must(err)
	return response{result{t: h.T, out: string(data), err: string(data), code: answer.StatusCode}, answer.Header}
}

// call has the key.
func (h *served) call(method, path, body string, headers ...string) response {
	h.Helper()
	return h.request(method, path, strings.NewReader(body), append([]string{"X-API-Key: " + h.key}, headers...)...)
}

// box is a sandbox of the E2B API.
type box struct {
	*served
	ID    string `json:"sandboxID"`
	Token string `json:"envdAccessToken"`
}

func (h *served) create(body string, headers ...string) *box {
	h.Helper()
	b := &box{served: h}
	h.must(json.Unmarshal([]byte(h.call("POST", "/v2/sandboxes", body, headers...).exits(http.StatusCreated).out), b))
	return b
}

// envd has the sandbox's token.
func (b *box) envd(method, path string, body io.Reader, headers ...string) response {
	b.Helper()
	return b.request(method, path, body, append([]string{"E2b-Sandbox-Id: " + b.ID, "X-Access-Token: " + b.Token}, headers...)...)
}

// shell runs a script in it, by the way of any other machine.
func (b *box) shell(script string) result {
	b.Helper()
	return b.exec("berth", "exec", b.ID, "--", "sh", "-c", script)
}

// node runs as the tests' own user, who can read the packages. Its SDK knows only this server.
func (h *served) node(env []string, args ...string) result {
	h.Helper()
	program, err := exec.LookPath("node")
	if err != nil {
		testhost.Missing(h, "node")
	}
	ctx, cancel := context.WithTimeout(h.Context(), 3*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + h.TempDir(), "NODE_PATH=" + testhost.NodeModules(h),
		"E2B_API_URL=" + h.url, "E2B_SANDBOX_URL=" + h.url, "E2B_API_KEY=" + h.key, "E2B_DOMAIN=localhost",
	}, env...)
	pipe, err := cmd.StdoutPipe()
	h.must(err)
	cmd.Stderr = cmd.Stdout
	h.must(cmd.Start())
	var out strings.Builder
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		if out.WriteString(lines.Text() + "\n"); h.asked[lines.Text()] != nil {
			h.asked[lines.Text()]()
		}
	}
	return h.finish(cmd, cmd.Wait(), out.String(), out.String())
}

// sdk runs the body of an async function.
func (h *served) sdk(body string) result {
	h.Helper()
	return h.node(nil, "-e", `const { Sandbox } = require("e2b"); (async () => {`+body+`})().then(() => process.exit())`)
}
