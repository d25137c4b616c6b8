package docker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/docker"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider"
)

// serve makes handler the machine's engine.
func (r *rig) serve(handler http.HandlerFunc) {
	server := httptest.NewServer(handler)
	r.Cleanup(server.Close)
	r.spec.Settings.Engine = "tcp://" + server.Listener.Addr().String()
}

func (r *rig) relay() http.Handler {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", strings.TrimPrefix(r.engine.Host, "unix://"))
	}}
	return &httputil.ReverseProxy{Transport: transport, Rewrite: func(p *httputil.ProxyRequest) { p.Out.URL.Scheme, p.Out.URL.Host = "http", "engine" }}
}

// intercept passes each request on to the real engine, unless hook has answered it.
func (r *rig) intercept(hook func(http.ResponseWriter, *http.Request) (answered bool)) {
	relay := r.relay()
	r.serve(func(w http.ResponseWriter, req *http.Request) {
		if !hook(w, req) {
			relay.ServeHTTP(w, req)
		}
	})
}

// fake is an engine that answers a ping, and leaves the rest to handler.
func (r *rig) fake(handler http.HandlerFunc) {
	r.serve(func(w http.ResponseWriter, req *http.Request) {
		if w.Header().Set("Api-Version", "1.41"); req.URL.Path != "/_ping" {
			handler(w, req)
		}
	})
}

// misreport changes what the real engine says of itself.
func (r *rig) misreport(changes map[string]any) {
	var info map[string]any
	r.must(json.Unmarshal([]byte(r.docker("info", "-f", "{{json .}}")), &info))
	r.intercept(func(w http.ResponseWriter, req *http.Request) bool {
		if !strings.HasSuffix(req.URL.Path, "/info") {
			return false
		}
		maps.Copy(info, changes)
		_ = json.NewEncoder(w).Encode(info)
		return true
	})
}

func TestEngineIsAvailableOnlyIfItSaysLinux(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter, *http.Request, context.CancelFunc){
		"windows": func(w http.ResponseWriter, _ *http.Request, _ context.CancelFunc) {
			fmt.Fprint(w, `{"OSType":"windows"}`)
		},
		"silent": func(w http.ResponseWriter, _ *http.Request, _ context.CancelFunc) { fmt.Fprint(w, `{}`) },
		"failure": func(w http.ResponseWriter, _ *http.Request, _ context.CancelFunc) {
			http.Error(w, "two\nlines", http.StatusForbidden)
		},
		"timeout": func(_ http.ResponseWriter, req *http.Request, _ context.CancelFunc) { <-req.Context().Done() },
		"cancellation": func(_ http.ResponseWriter, req *http.Request, cancel context.CancelFunc) {
			cancel()
			<-req.Context().Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var cancel context.CancelFunc
			r.ctx, cancel = context.WithTimeout(r.ctx, 500*time.Millisecond)
			defer cancel()
			r.fake(func(w http.ResponseWriter, req *http.Request) {
				if !strings.HasSuffix(req.URL.Path, "/v1.41/info") {
					t.Errorf("it went on to %s", req.URL)
				}
				answer(w, req, cancel)
			})
			r.wantNothingMade(provider.Unavailable, r.spec.Settings.Engine)
		})
	}
}

func TestStoppedEngineSaysWhatToDoAndIsNotGone(t *testing.T) {
	r := newRig(t)
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: r.path("stale")})
	r.must(err)
	stale.SetUnlinkOnClose(false)
	r.must(stale.Close())
	for _, socket := range []string{"stale", "missing"} {
		r.spec.Settings.Engine = "unix://" + r.path(socket)
		r.wantNothingMade(provider.Unavailable, "start Docker")
		wantError(r, r.p.Destroy(r.ctx, r.spec.Ref), provider.Unavailable, "start Docker")
	}
}

func TestOnlyTheEnginesOwnWordMakesAContainerGone(t *testing.T) {
	for status, passes := range map[int]bool{404: false, 403: false, 429: true, 500: true, 502: true, 503: true} {
		r := newRig(t)
		r.spec.Handle = "berth-box-123456"
		r.fake(func(w http.ResponseWriter, req *http.Request) {
			if !strings.HasSuffix(req.URL.Path, r.spec.Handle+"/json") {
				t.Errorf("after %d it went on to %s %s", status, req.Method, req.URL)
			}
			http.Error(w, "not today", status)
		})
		_, dialErr := r.tryDial()
		for _, err := range []error{dialErr, r.p.Stop(r.ctx, r.spec.Ref), r.p.Destroy(r.ctx, r.spec.Ref)} {
			if err == nil || errors.Is(err, provider.Gone) || errors.Is(err, provider.Unavailable) != passes {
				t.Errorf("status %d gave %#v", status, err)
			}
		}
	}
}

