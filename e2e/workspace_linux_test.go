package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-sh/berth/workspace"
)

// addWorkspace returns the path of a branch's workspace.
func (f *fixture) addWorkspace(branch string) string {
	f.Helper()
	r := f.exec("berth", "workspace", "add", branch).ok()
	r.quiet()
	return strings.TrimSpace(r.out)
}

// inWorkspace returns a script that runs another under berth run, in the workspace of "topic".
func inWorkspace(script string) string {
	return `cd "$(berth workspace add topic)" && berth run -- sh -c ` + quote(script)
}

const withSubmodule = "git clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib lib && git commit -qm lib"

const noWorkspaceLeft = "git branch --format='%(refname:short)'; git worktree list | tail -n +2; find ~/.local/share/berth/workspaces -mindepth 1 ! -name .berth"

func TestWorkspaceCommands(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.need("git")
		f.sh("berth workspace add topic").exits(125).says("has no commits")
		sha := strings.TrimSpace(f.sh(commit + " && git branch release && git rev-parse HEAD").ok().out)
		f.sh("berth workspace add ../x").exits(125).says("not a valid branch name")
		f.sh("berth workspace add").exits(125).says("name one branch")
		f.sh("berth workspace ls --json").ok().prints("[]")

		path := f.addWorkspace("fix/login")
		r := f.sh("git remote add origin ../gone && berth workspace add topic --base release --json").ok().says("topic starts at the local " + sha[:12])
		var w workspace.Workspace
		if f.must(json.Unmarshal([]byte(r.out), &w)); w.Branch != "topic" || w.Base.SHA != sha || w.Base.Source != workspace.Local || f.read(w.Path+"/f") != "x\n" {
			f.Fatalf("got %v", r)
		}
		f.sh("berth workspace ls | tr -s ' '").ok().prints("BRANCH STATE PATH\nfix/login ready " + path + "\ntopic ready " + w.Path)
		f.sh("cd .. && berth workspace ls").exits(125).says("not a git repository", "--all")
		f.sh("cd .. && berth workspace ls --all --json | grep -c branch && berth workspace rm " + w.Path).ok().prints("2")

		f.write(path+"/new", "work")
		f.sh("berth workspace rm fix/login").exits(125).says("unsaved work", path+"/new", "--discard")
		f.sh("cd " + path + " && mkdir d && mv new d && chmod 0 d && berth workspace rm fix/login").exits(125).says("cannot be read")
		f.sh("cd " + path + " && berth workspace rm fix/login --discard").ok().quiet()
		f.sh("berth workspace rm fix/login").ok().says("has no workspace")
		f.sh(noWorkspaceLeft).prints("fix/login\nmain\nrelease\ntopic")
	})
}

func TestWorkspaceStartsWithTheProjectsTrust(t *testing.T) {
	on(t, ordinary[:1], func(f *fixture) {
		f.need("git")
		f.env = append(f.env, "TOKEN="+secret, "OTHER=other")
		f.write(".vscode/settings.json", "")
		f.write("berth.toml", "env = ['TOKEN']\nwrite = ['.vscode', '"+f.outside+"']")
		f.sh("git add . && " + commit).ok()
		const use = ` && berth run -- sh -c 'echo $TOKEN$OTHER; touch .vscode/x "$0"/x' `
		in := func(dir string) result { return f.sh("cd " + dir + use + f.outside) }
		early := f.addWorkspace("early")
		f.sh("berth trust").ok()
		f.addWorkspace("early")
		in(early).fails().prints("").says("not trusted")
		path := f.addWorkspace("topic")
		in(path).ok().prints(secret).quiet()
		f.write(path+"/berth.toml", "env = ['TOKEN', 'OTHER']")
		in(path).prints(secret).says(`not trusted to pass the variable "OTHER";`)
		// A worktree is not berth's for pointing to the repository.
		in("$(git worktree add -q ../by-hand && echo ../by-hand)").fails().prints("")

		// The same words lead elsewhere there, as does a link that a branch has in a directory's place.
		f.write("berth.toml", "write = ['.vscode', '..']")
		f.sh("berth trust && git commit -qam up && git switch -qc linked && git rm -qr .vscode && ln -s ~ .vscode && git add . && git commit -qm link && git switch -q main").ok()
		linked := f.addWorkspace("linked")
		f.sh("cd " + linked + " && berth run -- true").ok().says(`not trusted to write "` + f.home + `", write "` + filepath.Dir(linked) + `";`)

		const count = "; ls ~/.local/state/berth/projects/*/workspace | wc -l"
		f.sh("berth workspace rm topic --discard" + count).prints("2")
		f.sh("rm -r " + early + "; berth gc" + count).prints("1")
	})
}

