package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-sh/berth"
)

// Each file is a home that a release has written, with TestSaveState. None is ever changed.
func TestSavedStatesOpenWhole(t *testing.T) {
	t.Parallel()
	saved, _ := filepath.Glob("testdata/state/*.tar.gz")
	if len(saved) == 0 {
		t.Fatal("there is no saved state")
	}
	for _, file := range saved {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".tar.gz"), func(t *testing.T) {
			atSavedHome(t, nil, func(u *user) {
				packed, err := os.ReadFile(file)
				u.ok(err)
				u.unpack(packed)
				u.Cleanup(u.stopMachines)
				// The machines come first, since another report starts one.
				u.stillSays("machines", u.sh(reports["machines"]))
				for name, command := range reports {
					if name != "machines" {
						u.stillSays(name, u.sh(command))
					}
				}
				u.checkSettings()
				u.checkCheckpoints()
				u.checkWorkspace()
				u.checkMachines()
				u.checkThroughSDK()
				u.checkThroughServers()
				u.stopMachines()
				u.checkNewerIsRefused()
			})
		})
	}
}

func (u *user) said(name string) string {
	u.Helper()
	data, err := os.ReadFile(u.home + "/said/" + name)
	u.ok(err)
	return strings.TrimSpace(string(data))
}

// stillSays checks that a JSON list has all that it had when the state was saved. It may have more fields.
func (u *user) stillSays(name, now string) {
	u.Helper()
	was := decode[[]any](u, u.said(name))
	if len(was) == 0 {
		u.Errorf("the saved state has no %s", name)
	}
	for _, loss := range losses(name, was, decode[any](u, now)) {
		u.Error(loss)
	}
}

