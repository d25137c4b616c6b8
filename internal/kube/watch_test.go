package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	core "k8s.io/api/core/v1"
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
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "PodList", "items": [{"status": {"phase": %q}}]}`, phase)
	}
	return w.Result(), nil
}

func TestOnlyWatchesThatEndAtOnceAreGivenUp(t *testing.T) {
	config := t.TempDir() + "/config"
	err := os.WriteFile(config, []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "http://far.invalid"}}]}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	c, err := connect(address{kubeconfig: config})
	if err != nil {
		t.Fatal(err)
	}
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
