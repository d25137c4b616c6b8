package compat

import (
	"bytes"
	"flag"
	"os"
	"testing"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/provider"
	"github.com/berth-sh/berth/workspace"
)

var saveAs = flag.String("save", "", "have TestSaveState write the state of the release `V`, such as v0.2.0")

// What the writer and the reader must say alike. The saved states depend on these, so they only grow.
const upDev = `TOKEN=dummy-token berth up dev --env GREETING=hello --deny notes --allow-host example.com --secret TOKEN@api.example.com`

// reports are commands whose output is saved too, by the name of its file in ~/said.
var reports = map[string]string{
	"machines":            "berth ls --json",
	"checkpoints":         "berth log --json",
	"machine-checkpoints": "berth log --on fix --json",
	"workspaces":          "berth workspace ls --json",
	"audit":               "berth audit --json",
}

var (
	reviewer = workspace.Owner{Repo: savedHome + "/app", Operator: "reviewer"}
	reusable = berth.Environment{Provider: "local", Settings: provider.Settings{Dir: savedHome + "/app"}, Reusable: true}
)

func claim(run string) berth.Claim {
	return berth.Claim{Owner: "ann", Run: run, Agent: "fixer", Task: "bug", Policy: berth.ReuseByEnvironment}
}

// TestSaveState has the current berth store some of everything, and keeps the result in testdata.
func TestSaveState(t *testing.T) {
	if *saveAs == "" {
		t.Skip("it is run by hand for a release, with -save")
	}
	atSavedHome(t, []string{"-save=" + *saveAs}, func(u *user) {
		u.Cleanup(u.stopMachines)
		u.writeSettings()
		u.writeWorkspace()
		u.writeMachines()
		u.writeThroughSDK()
		u.writeThroughServers()
		u.writeCheckpoints()
		for name, command := range reports {
			u.sh(command + " >~/said/" + name)
		}
		u.stopMachines()
		u.sh(reports["machines"] + " >~/said/machines")

		packed, plain := u.pack()
		host, _ := os.Hostname()
		source, _ := os.Getwd()
		for _, private := range []string{"@" + host, source, "berth-test-"} {
			if bytes.Contains(plain, []byte(private)) {
				u.Fatalf("the state has %q, which belongs to this machine", private)
			}
		}
		u.ok(os.WriteFile("testdata/state/"+*saveAs+".tar.gz", packed, 0o644))
	})
}

func (u *user) writeSettings() {
	u.sh(`mkdir -p ~/.config/berth ~/out ~/private ~/said ~/stranger; echo hidden >~/private/diary
git config --global user.name Ann; git config --global user.email ann@example.com
cat >~/.config/berth/config.toml <<'END'
env = ["FROM_CONFIG=yes"]
deny = ["~/private"]

[agents.mine]
command = ["sh", "-c"]
home_variable = "MINE_HOME"

[templates.small]
provider = "local"

[providers.kubernetes]
namespace = "agents"
END
cat >~/.config/berth/mcp.json <<'END'
{"mcpServers": {"inner": {"command": "sh", "args": ["${workspaceFolder}/server.sh"], "env": {"ANSWER": "from mcp.json"}}}}
END
cat >server.sh <<'END'
while read -r line; do
	id=${line#*'"id":'}
	case $line in
	*'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"inner","version":"1"}}' ;;
	*tools/list*) body='"result":{"tools":[{"name":"ask","inputSchema":{"type":"object"}}]}' ;;
	*tools/call*) body='"result":{"content":[{"type":"text","text":"'$ANSWER'"}]}' ;;
	*'"id":'*) body='"error":{"code":-32601,"message":"unknown"}' ;;
	*) continue ;;
	esac
	echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},$body}"
done
END
printf '%s\n' 'write = ["~/out"]' 'env = ["PASSED"]' 'deny = ["**/.env"]' >berth.toml
cp berth.toml ~/stranger/
echo .env >.gitignore; echo KEY=dummy >.env; echo one >story; echo private >notes
git init -q --template= -b main; git add -A; git commit -qm first
berth trust
(cd ~/stranger; berth run -- true)
berth run --agent mine -- 'echo dummy-login >"$MINE_HOME/login"'`)
}

func (u *user) writeWorkspace() {
	u.sh(`cd "$(berth workspace add topic 2>/dev/null)"; echo committed >feature; git add feature; git commit -qm feature; echo unsaved >draft`)
}

func (u *user) writeMachines() {
	u.sh(upDev + `
berth allow dev example.org
TOKEN=dummy-token berth exec dev -- sh -c 'echo kept >/tmp/note; printenv TOKEN' >~/said/placeholder
berth up fix --checkout --setup 'echo ready >/tmp/setup'
berth exec fix -- sh -c 'echo pulled >first; git add first; git commit -qm pulled'
berth pull fix
berth checkpoint --on fix -m 'in the machine'
berth exec fix -- sh -c 'echo unpulled >second'`)
}

func (u *user) writeThroughSDK() {
	ctx, fleet := u.Context(), berth.NewFleet(berth.FleetOptions{})
	lease, err := fleet.Acquire(ctx, reusable, claim("first"))
	u.ok(err)
	u.ok(lease.Machine.Command(ctx, "sh", "-c", "echo warm >/tmp/cache").Run())
	u.ok(lease.Release(ctx))

	sandboxes, err := fleet.Sandboxes(berth.Environment{})
	u.ok(err)
	u.ok(sandboxes.WriteFile(ctx, reviewer, "review", []byte("fine")))
	_, err = sandboxes.Stop(ctx, reviewer)
	u.ok(err)
	u.ok(sandboxes.Close())
	u.ok(fleet.Close())
}

func (u *user) writeThroughServers() {
	client := u.mcp("")
	client.call("tools/call", `{"name":"exec","arguments":{"command":"exit 3"}}`)
	client.call("tools/call", `{"name":"read_file","arguments":{"path":"story"}}`)
	client.close()

	s := u.serve()
	defer s.close()
	made := s.must("POST /sandboxes", `{"templateID":"small","metadata":{"job":"nightly"},"envVars":{"MODE":"test"}}`, sandbox{})
	box := decode[sandbox](u, made)
	u.sh("berth exec " + box.ID + " -- sh -c 'echo paused >work'")
	s.must("POST /sandboxes/"+box.ID+"/pause", "{}", sandbox{})
	u.ok(os.WriteFile(u.home+"/said/sandbox", []byte(made), 0o600))
	u.ok(os.WriteFile(u.home+"/said/sandboxes", []byte(s.must("GET /v2/sandboxes", "", sandbox{})), 0o600))
	u.ok(os.WriteFile(u.home+"/said/key", []byte(s.key), 0o600))
}

// describeTree prints all that a checkpoint keeps of the project.
const describeTree = `find . -path ./.git -prune -o -printf '%y %m %p %l\n' -type f -exec cksum {} \; | LC_ALL=C sort`

func (u *user) writeCheckpoints() {
	u.sh(`mkdir empty; ln -s story link; printf '#!/bin/sh\n' >tool; chmod 750 tool; printf '\0\377' >"$(printf 'odd\351')"
yes 'a line of a file that is stored in several chunks' | head -c 1200000 >long
berth checkpoint -m first; ` + describeTree + ` >~/said/tree-1
rm -r empty link tool odd* long; echo two >story
berth checkpoint -m second; ` + describeTree + ` >~/said/tree-2
echo three >story`)
}