func losses(path string, was, is any) (found []string) {
	switch was := was.(type) {
	case map[string]any:
		object, _ := is.(map[string]any)
		for key, value := range was {
			found = append(found, losses(path+"."+key, value, object[key])...)
		}
		return found
	case []any:
		if list, ok := is.([]any); ok && len(list) == len(was) {
			for i := range was {
				found = append(found, losses(fmt.Sprintf("%s[%d]", path, i), was[i], list[i])...)
			}
			return found
		}
	default:
		if was == is {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s was %v, and is %v", path, was, is)}
}

func (u *user) checkSettings() {
	const probe = `sh -c 'echo $FROM_CONFIG ${PASSED-unset}; { touch ~/out/x && echo wrote; cat .env ~/private/diary; } 2>/dev/null; true'`
	u.prints(`PASSED=passed `+probe, "passed", "wrote", "KEY=dummy", "hidden")
	u.prints(`PASSED=passed berth run -- `+probe, "yes passed", "wrote")
	u.prints(`cd ~/stranger; PASSED=passed berth run -- `+probe+` 2>/dev/null`, "yes unset") // the same file, never trusted
	u.prints(`berth run --agent mine -- 'cat "$MINE_HOME/login"'`, "dummy-login")
}

func (u *user) checkCheckpoints() {
	u.prints(`berth diff | grep '^[-+]t'`, "-two", "+three")
	u.prints(`berth undo 1 >/dev/null 2>&1; `+describeTree, u.said("tree-1"))
	u.prints(`berth undo 2 >/dev/null 2>&1; `+describeTree, u.said("tree-2"))
}

func (u *user) checkWorkspace() {
	u.prints(`cd "$(berth workspace add topic)"; git status --porcelain --branch; cat feature draft`, "## topic", "?? draft", "committed", "unsaved")
	u.prints(`berth workspace rm topic 2>/dev/null || echo refused; berth workspace rm --discard topic; git show topic:feature`, "refused", "committed")
}

func (u *user) checkMachines() {
	// The same flags resume it, so its fingerprint holds.
	u.prints(upDev+`; TOKEN=dummy-token berth exec dev -- sh -c 'cat /tmp/note notes 2>/dev/null; printenv GREETING TOKEN'`, "kept", "hello", u.said("placeholder"))
	u.prints(`berth exec fix -- cat /tmp/setup first second; berth diff --on fix | grep '^+u'`, "ready", "pulled", "unpulled", "+unpulled")
	u.prints(`berth rm fix 2>/dev/null || echo refused; berth pull fix >/dev/null 2>&1; git show berth/fix:first berth/fix:second; berth rm fix`, "refused", "pulled", "unpulled")
}

func (u *user) checkThroughSDK() {
	ctx, fleet := u.Context(), berth.NewFleet(berth.FleetOptions{})
	lease, err := fleet.Acquire(ctx, reusable, claim("later"))
	u.ok(err)
	if out, err := lease.Machine.Command(ctx, "cat", "/tmp/cache").Output(); lease.Origin != "resumed" || string(out) != "warm\n" {
		u.Errorf("the reusable machine is %s, and has %q, %v", lease.Origin, out, err)
	}
	u.ok(lease.Release(ctx))

	sandboxes, err := fleet.Sandboxes(berth.Environment{})
	u.ok(err)
	if journal, err := sandboxes.Journal(reviewer); len(journal) != 2 || journal[0].Action != "provision" || journal[1].Action != "stop" {
		u.Errorf("the operator's journal is %v, %v", journal, err)
	}
	if data, err := sandboxes.ReadFile(ctx, reviewer, "review"); string(data) != "fine" {
		u.Errorf("the operator's file is %q, %v", data, err)
	}
	u.ok(sandboxes.Close())
	u.ok(fleet.Close())
}

func (u *user) checkThroughServers() {
	client := u.mcp("")
	defer client.close()
	if a := client.call("tools/call", `{"name":"run_code","arguments":{"code":"return await inner.ask({})"}}`); !strings.Contains(string(a.Result), "from mcp.json") {
		u.Errorf("the server in mcp.json gives %s", a.Result)
	}

	s := u.serve()
	defer s.close()
	s.key = u.said("key")
	u.stillSays("sandboxes", s.must("GET /v2/sandboxes", "", sandbox{}))
	if machines := s.must("GET /machines", "", sandbox{}); !strings.Contains(machines, "example.com") || !strings.Contains(machines, "example.org") {
		u.Errorf("dev has lost its hosts: %s", machines)
	}
	box := decode[sandbox](u, u.said("sandbox"))
	s.must("POST /sandboxes/"+box.ID+"/connect", `{"timeout":300}`, sandbox{})
	if got := s.must("GET /files?path=work", "", box); got != "paused\n" { // with the token that its client has kept
		u.Errorf("the sandbox's file has %q", got)
	}
	u.prints("berth exec "+box.ID+" -- printenv MODE", "test")
}

// checkNewerIsRefused gives each format in turn a version that only a later berth could write.
func (u *user) checkNewerIsRefused() {
	const (
		inJSON   = `echo '{"v":99,"version":99,"settings":1,"id":1,"call":"","repo":1}' >"$file"` // of another shape too
		inSQLite = `printf c | dd of="$file" bs=1 seek=63 conv=notrunc status=none`               // the last byte of user_version
	)
	u.sh("berth workspace add other")
	for _, format := range []struct{ files, raise, command string }{
		{"state/berth/leases/leases.db", inSQLite, "berth up new"},
		{"state/berth/machines/*/machine.json", inJSON, "berth exec dev -- true"},
		{"state/berth/checkpoints/dir-*/checkpoints.db", inSQLite, "berth checkpoint"},
		{"state/berth/projects/app-*/trust.json", inJSON, "berth trust"},
		{"state/berth/audit/*.jsonl", inJSON, "berth audit"},
		{"share/berth/workspaces/.berth/*.json", inJSON, "berth workspace rm --discard other"},
	} {
		files := "~/.local/" + format.files
		said := u.sh(`for file in ` + files + `; do cp "$file" "$file.old"; ` + format.raise + `; done
			before=$(cksum ` + files + `)
			if ` + format.command + `; then echo 'it was accepted'; exit 1; fi
			test "$before" = "$(cksum ` + files + `)"
			for file in ` + files + `; do mv "$file.old" "$file"; done`)
		if !strings.Contains(said, "upgrade") {
			u.Errorf("%s: `%s` says %q, and not to upgrade", format.files, format.command, said)
		}
	}
	// A check that is owed stays so, and does not keep commands from running.
	u.sh(`cd ~/.local/state/berth/projects/app-*/running; printf '\142 of another shape' >1-1
		said=$(cd ~/app; berth run -- true 2>&1); echo "$said" | grep upgrade; test -s 1-1`)
}