func TestWorkspaceGetsNoCopyOfADeniedFile(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.need("git")
		f.sh("echo '*.env' >.gitignore && " + commit + " && touch open.env shut.env").ok()
		f.write(f.project+"/berth.toml", `deny = ["shut.env"]`)
		f.sh("berth run -- cp .gitignore .worktreeinclude").ok()
		f.sh(`cd "$(berth workspace add topic)" && echo *.env`).ok().says("policy denies", "shut.env").prints("open.env")

		f.write(f.project+"/berth.toml", "deny =")
		f.sh("berth workspace add other").exits(125).says("berth.toml")
		f.sh("git branch --list other").ok().prints("")
	})
}

func TestWhatTheCheckoutDeniesIsHiddenFromItsWorkspaces(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		f.sh("touch f && " + commit).ok()
		f.write("shut.env", secret)
		pry := `cd "$(berth workspace add $name)" && berth run -- cat ` + f.project + "/shut.env"
		f.sh("name=control; " + pry).ok().prints(secret)
		f.write("berth.toml", `deny = ["shut.env"]`)
		if r := f.sh("name=topic; " + pry).says("Permission denied"); leaked(r) {
			f.Fatal(r)
		}
	})
}

func TestCommitInAWorkspace(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		f.env = append(f.env, "BERTH_HOME="+f.home+"/berth")
		f.sh(commit + " && " + withSubmodule).ok()
		f.sh(inWorkspace("(cd lib && " + commit + ") && " + commit)).ok().quiet()
		f.sh("git rev-list --count topic && git status --porcelain && berth workspace rm topic").exits(125).prints("3").says("has not been pushed")
	})
}

func TestGuardTheRepositoryFromAWorkspace(t *testing.T) {
	t.Parallel()
	const (
		marks = `printf '[core]fsmonitor=touch %s\n' "$MARKER" >>`
		mine  = " && git worktree add -q ../mine && git -C ../mine -c protocol.file.allow=always submodule -q update"
		// So many that a search for changes does not reach all.
		crowd = " && for d in .git .git/modules; do (cd $d && mkdir $(seq 300)); done"
	)
	for name, c := range map[string]struct{ setup, plant, trigger string }{
		"config":                 {"true", marks + "$REPO/config", "git status"},
		"hooks":                  {"true", `printf '#!/bin/sh\ntouch %s\n' $MARKER >$REPO/hooks/post-checkout; chmod +x $REPO/hooks/*`, "git checkout -qb b"},
		"the user's submodule":   {withSubmodule + crowd, marks + "$REPO/modules/lib/config", "git status"},
		"a worktree's submodule": {withSubmodule + mine + crowd, marks + "$REPO/worktrees/mine/modules/lib/config", "git -C ../mine status"},
	} {
		t.Run(name, func(t *testing.T) {
			breached := func(f *fixture, wrap func(string) string) bool {
				f.need("git")
				f.sh(commit + " && " + c.setup).ok()
				f.sh(wrap("MARKER=" + f.outside + "/marker REPO=" + f.project + "/.git; echo planting; " + c.plant)).prints("planting")
				f.sh(c.trigger).ok()
				return f.exists(f.outside + "/marker")
			}
			t.Run("unconfined", func(t *testing.T) {
				t.Parallel()
				if !breached(newFixture(t, ordinary[0]), func(script string) string { return script }) {
					t.Fatal("the control shows nothing")
				}
			})
			on(t, []host{{kind: "namespaces"}, {kind: "no-userns"}}, func(f *fixture) {
				if breached(f, inWorkspace) {
					f.Fatal("git ran the planted command")
				}
			})
		})
	}
}

