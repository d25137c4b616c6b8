package kube_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/testhost"
)

func TestAPodThatCannotStartSaysWhyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.apply(`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc}`)
	var trying sync.WaitGroup
	for want, flags := range map[string][]string{
		"didn't match Pod's node affinity":  {"--set", "node_selector=pool=none"},
		"Insufficient cpu":                  {"--set", "cpu_request=999", "--set", "cpu_limit=999", "--set", "wait_for_node=1s"},
		"ErrImagePull":                      {"--image", "localhost/missing:1"},
		"ErrImageNeverPull":                 {"--image", "localhost/missing:1", "--set", "pull_policy=Never"},
		"InvalidImageName":                  {"--image", "No/Such:Name"},
		`RuntimeClass "kata" not found`:     {"--set", "runtime_class=kata"},
		`no runtime for "runsc"`:            {"--set", "runtime_class=gvisor"},
		"kubernetes-rbac.yaml has the":      {"--set", "namespace=default"},
		`context "other" does not exist`:    {"--set", "context=other"},
		"memory_limit: want an amount":      {"--set", "memory_limit=512m"},
		"at least 64Mi":                     {"--memory", "8M"},
		"does not run as root":              {"--set", "user=0"},
		"want a path below /workspace":      {"--dir", "/etc"},
		"drop --pids":                       {"--pids", "10"},
		"so it takes no --deny":             {"--deny", "**/.env"},
		`has no setting "name_space"`:       {"--set", "name_space=x"},
		"could change " + m.project + "/kc": {"--set", "kubeconfig=kc"},
	} {
		trying.Go(func() {
			if _, said, code := m.try(up(state.Digest(want), flags...)...); code != 125 || !strings.Contains(said, want) {
				t.Errorf("with %q: got the code %d and %q, want %q", flags, code, said, want)
			}
		})
	}
	trying.Wait()
	m.kubectl("create", "quota", "none", "--hard=pods=0")
	m.kubectl("wait", "quota/none", "--for=jsonpath={.status.hard.pods}=0")
	m.has(m.refused(up("over")...), "exceeded quota")
	m.leavesNothing()
	same(m, "the records", m.berth("ls", "--json"), "[]")
}

