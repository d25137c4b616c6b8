package engineapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// fake is for what a real engine will not do. Package docker's tests make every call of a real one.
func fake(t *testing.T, version string, handler http.HandlerFunc) (*Client, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Api-Version", version); r.URL.Path != "/base/_ping" {
			handler(w, r)
		}
	}))
	t.Cleanup(server.Close)
	c, err := New(Endpoint{Address: "tcp://" + server.Listener.Addr().String() + "/base/"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c, c.Negotiate(t.Context())
}

func echoTarget(w http.ResponseWriter, r *http.Request) {
	http.Error(w, r.RequestURI, http.StatusTeapot)
}

func TestTheOlderVersionIsSpoken(t *testing.T) {
	for theirs, want := range map[string]string{
		"1.41": "/base/v1.41/info", "1.100": "/base/v1.57/info", "2.0": "/base/v1.57/info", "": "/base/v1.57/info",
		"1.9": "needs 1.40", "new": "needs 1.40",
	} {
		c, err := fake(t, theirs, echoTarget)
		if err == nil {
			_, err = c.Info(t.Context())
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %q: got %v, want %s", theirs, err, want)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	c, _ := fake(t, "1.41", echoTarget)
	if err := c.RenameContainer(t.Context(), "a?b#c%", "d&e=f"); fmt.Sprint(err) != "/base/v1.41/containers/a%3Fb%23c%25/rename?name=d%26e%3Df" {
		t.Error(err)
	}
}

func TestRefusals(t *testing.T) {
	for _, want := range []struct {
		status        int
		body, message string
		final         bool
	}{
		{http.StatusNotFound, `{"message":"No such volume"}`, "No such volume", true},
		{http.StatusForbidden, "a proxy's words\n", "a proxy's words", true},
		{http.StatusTemporaryRedirect, "", "it answered 307 Temporary Redirect", true},
		{http.StatusConflict, "{}", "it answered 409 Conflict", false},
		{http.StatusTooManyRequests, "later", "later", false},
		{http.StatusBadGateway, "down", "down", false},
	} {
		c, _ := fake(t, "1.41", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/base/_ping")
			w.WriteHeader(want.status)
			fmt.Fprint(w, want.body)
		})
		_, execErr := c.StartExec(t.Context(), "id")
		for _, err := range []error{c.RemoveVolume(t.Context(), "v"), execErr} {
			if fmt.Sprint(err) != want.message || IsFinal(err) != want.final || IsNotFound(err) != (want.status == http.StatusNotFound) {
				t.Errorf("%d: got %v", want.status, err)
			}
		}
	}
}

func TestAnAnswerThatNeverComesIsLost(t *testing.T) {
	c, _ := fake(t, "1.41", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, execErr := c.StartExec(t.Context(), "id")
	for _, err := range []error{c.StartContainer(t.Context(), "id"), execErr} {
		if _, lost := errors.AsType[*LostError](err); !lost {
			t.Errorf("got %v", err)
		}
	}
}

func TestAStreamLosesNothingThatCameWithItsHeader(t *testing.T) {
	c, _ := fake(t, "1.41", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		conn, in, _ := http.NewResponseController(w).Hijack()
		defer conn.Close() //nolint:errcheck // the client will tell
		fmt.Fprint(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\nearly, ")
		_, _ = io.Copy(conn, in)
	})
	s, err := c.StartExec(t.Context(), "id")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close() //nolint:errcheck // all has been read
	fmt.Fprint(s, "late")
	if err := s.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(s); string(got) != "early, late" {
		t.Errorf("got %q, %v", got, err)
	}
}
