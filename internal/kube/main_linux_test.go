package kube_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/kube"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider/plugin"
)

func TestMain(m *testing.M) {
	switch {
	case os.Getenv(testhost.PluginVariable) != "":
		plugin.Serve(kube.New(), kube.Options)
	case os.Getenv(crowdVariable) != "":
		acquireCrowd()
	}
	code := m.Run()
	if err := testhost.CloseAll(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// patience bounds each test.
const patience = 5 * time.Minute

// team has a namespace that enforces the restricted profile, and only the rights of the published role.
type team struct {
	*testing.T
	ctx                   context.Context
	cluster               *testhost.Kubernetes
	namespace, token      string
	dir, project, program string
	env                   []string
}

var teams atomic.Int32

func newTeam(t *testing.T) *team {
	m := &team{T: t, cluster: testhost.Cluster(t), program: testhost.Guest(t), namespace: fmt.Sprint("team", teams.Add(1)), dir: testhost.Dir(t)}
	var cancel context.CancelFunc
	m.ctx, cancel = context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	role, err := os.ReadFile(rbac)
	m.ok(err)
	m.apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
%s`, m.namespace, role))
	m.token, m.project = m.kubectl("create", "token", "berth"), m.dir+"/project"
	m.ok(errors.Join(os.Mkdir(m.project, 0o755), os.Mkdir(m.dir+"/bin", 0o755), os.Symlink(testhost.KubernetesPlugin(t), m.dir+"/bin/"+pluginName)))
	m.useServer(m.cluster.Server)
	m.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
	m.write("home/berth/config.toml", config)
	m.env = []string{"HOME=" + m.dir + "/home", "BERTH_HOME=" + m.dir + "/home/berth", "PATH=" + m.dir + "/bin:/usr/bin:/bin", "BERTH_GUEST=" + m.program}
	t.Cleanup(func() {
		m.kubectl("delete", "jobs,pods", "--all", "--wait=false")
		if log, _ := os.ReadFile(m.dir + "/home/berth/plugins/kubernetes.log"); len(log) > 0 {
			t.Errorf("the plugin has logged:\n%s", log)
		}
	})
	return m
}

const pluginName = "berth-provider-kubernetes"

// watchPlugin makes this program the plugin, for the race detector. That costs much at each start.
func (m *team) watchPlugin() {
	m.ok(os.Remove(m.dir + "/bin/" + pluginName))
	m.ok(testhost.InstallAsPlugin(m.dir+"/bin", "kubernetes"))
}

var rbac, _ = filepath.Abs("../../docs/kubernetes-rbac.yaml")

const config = `[providers.kubernetes]
image = "` + testhost.PodImage + `"
loader_image = "` + testhost.BusyboxImage + `"
cpu_request = "10m"
memory_request = "16Mi"
`

func (m *team) useServer(url string) {
	m.write("home/.kube/config", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: team,
clusters: [{name: c, cluster: {server: %q, certificate-authority: %s/ca.crt}}], users: [{name: u, user: {token: %s}}],
contexts: [{name: team, context: {cluster: c, user: u, namespace: %s}}]}`, url, m.cluster.Certificates, m.token, m.namespace))
}

// elsewhere is the same user on another computer, which has its own state.
func (m *team) elsewhere(name string) *team {
	other := *m
	other.write(name+"/config.toml", config)
	other.env = slices.Concat(m.env, []string{"BERTH_HOME=" + m.dir + "/" + name})
	return &other
}

// inProcess sets this process up as the user's, for the SDK.
func (m *team) inProcess() {
	for _, entry := range append(m.env, "KUBECONFIG=") { //nolint:gocritic // a copy
		name, value, _ := strings.Cut(entry, "=")
		m.Setenv(name, value)
	}
	m.Chdir(m.project)
}

func (m *team) ok(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *team) write(name, content string) {
	m.Helper()
	path := filepath.Join(m.dir, name)
	m.ok(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o600)))
}

func same[V comparable](m *team, what string, got, want V) {
	m.Helper()
	if got != want {
		m.Fatalf("%s: got %.500s, want %.500s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (m *team) has(text string, parts ...string) {
	m.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			m.Fatalf("want %q in %.3000s", part, text)
		}
	}
}

// kubectl acts as the administrator.
func (m *team) kubectl(args ...string) string {
	m.Helper()
	out, err := m.cluster.Run(append([]string{"-n", m.namespace}, args...)...)
	m.ok(err)
	return out
}

func (m *team) apply(objects string) {
	m.Helper()
	cmd := m.cluster.Command(m.ctx, "apply", "--validate=false", "-n", m.namespace, "-f", "-")
	cmd.Stdin = strings.NewReader(objects)
	if out, err := cmd.CombinedOutput(); err != nil {
		m.Fatalf("%v: %s", err, out)
	}
}

const kinds = "jobs,pods,networkpolicies"

func (m *team) objects() []string { return strings.Fields(m.kubectl("get", kinds, "-o", "name")) }

func (m *team) leavesNothing() {
	m.Helper()
	same(m, "the objects that are left", strings.Join(m.objects(), " "), "")
}

func (m *team) command(argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(m.ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = m.project, m.env
	return cmd
}

// try returns berth's stdout and stderr, and its exit code.
func (m *team) try(args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	cmd := m.command(append([]string{m.program}, args...)...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		m.ok(err)
	}
	return strings.TrimSpace(out.String()), errs.String(), cmd.ProcessState.ExitCode()
}

func (m *team) berth(args ...string) string {
	m.Helper()
	out, errs, code := m.try(args...)
	if code != 0 {
		m.Fatalf("berth %q: code %d\n%s\n%s", args, code, out, errs)
	}
	return out
}

// refused returns why berth has failed.
func (m *team) refused(args ...string) string {
	m.Helper()
	_, errs, code := m.try(args...)
	same(m, fmt.Sprintf("the code of berth %q, which says %s", args, errs), code, 125)
	return errs
}

func up(name string, flags ...string) []string {
	return append([]string{"up", name, "--provider", "kubernetes"}, flags...)
}

func (m *team) sh(name, script string) string {
	m.Helper()
	return m.berth("exec", name, "--", "sh", "-c", script)
}

func (m *team) info(name string) (info berth.MachineInfo) {
	m.Helper()
	var machines []berth.MachineInfo
	m.ok(json.Unmarshal([]byte(m.berth("ls", "--json")), &machines))
	for _, machine := range machines {
		if machine.Name == name {
			info = machine
		}
	}
	return info
}

func (m *team) pod(name string) string { return filepath.Base(m.info(name).Handle) }

func (m *team) repository() {
	m.write("project/a.txt", "first\n")
	out, err := m.command("sh", "-c", "git init -q && git add . && git commit -qm first").CombinedOutput()
	same(m, "git's complaint", fmt.Sprint(err, " ", string(out)), "<nil> ")
}

// hold starts a command that waits in a machine. Its result waits for that, and returns what berth said.
func (m *team) hold(name string) func() string {
	m.Helper()
	var stderr strings.Builder
	cmd := m.command(m.program, "exec", name, "--", "sh", "-c", "echo started; exec sleep 280")
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	m.ok(errors.Join(err, cmd.Start()))
	_, err = bufio.NewReader(out).ReadString('\n')
	m.ok(err)
	return func() string {
		_, _ = io.Copy(io.Discard, out)
		_ = cmd.Wait()
		same(m, "the code of a command that was cut off, with "+stderr.String(), cmd.ProcessState.ExitCode(), 125)
		return stderr.String()
	}
}
