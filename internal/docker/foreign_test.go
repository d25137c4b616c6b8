package docker

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-sh/berth/internal/engineapi"
	"github.com/berth-sh/berth/provider"
)

func TestAnExecThatStillRunsHasNoCode(t *testing.T) {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/exec/one/json") {
			return
		}
		if asked.Add(1) == 1 {
			fmt.Fprint(w, `{"Running": true, "ExitCode": null}`)
		} else {
			fmt.Fprint(w, `{"Running": false, "ExitCode": 7}`)
		}
	}))
	defer server.Close()
	e, err := connect(t.Context(), provider.Settings{Engine: "tcp://" + server.Listener.Addr().String()}, true)
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	if code, err := e.exitCode(t.Context(), "one"); code != 7 || err != nil {
		t.Errorf("got %d, %v", code, err)
	}
}

func TestTheEndOfInputPassesThroughSSH(t *testing.T) {
	dir := writeFiles(t, map[string]string{"ssh": "#!/bin/sh\ncat; echo ended"})
	if err := os.Chmod(dir+"/ssh", 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	conn, err := newSSHTunnel(&url.URL{Host: "far.invalid"}, true).dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close() //nolint:errcheck // all has been read
	if (&engineapi.Stream{Conn: conn}).CloseWrite() != nil {
		t.Fatal("its input cannot be closed")
	}
	if out, err := io.ReadAll(conn); string(out) != "ended\n" {
		t.Errorf("got %q, %v", out, err)
	}
}
