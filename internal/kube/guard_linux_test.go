package kube_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/internal/testhost"
)

func TestWhatAMachineIsMadeOf(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	_, err := m.cluster.Run("run", "-n", m.namespace, "lax", "--image", testhost.BusyboxImage)
	m.has(fmt.Sprint(err), "violates PodSecurity")
	m.apply(`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: plain}, handler: runc}`)
	m.berth(up("dev", "--memory", "300M", "--ttl", "1h", "--env", "TOKEN=dummy-value",
		"--set", "runtime_class=plain", "--set", "node_selector=kubernetes.io/hostname=node", "--set", "pull_secrets=one,two", "--set", "cpu_limit=1500m")...)

	var pod core.Pod
	m.ok(json.Unmarshal([]byte(m.kubectl("get", "pod", m.pod("dev"), "-o", "json")), &pod))
	spec, resources := pod.Spec, pod.Spec.Containers[0].Resources
	same(m, "the placement", fmt.Sprint(*spec.RuntimeClassName, " ", spec.NodeSelector, spec.ImagePullSecrets),
		"plain map[kubernetes.io/hostname:node kubernetes.io/os:linux] [{one} {two}]")
	same(m, "the resources", fmt.Sprint(resources.Requests.Cpu(), resources.Requests.Memory(), resources.Limits.Cpu(), resources.Limits.Memory(), resources.Limits.StorageEphemeral()),
		"10m 16Mi 1500m 300Mi 20Gi")
	same(m, "the deadline is about an hour", 3500 < *spec.ActiveDeadlineSeconds && *spec.ActiveDeadlineSeconds <= 3600, true)
	same(m, "the owners", m.kubectl("get", kinds, "-l", "berth.sh/id="+m.info("dev").ID, "-o", "jsonpath={range .items[*]}{.kind}<{.metadata.ownerReferences[*].kind} {end}"),
		"Job< Pod<Job NetworkPolicy<Pod")
	same(m, "the policy", m.kubectl("get", "networkpolicies", "-o", "jsonpath={.items[0].spec['policyTypes','ingress','egress']}"), `["Ingress","Egress"]`)

	same(m, "inside", m.sh("dev", `echo $TOKEN; ls /var/run/secrets 2>/dev/null; env | grep ^KUBERNETES; grep CapEff /proc/self/status`), "dummy-value\nCapEff:\t0000000000000000")
	same(m, "the cluster has the value", strings.Contains(m.kubectl("get", kinds+",events", "-o", "json")+m.kubectl("logs", pod.Name), "dummy-value"), false)
}

// reach tries the API server, which the test's cluster lets any pod reach.
const reach = `timeout 2 bash -c 'echo >/dev/tcp/` + testhost.NodeAddress + `/6443' 2>/dev/null && echo reached || echo blocked`

func TestBerthHoldsWhereTheClusterDoesNot(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	_, said, _ := m.try(up("dev")...)
	m.has(said, "partial enforcement", "only berth's own sandbox keeps commands off the network")
	info := m.info("dev")
	m.has(fmt.Sprint(info.Enforcement, info.Tier, info.Missing), "partialcontainer[a NetworkPolicy that the cluster enforces")
	pod := m.pod("dev")

	const attempts = reach + `
		bash -c 'echo >/dev/udp/` + testhost.NodeAddress + `/53' 2>/dev/null && echo sent || echo no-udp
		touch /.berth/planted 2>/dev/null && echo planted || echo read-only
		chmod 555 /.berth/berth 2>/dev/null && echo changed || echo unchanged
		kill -0 1 2>/dev/null && echo signalled || echo shielded`
	same(m, "a command", strings.Join(strings.Fields(m.sh("dev", attempts)), " "), "blocked no-udp read-only unchanged shielded")
	same(m, "the control, outside berth's sandbox", strings.Join(strings.Fields(m.kubectl("exec", pod, "--", "sh", "-c", attempts)), " "), "reached sent planted changed signalled")
	m.has(m.sh("dev", "ipcmk -M 4096 && touch /dev/shm/a /var/tmp/a ~/a"), "Shared memory id")

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from the caller") }))
	defer server.Close()
	_, port, _ := strings.Cut(server.Listener.Addr().String(), ":")
	fetch := `bash -c 'exec 3<>/dev/tcp/127.0.0.1/` + port + ` && printf "GET / HTTP/1.0\r\nHost: localhost:` + port + `\r\n\r\n" >&3 && tail -1 <&3' 2>/dev/null || echo blocked`
	same(m, "before it is allowed", m.sh("dev", fetch), "blocked")
	m.berth("allow", "dev", "localhost:"+port)
	same(m, "an allowed host", m.sh("dev", fetch), "from the caller")

	m.has(m.refused(up("strict", "--strict")...), "--strict refuses", "NetworkPolicy")
	m.berth(up("open", "--net", "host", "--strict")...)
	same(m, "with the network", m.sh("open", reach), "reached")
	same(m, "its policy", m.kubectl("get", "networkpolicy", m.pod("open"), "-o", "jsonpath={.spec.policyTypes}"), `["Ingress"]`)
}

// It is alone, since its rule stands in for a network plugin that enforces policies, on all pods.
func TestTheReportSaysWhichHolds(t *testing.T) {
	m := newTeam(t)
	noLandlock := []string{"--env", "BERTH_LANDLOCK_VERSION=0"} // as under gVisor
	m.has(m.refused(up("neither", noLandlock...)...), "nothing would keep commands off the network")
	m.leavesNothing()

	rule := func(verb string) {
		_, err := m.cluster.OnNode("iptables", "-w", verb, "INPUT", "-i", "cni0", "-j", "DROP")
		m.ok(err)
	}
	rule("-I")
	defer rule("-D")
	_, said, _ := m.try(up("both", "--strict")...)
	same(m, "with both", said+m.info("both").Enforcement, "full")
	m.has(m.refused(up("unproven", noLandlock...)...), "cannot prove", "--set rely_on_network_policy=true")
	_, said, _ = m.try(up("cluster", append(noLandlock, "--set", "rely_on_network_policy=true")...)...)
	m.has(said, "without berth's own sandbox", "only the cluster's NetworkPolicy keeps commands off the network")
	same(m, "a command there", m.sh("cluster", reach), "blocked")
}