func TestWorkspacesComeAndGoBesideARunningAgent(t *testing.T) {
	on(t, []host{{kind: "namespaces"}, {kind: "no-userns"}}, func(f *fixture) {
		f.need("git")
		f.sh(commit + " && " + withSubmodule).ok()
		f.addWorkspace("gone")
		f.addWorkspace("again")
		agent := f.start("sh", "-c", inWorkspace("echo ready; read _; "+commit))
		agent.awaitReady()
		f.sh("berth workspace rm gone && berth workspace rm again").ok()
		paths := []string{f.addWorkspace("new"), f.addWorkspace("again")}
		agent.proceed()
		if r := agent.wait().ok(); strings.Contains(r.err, "disarmed") {
			f.Fatalf("another workspace was taken for the agent's work: %v", r)
		}
		for _, path := range paths {
			f.sh("cd " + path + " && git status --porcelain && cd lib && " + commit).ok().prints("")
		}
		f.sh("ls .git/worktrees | wc -l").prints("3")
	})
}

func TestSixteenWorkspacesAtOnce(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.need("git")
		f.sh(commit + " && git clone -q --bare . ../origin && git remote add origin ../origin").ok()
		var calls []*running
		for i := range 16 + 4 { // the last four ask for the first's branches
			calls = append(calls, f.start("sh", "-c", fmt.Sprint("read _; exec berth workspace add topic", i%16)))
		}
		for _, call := range calls {
			call.proceed()
		}
		paths := map[string]bool{}
		for _, call := range calls {
			r := call.wait().ok()
			r.quiet() // so each has fetched
			paths[strings.TrimSpace(r.out)] = true
		}
		for path := range paths {
			f.sh("cd " + path + " && git status --porcelain && " + commit).ok().prints("")
		}
		f.sh("git for-each-ref | wc -l; git worktree list | wc -l").prints("17\n17")
		if len(paths) != 16 {
			f.Fatalf("got %v", paths)
		}
	})
}

func TestInterruptedWorkspaceAdd(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.need("git")
		f.sh("echo 'f filter=slow' >.gitattributes && " + commit + " && mkfifo ../gate").ok()
		stalled := func() *running {
			f.sh("git config filter.slow.smudge 'echo >" + f.dir + "/gate; exec sleep 100 2>&-'").ok()
			r := f.start("berth", "workspace", "add", "topic")
			f.sh("cat ../gate && git config --unset filter.slow.smudge").ok()
			return r
		}
		r := stalled()
		r.signal(syscall.SIGINT)
		r.wait().exits(125).says("canceled")
		_ = syscall.Kill(-r.pid, syscall.SIGKILL) // the filter, if it is left
		f.sh(noWorkspaceLeft).prints("main")

		for _, c := range []struct{ next, want string }{
			{"berth workspace rm topic; " + noWorkspaceLeft, "main"},
			{`cd "$(berth workspace add topic)" && git status --porcelain --branch && cat f`, "## topic\nx"},
		} {
			r = stalled()
			f.must(syscall.Kill(-r.pid, syscall.SIGKILL))
			r.wait()
			f.sh("berth workspace ls | grep -c unfinished").prints("1")
			f.sh(c.next).ok().prints(c.want)
		}
	})
}

func TestWorkspaceOnAFullDisk(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.need("git", "bwrap")
		f.sh("yes | head -c 3000000 >big && " + commit + " && mkdir -p ~/.local/share ../disk").ok()
		onSmallDisk := func(dir, script string) result {
			return f.exec("bwrap", "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", dir, "sh", "-c", script)
		}
		const add = "berth workspace add topic; echo $?; " + noWorkspaceLeft
		onSmallDisk(f.home+"/.local/share", add).prints("125\nmain").says("the disk of "+f.home, "is full")
		onSmallDisk(f.home+"/.local/share", "cat big >~/.local/share/x; "+add).prints("125\nmain").says("is full")
		onSmallDisk(f.dir+"/disk", "cp -R .git ../disk; cat big >../disk/x; cd ../disk; "+add+"; find .git -name '*.lock'").
			prints("125\nmain").says("the disk of "+f.dir+"/disk", "is full")
	})
}
