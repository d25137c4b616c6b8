package kube

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/provider"
)

// quietServer ends each watch after a while, with no event. Its pod is running from some time on.
type quietServer struct {
	watchLasts time.Duration
	running    time.Time
}

func (s quietServer) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	phase := core.PodPending
	if time.Now().After(s.running) {
		phase = core.PodRunning
	}
	if r.URL.Query().Has("watch") {
		time.Sleep(s.watchLasts)
	} else {
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "pod"}, "status": {"phase": %q}}]}`, phase)
	}
	return w.Result(), nil
}

// unreached returns settings, and their cluster, whose clients a test must give a transport.
func unreached(t *testing.T, p *Provider) (provider.Settings, *cluster) {
	config := t.TempDir() + "/config"
	err := os.WriteFile(config, []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "http://far.invalid"}}]}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	s := provider.Settings{Extra: map[string]string{"kubeconfig": config}}
	c, err := p.cluster(s)
	if err != nil {
		t.Fatal(err)
	}
	return s, c
}

func TestAPodThatStaysPendingIsUnavailable(t *testing.T) {
	p := New()
	s, c := unreached(t, p)
	synctest.Test(t, func(t *testing.T) {
		c.core.Client = &http.Client{Transport: quietServer{restartLimit + time.Second, time.Now().Add(time.Hour)}}
		_, err := p.Dial(t.Context(), provider.Ref{Installation: "inst", ID: "id", Handle: "default/pod", Settings: s})
		if !errors.Is(err, provider.Unavailable) || !strings.Contains(err.Error(), "kubelet") {
			t.Errorf("got %v", err)
		}
	})
}

func TestOnlyWatchesThatEndAtOnceAreGivenUp(t *testing.T) {
	_, c := unreached(t, New())
	for lasts, outlasted := range map[time.Duration]bool{0: false, 30 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			c.core.Client = &http.Client{Transport: quietServer{lasts, time.Now().Add(maxNodeWait)}}
			var pod core.Pod
			if err := c.follow(t.Context(), &pod, func(bool) bool { return pod.Status.Phase == core.PodRunning }); (err == nil) != outlasted {
				t.Errorf("with watches of %v: got %v", lasts, err)
			}
		})
	}
}
