package kube_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"image/png"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider/providertest"
)

func TestConformance(t *testing.T) {
	m := newTeam(t)
	m.inProcess()
	t.Cleanup(m.leavesNothing)
	providertest.TestProvider(t, berth.FleetOptions{}, berth.Environment{Provider: "kubernetes"})
}

func TestTheMainProgramHasNoClientGo(t *testing.T) {
	t.Parallel()
	for program, want := range map[string]bool{"berth": false, "berth-provider-kubernetes": true} {
		out, err := exec.Command("go", "list", "-deps", "../../cmd/"+program).Output()
		if got := strings.Contains(string(out), "k8s.io/"); err != nil || got != want {
			t.Errorf("%s links k8s.io: %t, %v", program, got, err)
		}
	}
}

// agent is a client of `berth mcp`.
type agent struct {
	*team
	session *mcp.ClientSession
}

func (m *team) mcp(flags ...string) agent {
	transport := &mcp.CommandTransport{Command: m.command(append([]string{m.program, "mcp"}, flags...)...), TerminateDuration: patience}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "tester"}, nil).Connect(m.ctx, transport, nil)
	m.ok(err)
	m.Cleanup(func() { _ = session.Close() })
	return agent{m, session}
}

// call returns a tool's structured result, as JSON.
func (a agent) call(tool, arguments string) string {
	a.Helper()
	result, err := a.session.CallTool(a.ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	a.ok(err)
	text, err := json.Marshal(result.StructuredContent)
	a.ok(err)
	return string(text)
}

func TestACheckoutWithCodeAndUndo(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.repository()
	m.berth(up("fix", "--checkout", "--setup", "echo done >~/setup")...)
	same(m, "the checkout", m.sh("fix", "cat a.txt ~/setup; id -un; pwd"), "first\ndone\nberth\n/workspace/project")

	a := m.mcp("--on", "fix")
	m.has(a.call("run_code", `{"code":"await tools.write_file({path:'b.txt',content:'by a program'}); return (await tools.exec({command:'cat b.txt; hostname'})).output"}`), "by a programberth")
	m.ok(a.session.Close())
	m.berth("checkpoint", "--on", "fix")
	m.sh("fix", "rm b.txt")
	m.berth("undo", "--on", "fix")
	m.sh("fix", "git add b.txt && git commit -qm second")

	m.has(m.refused("rm", "fix"), "pull")
	m.has(m.berth("pull", "fix"), "1 new commit")
	out, err := m.command("git", "show", "berth/fix:b.txt").Output()
	m.ok(err)
	same(m, "the pulled file", string(out), "by a program")
	m.berth("rm", "fix")
	m.leavesNothing()
}

func TestAPodIsASandboxOfE2BsSDK(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	const key = "a-key-of-this-test"
	m.write("key", key)
	m.write("home/berth/config.toml", config+"[templates.base]\nprovider = 'kubernetes'\n")
	server := m.command(m.program, "serve", "--listen", "127.0.0.1:0", "--token-file", m.dir+"/key")
	printed, err := server.StdoutPipe()
	m.ok(errors.Join(err, server.Start()))
	defer func() { _, _ = server.Process.Signal(syscall.SIGTERM), server.Wait() }()
	var url string
	_, err = fmt.Fscanln(printed, &url)
	m.ok(err)
	client := m.command("node", "-e", `require("e2b").Sandbox.create().then(async (box) => {
		await box.files.write("/home/user/a", "written ");
		console.log((await box.commands.run("cat ~/a; id -un")).stdout, await box.kill());
	})`)
	client.Env = []string{"NODE_PATH=" + testhost.NodeModules(t), "E2B_API_URL=" + url, "E2B_SANDBOX_URL=" + url, "E2B_API_KEY=" + key}
	out, _ := client.CombinedOutput()
	same(m, "what the SDK has printed", string(out), "written berth\n true\n")
	m.leavesNothing()
}

func TestAnAgentSpawnsADesktopInAPod(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.ok(m.cluster.AddDesktopImage())
	m.write("project/berth.toml", "deny = ['**/.env']\n")
	spawn := `{"action":"spawn","id":"gui","transport":"kubernetes","kind":"both","image":"` + testhost.PodDesktopImage + `"}`
	m.has(m.mcp("--allow-image", testhost.PodDesktopImage).call("computer", spawn), "consent_needs_user", "--allow-provider kubernetes")
	m.leavesNothing()

	a := m.mcp("--allow-provider", "kubernetes", "--allow-image", testhost.PodDesktopImage)
	for _, step := range [][2]string{
		{"computer", spawn},
		{"run_code", `{"code":"await tools.write_file({path:'note.txt',content:''}); return tools.open_application({name:'editor',url:'/workspace/project/note.txt'})"}`},
		{"type", `{"text":"Grüße, 世界"}`},
		{"key", `{"chord":"ctrl+s"}`},
	} {
		m.has(a.call(step[0], step[1]), `"ok":true`)
	}
	m.has(a.call("exec", `{"command":"until test -s note.txt; do sleep 0.1; done; cat note.txt"}`), "Grüße, 世界")
	m.has(a.call("find_elements", `{"role":"menu"}`), "File")
	picture, err := png.Decode(strings.NewReader(m.berth("screenshot", "gui", "-")))
	m.ok(err)
	same(m, "the screen", picture.Bounds().Max.String(), "(1280,800)")
	m.ok(a.session.Close())
	m.leavesNothing()
}

func TestAnyImageWillDo(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	for name, image := range map[string]string{"busy": testhost.BusyboxImage, "bare": testhost.NoShellImage} {
		m.berth(up(name, "--image", image, "--dir", "app", "--set", "user=4242")...)
		m.berth("exec", name, "--", "/bin/busybox", "touch", "/tmp/kept")
		m.berth("stop", name)
		same(m, "the user and the directory", m.berth("exec", name, "--", "/bin/busybox", "stat", "-c", "%u %U", "/workspace/app", "/tmp/kept"), "4242 berth\n4242 berth")
	}
	m.berth("rm", "busy", "bare")
	m.leavesNothing()
}

func TestBerthInAPodUsesItsAccount(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.apply(`{apiVersion: v1, kind: Pod, metadata: {name: caller}, spec: {serviceAccountName: berth, terminationGracePeriodSeconds: 0,
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: c, image: "` + testhost.PodImage + `", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`)
	m.kubectl("wait", "--for=condition=Ready", "pod/caller", "--timeout=2m")
	for name, path := range map[string]string{"berth": m.program, pluginName: testhost.KubernetesPlugin(t)} {
		f, err := os.Open(path)
		cmd := m.cluster.Command(m.ctx, "exec", "-i", "-n", m.namespace, "caller", "--", "install", "-D", "/dev/stdin", "/tmp/bin/"+name)
		cmd.Stdin = f
		m.ok(errors.Join(err, cmd.Run(), f.Close()))
	}
	out := m.kubectl("exec", "caller", "--", "sh", "-ec", fmt.Sprintf(`
		export HOME=/tmp/home; mkdir $HOME; cd
		/tmp/bin/berth up inner --provider kubernetes --image %s --set cpu_request=10m
		/tmp/bin/berth exec inner -- id -un; /tmp/bin/berth ls; /tmp/bin/berth rm inner`, testhost.BusyboxImage))
	m.has(out, "berth\n", m.namespace+"/berth-")
	same(m, "the objects that are left", fmt.Sprint(m.objects()), "[pod/caller]")
}

func TestAMachineStaysWithItsCluster(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.env = append(m.env, "KUBECONFIG=:"+m.dir+"/home/.kube/config") // as adding to an unset variable leaves it
	m.has(m.berth("doctor", "--provider", "kubernetes"), "ready", m.namespace, "runtime_class")
	m.berth(up("dev")...)
	path := m.dir + "/home/.kube/config"
	before, err := os.ReadFile(path)
	m.ok(err)
	m.write("home/.kube/config", strings.NewReplacer("current-context: team", "current-context: none", "namespace: "+m.namespace, "namespace: default").Replace(string(before)))
	same(m, "after a change of context", m.sh("dev", "echo here"), "here")

	m.useServer("https://127.0.0.1:1")
	m.has(m.refused("rm", "dev"), "the machine's cluster is "+m.cluster.Server)
	m.useServer(m.cluster.Server)
	m.has(m.berth("gc"), "removed dev")
	m.leavesNothing()
}