func TestBadContainerNameReachesNoEngine(t *testing.T) {
	r := newRig(t)
	r.serve(func(_ http.ResponseWriter, req *http.Request) { t.Errorf("it asked for %s", req.URL) })
	for _, r.spec.Handle = range []string{"", "a;b", "$(a)", "..", "../a", ".a", "-a", strings.Repeat("a", 129)} {
		_, err := r.tryDial()
		wantError(t, err, provider.InvalidContainer, "")
		wantError(t, r.p.Stop(r.ctx, r.spec.Ref), provider.InvalidContainer, "")
		if r.spec.Handle != "" {
			wantError(t, r.p.Destroy(r.ctx, r.spec.Ref), provider.InvalidContainer, "")
		}
	}
	r.spec.Handle, r.spec.ID = "", "" // which would select every machine
	wantError(t, r.p.Destroy(r.ctx, r.spec.Ref), provider.InvalidSettings, "")
}

func TestRefusalsLeaveNothingBehind(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.spec.Settings.Private = []string{"target"}
		r.spec.Settings.Image = "berth-absent:test"
		r.wantNothingMade(provider.ImageMissing, "docker pull berth-absent:test")

		r.spec.Settings.Image = testhost.BaseImage
		r.spec.Guest = func(arch string) (string, error) { return "", errors.New("no guest for " + arch) }
		r.wantNothingMade("", "no guest for "+runtime.GOARCH)
		r.host("test", "!", "-e", "target")

		r.write(".vscode/a", "")
		r.spec.Settings.Private = []string{".vscode"}
		r.wantNothingMade(provider.InvalidSettings, "guarded")

		r.spec.Settings.Dir = r.path("absent")
		r.wantNothingMade(provider.InvalidSettings, "not a directory")
		r.wantNothingLeft()
	})
}

func TestANameIsNotTakenForTheStartOfAnID(t *testing.T) {
	r := onDocker(t)
	id := r.docker("create", testhost.EmptyImage, "none")
	defer r.docker("rm", id)
	r.spec.Settings = provider.Settings{Engine: r.engine.Host, Container: id[:8]}
	if found := r.docker("inspect", "-f", "{{.Id}}", id[:8]); found != id {
		t.Fatalf("the control finds %s", found)
	}
	r.wantNothingMade(provider.Gone, "there is no container")
	r.spec.Settings.Container = id[:12]
	r.wantNothingMade("", "is not running")
}

func TestPodmanGetsNoPathThatItWouldReadAsOptions(t *testing.T) {
	r := on(t, testhost.Podman)
	r.write("a,ro=false,b.key", "")
	r.spec.Policy.Deny = []string{"*.key"}
	r.wantNothingMade("", "rename it")
}

func TestEngineThatCannotSeeTheProjectSaysSo(t *testing.T) {
	onBoth(t, func(r *rig) {
		// A test host has a /var/lib of its own, which it keeps beside its socket.
		dir, err := os.MkdirTemp("/var/lib", "berth-test-")
		r.must(err)
		defer os.Remove(dir) //nolint:errcheck // it stays empty
		r.must(os.Chtimes(dir, time.Time{}, time.Now().Add(-time.Minute)))
		r.spec.Settings.Dir = dir
		wantError(r, r.tryCreate(), "", "cannot see the project")

		namesake := filepath.Dir(strings.TrimPrefix(r.engine.Host, "unix://")) + "/private" + dir
		r.must(os.MkdirAll(namesake, 0o755))
		r.must(os.Chtimes(namesake, time.Time{}, time.Now().Add(-time.Hour)))
		wantError(r, r.tryCreate(), "", "other files at that path")
	})
}

func TestMachineFitsWhatTheEngineSaysOfItself(t *testing.T) {
	r := onDocker(t)
	r.p = docker.As(4321, 4321)
	r.misreport(map[string]any{"SecurityOptions": []string{"name=userns"}})
	r.wantNothingMade("", "userns-remap")

	r.misreport(map[string]any{
		"SystemTime": time.Now().Add(time.Hour), "NCPU": 1, "PidsLimit": false, "SecurityOptions": []string{"name=rootless", "name=selinux"},
	})
	r.spec.Policy.Pids = 10
	r.wantNothingMade("", "cannot limit processes")

	var notices string
	r.spec.Policy.Pids, r.spec.Deadline, r.spec.Notify = 0, time.Now().Add(time.Hour), func(line string) { notices += line }
	sh := r.up()
	sh.want(limitOf+`id -u; limit cpu/cpu.cfs_quota_us`, "0\n100000")
	if options := r.docker("inspect", "-f", "{{.HostConfig.SecurityOpt}}", r.spec.Handle); !strings.Contains(options, "label=disable") || !strings.Contains(notices, "processes") {
		r.Errorf("the options are %s, and the notices %q", options, notices)
	}
	var config guestconfig.Config
	data, err := sh.ReadFile(r.ctx, "/.berth/machine.json")
	r.must(errors.Join(err, json.Unmarshal(data, &config)))
	if shift := config.Deadline.Sub(r.spec.Deadline); shift < 55*time.Minute || shift > time.Hour {
		r.Errorf("the deadline moved by %v for a clock that is an hour ahead", shift)
	}
}