func TestAPodPreemptsAnotherAndSaysWhenItIsEvicted(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	// A placeholder of low priority, as clusters have to keep a node ready.
	disk := resource.MustParse(m.kubectl("get", "node/node", "-o", "jsonpath={.status.allocatable.ephemeral-storage}"))
	most := fmt.Sprint(disk.Value() / 5 * 3)
	m.apply(`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: placeholder}, value: -1}
---
{apiVersion: v1, kind: Pod, metadata: {name: placeholder}, spec: {nodeName: node, priorityClassName: placeholder, serviceAccountName: berth,
  terminationGracePeriodSeconds: 1, securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: c, image: "` + testhost.BusyboxImage + `", resources: {requests: {ephemeral-storage: "` + most + `"}},
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`)
	m.berth(up("dev", "--set", "disk_request="+most, "--set", "disk_limit="+most)...)
	same(m, "the objects, with the placeholder gone", len(m.objects()), 3)

	pod, wait := m.pod("dev"), m.hold("dev")
	m.write("eviction.json", fmt.Sprintf(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q}}`, pod))
	m.kubectl("create", "--raw", "/api/v1/namespaces/"+m.namespace+"/pods/"+pod+"/eviction", "-f", m.dir+"/eviction.json")
	m.has(wait(), "EvictionByEvictionAPI")
	m.kubectl("wait", "--for=delete", "pod/"+pod, "--timeout=2m")
	m.has(m.refused("exec", "dev", "--", "true"), "no longer has the pod", "`berth rm dev`")
	m.berth("rm", "dev")
	m.leavesNothing()
}

func TestAPodThatFillsItsDiskSaysSo(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.repository()
	m.berth(up("dev", "--checkout", "--set", "disk_limit=64Mi")...)
	wait := m.hold("dev")
	m.sh("dev", "head -c 64M /dev/zero >large")
	m.has(wait(), "Evicted", "ephemeral local storage")
	_, said, code := m.try("rm", "dev")
	m.has(fmt.Sprint(code, " ", said), "0 berth: ", "work that had not been pulled is lost")
	m.leavesNothing()
}

func TestAPodThatIsKilledForMemorySaysSoAndKeepsItsFiles(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.berth(up("dev", "--memory", "128M")...)
	m.sh("dev", "echo kept >note")
	wait := m.hold("dev")
	// With cgroup v2 the kernel kills all of a container. Here it picks, so the hog asks to be the last.
	_, _ = m.cluster.Run("exec", "-n", m.namespace, m.pod("dev"), "--", "sh", "-c",
		`echo 0 >/proc/self/oom_score_adj && head -c 300M /dev/zero | tail`)
	m.has(wait(), "OOMKilled")
	same(m, "the file, once the kubelet has started it again", m.sh("dev", "cat note"), "kept")
}

// behindProxy puts filter in front of the API server. That reports whether it has answered.
func (m *team) behindProxy(filter func(http.ResponseWriter, *http.Request) bool) {
	target, err := url.Parse(m.cluster.Server)
	m.ok(err)
	authority, err := os.ReadFile(m.cluster.Certificates + "/ca.crt")
	m.ok(err)
	own, err := tls.LoadX509KeyPair(m.cluster.Certificates+"/server.crt", m.cluster.Certificates+"/server.key")
	m.ok(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, -1, log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !filter(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{own}}
	server.StartTLS()
	m.Cleanup(server.Close)
	m.useServer(server.URL)
}

// kindOf leaves the names out of a request.
func kindOf(r *http.Request) string {
	_, path, _ := strings.Cut(r.URL.Path, "/namespaces/")
	parts := strings.Split(path, "/")
	kind := r.Method + " " + parts[1]
	if len(parts) > 3 {
		kind += "/" + parts[3]
	}
	if r.URL.Query().Has("watch") {
		kind = "WATCH " + parts[1]
	}
	return kind
}

func TestAMachineTakesAFixedNumberOfRequests(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	var mu sync.Mutex
	var seen []string
	m.behindProxy(func(_ http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, kindOf(r))
		return false
	})
	take := func() string {
		mu.Lock()
		defer mu.Unlock()
		// A watch is needed only if the pod is not yet as wanted.
		requests := len(seen)
		taken := slices.DeleteFunc(seen, func(kind string) bool { return strings.HasPrefix(kind, "WATCH") })
		same(m, "there are at most three watches", requests-len(taken) <= 3, true)
		seen = nil
		return strings.Join(taken, ", ")
	}
	m.berth(up("dev")...)
	same(m, "up", take(), "POST jobs, POST pods, POST networkpolicies, GET pods/attach, GET pods, GET pods/exec")
	m.sh("dev", "sleep 1")
	same(m, "exec", take(), "GET pods, GET pods/exec")
	m.berth("rm", "dev")
	same(m, "rm", take(), "DELETE jobs, DELETE pods, GET pods, DELETE networkpolicies")
}

func TestABusyOrOldServer(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.watchPlugin()
	var mu sync.Mutex
	attempts := map[string]int{}
	m.behindProxy(func(w http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		kind := kindOf(r)
		switch attempts[kind]++; {
		case attempts[kind] <= 2:
			if kind == "POST pods" {
				w.Header().Set("Retry-After", "1")
			}
			http.Error(w, "slow down", http.StatusTooManyRequests)
		case attempts[kind] == 3 && kind == "WATCH pods":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}}`)
		case kind == "GET pods/exec":
			attempts["POST pods/exec"] = 2
			http.Error(w, "no WebSockets here", http.StatusBadRequest)
		default:
			return false
		}
		return true
	})
	m.berth(up("dev", "--image", testhost.BusyboxImage)...)
	same(m, "a command", m.sh("dev", "echo works"), "works")
	m.berth("rm", "dev")
	m.leavesNothing()
	mu.Lock()
	defer mu.Unlock()
	for _, kind := range []string{"POST jobs", "POST pods", "GET pods/attach", "DELETE pods"} {
		same(m, "the attempts at "+kind, attempts[kind], 3)
	}
}
